package delayqueue

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/delayqueue/delayqueue/internal/backlog"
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
// pending. Its cost does not depend on the number of pending items.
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

// Update reads and writes the pending item with this id in one step: the item cannot start,
// and no other call can run, in between. It calls change once, and stores next if change
// returns true. The argument found says whether the id is pending. The argument running
// says whether the id has an attempt that [Stats.Running] counts.
//
// If the id is pending, old is that item. Storing changes it in place, so [Stats] counts it
// as neither scheduled nor replaced. If its DueAt is unchanged, it keeps its place among
// the items with that due time.
//
// Otherwise old has only its ID, and storing is a [DelayQueue.ScheduleAt]: it
// may give [ErrFull], and it ends the retries of a running item.
//
// Update also finds a series while it runs, and changes what that comes back as. Given another
// DueAt, its next start is due then, whether that is a retry or the next run. A zero Repeat in next
// keeps a series' rule and PlannedAt, and so does an equal rule with a zero PlannedAt.
//
// Every field of next is checked and stored, and Attempt 0 means 1. Its ID must be empty or
// id. If id is invalid or the queue is closed, change is not called. A call that fails
// changes nothing.
//
// change runs under the queue's lock, so it must be quick and must not call the
// queue. If it panics, the caller gets the panic and the queue is unchanged.
// But old.Value is a shallow copy: what change writes through it stays written.
func (q *DelayQueue[T]) Update(id string, change func(old Item[T], found, running bool) (next Item[T], store bool)) error {
	if change == nil {
		return errors.New("delayqueue: Update's function is nil; pass one, or use Get or Schedule")
	}
	if err := rules.CheckID(id); err != nil {
		return err
	}
	key := table.KeyOf(id)

	q.mu.Lock()
	defer q.mu.Unlock()
	if q.state == closed {
		return ErrClosed
	}
	slot, a := q.pending.Find(key), q.attempts.find(key)
	old, found := Item[T]{ID: id}, slot != table.None
	if found {
		q.time.sync()
		old = q.itemLocked(slot)
	} else if a.hasLiveSeries() {
		old = a.comingBack(q.time.calendar)
	}
	next, store := change(old, found || a.hasLiveSeries(), a.isRunning())
	if !store {
		return nil
	}

	if next.ID != "" && next.ID != id {
		return fmt.Errorf("%w: Update of %.64q returned an item with the id %.64q; leave ID as it is", ErrInvalidID, id, next.ID)
	}
	next.ID = id
	next.keepSeries(&old)
	now := q.time.sync()
	if err := next.check(q.time.timeOf(deadline{Instant: now})); err != nil {
		return err
	}
	item := next.stored(rules.Traits{Attempt: 1}, q.time.calendar)
	if a.hasLiveSeries() && next.PlannedAt.Equal(old.PlannedAt) {
		if a.amend(&item, next.Value); !next.DueAt.Equal(old.DueAt) {
			a.stored.Place, a.moved = item.Place, true
		}
		return nil
	}
	if found {
		if next.DueAt.Equal(old.DueAt) {
			var before backlog.Item
			q.pending.Read(slot, &before)
			item.Place = before.Place
		}
		q.pushLocked(&item, &next.Value, slot, a)
	} else if err := q.admitLocked(&item, &next.Value, false, q.opts.MaxPending); err != nil {
		return err
	}
	q.dispatchAfterWriteLocked(now)
	return nil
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
