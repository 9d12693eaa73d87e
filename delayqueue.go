package delayqueue

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"math"
	"sync"
	"time"

	"github.com/delayqueue/delayqueue/internal/rules"
	"github.com/delayqueue/delayqueue/internal/table"
)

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

	retryLog rules.RetryLog // has a lock of its own

	// mu guards all that follows. It is never held while a handler, a hook or
	// a backoff runs. The functions given to Update and CancelFunc do run under it.
	mu       sync.Mutex
	time     *timeline
	timer    *timer
	pending  *backlog
	values   table.Values[T] // of the pending items, by slot
	attempts attempts[T]
	workers  workers
	state    state
	paused   bool
	counts   Stats // Running and the totals; Stats derives the rest
	lastErr  error
}

// New starts a queue that passes due items to handler. opts may be nil. It
// refuses a nil handler, and names any option that is out of range.
func New[T any](handler Handler[T], opts *Options[T]) (*DelayQueue[T], error) {
	if handler == nil {
		return nil, errors.New("delayqueue: the handler is nil; pass one, or use NewPull")
	}
	return newQueue(handler, opts, (*DelayQueue[T]).startWorkerLocked)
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
		time:       newTimeline(resolved.Clock, resolved.WallClock),
	}
	q.pending = newBacklog(&q.values, resolved.ConcurrencyPerTopic)
	q.workers.started.L = &q.mu
	q.ctx, q.cancel = context.WithCancel(context.Background())
	q.timer = startTimer(q.time, q.onTimer)
	return q, nil
}

// Schedule makes value due after delay, which may be zero.
//
// If id is pending, that item is replaced whole and starts over at attempt 1.
// If id is running, the new item waits for that run and its hooks to end, and
// the running item is not retried. [IfAbsent] refuses both with [ErrExists].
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

// Add is [DelayQueue.Schedule] under a random id, which it returns. The id
// collides with none of another queue or process.
func (q *DelayQueue[T]) Add(value T, delay time.Duration, opts ...ItemOption) (id string, err error) {
	id = rand.Text()
	if err := q.Schedule(id, value, delay, opts...); err != nil {
		return "", err
	}
	return id, nil
}

// write is an item on its way into the backlog, apart from its value.
type write struct {
	key table.Key
	place
	rules.Settings
}

func (q *DelayQueue[T]) schedule(id string, value *T, given when, opts []ItemOption) (err error) {
	var w write
	if len(opts) == 0 {
		w.Attempt = 1
	} else if w.Settings, err = rules.Resolve(opts); err != nil {
		return err
	}
	if !isValidID(id) {
		return rules.CheckID(id)
	}
	w.key = table.KeyOf(id)

	q.mu.Lock()
	now, err := q.beginWriteLocked(given, &w.due)
	if err == nil {
		err = q.admitLocked(&w, value, q.opts.MaxPending)
	}
	if err == nil && !q.timer.covers(w.due.instant, now) {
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
		return now, rules.CheckTime(*given.at, q.time.timeOf(deadline{instant: now}))
	case given.delay < 0 || given.delay > rules.MaxWait:
		return 0, rules.CheckWait("delay", given.delay)
	}
	now = q.time.now()
	*due = now.after(given.delay)
	return now, nil
}

// isValidID spares the call of rules.CheckID where every nanosecond shows.
func isValidID(id string) bool { return id != "" && len(id) <= rules.MaxIDLen }

// admitLocked adds a valid item as a new one, in place of any with its id. It
// fails with ErrExists, or with ErrFull if limit items are pending.
func (q *DelayQueue[T]) admitLocked(w *write, value *T, limit int) error {
	slot, a := q.pending.find(w.key), q.attempts.find(w.key)
	isPending := slot != table.None
	switch {
	case w.IfAbsent && (isPending || a.isRunning()):
		return ErrExists
	case !isPending && a == nil && q.pending.len() >= limit:
		return ErrFull
	}
	q.counts.Scheduled++
	if isPending {
		q.counts.Replaced++
	}
	if a != nil {
		a.endRetries(byReplacement)
	}
	q.storeLocked(w, value, slot, a)
	return nil
}

// storeLocked writes an item to the backlog, over the one in slot unless that is
// None. If the id has an attempt, a, the item is parked until that ends.
func (q *DelayQueue[T]) storeLocked(w *write, value *T, slot table.Slot, a *attempt[T]) {
	slot = q.pending.put(w, slot, a != nil)
	*q.values.At(slot) = *value
	if a != nil {
		q.setParkedLocked(a, q.pending.items.At(slot).Key())
	}
}

// Restore schedules items as a snapshot or a database describes them: all of
// them or, with an error that names the bad one, none. It keeps every field,
// reading Attempt 0 as 1, and goes in slice order. MaxPending does not apply.
//
// An id that exists is replaced, as by Schedule. With [IfAbsent] it is skipped,
// so a reload at start-up cannot overwrite what live traffic has scheduled.
// Other options fill in the fields that an item leaves at zero.
//
// Other calls wait while Restore runs. To keep that short, pass a few thousand
// items at a time.
func (q *DelayQueue[T]) Restore(items []Item[T], opts ...ItemOption) error {
	settings, err := rules.Resolve(opts)
	if err != nil {
		return err
	}

	q.mu.Lock()
	defer q.mu.Unlock()
	if q.state == closed {
		return ErrClosed
	}
	now := q.time.timeOf(deadline{instant: q.time.sync()})
	for i := range items {
		if err := items[i].check(now); err != nil {
			return rules.BadItem(i, items[i].ID, err)
		}
	}
	for i := range items {
		item := &items[i]
		w := write{table.KeyOf(item.ID), place{due: q.time.deadlineOf(item.DueAt)}, settings}
		w.Traits = item.traits().Or(settings.Traits)
		// With no limit the only error is ErrExists, which here means skipped.
		_ = q.admitLocked(&w, &item.Value, math.MaxInt)
	}
	q.dispatchLocked(q.time.now())
	return nil
}

// Reschedule makes a pending item due after delay, counted from now, whether
// that is earlier or later than before. The item keeps its other fields and
// goes behind those already due at the same time. An id that is unknown, or
// only running, gives [ErrNotFound].
func (q *DelayQueue[T]) Reschedule(id string, delay time.Duration) error {
	return q.reschedule(id, when{delay: delay})
}

// RescheduleAt is [DelayQueue.Reschedule] for a point in time.
func (q *DelayQueue[T]) RescheduleAt(id string, at time.Time) error {
	return q.reschedule(id, when{at: &at})
}

func (q *DelayQueue[T]) reschedule(id string, given when) error {
	if !isValidID(id) {
		return rules.CheckID(id)
	}
	key := table.KeyOf(id)

	q.mu.Lock()
	var due deadline
	now, err := q.beginWriteLocked(given, &due)
	slot := q.pending.find(key)
	if err != nil || slot == table.None {
		q.mu.Unlock()
		return cmp.Or(err, ErrNotFound)
	}
	q.pending.move(slot, due)
	if !q.timer.covers(due.instant, now) {
		q.dispatchAfterWriteLocked(now)
	}
	q.mu.Unlock()
	return nil
}
