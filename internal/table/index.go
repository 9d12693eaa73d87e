package table

import (
	"math/bits"
	"slices"
)

const (
	// shardCount splits a large index so that a resize rehashes 1/256 of it.
	shardCount = 256

	// splitGroups is the size of the one shard of a small index when it is split.
	splitGroups = 512

	// keptGroups is the size below which a shard does not shrink, so that a
	// queue which fills and empties again and again stops allocating.
	keptGroups = 64

	groupSize = 6
)

// index maps hashes to slots. It starts with no shard, then has one, and splits into
// shardCount shards at a few thousand entries. The low byte of a hash picks the shard. The
// next bytes pick the hash's home, which is the group of the shard where a search starts.
type index []shard

// shard is a hash table that is at most three quarters full. A slot goes into the first
// group that has room, from its home on.
type shard struct {
	groups []group // the length is a power of two
	used   int
}

// group takes half a cache line, so a search seldom waits for memory twice.
type group struct {
	// The low six bytes are the tags of the slots, and zero for an empty place. The two high
	// bytes count the slots that found this group full and lie further on. A search ends at a group
	// that none has passed, so a removal leaves no tombstone.
	tags  uint64
	slots [groupSize]Slot
}

const (
	eachTag   = 0x0000_0101_0101_0101
	onePassed = 1 << (8 * groupSize)
)

// tagOf returns a byte of the hash that is never zero. It spares most searches a look at a wrong entry.
func tagOf(hash uint32) uint64 { return uint64(max(hash>>24, 1)) }

// places is a set of places in a group. It has the top bit of the byte of each.
type places uint64

const everyPlace places = 0x80 * eachTag

func (p places) first() int   { return bits.TrailingZeros64(uint64(p)) / 8 }
func (p places) rest() places { return p & (p - 1) }

// tagged returns the places that have this tag. It compares all six at once.
func (g *group) tagged(tag uint64) places {
	const lowBits = 0x7f * eachTag
	differs := g.tags ^ tag*eachTag
	return everyPlace &^ places(differs&lowBits+lowBits|differs)
}

func (x index) shardOf(hash uint32) *shard { return &x[hash&uint32(len(x)-1)] }

// groupAt returns the group that lies some steps after the home of hash.
func (s *shard) groupAt(hash uint32, steps int) *group {
	return &s.groups[(int(hash/shardCount)+steps)&(len(s.groups)-1)]
}

// find is Find for a table that is not empty.
func (t *Table) find(key Key) Slot {
	s := t.index.shardOf(key.Hash)
	for steps := range s.groups {
		g := s.groupAt(key.Hash, steps)
		for p := g.tagged(tagOf(key.Hash)); p != 0; p = p.rest() {
			slot := g.slots[p.first()]
			if t.ExceedsCache() {
				t.prefetchValue(slot) // so that the cache misses for the value and for the entry overlap
			}
			if t.At(slot).Key() == key {
				return slot
			}
		}
		if g.tags < onePassed {
			break
		}
	}
	return None
}

func (t *Table) addToIndex(hash uint32, slot Slot) {
	if len(t.index) == 0 {
		t.index = newIndex(1)
	}
	s := t.index.shardOf(hash)
	if s.used >= len(s.groups)*groupSize*3/4 {
		old := s.groups
		if len(t.index) == 1 && len(old) == splitGroups {
			t.index = newIndex(shardCount)
		} else {
			*s = newShard(2 * len(old))
		}
		t.reindex(old)
		t.addToIndex(hash, slot)
		return
	}
	s.add(hash, slot)
}

func (t *Table) removeFromIndex(hash uint32, slot Slot) {
	s := t.index.shardOf(hash)
	s.remove(hash, slot)
	if old := s.groups; len(t.index) > 1 && len(old) > keptGroups && s.used < len(old)/8 {
		*s = newShard(max(len(old)/8, keptGroups))
		t.reindex(old)
	}
}

// reindex adds the slots of groups that have left the index. Only the entries have their whole hashes.
func (t *Table) reindex(groups []group) {
	const groupsAtOnce = 16
	buffer := make([]Slot, 0, groupsAtOnce*groupSize)
	for some := range slices.Chunk(groups, groupsAtOnce) {
		slots := buffer
		for i := range some {
			for p := everyPlace &^ some[i].tagged(0); p != 0; p = p.rest() {
				slots = append(slots, some[i].slots[p.first()])
			}
		}
		t.PrefetchEntries(slots)
		for _, slot := range slots {
			t.addToIndex(t.At(slot).hash, slot)
		}
	}
}

func newIndex(shards int) index {
	x := make(index, shards)
	for i := range x {
		x[i] = newShard(1)
	}
	return x
}

func newShard(size int) shard {
	groups := make([]group, size)
	clear(groups) // a fresh page faults once if it is written first, twice if read first
	return shard{groups: groups}
}

func (s *shard) add(hash uint32, slot Slot) {
	for steps := 0; ; steps++ {
		g := s.groupAt(hash, steps)
		if empty := g.tagged(0); empty != 0 {
			g.tags |= tagOf(hash) << (8 * empty.first())
			g.slots[empty.first()] = slot
			s.used++
			return
		}
		g.tags += onePassed
	}
}

// remove takes out a slot that is there.
func (s *shard) remove(hash uint32, slot Slot) {
	for steps := 0; ; steps++ {
		g := s.groupAt(hash, steps)
		for p := g.tagged(tagOf(hash)); p != 0; p = p.rest() {
			if g.slots[p.first()] == slot {
				g.tags &^= 0xff << (8 * p.first())
				s.used--
				return
			}
		}
		g.tags -= onePassed
	}
}
