package backlog

// order breaks ties between equal due times. Its high bits are the item's sequence number,
// which grows with each write. Its low four bits say which lane belongs to the item's
// priority, and which lane the item is in now. The two lanes differ only while the item is
// parked, which means that it waits for a run of its id to end.
//
//	sequence<<4 | the priority's lane<<2 | the current lane
//
// Sharing one word keeps an entry small. The sequence still lasts 350 years at 100
// million items a second.
type order uint64

// There is a lane for each priority, highest first. Then comes blockedLane, for
// what may not start. In Backlog.lanes that means parked items, and in
// topics.firsts the items of topics that are at a limit.
const (
	priorityCount = 3
	blockedLane   = priorityCount
	laneCount     = priorityCount + 1
)

const (
	sequenceStep order = laneCount * laneCount

	highestPriority = 1
)

func newOrder(sequence order, priority int, parked bool) order {
	own := order(highestPriority - priority) // the priority is kept as the number of its lane
	if parked {
		return sequence + own*laneCount + blockedLane
	}
	return sequence + own*laneCount + own
}

func (o order) withSequence(sequence order) order { return sequence + o%sequenceStep }

func (o order) sequence() order { return o - o%sequenceStep }
func (o order) priority() int   { return highestPriority - int(o/laneCount%laneCount) }
func (o order) lane() int       { return int(o % laneCount) }

// rank places an item in time: by due time, then by scheduling order. No two
// items have the same rank.
type rank struct {
	due   Instant
	order order
}

func (r rank) before(other rank) bool {
	return r.due < other.due || r.due == other.due && r.order < other.order
}

// compare orders ranks as rank.before does, for slices.SortFunc.
func (r rank) compare(other rank) int {
	switch {
	case r.before(other):
		return -1
	case r == other:
		return 0
	}
	return 1
}
