package delayqueue

import (
	"errors"
	"sync"

	"github.com/delayqueue/delayqueue/internal/rules"
	"github.com/delayqueue/delayqueue/internal/table"
)

// workers counts the worker goroutines. One is started when an item is due and
// ends when none is, so an idle queue has none.
type workers struct {
	count  int
	claims uint64        // how many items they have claimed
	gone   chan struct{} // made for whoever waits, and closed when count reaches zero

	// stalledAt is when the workers count as stalled if they claim nothing more.
	// Each claim moves it, and it is never once the stall has been logged.
	stalledAt instant

	// starting is true from the go statement of a worker until it has the lock.
	// Only one worker starts at a time.
	starting      bool
	startingSince instant
	started       sync.Cond // on the queue's lock; broadcast when starting ends
}

// startWorkerLocked starts a worker, unless one is on its way or all are busy.
// A busy worker looks for the next item itself when it is done.
func (q *DelayQueue[T]) startWorkerLocked(now instant) {
	if !q.workers.starting && q.workers.count < q.opts.Concurrency {
		q.workers.starting, q.workers.startingSince = true, now
		q.workers.count++
		go q.work()
	}
}

// workersGoneLocked returns a channel that is closed when the last worker
// retires, or nil if there is no worker.
func (q *DelayQueue[T]) workersGoneLocked() <-chan struct{} {
	if q.workers.count > 0 && q.workers.gone == nil {
		q.workers.gone = make(chan struct{})
	}
	return q.workers.gone
}

// work is the life of a worker: it handles items until none is due.
func (q *DelayQueue[T]) work() {
	a := new(attempt[T])
	q.mu.Lock()
	q.workers.starting = false
	q.workers.started.Broadcast()
	claimed := q.claimOrRetireLocked(a)
	q.mu.Unlock()
	if claimed {
		q.handleFrom(a)
	}
}

// handleFrom calls the handler for the item claimed in a, and then for each
// further item that the worker can claim.
func (q *DelayQueue[T]) handleFrom(a *attempt[T]) {
	claimed := true
	defer func() {
		if claimed {
			go q.continueAfterGoexit(a)
		}
	}()
	for claimed {
		rules.Guard(
			func() { a.err = q.handler(a.ctx, a.item) },
			func(crash *rules.Crash) { a.err = (*PanicError)(crash) },
		)
		claimed = q.finishAndClaim(a)
	}
}

// continueAfterGoexit takes the place of a worker whose handler called
// runtime.Goexit, which ends a goroutine whatever it defers.
func (q *DelayQueue[T]) continueAfterGoexit(a *attempt[T]) {
	if q.finishAndClaim(a) {
		q.handleFrom(a)
	}
}

// finishAndClaim ends the attempt in a and does claimOrRetireLocked. After a
// success it takes the lock once for both.
func (q *DelayQueue[T]) finishAndClaim(a *attempt[T]) bool {
	if a.stop != nil {
		a.stop()
	}
	if a.err != nil {
		q.handleError(a)
	}

	q.mu.Lock()
	defer q.mu.Unlock()
	// Only a success can still be unsettled here: handleError or Close has settled the rest.
	q.settleLocked(a, rules.Decision{Verdict: rules.Done})
	q.endLocked(a)
	return q.claimOrRetireLocked(a)
}

// claimOrRetireLocked begins an attempt in a for the next due item. If there is
// none it reports false, and the worker must end.
func (q *DelayQueue[T]) claimOrRetireLocked(a *attempt[T]) bool {
	now := q.time.syncLazily()
	slot := q.nextDueLocked(now)
	if slot != table.None {
		q.beginLocked(a, slot, now)
	} else {
		q.workers.count--
	}
	q.dispatchLocked(now)
	if q.workers.count == 0 && q.workers.gone != nil {
		close(q.workers.gone)
		q.workers.gone = nil
	}
	return slot != table.None
}

// handleError decides and records what follows an attempt that returned an
// error, and then calls the hooks.
func (q *DelayQueue[T]) handleError(a *attempt[T]) {
	if q.ctx.Err() != nil {
		return // closing has settled the attempt, so Backoff is not asked
	}
	decision, backoffCrash := rules.DecideContained(a.err, a.item.Attempt, rules.Policy(q.opts.Retry))

	q.mu.Lock()
	recorded := q.settleLocked(a, decision)
	q.mu.Unlock()
	if !recorded || !decision.Failed() {
		return
	}

	if q.opts.OnError == nil && decision.Verdict == rules.Retry {
		q.retryLog.Add(orDefault(q.opts.Logger), failureOf(a.item, a.err))
	}
	cause := a.err
	hooks := rules.Hooks[Item[T]]{
		OnError: q.opts.OnError,
		OnDead:  q.opts.OnDead,
		OnCrash: func(hook string, crash *rules.Crash) {
			rules.LogCrash(orDefault(q.opts.Logger), hook, a.item.ID, crash)
			cause = errors.Join(cause, (*PanicError)(crash))
			q.mu.Lock()
			defer q.mu.Unlock()
			q.lastErr = &HandlerError{ID: a.item.ID, Attempt: a.item.Attempt, Err: cause}
		},
	}
	hooks.Call(a.item, a.err, decision.Verdict == rules.Dead, backoffCrash)
}
