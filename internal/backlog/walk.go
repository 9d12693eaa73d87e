package backlog

import (
	"iter"

	"github.com/delayqueue/delayqueue/internal/table"
)

// Earliest yields the slots of the first n items by Place, at a cost that depends on n alone.
//
// The heaps, chains and loose items form a forest in which each item precedes all that are
// below it. So the next item in order is always a root, or directly below one
// that has been yielded.
func (b *Backlog) Earliest(n int) iter.Seq[table.Slot] {
	return func(yield func(table.Slot) bool) {
		var candidates minHeap
		visit := func(slot table.Slot) {
			if slot != table.None {
				candidates.push(rankOf(b.items.At(slot)), slot)
			}
		}
		b.visitRoots(visit)
		for range min(n, b.Len()) {
			next := *candidates.top()
			if !yield(next.slot) {
				return
			}
			candidates.remove(next.handle)
			b.visitBelow(next.slot, visit)
		}
	}
}

func (b *Backlog) visitRoots(visit func(table.Slot)) {
	for i := range b.lanes {
		visit(b.lanes[i].first.slot)
		if b.topics != nil {
			visit(b.topics.firsts[i].top().slot)
		}
	}
}

// visitBelow visits the items directly below slot, and perhaps None.
func (b *Backlog) visitBelow(slot table.Slot, visit func(table.Slot)) {
	visitChildren := func(heap *minHeap, at handle) {
		for _, child := range heap.children(at) {
			visit(child.slot)
		}
	}
	visitOther := func(other table.Slot) {
		if other != slot {
			visit(other)
		}
	}
	e := b.items.At(slot)
	l := b.laneOf(slot, e)
	visit(e.Next)
	if isHead(e.Prev) {
		visitChildren(&l.heads, handleOf(e.Prev))
	}
	if slot == l.earliestLoose.slot {
		for _, item := range l.loose {
			visitOther(item.slot)
		}
	}
	if slot != l.first.slot {
		return
	}
	// The lane's first item is the top of its heap or its earliest loose item. Whichever of
	// the two it is not may come next.
	visitOther(l.heads.top().slot)
	visitOther(l.earliestLoose.slot)
	if l.topic != nil {
		filed := l.topic.filings[order(e.Order).lane()]
		visitChildren(filed.heap, filed.at)
	}
}
