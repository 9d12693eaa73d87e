package delayqueue

import (
	"context"
	"crypto/rand"
	"errors"
	"sync"
	"time"

	"github.com/delayqueue/delayqueue/internal/backlog"
	"github.com/delayqueue/delayqueue/internal/clocks"
	"github.com/delayqueue/delayqueue/internal/rules"
	"github.com/delayqueue/delayqueue/internal/table"
)

// An item's way through the queue: Schedule, in this file, puts it into the heap
// (heap.go). When it is due, the timer (timer.go) starts a worker. The worker, at the
// end of this file, takes it from the heap and calls the handler.

// DelayQueue calls a handler for each item once it is due. Make one with [New],
// and end it with [DelayQueue.Shutdown] or [DelayQueue.Close]. All methods are
// safe for concurrent use.
type DelayQueue[T any] struct {
	// These never change after New.
	handler    Handler[T] // nil under a PullQueue
	opts       Options[T]
	ctx        context.Context // the handlers' context; it ends when the queue closes
	cancel     context.CancelFunc
	wakeLocked func(*DelayQueue[T], instant) // tells one consumer that an item is due
	onMock     *clocks.Queue                 // nil unless the queue has a handler and a mock clock

	// These are safe for concurrent use.
	retryLog rules.RetryLog
	skipLog  rules.SkipLog

	// mu guards all that follows. It is never held while a handler, a hook or
	// a backoff runs. The functions given to Update and CancelFunc do run under it.
	mu       sync.Mutex
	time     *timeline
	timer    *timer
	pending  heap[T]
	attempts attempts[T]
	workers  workers
	state    state
	paused   bool
	counts   Stats // Running and the totals; Stats derives the rest
	lastErr  error

	failedAt, diedAt instant // the latest of each, or the constant never
}

// New starts a queue that passes due items to handler. opts may be nil. It
// refuses a nil handler, and names any option that is out of range.
func New[T any](handler Handler[T], opts *Options[T]) (*DelayQueue[T], error) {
	if handler == nil {
		return nil, errors.New("delayqueue: the handler is nil; pass one, or use NewPull")
	}
	q, err := newQueue(handler, opts, (*DelayQueue[T]).startWorkerLocked)
	if err == nil {
		q.onMock = clocks.Join(q.opts.Clock, clocks.Queue{WaitIdle: q.waitIdleToAdvance, BeforeMove: q.disarmToAdvance})
	}
	return q, err
}

func newQueue[T any](handler Handler[T], opts *Options[T], wakeLocked func(*DelayQueue[T], instant)) (*DelayQueue[T], error) {
	resolved, err := opts.resolved()
	if err != nil {
		return nil, err
	}
	q := &DelayQueue[T]{
		handler:    handler,
		opts:       resolved,
		wakeLocked: wakeLocked,
		failedAt:   never,
		diedAt:     never,
		time:       newTimeline(resolved.Clock, resolved.WallClock),
	}
	q.pending.Backlog = backlog.New(&q.pending.values, resolved.limits())
	q.workers.started.L = &q.mu
	q.ctx, q.cancel = context.WithCancel(context.Background())
	q.timer = startTimer(q.time, q.onTimer)
	return q, nil
}

// Schedule makes value due after delay, which may be zero.
//
// If id is pending, that item is replaced whole and starts over at attempt 1. If id is
// running, the new item waits for that run and its hooks to end, and the running item is
// not retried. With [IfAbsent], Schedule gives [ErrExists] in both cases instead.
//
// The other errors are [ErrInvalidID], [ErrInvalidDelay], [ErrFull],
// [ErrClosed] and an unknown priority. A call that fails changes nothing.
func (q *DelayQueue[T]) Schedule(id string, value T, delay time.Duration, opts ...ItemOption) error {
	return q.schedule(id, &value, when{delay: delay}, opts)
}

// ScheduleAt is [DelayQueue.Schedule] for a point in time. A past time is due
// at once and goes ahead of later ones; the zero time is refused. Items that
// are given equal times start in the order of the calls.
func (q *DelayQueue[T]) ScheduleAt(id string, value T, at time.Time, opts ...ItemOption) error {
	return q.schedule(id, &value, when{at: &at}, opts)
}

// Add is [DelayQueue.Schedule] under a random id, which it returns. The id is unique across
// queues and processes.
func (q *DelayQueue[T]) Add(value T, delay time.Duration, opts ...ItemOption) (id string, err error) {
	id = rand.Text()
	if err := q.Schedule(id, value, delay, opts...); err != nil {
		return "", err
	}
	return id, nil
}

func (q *DelayQueue[T]) schedule(id string, value *T, given when, opts []ItemOption) (err error) {
	item, ifAbsent := backlog.Item{Traits: rules.Traits{Attempt: 1}}, false
	if len(opts) > 0 {
		if ifAbsent, err = rules.Apply(opts, &item.Traits); err != nil {
			return err
		}
	}
	if !isValidID(id) {
		return rules.CheckID(id)
	}
	item.Key = table.KeyOf(id)

	q.mu.Lock()
	now, err := q.beginWriteLocked(given, &item.Due)
	if err == nil {
		err = q.admitLocked(&item, value, ifAbsent, q.opts.MaxPending)
	}
	if err == nil && !q.timer.covers(item.Due.Instant, now) {
		q.dispatchAfterWriteLocked(now)
	}
	q.mu.Unlock()
	return err
}

// when is a due time as a caller gave it: at if that is set, or else a delay.
type when struct {
	delay time.Duration
	at    *time.Time
}

// beginWriteLocked checks that the queue takes writes and that the time given is
// valid. It sets due, and returns the current instant.
func (q *DelayQueue[T]) beginWriteLocked(given when, due *deadline) (now instant, err error) {
	switch {
	case q.state == closed:
		return 0, ErrClosed
	case given.at != nil:
		now = q.time.sync()
		*due = q.time.deadlineOf(*given.at)
		return now, rules.CheckTime(*given.at, q.time.timeOf(deadline{Instant: now}))
	case given.delay < 0 || given.delay > rules.MaxWait:
		return 0, rules.CheckWait("delay", given.delay)
	}
	now = q.time.now()
	*due = deadline{Instant: after(now, given.delay)}
	return now, nil
}

// isValidID is rules.CheckID without the error, which makes it cheap enough to inline.
func isValidID(id string) bool { return id != "" && len(id) <= rules.MaxIDLen }

// admitLocked adds a checked item, which replaces any other with its id. It fails with
// ErrExists if ifAbsent forbids that, and with ErrFull if limit items are pending.
func (q *DelayQueue[T]) admitLocked(item *backlog.Item, value *T, ifAbsent bool, limit int) error {
	slot, hasRoom := findRoom(q.pending.Backlog, item.Key, limit)
	a, isPending := q.attempts.find(item.Key), slot != table.None
	switch {
	case ifAbsent && (isPending || a.isRunning()):
		return ErrExists
	case !hasRoom && a == nil: // the successor of a running item is always admitted
		return ErrFull
	}
	q.counts.Scheduled++
	if isPending {
		q.counts.Replaced++
	}
	if a != nil {
		a.endRetries(byReplacement)
	}
	q.pushLocked(item, value, slot, a)
	return nil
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

// finishAndClaim ends the worker's attempt, and then claims its next item or retires it.
// After a success it takes the lock once for both.
func (q *DelayQueue[T]) finishAndClaim(a *attempt[T]) bool {
	if a.stop != nil {
		a.stop()
	}
	if a.err != nil {
		q.handleError(a)
	}

	q.mu.Lock()
	defer q.mu.Unlock()
	if a.ended == byUpdateAndClose {
		q.mu.Unlock()
		q.reportMerged(a)
		q.mu.Lock()
	}
	// Only a success can still be unsettled here: handleError or Close has settled the rest.
	q.settleLocked(a, rules.Decision{Verdict: rules.Done})
	q.endLocked(a)
	return q.claimOrRetireLocked(a)
}

// claimOrRetireLocked takes the next due item from the heap, and begins an attempt
// for it in a. If no item is due it reports false, and the worker must end.
func (q *DelayQueue[T]) claimOrRetireLocked(a *attempt[T]) (claimed bool) {
	now := q.time.syncLazily()
	if claimed = q.popLocked(now, &a.stored, &a.item); claimed {
		q.beginLocked(a, now)
	} else {
		q.workers.count--
	}
	q.dispatchLocked(now)
	if q.workers.count == 0 && q.workers.gone != nil {
		close(q.workers.gone)
		q.workers.gone = nil
	}
	return claimed
}
