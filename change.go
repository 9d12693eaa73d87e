package delayqueue

import (
	"cmp"
	"math"
	"time"

	"github.com/delayqueue/delayqueue/internal/rules"
	"github.com/delayqueue/delayqueue/internal/table"
)

// Reschedule makes a pending item due after delay, counted from now, whether that is
// earlier or later than before. The item keeps its other fields, and starts after other
// items that have the same due time. If no item is pending under the id, Reschedule gives
// [ErrNotFound], even if the id is running.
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
	slot := q.pending.Find(key)
	if err != nil || slot == table.None {
		q.mu.Unlock()
		return cmp.Or(err, ErrNotFound)
	}
	q.pending.Move(slot, due)
	if !q.timer.covers(due.Instant, now) {
		q.dispatchAfterWriteLocked(now)
	}
	q.mu.Unlock()
	return nil
}

// Cancel removes the pending item with this id and reports whether there was
// one. After true the item will not start, even if it was already due, and the
// queue holds its value no longer.
//
// A running item is not pending, so Cancel does not count it. Cancel neither interrupts nor
// waits for the handler, but the running item will not be retried or snoozed.
func (q *DelayQueue[T]) Cancel(id string) bool {
	key := table.KeyOf(id)

	q.mu.Lock()
	defer q.mu.Unlock()
	if a := q.attempts.find(key); a != nil {
		a.endRetries(byCancel)
	}
	slot := q.pending.Find(key)
	if slot == table.None {
		return false
	}
	q.pending.Remove(slot)
	q.counts.Canceled++
	q.retimeLocked()
	return true
}

// CancelFunc cancels, in one step, every item for which match returns true, and returns how
// many of those were pending. It asks once about each pending and each running item, in no
// set order. A running item that matches goes on, but will not be retried or snoozed. If an
// id is both running and pending, match is asked about each of the two items. It sees a running series
// with the changes that Repeat and Update have made.
//
// match runs under the queue's lock, so it must be quick and must not call the queue. Other
// calls wait until it has seen every item. If match panics or is nil, the caller gets a
// panic and nothing is canceled.
func (q *DelayQueue[T]) CancelFunc(match func(Item[T]) bool) int {
	if match == nil {
		panic("delayqueue: CancelFunc's function is nil; pass one, or use Clear")
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	q.time.sync()

	var running []*attempt[T]
	for a := range q.attempts.all {
		item := a.item
		if a.hasLiveSeries() {
			item = a.comingBack(q.time.calendar)
		}
		if a.isRunning() && match(item) {
			running = append(running, a)
		}
	}
	n := q.pending.RemoveFunc(func(slot table.Slot) bool { return match(q.itemLocked(slot)) })
	for _, a := range running {
		a.endRetries(byCancel)
	}
	q.counts.Canceled += uint64(n)
	q.retimeLocked()
	return n
}

// Clear cancels every item, as [DelayQueue.Cancel] would, and returns how many were
// pending. Its cost does not depend on the number of pending items. It gives no topic back
// the starts that it has made under [Options.RatePerTopic].
func (q *DelayQueue[T]) Clear() int {
	q.mu.Lock()
	defer q.mu.Unlock()
	n := q.pending.Len()
	q.pending.Clear()
	for a := range q.attempts.all {
		a.endRetries(byCancel)
		q.pending.AddAttempts(a.item.Topic, 1) // it still counts against its topic's limit
	}
	q.counts.Canceled += uint64(n)
	q.retimeLocked()
	return n
}

// Restore schedules many items, such as those that Pending returned or that a database
// holds. If any is invalid, it schedules none and its error names that item. It keeps every
// field, and goes in slice order. It reads Attempt 0 as 1, and the zero PlannedAt of a
// series as DueAt. MaxPending does not apply.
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
	now := q.time.timeOf(deadline{Instant: q.time.sync()})
	for i := range items {
		if err := items[i].check(now); err != nil {
			return rules.BadItem(i, items[i].ID, err)
		}
	}
	for i := range items {
		item := items[i].stored(settings.Traits, q.time.calendar)
		// With no limit the only error is ErrExists, which here means skipped.
		_ = q.admitLocked(&item, &items[i].Value, settings.IfAbsent, math.MaxInt)
	}
	q.dispatchLocked(q.time.now())
	return nil
}
