package redisstore

import (
	"context"
	"errors"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/delayqueue/delayqueue/internal/rules"
	"github.com/delayqueue/delayqueue/internal/store"
)

// forbiddenWait is how long to leave a channel alone that the ACL forbids.
const forbiddenWait = time.Minute

// lines has the subscriptions. The queues of one client share one for each node.
var lines store.Lines[lineKey]

type lineKey struct {
	node  *redis.Client
	alone *consumer // set if the user's client does not show its nodes
}

var errUnsubscribed = errors.New("the server ended the subscription")

// Listen keeps a subscription to the channel on which the scripts announce an
// item that is due before all others.
func (c *consumer) Listen(ctx context.Context, wake func(time.Duration)) {
	go c.checkSettings(ctx)
	channel := c.stem + "wake"
	subscriber := store.Subscriber{Channel: channel, Dial: c.dial, Hear: func(payload string) {
		micros, _ := strconv.ParseInt(payload, 10, 64) // anything else means now
		wake(rules.ClampWait(durationOf(max(micros, 0))))
	}}
	for failures := 0; ; {
		key := lineKey{node: c.node(ctx)}
		if key.node == nil {
			key.alone = c
		}
		subscribed, err := lines.Listen(ctx, key, subscriber)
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

// line is a [store.Line]. It has a goroutine that reads, as only closing ends a read of go-redis.
type line struct {
	subscription *redis.PubSub
	startReading func()
	changes      chan *redis.Subscription // what the server has confirmed, or done by itself
	open         context.Context          // its cause is why the line has ended
	end          context.CancelCauseFunc
}

func (c *consumer) dial(ctx context.Context, announce func(channel, payload string)) (store.Line, error) {
	l := &line{subscription: c.client.SSubscribe(ctx), changes: make(chan *redis.Subscription)}
	l.open, l.end = context.WithCancelCause(context.WithoutCancel(ctx))
	l.startReading = sync.OnceFunc(func() { go l.read(announce) })
	return l, nil
}

func (l *line) read(announce func(channel, payload string)) {
	for l.open.Err() == nil {
		received, err := l.subscription.Receive(l.open)
		switch received := received.(type) {
		case *redis.Message:
			announce(received.Channel, received.Payload)
		case *redis.Subscription:
			select {
			case l.changes <- received:
			case <-l.open.Done():
			}
		}
		if err != nil {
			l.end(err)
		}
	}
}

func (l *line) Subscribe(ctx context.Context, channel string) error {
	if err := l.subscription.SSubscribe(ctx, channel); err != nil {
		return err
	}
	l.startReading() // only now, as a cluster client chooses the node by the first channel
	return l.await(ctx, "ssubscribe", channel)
}

func (l *line) Unsubscribe(ctx context.Context, channel string) error {
	if err := l.subscription.SUnsubscribe(ctx, channel); err != nil {
		return err
	}
	return l.await(ctx, "sunsubscribe", channel)
}

func (l *line) Receive(ctx context.Context) error {
	if err := l.await(ctx, "", ""); !errors.Is(err, ctx.Err()) {
		return err
	}
	return nil
}

// await waits for this change of the subscription. Any other means that a slot has moved.
func (l *line) await(ctx context.Context, kind, channel string) error {
	select {
	case change := <-l.changes:
		if change.Kind != kind || change.Channel != channel {
			return errUnsubscribed
		}
		return nil
	case <-l.open.Done():
		return context.Cause(l.open)
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (l *line) Close() {
	l.end(nil)
	_ = l.subscription.Close() // it has nothing to flush
}

// checkSettings warns of a server that is set up to lose items, once the server
// has shown that it answers.
func (c *consumer) checkSettings(ctx context.Context) {
	select {
	case <-c.answered:
	case <-ctx.Done():
		return
	}
	ctx, cancel := context.WithTimeout(ctx, store.SetupTimeout)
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
