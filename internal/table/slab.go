package table

import (
	"reflect"
	"slices"
)

const (
	// maxChunkSize entries fill whole pages, so the allocator rounds nothing up.
	// Each chunk owns this many slot numbers, even if it has fewer entries.
	maxChunkSize = 1024

	// A chunk's entries and values take between these many bytes, unless one alone takes more.
	minChunkBytes = 256
	maxChunkBytes = 1 << 20

	// spareBytes is how much emptied memory is kept for reuse, so that a queue
	// whose size swings does not allocate on each swing.
	spareBytes = 1 << 20

	// sparseRatio is how many slots per entry make a slab sparse.
	sparseRatio = 4
)

// slab hands out entries from chunks, which never move: growth copies no entry.
// Each new chunk is as large as all before it together, up to the limits above,
// so memory follows what is stored from the first entry on.
//
// Invariant: each chunk is in one state. It is full; or it is open, with at least
// one entry and room for another; or it is spare, with no entry; or it is vacant,
// with no memory.
type slab struct {
	chunks []chunk // by slot/maxChunkSize
	values column

	// The numbers of the chunks in each state.
	open   []int // alloc fills the last, and compaction empties the first
	spare  []int
	vacant []int

	live          int // entries in use
	capacity      int // of the full and the open chunks together
	spareCapacity int
	largest       int // the capacity of the largest chunk so far
	itemBytes     int // of an entry and its value
	lastStraggler int // the offset at which compaction goes on looking
}

// chunk is small so that the list of chunks stays in the CPU's cache.
//
// Invariant: a free entry is zero but for Next. Those within the length of
// entries form a list that starts at firstFree and goes on through Next.
type chunk struct {
	// entries is not a pointer to an array, whose nil check would read the
	// first entry on each access: a cache miss.
	entries   []Entry
	extras    *[]ownedExtra // made on first use
	live      uint16
	firstFree uint16
}

func numberOf(slot Slot) int         { return int(uint32(slot) / maxChunkSize) }
func offsetOf(slot Slot) uint16      { return uint16(uint32(slot) % maxChunkSize) }
func slotOf(number, offset int) Slot { return Slot(number*maxChunkSize + offset) }

func (s *slab) chunkOf(slot Slot) *chunk { return &s.chunks[numberOf(slot)] }
func (s *slab) at(slot Slot) *Entry      { return &s.chunks[numberOf(slot)].entries[offsetOf(slot)] }

func (s *slab) alloc() (Slot, *Entry) {
	if len(s.open) == 0 {
		s.openChunk()
	}
	number := s.open[len(s.open)-1]
	c := &s.chunks[number]
	offset := len(c.entries)
	if int(c.live) < offset {
		offset = int(c.firstFree)
		c.firstFree = uint16(c.entries[offset].Next)
	} else {
		c.entries = c.entries[:offset+1]
	}
	s.live++
	if c.live++; int(c.live) == cap(c.entries) {
		s.open = s.open[:len(s.open)-1]
	}
	return slotOf(number, offset), &c.entries[offset]
}

func (s *slab) free(slot Slot) {
	c, offset := s.chunkOf(slot), offsetOf(slot)
	e := &c.entries[offset]
	if e.extra != 0 {
		c.removeExtra(offset)
	}
	*e = Entry{}
	s.values.zero(slot)
	e.Next, c.firstFree = Slot(c.firstFree), offset
	if int(c.live) == cap(c.entries) {
		s.open = append(s.open, numberOf(slot))
	}
	s.live--
	if c.live--; c.live == 0 {
		s.closeChunk(numberOf(slot))
	}
}

func (s *slab) openChunk() {
	var number int
	if len(s.spare) > 0 {
		number = pop(&s.spare)
		s.spareCapacity -= cap(s.chunks[number].entries)
	} else {
		number = s.makeChunk()
	}
	s.capacity += cap(s.chunks[number].entries)
	s.open = append(s.open, number)
}

func (s *slab) makeChunk() (number int) {
	if len(s.vacant) > 0 {
		number = pop(&s.vacant)
	} else {
		number = len(s.chunks)
		s.chunks = append(s.chunks, chunk{})
	}
	s.itemBytes = int(reflect.TypeFor[Entry]().Size()) + s.values.valueSize()
	size := min(max(s.live, minChunkBytes/s.itemBytes), maxChunkBytes/s.itemBytes, maxChunkSize)
	size = max(size, 1)
	s.largest = max(s.largest, size)
	s.chunks[number].entries = make([]Entry, 0, size)
	s.values.makeChunk(number, size)
	return number
}

// closeChunk makes an open chunk that has lost its last entry spare or vacant.
func (s *slab) closeChunk(number int) {
	i := slices.Index(s.open, number)
	s.open = slices.Delete(s.open, i, i+1)
	c := &s.chunks[number]
	s.capacity -= cap(c.entries)
	if s.spareCapacity*s.itemBytes < spareBytes {
		c.entries = c.entries[:0]
		s.spare = append(s.spare, number)
		s.spareCapacity += cap(c.entries)
		return
	}
	*c = chunk{}
	s.values.makeChunk(number, 0)
	s.vacant = append(s.vacant, number)
}

// sparse reports whether the slab should be compacted. It ignores two chunks' worth of free
// room, so that a small slab never compacts, and so that compaction never empties the same
// chunk that new entries go into.
func (s *slab) sparse() bool {
	return s.capacity-2*s.largest > s.live*sparseRatio
}

// straggler returns an entry of the chunk that compaction is emptying.
func (s *slab) straggler() Slot {
	number := s.open[0]
	entries := s.chunks[number].entries
	for {
		if s.lastStraggler++; s.lastStraggler >= len(entries) {
			s.lastStraggler = 0
		}
		if entries[s.lastStraggler].ID != "" {
			return slotOf(number, s.lastStraggler)
		}
	}
}

func (s *slab) all(yield func(Slot) bool) {
	for number := range s.chunks {
		if !s.allIn(number, yield) {
			return
		}
	}
}

func (s *slab) allIn(number int, yield func(Slot) bool) (goOn bool) {
	entries := s.chunks[number].entries
	for offset := range entries {
		if entries[offset].ID != "" && !yield(slotOf(number, offset)) {
			return false
		}
	}
	return true
}

// pop removes and returns the last element, leaving no reference to it behind.
func pop[E any](stack *[]E) E {
	var top E
	last := len(*stack) - 1
	top, (*stack)[last] = (*stack)[last], top
	*stack = (*stack)[:last]
	return top
}
