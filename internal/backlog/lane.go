package backlog

import "github.com/delayqueue/delayqueue/internal/table"

// lane keeps some of a table's items in rank order.
//
// Items are linked into sorted chains, and only the head of each chain is in the
// heap. With one fixed delay every item extends the same chain, so adding,
// removing and taking cost O(1). Items that would break the order are loose until
// they make a chain of their own: see loose.go.
//
// Invariant: an entry's Next leads to a later item of the same chain, or is None.
// Its Prev leads back. A head and a loose item have nothing to lead back to, so
// their Prev is negative and says where they are instead.
type lane struct {
	items *table.Table
	heads minHeap
	tail  table.Slot // the last item of the chain that may be extended, or None

	loose         []heapEntry
	earliestLoose heapEntry

	// first is the lane's earliest item, or noItem. Whatever changes heads or
	// earliestLoose calls updateFirst.
	first heapEntry

	topic *topic // nil unless the lane belongs to one
	batch batch  // see prefetch.go
}

// A negative Prev is odd for a head and even for a loose item.
func headAt(h handle) table.Slot      { return ^table.Slot(2 * h) }
func looseAt(index int) table.Slot    { return ^table.Slot(2*index + 1) }
func isHead(prev table.Slot) bool     { return prev < 0 && ^prev%2 == 0 }
func handleOf(prev table.Slot) handle { return handle(^prev >> 1) }
func indexOf(prev table.Slot) int     { return int(^prev >> 1) }

func rankOf(e *table.Entry) rank { return rank{Instant(e.Due), order(e.Order)} }

func newLane(items *table.Table, topic *topic) lane {
	return lane{items: items, tail: table.None, earliestLoose: noItem, first: noItem, topic: topic}
}

func (l *lane) isEmpty() bool { return l.first.slot == table.None }

func (l *lane) updateFirst() {
	l.first = *earlier(l.heads.top(), &l.earliestLoose)
	if l.topic != nil {
		l.topic.refile()
	}
}

// add links in an item whose rank is set.
func (l *lane) add(slot table.Slot, e *table.Entry) {
	e.Next = table.None
	if l.tail == table.None {
		l.tail = slot
		l.addChain([]table.Slot{slot})
	} else if tail := l.items.At(l.tail); rankOf(tail).before(rankOf(e)) {
		tail.Next, e.Prev = slot, l.tail
		l.tail = slot
	} else {
		l.addLoose(slot, e)
	}
}

// addChain makes a chain of items that are in order and not linked in.
func (l *lane) addChain(slots []table.Slot) {
	last := l.items.At(slots[0])
	last.Prev = headAt(l.heads.push(rankOf(last), slots[0]))
	for i, slot := range slots[1:] {
		e := l.items.At(slot)
		last.Next, e.Prev = slot, slots[i]
		last = e
	}
	last.Next = table.None
	l.updateFirst()
}

// remove unlinks an item. It stays in the table.
func (l *lane) remove(slot table.Slot, e *table.Entry) {
	if l.tail == slot {
		l.tail = max(e.Prev, table.None)
	}
	switch {
	case e.Prev >= 0:
		l.items.At(e.Prev).Next = e.Next
		if e.Next != table.None {
			l.items.At(e.Next).Prev = e.Prev
		}
	case !isHead(e.Prev):
		l.removeLoose(slot, e)
	case e.Next == table.None:
		l.heads.remove(handleOf(e.Prev))
		l.updateFirst()
	default:
		next := l.items.At(e.Next)
		next.Prev = e.Prev
		l.heads.replace(handleOf(e.Prev), rankOf(next), e.Next)
		l.updateFirst()
	}
}

// moved mends the links to an item that the table has moved.
func (l *lane) moved(from, to table.Slot) {
	e := l.items.At(to)
	if l.tail == from {
		l.tail = to
	}
	if e.Next != table.None {
		l.items.At(e.Next).Prev = to
	}
	switch {
	case e.Prev >= 0:
		l.items.At(e.Prev).Next = to
	case isHead(e.Prev):
		l.heads.replace(handleOf(e.Prev), rankOf(e), to)
		l.updateFirst()
	default:
		l.loose[indexOf(e.Prev)].slot = to
		if l.earliestLoose.slot == from {
			l.findEarliestLoose()
		}
	}
}
