package backlog

import (
	"math"
	"slices"

	"github.com/delayqueue/delayqueue/internal/table"
)

const (
	// heapArity of 4 halves a binary heap's depth, and siblings share cache lines.
	heapArity = 4

	// keptHeapSize is the capacity below which a heap does not shrink.
	keptHeapSize = 4096
)

// minHeap orders items by rank, with the earliest at index 0.
//
// An entry carries its rank, and the heap itself tracks where each entry is, so
// sifting touches no item.
//
// Invariant: for a handle in use, entries[indexes[handle]] has that handle. The
// others form a list through indexes that starts at freeHandle.
type minHeap struct {
	entries    []heapEntry
	indexes    []int32
	freeHandle handle
}

// handle names an entry from push to remove, wherever it moves in between.
type handle int32

type heapEntry struct {
	rank
	slot   table.Slot
	handle handle
}

// noItem stands for the first item of something empty. It ranks after all others.
var noItem = heapEntry{rank: rank{Never, math.MaxUint64}, slot: table.None}

func (e *heapEntry) isDue(now Instant) bool { return e.due <= now && e.due != Never }

func earlier(a, b *heapEntry) *heapEntry {
	if b.before(a.rank) {
		return b
	}
	return a
}

func (h *minHeap) len() int { return len(h.entries) }

// top returns the earliest entry, or noItem. It is valid until the heap changes.
func (h *minHeap) top() *heapEntry {
	if h.len() == 0 {
		return &noItem
	}
	return &h.entries[0]
}

func (h *minHeap) push(r rank, slot table.Slot) handle {
	e := heapEntry{r, slot, h.freeHandle}
	if h.len() < len(h.indexes) {
		h.freeHandle = handle(h.indexes[e.handle])
	} else {
		e.handle = handle(len(h.indexes))
		h.indexes = append(h.indexes, 0)
	}
	h.entries = append(h.entries, e)
	h.siftUp(h.len()-1, e)
	return e.handle
}

func (h *minHeap) remove(at handle) {
	i, last := int(h.indexes[at]), h.entries[h.len()-1]
	h.entries = h.entries[:h.len()-1]
	if i < h.len() {
		h.sift(i, last)
	}
	h.indexes[at], h.freeHandle = int32(h.freeHandle), at
	if cap(h.entries) > keptHeapSize && h.len() < cap(h.entries)/4 {
		h.entries = slices.Clone(h.entries)
	}
	if h.len() == 0 && len(h.indexes) > keptHeapSize {
		h.indexes = nil // it cannot shrink while any handle is in use
	}
}

// replace gives the entry with this handle another rank and slot.
func (h *minHeap) replace(at handle, r rank, slot table.Slot) {
	h.sift(int(h.indexes[at]), heapEntry{r, slot, at})
}

// children returns the entries directly below the one with this handle.
func (h *minHeap) children(at handle) []heapEntry {
	first := min(int(h.indexes[at])*heapArity+1, h.len())
	return h.entries[first:min(first+heapArity, h.len())]
}

// sift puts e in the place of the entry at index i, or wherever it then belongs.
func (h *minHeap) sift(i int, e heapEntry) {
	if i > 0 && e.before(h.entries[parentOf(i)].rank) {
		h.siftUp(i, e)
	} else {
		h.siftDown(i, e)
	}
}

func parentOf(i int) int { return int(uint(i-1) / heapArity) }

func (h *minHeap) siftUp(i int, e heapEntry) {
	for ; i > 0 && e.before(h.entries[parentOf(i)].rank); i = parentOf(i) {
		h.set(i, h.entries[parentOf(i)])
	}
	h.set(i, e)
}

func (h *minHeap) siftDown(i int, e heapEntry) {
	entries := h.entries
	for {
		least, leastRank := i, e.rank
		for child := i*heapArity + 1; child < min(i*heapArity+1+heapArity, len(entries)); child++ {
			if r := entries[child].rank; r.before(leastRank) {
				least, leastRank = child, r
			}
		}
		if least == i {
			break
		}
		h.set(i, entries[least])
		i = least
	}
	h.set(i, e)
}

func (h *minHeap) set(i int, e heapEntry) {
	h.entries[i] = e
	h.indexes[e.handle] = int32(i)
}
