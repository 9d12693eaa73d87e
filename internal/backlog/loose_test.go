package backlog

import (
	"math"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/delayqueue/delayqueue/internal/table"
	"github.com/delayqueue/delayqueue/internal/tests/seeded"
)

func TestSortedSlotsAgreeWithSorting(t *testing.T) {
	rng := seeded.Rand(t)
	for name, due := range map[string]func(i int) Instant{
		"equal":             func(int) Instant { return -5 },
		"one per bucket":    func(i int) Instant { return Instant(i) },
		"just over":         func(i int) Instant { return Instant(i + min(i, 1)) },
		"any":               func(int) Instant { return Instant(rng.Uint64()) },
		"bunched, outliers": func(i int) Instant { return []Instant{math.MinInt64, Never, Instant(rng.IntN(50))}[min(i, 2)] },
	} {
		for _, n := range []int{1, scanLimit + 1, looseLimit} {
			var items []heapEntry
			for i, o := range rng.Perm(n) {
				items = append(items, heapEntry{rank: rank{due(i), order(o)}, slot: table.Slot(i)})
			}
			got := sortedSlots(items, make([]table.Slot, n))

			slices.SortFunc(items, func(a, b heapEntry) int { return a.compare(b.rank) })
			for i, item := range items {
				require.Equal(t, item.slot, got[i], "%s, %d items", name, n)
			}
		}
	}
}
