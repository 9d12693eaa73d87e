package backlog

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/delayqueue/delayqueue/internal/table"
	"github.com/delayqueue/delayqueue/internal/tests/seeded"
)

func checkHeap(t *testing.T, h *minHeap) {
	for i, e := range h.entries {
		if int(h.indexes[e.handle]) != i || i > 0 && e.before(h.entries[(i-1)/heapArity].rank) {
			require.FailNow(t, "the heap is broken", "at index %d: %+v", i, e)
		}
	}
}

func TestHeapAgreesWithSorting(t *testing.T) {
	const n = 2 * keptHeapSize
	var (
		rng     = seeded.Rand(t)
		h       minHeap
		handles [n]handle
		ranks   [n]rank
	)
	draw := func(i int) (rank, table.Slot) {
		ranks[i] = rank{Instant(rng.IntN(n/4) - 100), order(i)}
		return ranks[i], table.Slot(i)
	}
	for i := range n {
		handles[i] = h.push(draw(i))
	}
	for i := range n / 2 {
		h.remove(handles[i])
		r, slot := draw(n - 1 - i)
		h.replace(handles[slot], r, slot)
	}
	for i := n / 4; i < n/2; i++ {
		handles[i] = h.push(draw(i))
	}
	checkHeap(t, &h)
	require.Len(t, h.indexes, n, "handles are used again")

	var got []rank
	for h.len() > 0 {
		top := *h.top()
		require.Equal(t, handles[top.slot], top.handle)
		got = append(got, top.rank)
		h.remove(top.handle)
	}
	want := ranks[n/4:]
	slices.SortStableFunc(want, func(a, b rank) int { return int(a.due - b.due) })
	require.Equal(t, want, got)
	require.LessOrEqual(t, cap(h.entries), keptHeapSize)
}
