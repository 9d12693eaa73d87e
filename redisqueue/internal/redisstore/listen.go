package redisstore

import (
	"context"
	"errors"
	"strconv"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/delayqueue/delayqueue/internal/rules"
	"github.com/delayqueue/delayqueue/internal/store"
)

const (
	// forbiddenWait is how long to leave a channel alone that the ACL forbids.
	forbiddenWait = time.Minute

	// setupTimeout bounds subscribing, and reading the server's settings.
	setupTimeout = 30 * time.Second
)

var errUnsubscribed = errors.New("the server ended the subscription")

// Listen keeps a subscription to the channel on which the scripts announce an
// item that is due before all others.
func (c *consumer) Listen(ctx context.Context, wake func(time.Duration)) {
	go c.checkSettings(ctx)
	channel := c.stem + "wake"
	for failures := 0; ; {
		subscribed, err := c.subscribe(ctx, channel, wake)
		if ctx.Err() != nil {
			return
		}
		c.reloadSlotsAfter(ctx, err) // the node may be a replica that no other call goes to
		if subscribed {
			failures = 0
			wake(0) // a call lets the client find out where the queue is now
		} else if failures++; failures == 1 {
			c.log.Warn("redisqueue: cannot subscribe, so new items may start up to PollInterval late", "channel", channel, "error", err)
		}
		wait := store.ReconnectWait(failures)
		if redis.IsPermissionError(err) {
			wait = forbiddenWait
		}
		if !store.Sleep(ctx, wait) {
			return
		}
	}
}

// subscribe passes on announcements until the subscription fails, and reports
// whether it ever stood. It sends no pings: TCP keep-alive finds a dead
// connection, and polling covers the meantime.
func (c *consumer) subscribe(ctx context.Context, channel string, wake func(time.Duration)) (subscribed bool, err error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	setup, endSetup := context.WithTimeout(ctx, setupTimeout)
	defer endSetup()
	subscription := c.client.SSubscribe(setup, channel)
	context.AfterFunc(ctx, func() { _ = subscription.Close() }) // nothing else ends a Receive

	received, err := subscription.ReceiveTimeout(setup, setupTimeout)
	for ; err == nil; received, err = subscription.Receive(ctx) {
		switch received := received.(type) {
		case *redis.Subscription:
			if received.Kind != "ssubscribe" {
				return subscribed, errUnsubscribed // the slot has moved
			}
			subscribed = true
			wake(0) // announcements from before the subscription are lost
		case *redis.Message:
			micros, _ := strconv.ParseInt(received.Payload, 10, 64) // anything else means now
			wake(rules.ClampWait(durationOf(max(micros, 0))))
		}
	}
	return subscribed, err
}

// checkSettings warns of a server that is set up to lose items, once the server
// has shown that it answers.
func (c *consumer) checkSettings(ctx context.Context) {
	select {
	case <-c.answered:
	case <-ctx.Done():
		return
	}
	ctx, cancel := context.WithTimeout(ctx, setupTimeout)
	defer cancel()
	info, err := c.run(ctx, settingsScript).Text()
	if err != nil {
		c.log.Debug("redisqueue: cannot read the server's settings", "error", err)
		return
	}
	settings := make(map[string]string)
	for line := range strings.Lines(info) {
		name, value, _ := strings.Cut(strings.TrimSpace(line), ":")
		settings[name] = value
	}
	if policy := settings["maxmemory_policy"]; strings.HasPrefix(policy, "allkeys-") {
		c.log.Warn("redisqueue: the server may evict the whole queue; set maxmemory-policy to noeviction", "maxmemory-policy", policy)
	}
	if settings["aof_enabled"] == "0" {
		c.log.Warn("redisqueue: a restart of the server loses what came after its last snapshot; set appendonly to yes")
	}
}
