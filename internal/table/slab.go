package table

import (
	"math/bits"
	"reflect"
	"slices"
)

const (
	// chunkSize entries fill whole pages, so the allocator rounds nothing up.
	chunkSize = 1024

	// spareBytes is how much emptied memory is kept for reuse, so that a queue
	// whose size swings does not allocate on each swing.
	spareBytes = 1 << 20

	// sparseRatio is how many slots per entry make a slab sparse.
	sparseRatio = 4
)

// slab hands out slots in chunks, which never move: growth copies no entry.
//
// Invariant: a chunk in use holds at least one entry, it is in open exactly if
// it has room for another, and its free entries are zero.
type slab[T any] struct {
	chunks []chunk[T] // by slot/chunkSize; zero if not in use
	vacant []int      // numbers of the chunks that are not in use
	open   []int      // alloc fills the last, and compaction empties the first
	spare  []chunk[T]
	live   int
}

// chunk is small so that the list of chunks stays in the cache.
type chunk[T any] struct {
	// entries is not a pointer to an array, whose nil check would read the
	// first entry on each access: a cache miss.
	entries []Entry[T]
	*ledger
}

type ledger struct {
	live   int
	extras extras
	used   [chunkSize / 64]uint64 // a bit per entry
}

func numberOf(slot Slot) int    { return int(uint32(slot) / chunkSize) }
func offsetOf(slot Slot) uint16 { return uint16(uint32(slot) % chunkSize) }

// slotOf returns the slot for the lowest set bit of mask, the given word of a chunk's bitmap.
func slotOf(number, word int, mask uint64) Slot {
	return Slot(number*chunkSize + word*64 + bits.TrailingZeros64(mask))
}

func (s *slab[T]) chunkOf(slot Slot) chunk[T] { return s.chunks[numberOf(slot)] }
func (s *slab[T]) at(slot Slot) *Entry[T]     { return &s.chunks[numberOf(slot)].entries[offsetOf(slot)] }

func (s *slab[T]) alloc() Slot {
	if len(s.open) == 0 {
		s.openChunk()
	}
	number := s.open[len(s.open)-1]
	c := s.chunks[number]
	word := 0
	for ^c.used[word] == 0 {
		word++
	}
	slot := slotOf(number, word, ^c.used[word])
	c.used[word] |= 1 << (offsetOf(slot) % 64)
	s.live++
	if c.live++; c.live == chunkSize {
		pop(&s.open)
	}
	return slot
}

func (s *slab[T]) free(slot Slot) {
	c, offset := s.chunkOf(slot), offsetOf(slot)
	c.entries[offset] = Entry[T]{}
	c.extras.remove(offset)
	c.used[offset/64] &^= 1 << (offset % 64)
	s.live--
	switch c.live--; c.live {
	case chunkSize - 1:
		s.open = append(s.open, numberOf(slot))
	case 0:
		s.releaseChunk(numberOf(slot))
	}
}

func (s *slab[T]) openChunk() {
	if len(s.vacant) == 0 {
		s.vacant = append(s.vacant, len(s.chunks))
		s.chunks = append(s.chunks, chunk[T]{})
	}
	number := pop(&s.vacant)
	if len(s.spare) > 0 {
		s.chunks[number] = pop(&s.spare)
	} else {
		s.chunks[number] = chunk[T]{make([]Entry[T], chunkSize), new(ledger)}
	}
	s.open = append(s.open, number)
}

func (s *slab[T]) releaseChunk(number int) {
	if len(s.spare)*chunkSize*int(reflect.TypeFor[Entry[T]]().Size()) < spareBytes {
		s.spare = append(s.spare, s.chunks[number])
	}
	s.chunks[number] = chunk[T]{}
	i := slices.Index(s.open, number)
	s.open = slices.Delete(s.open, i, i+1)
	s.vacant = append(s.vacant, number)
}

// sparse allows two chunks of slack, which also ensures that the chunk being
// emptied and the chunk being filled are different ones.
func (s *slab[T]) sparse() bool {
	return (len(s.chunks)-len(s.vacant)-2)*chunkSize > s.live*sparseRatio
}

// straggler returns an entry of the chunk that compaction is emptying.
func (s *slab[T]) straggler() Slot {
	number := s.open[0]
	used := &s.chunks[number].used
	word := 0
	for used[word] == 0 {
		word++
	}
	return slotOf(number, word, used[word])
}

func (s *slab[T]) all(yield func(Slot) bool) {
	for number, c := range s.chunks {
		if c.ledger == nil {
			continue
		}
		for word, mask := range c.used {
			for ; mask != 0; mask &= mask - 1 {
				if !yield(slotOf(number, word, mask)) {
					return
				}
			}
		}
	}
}

// pop removes and returns the last element, leaving no reference to it behind.
func pop[E any](stack *[]E) E {
	var top E
	last := len(*stack) - 1
	top, (*stack)[last] = (*stack)[last], top
	*stack = (*stack)[:last]
	return top
}
