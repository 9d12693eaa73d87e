// Package table stores a queue's items and finds them by id. It knows nothing
// of their order, and it is not safe for concurrent use.
//
// It stands in for a Go map of pointers because an item then costs no
// allocation and half the bytes, no operation moves more than a sliver of the
// items, and memory goes back to the runtime as items leave.
package table

import (
	"hash/maphash"
	"iter"
	"time"
)

// Slot is the place of an entry. It stays the same until the entry is deleted
// or Compact moves it, and so do pointers to the entry.
type Slot int32

// None is the Slot of no entry.
const None Slot = -1

// Node is the part of an entry in which the caller keeps its order.
type Node struct {
	Due        int64
	Order      uint64
	Prev, Next Slot
}

// Entry holds the fields that every item has.
type Entry[T any] struct {
	Value T
	ID    string // set by Insert; read-only
	Node
}

// Extra holds the fields that most items leave at zero. A zero Extra takes no room.
type Extra struct {
	Topic   string
	Timeout time.Duration
	Retries int
	LongAgo *time.Time // a due time that Node.Due cannot hold
}

// Key is an id with its hash, so that one hashing serves several calls.
type Key struct {
	ID   string
	hash uint64
}

// Table is a set of entries with distinct ids.
type Table[T any] struct {
	hash  func(id string) uint64 // a field so that tests can force collisions
	slab  slab[T]
	index index

	prefetched int // the sum of what was prefetched, so that the compiler keeps the loads
}

// New returns an empty table. Its hash is seeded at random, so ids that come
// from outside cannot be chosen to collide.
func New[T any]() *Table[T] {
	seed := maphash.MakeSeed()
	return &Table[T]{hash: func(id string) uint64 { return maphash.String(seed, id) }}
}

// Key hashes id. It alone may be called at the same time as other methods.
func (t *Table[T]) Key(id string) Key { return Key{id, t.hash(id)} }

// Len returns the number of entries.
func (t *Table[T]) Len() int { return t.slab.live }

// At returns the entry in a slot that is in use.
func (t *Table[T]) At(slot Slot) *Entry[T] { return t.slab.at(slot) }

// Find returns the slot of the entry with key's id, or None.
func (t *Table[T]) Find(key Key) Slot {
	return t.index.find(key.hash, func(slot Slot) bool { return t.At(slot).ID == key.ID })
}

// Insert adds a zero entry for an id that the table does not hold.
func (t *Table[T]) Insert(key Key) Slot {
	slot := t.slab.alloc()
	t.At(slot).ID = key.ID
	t.index.add(key.hash, slot)
	return slot
}

// Delete removes the entry that has this key and slot, and keeps no reference to its data.
func (t *Table[T]) Delete(key Key, slot Slot) {
	t.index.remove(key.hash, slot)
	t.slab.free(slot)
}

// Clear removes all entries at once. Keys stay valid.
func (t *Table[T]) Clear() {
	t.slab, t.index = slab[T]{}, index{}
}

// Extra returns the Extra of the entry in slot.
func (t *Table[T]) Extra(slot Slot) Extra {
	return t.slab.chunkOf(slot).extras.get(offsetOf(slot))
}

// SetExtra replaces the Extra of the entry in slot.
func (t *Table[T]) SetExtra(slot Slot, extra Extra) {
	t.slab.chunkOf(slot).extras.set(offsetOf(slot), extra)
}

// All yields every slot in use, in no useful order. The table must not change meanwhile.
func (t *Table[T]) All() iter.Seq[Slot] { return t.slab.all }

// Sparse reports whether so few entries are spread over so much memory that
// Compact should be called.
func (t *Table[T]) Sparse() bool { return t.slab.sparse() }

// Compact moves one entry of a Sparse table to another slot, so that the memory
// around it can be released in time. The caller must update what refers to from.
func (t *Table[T]) Compact() (from, to Slot) {
	from, to = t.slab.straggler(), t.slab.alloc()
	*t.At(to) = *t.At(from)
	t.SetExtra(to, t.Extra(from))
	t.index.move(t.hash(t.At(to).ID), from, to)
	t.slab.free(from)
	return from, to
}
