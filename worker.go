package delayqueue

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"time"

	"github.com/delayqueue/delayqueue/internal/rules"
	"github.com/delayqueue/delayqueue/internal/table"
)

// workers counts the worker goroutines. One is started when an item is due and
// ends when none is, so an idle queue has none.
type workers struct {
	count  int
	hiring bool          // one has been started and has not yet looked for an item
	gone   chan struct{} // made for whoever waits, and closed when count reaches zero
}

// run is one attempt. Its worker writes it under the queue's lock, where others
// may read it and end or settle it. Only err and item are the worker's alone.
type run[T any] struct {
	record[T]
	item     Item[T]
	ctx      context.Context
	stop     context.CancelFunc // nil if there is no timeout
	timeUpAt time.Duration      // the timeout's end, in monotonic time
	err      error

	// endedAs is set once the item may not run again. It is the total that
	// counts the item if it would have: Canceled or Replaced.
	endedAs *uint64

	// settled means that the outcome is recorded and only hooks may remain.
	settled bool
}

// endRetries keeps the item from running again. The first reason stands.
func (r *run[T]) endRetries(total *uint64) { r.endedAs = cmp.Or(r.endedAs, total) }

func (q *DelayQueue[T]) runOfLocked(id string) *run[T] {
	if len(q.runs) == 0 {
		return nil
	}
	return q.runs[id]
}

func (q *DelayQueue[T]) overrunLocked() int {
	n, elapsed := 0, q.time.elapsed()
	for _, r := range q.runs {
		if !r.settled && r.stop != nil && r.timeUpAt <= elapsed {
			n++
		}
	}
	return n
}

// hireLocked starts a worker, unless one is on its way or all are busy. A busy
// worker looks for the next item itself when it is done.
func (q *DelayQueue[T]) hireLocked() {
	if !q.workers.hiring && q.workers.count < q.opts.Concurrency {
		q.workers.hiring = true
		q.workers.count++
		r := new(run[T])
		go q.work(r)
	}
}

// work handles items until none is due. r holds the attempt that the worker
// made last, if any.
func (q *DelayQueue[T]) work(r *run[T]) {
	retired := false
	defer func() {
		if !retired {
			go q.work(r) // the handler called runtime.Goexit; carry on in its place
		}
	}()
	for q.advance(r) {
		rules.Guard(
			func() { r.err = q.handler(r.ctx, r.item) },
			func(crash *rules.Crash) { r.err = (*PanicError)(crash) },
		)
	}
	retired = true
}

// advance finishes the attempt in r and claims the next item into it. If there
// is none it retires the worker and reports false. A success takes the lock once.
func (q *DelayQueue[T]) advance(r *run[T]) bool {
	if r.stop != nil {
		r.stop()
	}
	if r.err != nil {
		q.handleError(r)
	}

	q.mu.Lock()
	defer q.mu.Unlock()
	if r.id == "" {
		q.workers.hiring = false
	} else {
		q.settleLocked(r, rules.Decision{Verdict: rules.Done})
		delete(q.runs, r.id)
		q.pending.release(r.id)
	}

	now := q.time.syncLazily()
	next, ok := q.takeDueLocked(now)
	if ok {
		q.beginLocked(r, &next)
	} else {
		q.workers.count--
	}
	q.dispatchLocked(now)
	if q.workers.count == 0 && q.workers.gone != nil {
		close(q.workers.gone)
		q.workers.gone = nil
	}
	return ok
}

func (q *DelayQueue[T]) takeDueLocked(now instant) (record[T], bool) {
	if !q.startingLocked() {
		return record[T]{}, false
	}
	return q.pending.takeDue(now)
}

func (q *DelayQueue[T]) beginLocked(r *run[T], claimed *record[T]) {
	*r = run[T]{record: *claimed, item: claimed.item(q.time.calendar), ctx: q.ctx}
	if timeout := cmp.Or(r.Timeout, q.opts.Timeout); timeout > 0 {
		r.timeUpAt = time.Duration(instant(q.time.elapsed()).after(timeout).instant)
		r.ctx, r.stop = q.time.withTimeout(q.ctx, timeout)
	}
	q.runs[r.id] = r
	q.counts.Running++
}

// handleError decides and records what follows an attempt that returned an
// error, and then calls the hooks.
func (q *DelayQueue[T]) handleError(r *run[T]) {
	if q.ctx.Err() != nil {
		return // closing has settled the run, so Backoff is not asked
	}
	decision, crash := rules.DecideContained(r.err, r.Attempt, rules.Policy(q.opts.Retry))

	q.mu.Lock()
	recorded := q.settleLocked(r, decision)
	q.mu.Unlock()
	if !recorded || !decision.Failed() {
		return
	}

	cause := r.err
	report := func(hook string, crash *rules.Crash) {
		if crash == nil {
			return
		}
		rules.LogCrash(slog.Default(), hook, r.id, crash)
		cause = errors.Join(cause, (*PanicError)(crash))
		q.mu.Lock()
		defer q.mu.Unlock()
		q.lastErr = &HandlerError{ID: r.id, Attempt: r.Attempt, Err: cause}
	}
	report("Backoff", crash)
	if q.opts.OnError != nil {
		report("OnError", rules.Contain(func() { q.opts.OnError(r.item, r.err) }))
	}
	if decision.Verdict == rules.Dead {
		report("OnDead", rules.Contain(func() { q.opts.OnDead(r.item, r.err) }))
	}
}

// settleLocked records the outcome of r, and reports false if it has one already.
func (q *DelayQueue[T]) settleLocked(r *run[T], decision rules.Decision) bool {
	if !q.leaveRunningLocked(r) {
		return false
	}
	if decision.Failed() {
		q.counts.Failed++
		q.lastErr = &HandlerError{ID: r.id, Attempt: r.Attempt, Err: r.err}
	}
	switch decision.Verdict {
	case rules.Done:
		q.counts.Succeeded++
	case rules.Dead:
		q.counts.Dead++
	case rules.Retry, rules.Snooze:
		again := r.record
		again.due, again.order = q.time.now().after(decision.Wait), unordered
		if decision.Verdict == rules.Retry && r.endedAs == nil {
			again.Attempt++
			q.counts.Retried++
		}
		q.requeueLocked(r, &again)
	}
	return true
}

// interruptLocked settles r as if it had not started.
func (q *DelayQueue[T]) interruptLocked(r *run[T]) {
	if q.leaveRunningLocked(r) {
		q.requeueLocked(r, &r.record)
	}
}

func (q *DelayQueue[T]) leaveRunningLocked(r *run[T]) bool {
	if r.settled {
		return false
	}
	r.settled = true
	q.counts.Running--
	return true
}

// requeueLocked makes the item of r pending again, unless its retries were
// ended. Its id cannot be pending, because a successor would have ended them.
func (q *DelayQueue[T]) requeueLocked(r *run[T], again *record[T]) {
	if r.endedAs != nil {
		*r.endedAs++
		return
	}
	q.pending.put(q.pending.key(r.id), table.None, again, true)
}
