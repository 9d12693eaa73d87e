package durable

import (
	"context"
	"time"

	"github.com/delayqueue/delayqueue/internal/rules"
)

// stallRecheck is how often a consumer whose workers have all been busy for long
// asks whether an item has fallen due.
const stallRecheck = 5 * time.Second

// checkForStall is for when no worker is free. It warns once if items are due and
// no worker has been free for a minute. It returns when to call it again, on the
// queue's clock, or zero if that depends on a new claim.
func (c *consumer[T]) checkForStall(ctx context.Context) time.Time {
	now := c.queue.clock.Now()
	switch {
	case c.stopping():
		return time.Time{}
	case !hasCome(c.stallCheckAt, now):
		return c.stallCheckAt
	}
	c.stallCheckAt = now.Add(stallRecheck)
	state, err := call(ctx, c.caller, minExchangeTimeout, c.queue.store.State) // an error is left for the next exchange to log
	if id, claimedAt := c.oldestAttempt(); err == nil && id != "" && state.Stats.Lag > 0 && !state.Paused {
		rules.LogStall(c.log, id, now.Sub(claimedAt))
		c.stallCheckAt = time.Time{}
	}
	return c.stallCheckAt
}

// oldestAttempt returns an empty id unless every worker is still busy.
func (c *consumer[T]) oldestAttempt() (id string, claimedAt time.Time) {
	c.mu.Lock()
	defer c.mu.Unlock()
	var oldest *lease
	for l := range c.working {
		// A worker that waits for a blocked outcome does not count as busy.
		if !l.isBlocked && (oldest == nil || l.number < oldest.number) {
			oldest = l
		}
	}
	if oldest == nil || c.busy < c.opts.Concurrency {
		return "", time.Time{}
	}
	return oldest.ID, oldest.claimedAt
}
