package table

import (
	"hash/fnv"
	"math/bits"
	"slices"
	"strconv"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/delayqueue/delayqueue/internal/seeded"
)

func wellMixed(id string) uint64 {
	h := fnv.New64a()
	_, _ = h.Write([]byte(id)) // a hash never fails
	return bits.RotateLeft64(h.Sum64()*0x9e3779b97f4a7c15, 24)
}

func TestTableAgreesWithAMap(t *testing.T) {
	for name, c := range map[string]struct {
		hash func(string) uint64
		peak int
	}{
		"good hash":       {wellMixed, 10_000},
		"one shard":       {func(id string) uint64 { return wellMixed(id) &^ (shardCount - 1) }, 10_000},
		"few tags":        {func(id string) uint64 { return wellMixed(id) & (0xff<<32 | 3) }, 1500},
		"all zero":        {func(string) uint64 { return 0 }, 300},
		"wraps past last": {func(id string) uint64 { return ^(wellMixed(id) & (3 << 32)) }, 300},
	} {
		t.Run(name, func(t *testing.T) {
			m := model{t: t, table: &Table[int]{hash: c.hash}, want: map[string]stored{}}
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
	t     *testing.T
	table *Table[int]
	want  map[string]stored
	ids   []string
	next  int
}

func (m *model) insert(retries int) {
	m.next++
	key := m.table.Key(strconv.Itoa(m.next))
	require.Equal(m.t, None, m.table.Find(key))
	slot := m.table.Insert(key)
	require.True(m.t, *m.table.At(slot) == Entry[int]{ID: key.ID} && m.table.Extra(slot) == Extra{}, "a new entry is zero")

	m.table.At(slot).Value = m.next
	m.table.SetExtra(slot, Extra{Topic: "overwritten"})
	m.table.SetExtra(slot, Extra{Retries: retries * m.next})
	m.want[key.ID] = stored{slot, m.next, Extra{Retries: retries * m.next}}
	m.ids = append(m.ids, key.ID)
}

func (m *model) delete(i int) {
	key := m.table.Key(m.ids[i])
	m.ids[i] = m.ids[len(m.ids)-1]
	pop(&m.ids)
	m.table.Delete(key, m.want[key.ID].slot)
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
		got[e.ID] = stored{slot, e.Value, m.table.Extra(slot)}
		require.Equal(t, slot, m.table.Find(m.table.Key(e.ID)))
	}
	require.Equal(t, m.want, got)
	require.Equal(t, len(m.want), m.table.Len())

	for number, c := range m.table.slab.chunks {
		inUse := c.ledger != nil && c.live > 0
		require.Equal(t, inUse, c.entries != nil, "only a chunk in use has memory")
		require.Equal(t, inUse && c.live < chunkSize, slices.Contains(m.table.slab.open, number))
	}
	for _, s := range m.table.index {
		require.LessOrEqual(t, s.used, len(s.words)*3/4)
		require.LessOrEqual(t, len(s.words), max(keptShardSize, 32*s.used), "a thin shard shrinks")
	}
}

func TestEmptiedTableKeepsLittleMemory(t *testing.T) {
	table := New[[1000]byte]()
	for i := range 5 * chunkSize {
		table.Insert(table.Key(strconv.Itoa(i)))
	}
	for i := range 5 * chunkSize {
		key := table.Key(strconv.Itoa(i))
		table.Delete(key, table.Find(key))
	}
	assert.Len(t, table.slab.spare, 1)
	assert.Len(t, table.slab.vacant, 5)
}

func TestKeysSurviveClear(t *testing.T) {
	table := New[int]()
	key := table.Key("a")
	table.Insert(key)
	table.Clear()
	assert.Equal(t, None, table.Find(key))
	assert.Equal(t, table.Insert(key), table.Find(table.Key("a")))
}
