package backlog

import (
	"cmp"
	"maps"
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/delayqueue/delayqueue/internal/rules"
	"github.com/delayqueue/delayqueue/internal/table"
	"github.com/delayqueue/delayqueue/internal/tests/seeded"
)

// dueOrders give the due time of the i-th item to be scheduled.
var dueOrders = map[string]func(rng *rand.Rand, i int) int{
	"ascending":   func(_ *rand.Rand, i int) int { return i },
	"descending":  func(_ *rand.Rand, i int) int { return -i },
	"equal":       func(*rand.Rand, int) int { return 7 },
	"alternating": func(_ *rand.Rand, i int) int { return i * (i%2*2 - 1) },
	"two delays":  func(_ *rand.Rand, i int) int { return i + i%2*1e6 },
	"random":      func(rng *rand.Rand, _ int) int { return rng.IntN(3000) },
}

type plainItem struct {
	id                      string
	due, sequence, priority int
}

func TestBacklogAgreesWithAMapAndSorting(t *testing.T) {
	for name, dueOf := range dueOrders {
		t.Run(name, func(t *testing.T) {
			rng, b, want := seeded.Rand(t), newTestBacklog(), map[string]plainItem{}
			sequence := 0
			for _, phase := range []struct{ steps, putPercent int }{{9000, 95}, {20_000, 3}, {2000, 70}} {
				for range phase.steps {
					key := table.KeyOf(strconv.Itoa(rng.IntN(7000)))
					slot := b.Find(key)
					if _, exists := want[key.ID]; exists != (slot != table.None) {
						require.FailNow(t, "find is wrong", "id %s", key.ID)
					}
					if rng.IntN(100) < phase.putPercent {
						sequence++
						it := plainItem{key.ID, dueOf(rng, sequence), sequence, rng.IntN(9)/4 - 1}
						want[it.id] = it
						it.put(b, slot, rng.IntN(50) == 0)
					} else if slot != table.None {
						delete(want, key.ID)
						b.Remove(slot)
					}
				}
				checkLanes(t, b)
				require.Equal(t, sortedItems(want, false), b.plainItems(len(want)))
			}

			for id := range want {
				b.Unpark(table.KeyOf(id))
			}
			var taken []plainItem
			for slot := b.NextDue(Never); slot != table.None; slot = b.NextDue(Never) {
				taken = append(taken, b.plainItem(slot))
				if b.Remove(slot); len(taken)%(5*lookAheadLimit+1) == 1 {
					checkLanes(t, b)
				}
			}
			require.Equal(t, sortedItems(want, true), taken)
		})
	}
}

func TestBacklogKeepsItsHeapsSmallInAnyOrder(t *testing.T) {
	const n = 20 * looseLimit
	for name, dueOf := range dueOrders {
		rng, b := seeded.Rand(t), newTestBacklog()
		for i := range n {
			plainItem{id: strconv.Itoa(i), due: dueOf(rng, i)}.put(b, table.None, false)
		}
		normal := &b.lanes[1]
		assert.LessOrEqual(t, normal.heads.len(), n/looseLimit+1, name)
		if name == "ascending" || name == "equal" {
			assert.Equal(t, 1, normal.heads.len()+len(normal.loose), name)
		}
	}
}

func TestBacklogCompactsAsItThinsOut(t *testing.T) {
	const n, kept = 30_000, 300
	b := newTestBacklog()
	for i := range n {
		plainItem{id: strconv.Itoa(i), due: i}.put(b, table.None, false)
	}
	sparseRemovals := 0
	for _, i := range seeded.Rand(t).Perm(n)[kept:] {
		b.Remove(b.Find(table.KeyOf(strconv.Itoa(i))))
		if sparseRemovals++; !b.items.Sparse() {
			sparseRemovals = 0
		}
		// Each removal moves two items, and moving the items of one chunk ends the sparseness.
		require.Less(t, sparseRemovals, 512)
	}
	assert.Equal(t, kept, b.Len())
	checkLanes(t, b)
}

func (it plainItem) put(b testBacklog, slot table.Slot, parked bool) {
	it.putInTopic(b, slot, "", parked)
}

func (it plainItem) putInTopic(b testBacklog, slot table.Slot, topic string, parked bool) {
	w := Item{Key: table.KeyOf(it.id), Place: Place{Due: Deadline{Instant: Instant(it.due)}}}
	w.Traits = rules.Traits{Topic: topic, Priority: it.priority, Attempt: 1}
	slot = b.Put(&w, slot, parked)
	*b.values.At(slot) = it.sequence
}

// testBacklog keeps each item's sequence as its value.
type testBacklog struct {
	*Backlog
	values *table.Values[int]
}

func newTestBacklog() testBacklog {
	values := new(table.Values[int])
	return testBacklog{New(values, rules.Limits{}), values}
}

func (b testBacklog) plainItem(slot table.Slot) plainItem {
	e := b.items.At(slot)
	return plainItem{e.ID, int(e.Due), *b.values.At(slot), order(e.Order).priority()}
}

func (b testBacklog) plainItems(n int) []plainItem {
	var items []plainItem
	for slot := range b.Earliest(n) {
		items = append(items, b.plainItem(slot))
	}
	return items
}

func sortedItems(items map[string]plainItem, byPriority bool) []plainItem {
	return slices.SortedFunc(maps.Values(items), func(a, b plainItem) int {
		if byPriority && a.priority != b.priority {
			return b.priority - a.priority
		}
		return cmp.Or(a.due-b.due, a.sequence-b.sequence)
	})
}

// checkLanes verifies the invariant of lane, and that each item is in exactly one.
func checkLanes(t *testing.T, b testBacklog) {
	reached := 0
	for i := range b.lanes {
		l := &b.lanes[i]
		checkHeap(t, &l.heads)
		require.Less(t, len(l.loose), looseLimit)
		earliestLoose := &noItem
		for i, item := range l.loose {
			e := l.items.At(item.slot)
			require.True(t, e.Prev == looseAt(i) && e.Next == table.None && rankOf(e) == item.rank, "loose item %d", i)
			earliestLoose = earlier(earliestLoose, &item)
		}
		require.Equal(t, *earliestLoose, l.earliestLoose)
		require.Equal(t, *earlier(l.heads.top(), earliestLoose), l.first)
		reached += len(l.loose)

		tailSeen := l.tail == table.None
		for _, head := range l.heads.entries {
			e := l.items.At(head.slot)
			require.True(t, e.Prev == headAt(head.handle) && rankOf(e) == head.rank, "the head in slot %d", head.slot)
			for slot := head.slot; slot != table.None; slot = l.items.At(slot).Next {
				reached++
				n := l.items.At(slot)
				require.Equal(t, i, order(n.Order).lane())
				if n.Next == table.None {
					tailSeen = tailSeen || slot == l.tail
				} else if next := l.items.At(n.Next); next.Prev != slot || !rankOf(n).before(rankOf(next)) {
					require.FailNow(t, "a chain is broken", "after slot %d", slot)
				}
			}
		}
		require.True(t, tailSeen, "the tail ends a chain")
	}
	require.Equal(t, b.Len(), reached)
}
