// Package table stores values by id. It knows nothing of their order, and it is
// not safe for concurrent use.
//
// It stands in for a Go map of pointers because an item then costs no
// allocation and half the bytes, no operation moves more than a sliver of the
// items, and memory goes back to the runtime as items leave.
//
// An id is hashed once, by KeyOf, and its entry keeps that hash. So the table
// stays whole even if the caller later overwrites the bytes of an id: as in a
// Go map, that one entry can then no longer be found by name.
package table

import (
	"hash/maphash"
	"iter"
	"math/bits"
	"time"

	"github.com/delayqueue/delayqueue/repeat"
)

// Slot is the place of an entry. It stays the same until the entry is deleted
// or Compact moves it, and so do pointers to the entry.
type Slot int32

// None is the Slot of no entry.
const None Slot = -1

// Entry holds the fields that every item has, apart from its value.
type Entry struct {
	ID string // set by Insert; read-only

	// The caller keeps its order in these. The table only carries them along.
	Due        int64
	Order      uint64
	Prev, Next Slot

	hash  uint32
	extra uint16 // the place of its Extra in its chunk's list, counted from 1; 0 if it has none
}

// Key returns the key under which e was inserted.
func (e *Entry) Key() Key { return Key{e.hash, e.ID} }

// HasExtra reports whether e's Extra is not zero. It is quicker than Table.Extra.
func (e *Entry) HasExtra() bool { return e.extra != 0 }

// Extra holds the fields that most items leave at zero. A zero Extra takes no room.
type Extra struct {
	Topic   string
	Timeout time.Duration
	Retries int
	Rare    *Rare
}

// Rare holds the fields that few items have, even of those with an Extra. It never changes.
type Rare struct {
	LongAgo   *time.Time // a due time that Entry.Due cannot hold
	Series    *Series
	LastError *string
}

// Series is what a repeating item has beside a single one. It never changes.
type Series struct {
	Rule                 repeat.Rule
	PlannedAt, ResumesAt time.Time
}

// Key is an id with its hash. One Key serves any number of calls, on any table.
type Key struct {
	Hash uint32 // first, so that == seldom has to compare the ids
	ID   string
}

// seed is random, so ids that come from outside cannot be chosen to collide.
var seed = maphash.MakeSeed()

// KeyOf hashes id. It is safe for concurrent use.
func KeyOf(id string) Key { return Key{uint32(maphash.Comparable(seed, id)), id} }

// Table is a set of entries with distinct ids, none of them empty.
type Table struct {
	slab  slab
	index index

	prefetched int // the sum of what was prefetched, so that the compiler keeps the loads
}

// New returns an empty table, which keeps a value in values for each entry.
func New[T any](values *Values[T]) Table {
	return Table{slab: slab{values: values}}
}

// Len returns the number of entries.
func (t *Table) Len() int { return t.slab.live }

// At returns the entry in a slot that is in use.
func (t *Table) At(slot Slot) *Entry { return t.slab.at(slot) }

// Find returns the slot of the entry with key's id, or None.
func (t *Table) Find(key Key) Slot {
	if t.Len() == 0 {
		return None
	}
	return t.find(key)
}

// Insert adds an entry for an id that the table does not hold. Its value and
// Extra are zero, and the fields of its order are for the caller to set.
func (t *Table) Insert(key Key) (Slot, *Entry) {
	slot, e := t.slab.alloc()
	e.ID, e.hash = key.ID, key.Hash
	t.addToIndex(key.Hash, slot)
	return slot, e
}

// Delete removes the entry in slot, and keeps no reference to its data.
func (t *Table) Delete(slot Slot) {
	t.removeFromIndex(t.At(slot).hash, slot)
	t.slab.free(slot)
}

// Clear removes all entries at once.
func (t *Table) Clear() {
	t.slab.values.clear()
	*t = Table{slab: slab{values: t.slab.values}}
}

// Extra returns the Extra of the entry in slot.
func (t *Table) Extra(slot Slot) Extra { return t.slab.chunkOf(slot).extraAt(offsetOf(slot)) }

// SetExtra replaces the Extra of the entry in slot.
func (t *Table) SetExtra(slot Slot, extra Extra) {
	t.slab.chunkOf(slot).setExtra(offsetOf(slot), extra)
}

// All yields every slot in use, in no useful order. Meanwhile no entry
// may be inserted or deleted.
func (t *Table) All() iter.Seq[Slot] { return t.slab.all }

// Parts is how many parts the table has. Each holds at most a few thousand entries.
func (t *Table) Parts() int { return len(t.slab.chunks) }

// Part is All for one part, which may be gone by now.
func (t *Table) Part(number int) iter.Seq[Slot] {
	return func(yield func(Slot) bool) { _ = number < t.Parts() && t.slab.allIn(number, yield) }
}

// Select asks match about every entry before it returns, and then yields the
// slots of those that matched. The loop may delete them, but must not Compact.
// It takes one bit for each slot.
func (t *Table) Select(match func(Slot) bool) iter.Seq[Slot] {
	matched := make([]uint64, len(t.slab.chunks)*maxChunkSize/64)
	for slot := range t.All() {
		if match(slot) {
			matched[slot/64] |= 1 << (slot % 64)
		}
	}
	return func(yield func(Slot) bool) {
		for i, word := range matched {
			for ; word != 0; word &= word - 1 {
				if !yield(Slot(i*64 + bits.TrailingZeros64(word))) {
					return
				}
			}
		}
	}
}

// Sparse reports whether so few entries are spread over so much memory that
// Compact should be called.
func (t *Table) Sparse() bool { return t.slab.sparse() }

// Compact moves one entry of a Sparse table to another slot, so that the memory
// around it can be released in time. The caller must update what refers to from.
func (t *Table) Compact() (from, to Slot) {
	from = t.slab.straggler()
	to, e := t.slab.alloc()
	*e = *t.At(from)
	e.extra = 0
	t.slab.values.move(from, to)
	t.SetExtra(to, t.Extra(from))
	s := t.index.shardOf(e.hash)
	s.remove(e.hash, from)
	s.add(e.hash, to)
	t.slab.free(from)
	return from, to
}
