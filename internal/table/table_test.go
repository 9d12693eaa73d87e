package table

import (
	"hash/fnv"
	"slices"
	"strconv"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/delayqueue/delayqueue/internal/tests/seeded"
)

func wellMixed(id string) uint32 {
	h := fnv.New64a()
	_, _ = h.Write([]byte(id)) // a hash never fails
	return uint32(h.Sum64() * 0x9e3779b97f4a7c15 >> 32)
}

func TestTableAgreesWithAMap(t *testing.T) {
	for name, c := range map[string]struct {
		hash func(string) uint32
		peak int
	}{
		"good hash":       {wellMixed, 10_000},
		"one shard":       {func(id string) uint32 { return wellMixed(id) &^ (shardCount - 1) }, 10_000},
		"few hashes":      {func(id string) uint32 { return wellMixed(id) & (0xff<<8 | 3) }, 1500},
		"all zero":        {func(string) uint32 { return 0 }, 300},
		"wraps past last": {func(id string) uint32 { return ^(wellMixed(id) & (3 << 8)) }, 300},
	} {
		t.Run(name, func(t *testing.T) {
			m := model{t: t, hash: c.hash, want: map[string]stored{}}
			m.table = New(&m.values)
			rng := seeded.Rand(t)
			for _, target := range []int{c.peak, c.peak / 50, c.peak / 2, 0} {
				for len(m.ids) != target {
					if grow := len(m.ids) < target == (rng.IntN(5) > 0); grow || len(m.ids) == 0 {
						m.insert(rng.IntN(3))
					} else {
						m.delete(rng.IntN(len(m.ids)))
					}
				}
				m.check()
			}
		})
	}
}

type stored struct {
	slot  Slot
	value int
	extra Extra
}

type model struct {
	t      *testing.T
	table  Table
	values Values[int]
	hash   func(string) uint32
	want   map[string]stored
	ids    []string
	next   int
}

func (m *model) key(id string) Key { return Key{m.hash(id), id} }

func (m *model) insert(retries int) {
	m.next++
	key := m.key(strconv.Itoa(m.next))
	require.Equal(m.t, None, m.table.Find(key))
	slot, _ := m.table.Insert(key)
	require.True(m.t, m.table.At(slot).Key() == key && *m.values.At(slot) == 0 && m.table.Extra(slot) == Extra{}, "a new entry is zero")

	*m.values.At(slot) = m.next
	m.table.SetExtra(slot, Extra{Topic: "overwritten"})
	m.table.SetExtra(slot, Extra{Retries: retries * m.next})
	m.want[key.ID] = stored{slot, m.next, Extra{Retries: retries * m.next}}
	m.ids = append(m.ids, key.ID)
}

func (m *model) delete(i int) {
	key := m.key(m.ids[i])
	m.ids[i] = m.ids[len(m.ids)-1]
	pop(&m.ids)
	m.table.Delete(m.want[key.ID].slot)
	delete(m.want, key.ID)
	require.Equal(m.t, None, m.table.Find(key))

	for m.table.Sparse() {
		from, to := m.table.Compact()
		id := m.table.At(to).ID
		moved := m.want[id]
		require.Equal(m.t, from, moved.slot)
		require.NotEqual(m.t, numberOf(from), numberOf(to))
		moved.slot = to
		m.want[id] = moved
	}
}

func (m *model) check() {
	t, got := m.t, map[string]stored{}
	for slot := range m.table.All() {
		e := m.table.At(slot)
		got[e.ID] = stored{slot, *m.values.At(slot), m.table.Extra(slot)}
		require.Equal(t, slot, m.table.Find(m.key(e.ID)))
	}
	require.Equal(t, m.want, got)
	require.Equal(t, len(m.want), m.table.Len())

	for number, c := range m.table.slab.chunks {
		inUse := c.live > 0
		require.Equal(t, inUse || slices.Contains(m.table.slab.spare, number), c.entries != nil, "only a chunk in use or a spare has memory")
		require.Len(t, m.values.chunks[number], cap(c.entries))
		require.Equal(t, inUse && int(c.live) < cap(c.entries), slices.Contains(m.table.slab.open, number))
	}
	kept := keptGroups
	if len(m.table.index) == 1 {
		kept = splitGroups
	}
	for _, s := range m.table.index {
		require.LessOrEqual(t, s.used, len(s.groups)*groupSize*3/4)
		require.LessOrEqual(t, len(s.groups), max(kept, 8*s.used), "a thin shard shrinks")
		if s.used == 0 {
			require.False(t, slices.ContainsFunc(s.groups, func(g group) bool { return g.tags != 0 }), "removals leave no trace")
		}
	}
}

func TestEmptiedTableKeepsLittleMemory(t *testing.T) {
	table := New(new(Values[[1000]byte]))
	for i := range 5 * maxChunkSize {
		table.Insert(KeyOf(strconv.Itoa(i)))
	}
	for i := range 5 * maxChunkSize {
		table.Delete(table.Find(KeyOf(strconv.Itoa(i))))
	}
	assert.Less(t, table.slab.spareCapacity*table.slab.itemBytes, spareBytes+maxChunkBytes)
	assert.Len(t, table.slab.vacant, len(table.slab.chunks)-len(table.slab.spare))
}

func TestGrowingTableIsAtLeastHalfFull(t *testing.T) {
	var values Values[int]
	table := New(&values)
	for i := range 5 * maxChunkSize {
		table.Insert(KeyOf(strconv.Itoa(i)))
		require.LessOrEqual(t, table.slab.capacity, max(2*table.Len(), minChunkBytes/table.slab.itemBytes))
	}
}

func TestSelectAsksAboutAllBeforeItYields(t *testing.T) {
	var values Values[int]
	table := New(&values)
	for i := range 3000 {
		slot, _ := table.Insert(KeyOf(strconv.Itoa(i)))
		*values.At(slot) = i
	}
	asked := 0
	for slot := range table.Select(func(slot Slot) bool { asked++; return *values.At(slot)%3 != 0 }) {
		require.Equal(t, 3000, asked)
		table.Delete(slot)
	}
	assert.Equal(t, 1000, table.Len())
	for slot := range table.All() {
		require.Zero(t, *values.At(slot)%3)
	}
}
