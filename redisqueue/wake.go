package redisqueue

import (
	"context"
	"errors"
	"strconv"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/delayqueue/delayqueue/internal/rules"
)

// forbiddenWait is how long to leave a channel alone that the ACL forbids.
const forbiddenWait = time.Minute

var errUnsubscribed = errors.New("the server ended the subscription")

// listen keeps a subscription to the channel on which the scripts announce an
// item that is due before all others.
func (c *consumer[T]) listen(ctx context.Context) {
	for failures := 0; ; {
		subscribed, err := c.subscribe(ctx)
		if ctx.Err() != nil {
			return
		}
		if subscribed {
			failures = 0
			c.wakeIn(0) // a call lets the client find out where the queue is now
		} else if failures++; failures == 1 {
			c.log.Warn("redisqueue: cannot subscribe, so new items may start up to PollInterval late",
				"channel", c.queue.server.wakeChannel(), "error", err)
		}
		wait := reconnectWait(failures)
		if redis.IsPermissionError(err) {
			wait = forbiddenWait
		}
		if !sleep(ctx, wait) {
			return
		}
	}
}

// subscribe passes on announcements until the subscription fails, and reports
// whether it ever stood. It sends no pings: TCP keep-alive finds a dead
// connection, and polling covers the meantime.
func (c *consumer[T]) subscribe(ctx context.Context) (subscribed bool, err error) {
	subscription := c.queue.server.client.SSubscribe(ctx, c.queue.server.wakeChannel())
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	context.AfterFunc(ctx, func() { _ = subscription.Close() }) // nothing else ends a Receive

	for {
		received, err := subscription.Receive(ctx)
		if err != nil {
			return subscribed, err
		}
		switch received := received.(type) {
		case *redis.Subscription:
			if received.Kind != "ssubscribe" {
				return subscribed, errUnsubscribed // the slot has moved
			}
			subscribed = true
			c.wakeIn(0) // for what was announced before
		case *redis.Message:
			micros, _ := strconv.ParseInt(received.Payload, 10, 64) // anything else means now
			c.wakeIn(rules.ClampWait(time.Duration(micros) * time.Microsecond))
		}
	}
}

// wakeIn has a free worker look for an item after wait, at the latest.
func (c *consumer[T]) wakeIn(wait time.Duration) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.wakeInLocked(wait)
	c.notifyLocked()
}

func (c *consumer[T]) wakeInLocked(wait time.Duration) {
	if at := time.Now().Add(wait); c.wakeAt.IsZero() || at.Before(c.wakeAt) {
		c.wakeAt = at
	}
}
