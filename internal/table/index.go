package table

const (
	// shardCount splits the index so that a resize rehashes 1/256 of it.
	shardCount = 256

	minShardSize = 8

	// keptShardSize is the size below which a shard does not shrink, so that a
	// queue which fills and empties again and again stops allocating.
	keptShardSize = 256
)

// index maps hashes to slots. The low byte of a hash picks a shard, and the
// high half is stored, so that resizing and most mismatches never read an id.
type index [shardCount]shard

// shard is a hash table with linear probing, at most three quarters full.
//
// Invariant: no empty word lies between a word's home and its position.
// Removal restores that by moving words back, so there are no tombstones.
type shard struct {
	words []word // the length is zero or a power of two
	used  int
}

// word is a tag above a slot. Tags are never zero, so zero means empty.
type word uint64

func newWord(hash uint64, slot Slot) word { return word(hash>>32|1<<31)<<32 | word(slot) }

func (w word) tag() uint32 { return uint32(w >> 32) }
func (w word) slot() Slot  { return Slot(uint32(w)) }

func (x *index) shardOf(hash uint64) *shard { return &x[hash%shardCount] }

// find returns the slot with this hash that match accepts, or None.
func (x *index) find(hash uint64, match func(Slot) bool) Slot {
	s, want := x.shardOf(hash), newWord(hash, 0)
	if s.used == 0 {
		return None
	}
	for i := s.home(want); s.words[i] != 0; i = s.wrap(i + 1) {
		if w := s.words[i]; w.tag() == want.tag() && match(w.slot()) {
			return w.slot()
		}
	}
	return None
}

func (x *index) add(hash uint64, slot Slot) {
	s := x.shardOf(hash)
	if s.used >= len(s.words)/4*3 {
		s.resize(max(2*len(s.words), minShardSize))
	}
	s.place(newWord(hash, slot))
	s.used++
}

func (x *index) move(hash uint64, from, to Slot) {
	s := x.shardOf(hash)
	s.words[s.position(newWord(hash, from))] = newWord(hash, to)
}

func (x *index) remove(hash uint64, slot Slot) {
	s := x.shardOf(hash)
	hole := s.position(newWord(hash, slot))
	for i := s.wrap(hole + 1); s.words[i] != 0; i = s.wrap(i + 1) {
		if w := s.words[i]; s.wrap(i-s.home(w)) >= s.wrap(i-hole) {
			s.words[hole], hole = w, i
		}
	}
	s.words[hole] = 0
	s.used--
	if len(s.words) > keptShardSize && s.used < len(s.words)/32 {
		s.resize(max(len(s.words)/8, keptShardSize))
	}
}

func (s *shard) wrap(i uint32) uint32 { return i & uint32(len(s.words)-1) }
func (s *shard) home(w word) uint32   { return s.wrap(w.tag()) }

// position returns where w is. It must be present.
func (s *shard) position(w word) uint32 {
	i := s.home(w)
	for s.words[i] != w {
		i = s.wrap(i + 1)
	}
	return i
}

func (s *shard) place(w word) {
	i := s.home(w)
	for s.words[i] != 0 {
		i = s.wrap(i + 1)
	}
	s.words[i] = w
}

func (s *shard) resize(size int) {
	old := s.words
	s.words = make([]word, size)
	clear(s.words) // a fresh page faults once if it is written first, twice if read first
	for _, w := range old {
		if w != 0 {
			s.place(w)
		}
	}
}
