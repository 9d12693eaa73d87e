package redisqueue

import (
	"context"
	"maps"
	"slices"
	"time"
)

// lease is a consumer's hold on an id.
type lease struct {
	id, token string
	ctx       context.Context // the handler's; it ends with the hold
	cancel    context.CancelCauseFunc

	// The consumer's lock guards these.
	goodUntil time.Time
	watchdog  *time.Timer // fires at goodUntil, however long a renewal hangs
}

// trustedUntil is when to give up a lease that was asked for at sentAt. The
// last tenth is for the handler to stop in, and for clocks that differ in pace.
func (c *consumer[T]) trustedUntil(sentAt time.Time) time.Time {
	return sentAt.Add(c.opts.Lease - c.opts.Lease/10)
}

func (c *consumer[T]) holdLocked(id, token string, sentAt time.Time) *lease {
	l := &lease{id: id, token: token, goodUntil: c.trustedUntil(sentAt)}
	l.ctx, l.cancel = context.WithCancelCause(c.values)
	l.watchdog = time.AfterFunc(time.Until(l.goodUntil), func() { c.holds(l) })
	c.leases[l] = struct{}{}
	return l
}

// dropLocked stops renewing l, and reports whether it was held until now.
func (c *consumer[T]) dropLocked(l *lease, cause error) bool {
	if _, held := c.leases[l]; !held {
		return false
	}
	delete(c.leases, l)
	l.watchdog.Stop()
	l.cancel(cause)
	return true
}

// holds reports whether l can still be relied on, and gives it up if its time
// has passed. It reads the clock because after a freeze the watchdog may not be
// the first to run.
func (c *consumer[T]) holds(l *lease) bool {
	c.mu.Lock()
	lost := time.Until(l.goodUntil) <= 0 && c.dropLocked(l, errLeaseLost)
	_, held := c.leases[l]
	c.mu.Unlock()

	if lost {
		c.log.Warn("redisqueue: lost a lease and canceled its handler; the item may run again", "id", l.id)
	}
	return held
}

// renewLeases renews four times per lease, so two renewals in a row may fail.
func (c *consumer[T]) renewLeases(ctx context.Context) {
	tick := time.NewTicker(c.opts.Lease / 4)
	defer tick.Stop()
	for {
		select {
		case <-tick.C:
		case <-ctx.Done():
			return
		}
		c.mu.Lock()
		held := slices.Collect(maps.Keys(c.leases))
		c.mu.Unlock()
		for leases := range slices.Chunk(held, batchSize) {
			c.renew(ctx, leases)
		}
	}
}

func (c *consumer[T]) renew(ctx context.Context, leases []*lease) {
	args := append(make([]any, 0, 1+2*len(leases)), microsOf(c.opts.Lease))
	for _, l := range leases {
		args = append(args, l.id, l.token)
	}
	ctx, cancel := context.WithTimeout(ctx, c.opts.Lease/3)
	defer cancel()
	sentAt := time.Now()
	renewed, err := c.queue.server.call(ctx, extendScript, args...).Int64Slice()
	if err != nil || len(renewed) != len(leases) {
		return // the next round may do better, and otherwise the watchdogs speak up
	}

	c.mu.Lock()
	defer c.mu.Unlock()
	for i, l := range leases {
		if _, held := c.leases[l]; !held {
			continue
		}
		l.goodUntil = sentAt
		if renewed[i] == 1 {
			l.goodUntil = c.trustedUntil(sentAt)
		}
		l.watchdog.Reset(time.Until(l.goodUntil))
	}
}
