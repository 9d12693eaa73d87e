package delayqueue

import (
	"cmp"
	"context"
	"time"

	"github.com/delayqueue/delayqueue/internal/rules"
	"github.com/delayqueue/delayqueue/internal/table"
)

// attempt is one call of the handler, from the claim of the item to the end of
// its hooks. A worker has one and fills it anew for each item.
//
// The worker writes it under the queue's lock. Other goroutines, also under the
// lock, may read it and set parked, ended and settled. Only the worker touches err.
type attempt[T any] struct {
	item      Item[T]
	key       table.Key
	place     place       // where the item stood, for Close to put it back
	next      *attempt[T] // see attempts
	claim     uint64      // its number among the queue's claims
	startedAt instant
	ctx       context.Context
	stop      context.CancelFunc // nil if there is no timeout
	timeUpAt  time.Duration      // the timeout's end, in monotonic time
	err       error

	// parked is the key of the item, if any, that was parked until this attempt
	// ends: a successor, or the item's own retry. It may have been canceled since.
	parked table.Key

	// ended says why the item may not run again after this attempt.
	ended endReason

	// settled means that the outcome is recorded and only hooks may remain.
	settled bool
}

// endReason is what happened to an id while it ran.
type endReason uint8

const (
	notEnded endReason = iota
	byCancel
	byReplacement
)

// endRetries keeps the item from running again. The first reason stands.
func (a *attempt[T]) endRetries(reason endReason) { a.ended = cmp.Or(a.ended, reason) }

// isRunning reports whether a, which may be nil, counts in Stats.Running.
func (a *attempt[T]) isRunning() bool { return a != nil && !a.settled }

// beginLocked moves the pending item in slot into a, as a new attempt.
func (q *DelayQueue[T]) beginLocked(a *attempt[T], slot table.Slot, now instant) {
	q.workers.claims++
	q.workers.stalledAt = now.after(rules.StallAfter).instant
	e, extra := q.pending.items.At(slot), q.pending.items.Extra(slot)
	a.item.fill(e, extra, q.values.At(slot), q.time.calendar)
	a.key, a.place = e.Key(), placeOf(e, extra)
	a.claim, a.startedAt = q.workers.claims, now
	a.ctx, a.stop, a.err = q.ctx, nil, nil
	a.parked, a.ended, a.settled = table.Key{}, notEnded, false
	if timeout := cmp.Or(a.item.Timeout, q.opts.Timeout); timeout > 0 {
		a.timeUpAt = time.Duration(instant(q.time.elapsed()).after(timeout).instant)
		a.ctx, a.stop = q.time.withTimeout(q.ctx, timeout)
	}
	q.pending.remove(slot)
	q.pending.topics.addAttempts(a.item.Topic, 1)
	q.attempts.add(a)
	q.counts.Running++
}

// endLocked follows the hooks of a settled attempt. It lets the id and the topic
// start again.
func (q *DelayQueue[T]) endLocked(a *attempt[T]) {
	q.attempts.remove(a)
	q.setParkedLocked(a, table.Key{})
	q.pending.topics.addAttempts(a.item.Topic, -1)
}

// setParkedLocked notes which item, if any, waits for a to end. The one that
// waited until now may start. An id has only one pending item, so there are two
// only if the caller has overwritten the bytes of the first one's id.
func (q *DelayQueue[T]) setParkedLocked(a *attempt[T], key table.Key) {
	if a.parked.ID != "" && a.parked != key {
		q.pending.unpark(a.parked)
	}
	a.parked = key
}

// settleLocked records the outcome of a, and reports false if it has one already.
func (q *DelayQueue[T]) settleLocked(a *attempt[T], decision rules.Decision) bool {
	if !q.leaveRunningLocked(a) {
		return false
	}
	if decision.Failed() {
		q.counts.Failed++
		q.lastErr = &HandlerError{ID: a.item.ID, Attempt: a.item.Attempt, Err: a.err}
	}
	switch decision.Verdict {
	case rules.Done:
		q.counts.Succeeded++
	case rules.Dead:
		q.counts.Dead++
	case rules.Retry, rules.Snooze:
		traits := a.item.traits()
		if decision.Verdict == rules.Retry && a.ended == notEnded {
			traits.Attempt++
			q.counts.Retried++
		}
		q.requeueLocked(a, traits, place{due: q.time.now().after(decision.Wait)})
	}
	return true
}

// interruptLocked settles a as if it had not started.
func (q *DelayQueue[T]) interruptLocked(a *attempt[T]) {
	if q.leaveRunningLocked(a) {
		q.requeueLocked(a, a.item.traits(), a.place)
	}
}

func (q *DelayQueue[T]) leaveRunningLocked(a *attempt[T]) bool {
	if a.settled {
		return false
	}
	a.settled = true
	q.counts.Running--
	return true
}

// requeueLocked makes the item of a pending again, parked until a ends, unless
// its retries were ended. No other item can be pending under its id, because a
// successor would have ended them.
func (q *DelayQueue[T]) requeueLocked(a *attempt[T], traits rules.Traits, p place) {
	switch a.ended {
	case byCancel:
		q.counts.Canceled++
	case byReplacement:
		q.counts.Replaced++
	case notEnded:
		q.storeLocked(&write{a.key, p, rules.Settings{Traits: traits}}, &a.item.Value, table.None, a)
	}
}

func (q *DelayQueue[T]) overrunLocked() int {
	n, elapsed := 0, q.time.elapsed()
	for a := range q.attempts.all {
		if a.isRunning() && a.stop != nil && a.timeUpAt <= elapsed {
			n++
		}
	}
	return n
}
