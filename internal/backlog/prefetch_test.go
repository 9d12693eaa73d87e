package backlog

import (
	"strconv"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/delayqueue/delayqueue/internal/rules"
	"github.com/delayqueue/delayqueue/internal/table"
	"github.com/delayqueue/delayqueue/internal/tests/seeded"
)

// Only a large backlog looks ahead, so the other tests do not get here.
func TestLookingAheadKeepsTheOrderAndTheItems(t *testing.T) {
	const n = 36_000
	rng := seeded.Rand(t)
	for _, name := range []string{"ascending", "descending", "random"} {
		for _, topics := range []int{0, 3, n / 2} {
			values, want := new(table.Values[int]), map[string]plainItem{}
			b := testBacklog{New(values, rules.Limits{Concurrency: min(topics, 1)}), values}
			for i := range n {
				it := plainItem{id: strconv.Itoa(i), due: dueOrders[name](rng, i), sequence: i}
				want[it.id] = it
				it.putInTopic(b, table.None, strconv.Itoa(i%max(topics, 1)), false)
			}
			require.True(t, b.items.ExceedsCache())

			sorted := sortedItems(want, true)
			for i := 0; b.items.ExceedsCache(); i++ {
				if _, pending := want[sorted[i].id]; !pending {
					continue
				}
				slot := b.NextDue(Instant(sorted[i+rng.IntN(2*lookAheadLimit)].due))
				require.Equal(t, sorted[i], b.plainItem(slot), "%s, %d topics", name, topics)
				b.Remove(slot)

				// An item that has been fetched can still be canceled.
				if id := sorted[i+1+rng.IntN(lookAheadLimit)].id; i%4 == 0 && b.Find(table.KeyOf(id)) != table.None {
					b.Remove(b.Find(table.KeyOf(id)))
					delete(want, id)
				}
			}
			if topics == 0 {
				checkLanes(t, b)
			}
		}
	}
}
