package delayqueue

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/delayqueue/delayqueue/internal/seeded"
	"github.com/delayqueue/delayqueue/internal/table"
)

func checkHeap(t *testing.T, h minHeap) {
	for i, e := range h {
		if int(^*e.position) != i || i > 0 && e.before(h[(i-1)/heapArity].rank) {
			require.FailNow(t, "the heap is broken", "at index %d: %+v", i, e)
		}
	}
}

func TestHeapAgreesWithSorting(t *testing.T) {
	const n = 2 * keptHeapSize
	var (
		rng       = seeded.Rand(t)
		h         minHeap
		positions [n]table.Slot
		ranks     [n]rank
	)
	entry := func(i int) heapEntry {
		ranks[i] = rank{instant(rng.IntN(n/4) - 100), order(i)}
		return heapEntry{ranks[i], table.Slot(i), &positions[i]}
	}
	for i := range n {
		h.push(entry(i))
	}
	for i := range n / 4 {
		h.remove(int(^positions[i]))
		h.replace(int(^positions[n-1-i]), entry(n-1-i))
	}
	checkHeap(t, h)

	var got []rank
	for len(h) > 0 {
		got = append(got, h[0].rank)
		h.remove(0)
	}
	want := ranks[n/4:]
	slices.SortStableFunc(want, func(a, b rank) int { return int(a.due - b.due) })
	require.Equal(t, want, got)
	require.LessOrEqual(t, cap(h), keptHeapSize)
}
