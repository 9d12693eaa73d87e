package delayqueue

import (
	"github.com/delayqueue/delayqueue/internal/backlog"
	"github.com/delayqueue/delayqueue/internal/table"
)

// This file has the queue's data: the min-heap of pending items, and the index that
// finds a pending or running item by its id. The queue's lock guards all of it.

// heap holds the pending items. [backlog.Backlog] keeps them in a min-heap by due
// time and in a hash table by id, and knows each by its slot. The values lie beside
// it, by slot too, so that it needs no type parameter.
type heap[T any] struct {
	*backlog.Backlog
	values table.Values[T]
}

// findRoom returns the slot of the item that key would replace, or table.None. It also
// reports whether the heap has room: a replacement needs none, and a new item needs
// fewer than limit to be pending.
//
// It is not generic, for speed. Generic code is compiled in the user's package, and there
// the compiler inlines Find and Len only if some plain function here has inlined them too.
func findRoom(pending *backlog.Backlog, key table.Key, limit int) (slot table.Slot, hasRoom bool) {
	slot = pending.Find(key)
	return slot, slot != table.None || pending.Len() < limit
}

// pushLocked puts an item into the heap. It replaces the item in slot, unless that is
// table.None. The argument a is the attempt under way for the item's id, or nil. The item
// is parked until that attempt ends.
func (q *DelayQueue[T]) pushLocked(item *backlog.Item, value *T, slot table.Slot, a *attempt[T]) {
	slot = q.pending.Put(item, slot, a != nil)
	*q.pending.values.At(slot) = *value
	if a != nil {
		var stored backlog.Item // after a replacement, the heap still has the old item's id string
		q.pending.Read(slot, &stored)
		q.setParkedLocked(a, stored.Key)
	}
}

// popLocked removes the item that is next to start, and copies it into stored and
// item. It reports false if no item is due, or if the queue is paused or stopping.
func (q *DelayQueue[T]) popLocked(now instant, stored *backlog.Item, item *Item[T]) bool {
	if !q.mayStartLocked() {
		return false
	}
	slot := q.pending.NextDue(now)
	if slot == table.None {
		return false
	}
	q.pending.Read(slot, stored)
	item.fill(stored, q.pending.values.At(slot), q.time.calendar)
	q.pending.Remove(slot)
	return true
}

// itemLocked returns a copy of the pending item in slot.
func (q *DelayQueue[T]) itemLocked(slot table.Slot) (item Item[T]) {
	var stored backlog.Item
	q.pending.Read(slot, &stored)
	item.fill(&stored, q.pending.values.At(slot), q.time.calendar)
	return item
}

// setParkedLocked notes the key of the pending item that waits for a to end, or the zero
// key for none. It unparks the item that was noted before, if that has a different key.
//
// Two keys that are not zero differ only if the caller has overwritten the bytes of an id
// string. The old item would then stay parked for good.
func (q *DelayQueue[T]) setParkedLocked(a *attempt[T], key table.Key) {
	if a.parked.ID != "" && a.parked != key {
		q.pending.Unpark(a.parked)
	}
	a.parked = key
}

// attempts is the index of the running ids. It is a hash table whose buckets
// are lists through attempt.next.
//
// A Go map would hash each id again, and would keep an attempt for good if the
// caller overwrote the bytes of its id meanwhile.
type attempts[T any] struct {
	buckets []*attempt[T] // the length is zero or a power of two, and at least count
	count   int
}

func (as *attempts[T]) bucketOf(key table.Key) **attempt[T] {
	return &as.buckets[int(key.Hash)&(len(as.buckets)-1)]
}

// find returns the attempt of an id, or nil.
func (as *attempts[T]) find(key table.Key) *attempt[T] {
	if as.count == 0 {
		return nil
	}
	a := *as.bucketOf(key)
	for a != nil && a.stored.Key != key {
		a = a.next
	}
	return a
}

func (as *attempts[T]) add(a *attempt[T]) {
	if as.count == len(as.buckets) {
		as.grow()
	}
	bucket := as.bucketOf(a.stored.Key)
	a.next, *bucket = *bucket, a
	as.count++
}

func (as *attempts[T]) grow() {
	old := *as
	*as = attempts[T]{buckets: make([]*attempt[T], max(2*old.count, 1))}
	for a := range old.all {
		as.add(a)
	}
}

func (as *attempts[T]) remove(a *attempt[T]) {
	link := as.bucketOf(a.stored.Key)
	for *link != a {
		link = &(*link).next
	}
	*link, a.next = a.next, nil
	as.count--
}

// all yields every attempt. The loop may change the next field of the one it got.
func (as *attempts[T]) all(yield func(*attempt[T]) bool) {
	for _, a := range as.buckets {
		for a != nil {
			next := a.next
			if !yield(a) {
				return
			}
			a = next
		}
	}
}
