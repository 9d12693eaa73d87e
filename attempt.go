package delayqueue

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/delayqueue/delayqueue/internal/backlog"
	"github.com/delayqueue/delayqueue/internal/rules"
	"github.com/delayqueue/delayqueue/internal/table"
)

// attempt is one call of the handler, from the claim of the item to the end of
// its hooks. A worker has one and fills it anew for each item.
//
// The worker writes it under the queue's lock. Other goroutines, also under the
// lock, may read it, amend it, and set parked, ended and settled. Only the worker touches err.
type attempt[T any] struct {
	item      Item[T]
	stored    backlog.Item // the same item as the heap had it, with its place
	next      *attempt[T]  // in the same bucket of the index of attempts
	claim     uint64       // its number among the queue's claims
	startedAt instant
	ctx       context.Context
	stop      context.CancelFunc // nil if there is no timeout
	timeUpAt  time.Duration      // the timeout's end, in monotonic time
	err       error
	amended   *T // if not nil, the value that the item of a series comes back with

	// parked is the key of the pending item that may not start until this attempt ends, or the
	// zero key. That item is a successor or this item's own retry, and it may have been
	// canceled since.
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
	byUpdate         // which has made a successor, so the item is dead unless this attempt succeeds
	byUpdateAndClose // which has made the item dead, and left OnDead to the worker
)

// endRetries keeps the item from running again. The first reason stands, except that an item
// which was to be dead counts as replaced.
func (a *attempt[T]) endRetries(reason endReason) {
	if a.ended = cmp.Or(a.ended, reason); a.ended == byUpdate {
		a.ended = byReplacement
	}
}

// isRunning reports whether a, which may be nil, counts in Stats.Running.
func (a *attempt[T]) isRunning() bool { return a != nil && !a.settled }

// beginLocked starts an attempt for the item that popLocked has put into a.
func (q *DelayQueue[T]) beginLocked(a *attempt[T], now instant) {
	q.workers.claims++
	q.workers.stalledAt = after(now, rules.StallAfter)
	a.claim, a.startedAt = q.workers.claims, now
	a.ctx, a.stop, a.err = q.ctx, nil, nil
	a.parked, a.ended, a.settled, a.amended = table.Key{}, notEnded, false, nil
	if timeout := cmp.Or(a.item.Timeout, q.opts.Timeout); timeout > 0 {
		a.timeUpAt = time.Duration(after(instant(q.time.elapsed()), timeout))
		a.ctx, a.stop = q.time.withTimeout(q.ctx, timeout)
	}
	q.pending.Start(a.item.Topic)
	q.attempts.add(a)
	q.counts.Running++
}

// endLocked follows the hooks of a settled attempt. It lets the id and the topic
// start again.
func (q *DelayQueue[T]) endLocked(a *attempt[T]) {
	q.attempts.remove(a)
	q.setParkedLocked(a, table.Key{})
	q.pending.AddAttempts(a.item.Topic, -1)
}

// handleError decides and records what follows an attempt that returned an
// error, and then calls the hooks.
func (q *DelayQueue[T]) handleError(a *attempt[T]) {
	if q.ctx.Err() != nil {
		return // closing has settled the attempt, so Backoff is not asked
	}
	decision, backoffCrash := rules.DecideContained(a.err, a.item.Attempt, rules.Policy(q.opts.Retry))
	var lastError *string
	if decision.Verdict == rules.Retry {
		lastError = lastErrorOf(rules.TextOf(a.err))
	}

	q.mu.Lock()
	if decision.Verdict == rules.Retry {
		a.stored.LastError = lastError
	}
	recorded := q.settleLocked(a, decision)
	isDead := decision.Verdict == rules.Dead || a.ended == byUpdate
	q.mu.Unlock()

	switch {
	case recorded && decision.Failed():
		if q.opts.OnError == nil && !isDead {
			q.retryLog.Add(orDefault(q.opts.Logger), failureOf(a.item, a.err))
		}
		q.callHooks(a, q.opts.OnError, isDead, backoffCrash)
	case recorded && isDead:
		q.reportMerged(a)
	}
}

// reportMerged calls OnDead for an item that is dead although its attempt has not failed.
func (q *DelayQueue[T]) reportMerged(a *attempt[T]) {
	a.err = rules.ErrMerged
	q.callHooks(a, nil, true, nil)
}

func (q *DelayQueue[T]) callHooks(a *attempt[T], onError func(Item[T], error), isDead bool, backoffCrash *rules.Crash) {
	cause := a.err
	onDead := q.opts.OnDead
	if onDead == nil {
		onDead = func(item Item[T], err error) { rules.LogDead(orDefault(q.opts.Logger), failureOf(item, err)) }
	}
	hooks := rules.Hooks[Item[T]]{
		OnError: onError,
		OnDead:  onDead,
		OnCrash: func(hook string, crash *rules.Crash) {
			rules.LogCrash(orDefault(q.opts.Logger), hook, a.item.ID, crash)
			cause = errors.Join(cause, (*PanicError)(crash))
			q.mu.Lock()
			defer q.mu.Unlock()
			q.lastErr = &HandlerError{ID: a.item.ID, Attempt: a.item.Attempt, Err: cause}
		},
	}
	hooks.Call(a.item, a.err, isDead, backoffCrash)
}

// settleLocked records the outcome of a, and reports false if it has one already.
func (q *DelayQueue[T]) settleLocked(a *attempt[T], decision rules.Decision) bool {
	if !q.leaveRunningLocked(a) {
		return false
	}
	if decision.Failed() {
		q.counts.Failed++
		q.failedAt = q.time.now()
		q.lastErr = &HandlerError{ID: a.item.ID, Attempt: a.item.Attempt, Err: a.err}
	}
	switch decision.Verdict {
	case rules.Done:
		q.counts.Succeeded++
	case rules.Dead:
		q.counts.Dead++
		q.diedAt = q.time.now()
	case rules.Retry, rules.Snooze:
		if decision.Verdict == rules.Retry && a.ended == notEnded {
			a.stored.Attempt++
			q.counts.Retried++
		}
		a.stored.Place = backlog.Place{Due: deadline{Instant: after(q.time.now(), decision.Wait)}}
		q.requeueLocked(a)
		return true
	}
	if a.stored.Repeats() && a.ended == notEnded {
		q.planNextLocked(&a.stored, a.nextValue(), a)
	}
	return true
}

// interruptLocked puts the item of a back into its old place, with the attempt unspent.
func (q *DelayQueue[T]) interruptLocked(a *attempt[T]) {
	if q.leaveRunningLocked(a) {
		if q.requeueLocked(a); a.ended == byUpdate {
			a.ended = byUpdateAndClose
		}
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

// requeueLocked makes the attempt's item pending again, as a.stored describes it, and parks
// it until the attempt ends. An item that was canceled or replaced while it ran is only
// counted as such.
//
// It replaces no other item, because one that was scheduled meanwhile would have ended
// the retries.
func (q *DelayQueue[T]) requeueLocked(a *attempt[T]) {
	switch a.ended {
	case byCancel:
		q.counts.Canceled++
	case byReplacement:
		q.counts.Replaced++
	case byUpdate:
		q.counts.Dead++
		q.diedAt = q.time.now()
	default:
		q.pushLocked(&a.stored, a.nextValue(), table.None, a)
	}
}
