package backlog

import (
	"math/bits"
	"slices"

	"github.com/delayqueue/delayqueue/internal/table"
)

// An item that is due before the lane's tail cannot extend its chain, and is
// loose instead. The loose items are a list in no order, so adding and removing
// one costs O(1). They are sorted into a chain when there are many, or when their
// order is needed.
//
// Invariant: earliestLoose is the earliest of them, or noItem. A loose item's
// Prev is looseAt(its index), and its Next is None.

const (
	// looseLimit is the most loose items that gather before they are sorted into a chain.
	looseLimit = 2048

	// scanLimit is how many loose items are searched for the earliest, rather than
	// sorted. That keeps chains long and the heap small.
	scanLimit = 128

	// dueScanLimit is scanLimit for when the earliest is due. Others are then likely to follow, each with a search of its own.
	dueScanLimit = 16
)

func (l *lane) addLoose(slot table.Slot, e *table.Entry) {
	e.Prev = looseAt(len(l.loose))
	added := heapEntry{rank: rankOf(e), slot: slot}
	l.loose = append(l.loose, added)
	if len(l.loose) == looseLimit {
		l.chainLoose()
	} else if added.before(l.earliestLoose.rank) {
		l.earliestLoose = added
		l.updateFirst()
	}
}

func (l *lane) removeLoose(slot table.Slot, e *table.Entry) {
	last := l.loose[len(l.loose)-1]
	l.loose[indexOf(e.Prev)] = last
	l.loose = l.loose[:len(l.loose)-1]
	l.items.At(last.slot).Prev = e.Prev
	l.shrinkLoose()
	switch {
	case slot != l.earliestLoose.slot:
	case len(l.loose) > scanLimit:
		l.chainLoose()
	default:
		l.findEarliestLoose()
	}
}

// shrinkLoose gives back memory if the lane is a topic's, as there may be very many
// of those. The backlog's own lanes keep it, so that they stop allocating.
func (l *lane) shrinkLoose() {
	if l.topic != nil && len(l.loose) < cap(l.loose)/8 {
		l.loose = append([]heapEntry(nil), l.loose...)
	}
}

func (l *lane) findEarliestLoose() {
	earliest := noItem
	for _, item := range l.loose {
		if item.before(earliest.rank) {
			earliest = item
		}
	}
	l.earliestLoose = earliest
	l.updateFirst()
}

// chainLoose turns the loose items into a chain. That chain is the one to extend
// from now on, so a far-off item at the old tail cannot keep the rest loose.
func (l *lane) chainLoose() {
	var buffer [looseLimit]table.Slot
	slots := sortedSlots(l.loose, buffer[:len(l.loose)])
	l.loose, l.earliestLoose = l.loose[:0], noItem
	l.shrinkLoose()
	l.tail = slots[len(slots)-1]
	l.addChain(slots)
}

// sortedSlots fills sorted with the slots of up to looseLimit items, in rank order.
//
// It deals the items into as many buckets as there are items, by due time, and
// sorts each bucket. Spread-out times need hardly a comparison that way, and
// bunched ones cost what a plain sort would.
func sortedSlots(items []heapEntry, sorted []table.Slot) []table.Slot {
	earliest, latest := items[0].due, items[0].due
	for _, item := range items {
		earliest, latest = min(earliest, item.due), max(latest, item.due)
	}
	shift := bits.Len64(uint64(latest-earliest) / uint64(len(items)))
	bucketOf := func(i int) uint64 { return uint64(items[i].due-earliest) >> shift }

	var (
		indexes [looseLimit]uint16     // of items, in the order that is being made
		bounds  [looseLimit + 1]uint16 // bucket b will be indexes[bounds[b]:bounds[b+1]]
	)
	for i := range items {
		bounds[bucketOf(i)]++
	}
	for b := range items {
		bounds[b+1] += bounds[b]
	}
	for i := len(items) - 1; i >= 0; i-- {
		b := bucketOf(i)
		bounds[b]--
		indexes[bounds[b]] = uint16(i)
	}
	for b := range items {
		if bucket := indexes[bounds[b]:bounds[b+1]]; len(bucket) > 1 {
			slices.SortFunc(bucket, func(i, j uint16) int { return items[i].compare(items[j].rank) })
		}
	}
	for place := range sorted {
		sorted[place] = items[indexes[place]].slot
	}
	return sorted
}
