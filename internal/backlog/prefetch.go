package backlog

import "github.com/delayqueue/delayqueue/internal/table"

// When a large queue delivers a burst, it mostly waits for memory. Taken one by
// one, each item would miss the cache several times in a row. So the lane fetches
// a batch of due items ahead, and those misses overlap.
//
// Invariant: this changes neither which items the lane has nor their order. A
// fetched item is as pending as any other.

// lookAheadLimit is how many due items are fetched together.
const lookAheadLimit = 64

// batch describes the items that a lane fetched last.
type batch struct {
	left int     // how many more may be taken before the next batch is fetched
	span Instant // from the first one's due time to the last one's
}

// aboutToTake is called before the removal of a first item that is due.
func (l *lane) aboutToTake(now Instant) {
	if l.batch.left == 0 && l.hasSeveral() {
		l.lookAhead(now)
	}
	l.batch.left = max(l.batch.left-1, 0)
}

// hasSeveral reports whether the lane has more than one item. Looking ahead gains nothing
// for a single item, and many topics have only one.
func (l *lane) hasSeveral() bool {
	return l.heads.len()+len(l.loose) > 1 || l.items.At(l.first.slot).Next != table.None
}

// lookAhead finds the next due items by unlinking them, and links them in again
// as a chain of their own.
func (l *lane) lookAhead(now Instant) {
	start := l.first.due
	l.prefetchHeads(start + l.batch.span) // a guess: this batch is like the last

	due := make([]table.Slot, 0, lookAheadLimit)
	for len(due) < lookAheadLimit && l.first.isDue(now) {
		due = append(due, l.first.slot)
		l.batch = batch{left: len(due), span: l.first.due - start}
		l.remove(l.first.slot, l.items.At(l.first.slot))
	}
	l.addChain(due)
	l.items.PrefetchForTaking(due)
}

// prefetchHeads fetches the heads of chains that are due by end, and then the
// item after each, which takes its place in the heap.
func (l *lane) prefetchHeads(end Instant) {
	if l.heads.len() == 0 {
		return
	}
	heads := append(make([]heapEntry, 0, 2*lookAheadLimit), *l.heads.top())
	slots := make([]table.Slot, 0, 2*lookAheadLimit)
	for i := 0; i < len(heads); i++ {
		slots = append(slots, heads[i].slot)
		for _, child := range l.heads.children(heads[i].handle) {
			if child.due <= end && len(heads) < cap(heads) {
				heads = append(heads, child)
			}
		}
	}
	l.items.PrefetchEntries(slots)
	for i, slot := range slots {
		if next := l.items.At(slot).Next; next != table.None {
			slots[i] = next
		}
	}
	l.items.PrefetchEntries(slots)
}
