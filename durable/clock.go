package durable

import (
	"context"
	"time"

	"github.com/benbjohnson/clock"

	"github.com/delayqueue/delayqueue/internal/clocks"
)

// queueClock is this process's view of the queue's clock.
//
// With a fake, the store reads the same clock, so its times hold here as they
// are. Otherwise the store's clock may differ from the system's, and only the
// distance between two of its times means anything.
type queueClock struct {
	clock.Clock
	fake bool
}

func newQueueClock(c clock.Clock) queueClock {
	if c == nil || clocks.IsSystem(c) {
		return queueClock{Clock: clock.New()}
	}
	return queueClock{Clock: c, fake: true}
}

// local converts a time that the store gave when its clock showed storeNow.
func (c queueClock) local(t, storeNow time.Time) time.Time {
	if c.fake {
		return t
	}
	return c.Now().Add(max(t.Sub(storeNow), 0))
}

// after returns when a wait that the store has announced is over. On a fake clock it
// returns now, because that clock may have jumped since the announcement.
func (c queueClock) after(wait time.Duration) time.Time {
	if c.fake {
		return c.Now()
	}
	return c.Now().Add(wait)
}

// callAt calls fn once the clock has reached t, and perhaps sooner or twice.
func (c queueClock) callAt(t time.Time, fn func()) (stop func() bool) {
	now := c.Now()
	if !now.Before(t) {
		fn() // a mock would not fire before its next move
		return func() bool { return false }
	}
	timer := c.AfterFunc(t.Sub(now), fn)
	if mock, ok := c.Clock.(*clock.Mock); ok && !mock.Now().Equal(now) {
		fn() // the clock moved while the timer was being set, so the timer would be late
	}
	return timer.Stop
}

// withTimeout is context.WithTimeout on this clock.
func (c queueClock) withTimeout(parent context.Context, d time.Duration) (context.Context, context.CancelFunc) {
	if !c.fake {
		return context.WithTimeout(parent, d)
	}
	return clocks.WithFakeTimeout(parent, c.Clock, d)
}
