package table

import "runtime"

// In a large table nearly every look at an entry, a value or the index waits for
// memory. Go has no prefetch instruction, but loads that come close together and
// do not depend on each other do as well: the CPU waits for all of them at once.
// Nothing in this file changes what the table holds.

const (
	// cachedEntries is about how many entries fit in the CPU's caches.
	cachedEntries = 1 << 15

	// maxPrefetchedBytes limits the size of the items whose values are prefetched, because Go
	// can prefetch a value only by copying it.
	maxPrefetchedBytes = 256
)

// ExceedsCache reports whether the table is large enough for prefetching to pay.
func (t *Table) ExceedsCache() bool { return t.Len() > cachedEntries }

// PrefetchEntries brings the entries in these slots into the CPU's cache.
func (t *Table) PrefetchEntries(slots []Slot) {
	for _, slot := range slots {
		e := t.At(slot)
		t.prefetched += len(e.ID) + int(e.hash) // they may lie in two cache lines
	}
}

// PrefetchForTaking brings in what else is touched when these entries are read
// and deleted: their values and their part of the index.
func (t *Table) PrefetchForTaking(slots []Slot) {
	for _, slot := range slots {
		hash := t.At(slot).hash
		t.prefetched += int(t.index.shardOf(hash).groupAt(hash, 0).tags)
		t.prefetchValue(slot)
	}
}

func (t *Table) prefetchValue(slot Slot) {
	if t.slab.itemBytes <= maxPrefetchedBytes {
		t.slab.values.load(slot)
	}
}

func (v *Values[T]) load(slot Slot) {
	value := *v.At(slot)
	runtime.KeepAlive(&value)
}
