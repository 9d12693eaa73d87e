package table

const (
	// shardCount splits a large index so that a resize rehashes 1/256 of it.
	shardCount = 256

	// splitSize is the size of the one shard of a small index when it is split.
	splitSize = 4096

	minShardSize = 8

	// keptShardSize is the size below which a shard does not shrink, so that a
	// queue which fills and empties again and again stops allocating.
	keptShardSize = 256
)

// index maps hashes to slots. It starts with no shard, then has one, and splits into
// shardCount shards at a few thousand entries. The low byte of a hash picks the shard. The
// other bytes pick the hash's home, which is the position in the shard where probing
// starts.
type index []shard

// shard is a hash table with linear probing, at most three quarters full.
//
// Invariant: no empty word lies between a word's home and its position.
// Removal restores that by moving words back, so there are no tombstones.
type shard struct {
	words []word // the length is a power of two
	used  int
}

// word has a hash in its high half and a slot in its low half, so that resizing and most
// mismatches read no entry. The slot is inverted, so zero means empty.
type word uint64

func newWord(hash uint32, slot Slot) word { return word(hash)<<32 | word(^uint32(slot)) }

func (w word) hash() uint32 { return uint32(w >> 32) }
func (w word) slot() Slot   { return Slot(^uint32(w)) }

func (x index) shardOf(hash uint32) *shard { return &x[hash&uint32(len(x)-1)] }

// find is Find for a table that is not empty.
func (t *Table) find(key Key) Slot {
	s := t.index.shardOf(key.Hash)
	for i := s.home(key.Hash); s.words[i] != 0; i = s.wrap(i + 1) {
		w := s.words[i]
		if w.hash() != key.Hash {
			continue
		}
		if t.ExceedsCache() {
			t.prefetchValue(w.slot()) // so that the cache misses for the value and for the entry overlap
		}
		if t.At(w.slot()).ID == key.ID {
			return w.slot()
		}
	}
	return None
}

func (x *index) add(hash uint32, slot Slot) {
	if len(*x) == 0 {
		*x = newIndex(1)
	}
	s := x.shardOf(hash)
	if s.used >= len(s.words)/4*3 {
		if len(*x) == 1 && len(s.words) == splitSize {
			x.split()
			x.add(hash, slot)
			return
		}
		s.resize(2 * len(s.words))
	}
	s.place(newWord(hash, slot))
	s.used++
}

func newIndex(shards int) index {
	x := make(index, shards)
	for i := range x {
		x[i].resize(minShardSize)
	}
	return x
}

func (x *index) split() {
	words := (*x)[0].words
	*x = newIndex(shardCount)
	for _, w := range words {
		if w != 0 {
			x.add(w.hash(), w.slot())
		}
	}
}

func (x index) move(hash uint32, from, to Slot) {
	s := x.shardOf(hash)
	s.words[s.position(newWord(hash, from))] = newWord(hash, to)
}

func (x index) remove(hash uint32, slot Slot) {
	s := x.shardOf(hash)
	hole := s.position(newWord(hash, slot))
	for i := s.wrap(hole + 1); s.words[i] != 0; i = s.wrap(i + 1) {
		if w := s.words[i]; s.wrap(i-s.home(w.hash())) >= s.wrap(i-hole) {
			s.words[hole], hole = w, i
		}
	}
	s.words[hole] = 0
	s.used--
	if len(x) > 1 && len(s.words) > keptShardSize && s.used < len(s.words)/32 {
		s.resize(max(len(s.words)/8, keptShardSize))
	}
}

func (s *shard) wrap(i uint32) uint32    { return i & uint32(len(s.words)-1) }
func (s *shard) home(hash uint32) uint32 { return s.wrap(hash / shardCount) }

// position returns where w is. It must be present.
func (s *shard) position(w word) uint32 {
	i := s.home(w.hash())
	for s.words[i] != w {
		i = s.wrap(i + 1)
	}
	return i
}

func (s *shard) place(w word) {
	i := s.home(w.hash())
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
