package durable

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/delayqueue/delayqueue/internal/store"
)

// The rules that keep leases, and what would happen without each:
//
//   - A lease counts from when it was asked for. Otherwise a slow answer would let a
//     handler outlast it.
//   - A repeated exchange renews nothing. Otherwise a consumer that cannot receive its
//     claims would keep them for ever.
//   - No renewal waits for another, or for a connection that handlers hold. Otherwise a
//     slow link, or a full pool, would cancel healthy handlers.
//   - A lease is renewed until its last outcome is stored. Otherwise finished work would
//     run again while its outcome waits.
//   - No lease is taken back while its outcome may be on the way to the store: see
//     takeBackUpTo and outageCourtesy. Otherwise finished work would run again.

// lease is a consumer's hold on an id. It is renewed from the claim until the
// store has the last outcome, or until it is lost.
type lease struct {
	store.Lease
	ctx    context.Context // the handler's
	cancel context.CancelCauseFunc
	result error   // the handler's, for the log; the worker sets it before it reports
	series *series // nil for a single item; the worker sets it before it calls the handler

	// The consumer's lock guards these.
	number    uint64    // its place among the claims that got a worker
	claimedAt time.Time // on the queue's clock
	state     leaseState
	isBlocked bool // its reports wait in consumer.blocked, not in the outbox
	isBuried  bool // see [store.Answer.Buried]; it is set before the worker gets its answer
	goodUntil time.Time
	expiry    *time.Timer // fires at goodUntil, however long a renewal hangs
}

type leaseState uint8

const (
	held    leaseState = iota // a handler may rely on it
	lost                      // it could not be renewed in time
	inHooks                   // an outcome is reported; hooks cannot be canceled, so it is never given up
	ended                     // its last outcome is reported
)

// trustedUntil is when to give up a lease that was asked for at sentAt. The
// last tenth is for the handler to stop in, and for clocks that differ in pace.
func (c *consumer[T]) trustedUntil(sentAt time.Time) time.Time {
	return sentAt.Add(c.opts.Lease - c.opts.Lease/10)
}

// renewalInterval lets two renewals in a row fail.
func (c *consumer[T]) renewalInterval() time.Duration { return c.opts.Lease / 4 }

func (c *consumer[T]) holdLocked(granted store.Lease, sentAt time.Time) *lease {
	l := &lease{Lease: granted, goodUntil: c.trustedUntil(sentAt)}
	l.ctx, l.cancel = context.WithCancelCause(c.values)
	l.expiry = time.AfterFunc(time.Until(l.goodUntil), func() { c.holds(l) })
	c.leases[l] = struct{}{}
	return l
}

// holds reports whether l can still be relied on, and gives it up if its time
// has passed. It reads the clock because after a freeze the timer may not be
// the first to run.
func (c *consumer[T]) holds(l *lease) bool {
	c.mu.Lock()
	expired := l.state == held && time.Until(l.goodUntil) <= 0
	if expired {
		l.state = lost
		l.cancel(ErrLeaseLost)
		delete(c.leases, l)
	}
	state, renewalErr := l.state, c.renewalErr
	c.mu.Unlock()

	if expired {
		attrs := []any{"id", l.ID}
		if renewalErr != nil {
			attrs = append(attrs, "error", renewalErr)
		}
		c.log.Warn(c.pkg.says("lost a lease and canceled its handler; the item may run again"), attrs...)
	}
	return state == held
}

// renewLeases renews all leases regularly until stop is closed. Renewals that are under way
// by then go on until ctx ends.
func (c *consumer[T]) renewLeases(ctx context.Context, stop <-chan struct{}) {
	tick := time.NewTicker(c.renewalInterval())
	defer tick.Stop()
	for {
		select {
		case <-tick.C:
			c.startRenewals(ctx)
		case <-stop:
			return
		}
	}
}

// startRenewals lets no renewal wait for another. So a round takes one round trip
// however many leases there are, and a call that hangs does not delay the next.
func (c *consumer[T]) startRenewals(ctx context.Context) {
	c.mu.Lock()
	all := slices.Collect(maps.Keys(c.leases))
	c.mu.Unlock()
	for leases := range slices.Chunk(all, store.MaxRenewals) {
		c.background.Go(func() { c.renew(ctx, leases) })
	}
}

func (c *consumer[T]) renew(ctx context.Context, leases []*lease) {
	granted := make([]store.Lease, len(leases))
	for i, l := range leases {
		granted[i] = l.Lease
	}
	sentAt := time.Now()
	renewed, err := c.extend(ctx, granted)

	c.mu.Lock()
	defer c.mu.Unlock()
	if c.renewalErr = err; err != nil {
		return // another round may do better, and otherwise the leases expire
	}
	for i, l := range leases {
		switch until := c.trustedUntil(sentAt); {
		case l.state != held:
			continue
		case !renewed[i]:
			l.goodUntil = sentAt
		case until.After(l.goodUntil): // answers can arrive out of order
			l.goodUntil = until
		}
		l.expiry.Reset(time.Until(l.goodUntil))
	}
}

func (c *consumer[T]) extend(ctx context.Context, leases []store.Lease) (renewed []bool, err error) {
	return call(ctx, c.caller, c.opts.Lease, func(ctx context.Context) ([]bool, error) {
		return c.store.Extend(ctx, leases)
	})
}
