package delayqueue

import (
	"cmp"
	"errors"

	"github.com/delayqueue/delayqueue/internal/backlog"
	"github.com/delayqueue/delayqueue/internal/rules"
	"github.com/delayqueue/delayqueue/internal/table"
)

// Update reads and writes the pending item with this id in one step: the item cannot start,
// and no other call can run, in between. It calls change once, and stores next if change
// returns true. The argument found says whether the id is pending. The argument running
// says whether the id has an attempt that [Stats.Running] counts.
//
// If the id is pending, old is that item. Storing changes it in place, so [Stats] counts it
// as neither scheduled nor replaced. If its DueAt is unchanged, it keeps its place among
// the items with that due time.
//
// Otherwise old has only its ID, and storing is a [DelayQueue.ScheduleAt], which may give
// [ErrFull]. If the id is running, the new item is its successor, and the running item cannot
// come back. So that its value does not vanish, it is then dead unless it succeeds. A later
// Cancel or Schedule of the id drops it instead.
//
// Update also finds a series while it runs, and changes the value and options that it comes back
// with. Given another DueAt or rule, the series' next run becomes a successor. A zero Repeat in next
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

	idErr, now := rules.CheckUpdatedID(id, next.ID), q.time.sync()
	next.ID = id
	next.plan().Keep(old.plan())
	if err := cmp.Or(idErr, next.check(q.time.timeOf(deadline{Instant: now}))); err != nil {
		return err
	}
	if a.hasLiveSeries() {
		if next.plan().Amends(old.plan()) {
			a.amend(next.traits(), next.Value)
			return nil
		}
		next.plan().Follow(old.plan(), q.time.timeOf(deadline{Instant: now}))
	}
	item := next.stored(rules.Traits{Attempt: 1}, q.time.calendar)
	if found {
		if next.DueAt.Equal(old.DueAt) {
			var before backlog.Item
			q.pending.Read(slot, &before)
			item.Place = before.Place
		}
		q.pushLocked(&item, &next.Value, slot, a)
	} else if err := q.admitUpdateLocked(&item, &next.Value, a); err != nil {
		return err
	}
	q.dispatchAfterWriteLocked(now)
	return nil
}

// admitUpdateLocked adds the item of an Update. The argument a is the id's attempt, or nil.
func (q *DelayQueue[T]) admitUpdateLocked(item *backlog.Item, value *T, a *attempt[T]) error {
	holdsValue := a.isRunning() && (a.ended == notEnded || a.ended == byUpdate)
	err := q.admitLocked(item, value, false, q.opts.MaxPending)
	if holdsValue { // a successor is always admitted
		a.ended = byUpdate
	}
	return err
}
