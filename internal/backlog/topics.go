package backlog

import (
	"cmp"
	"math"
	"slices"
	"strings"

	"github.com/delayqueue/delayqueue/internal/rules"
	"github.com/delayqueue/delayqueue/internal/table"
)

// topics is the part of the backlog that enforces ConcurrencyPerTopic and RatePerTopic. A
// queue with neither has a nil *topics, on which clear does nothing.
//
// Each topic keeps its items in lanes of its own, and only the first item of
// each lane is in a heap here. When a topic reaches a limit or may start again, at
// most three heap entries move, however many items wait behind them.
type topics struct {
	items  *table.Table
	limit  int         // of attempts
	rate   *allowances // nil without RatePerTopic
	byName table.Table
	values table.Values[*topic] // of byName

	// firsts are heaps of the first items of the topics' lanes. While a topic may
	// start, each of its lanes is in the heap for that lane's priority. While it is
	// at a limit, they are all in firsts[blockedLane], where no worker looks.
	firsts [laneCount]minHeap

	// emptied is the topic that last lost all its items and attempts. Moving or claiming a
	// topic's only item empties it for a moment, so it is not deleted at once. It is deleted
	// when the next topic becomes empty, if it is still empty itself.
	emptied *topic
}

type topic struct {
	// name is a copy that all the topic's items share. So they find their topic
	// again even if the caller overwrites the bytes that it passed.
	name     string
	owner    *topics
	attempts int
	held     bool // its allowance has no start left
	lanes    [priorityCount]lane
	filings  [priorityCount]filing
}

// filing says where in topics.firsts a lane's first item is.
type filing struct {
	heap *minHeap // nil if the lane is empty
	at   handle
}

func newTopics(items *table.Table, limits rules.Limits) *topics {
	ts := &topics{items: items, limit: cmp.Or(limits.Concurrency, math.MaxInt)}
	if limits.Every > 0 {
		ts.rate = newAllowances(limits)
	}
	return ts
}

func (ts *topics) clear() {
	if ts != nil {
		*ts = topics{items: ts.items, limit: ts.limit, rate: ts.rate}
		ts.byName = table.New(&ts.values)
	}
}

// named returns the topic with this name, which it makes if need be.
func (ts *topics) named(name string) *topic {
	key := table.KeyOf(name)
	if slot := ts.byName.Find(key); slot != table.None {
		return *ts.values.At(slot)
	}
	key.ID = strings.Clone(name)
	t := &topic{name: key.ID, owner: ts, held: ts.rate != nil && ts.rate.holds(key)}
	for i := range t.lanes {
		t.lanes[i] = newLane(ts.items, t)
	}
	slot, _ := ts.byName.Insert(key)
	*ts.values.At(slot) = t
	return t
}

func (ts *topics) addAttempts(name string, n int) {
	t := ts.named(name)
	t.attempts += n
	t.refile()
}

func (ts *topics) start(name string) {
	t := ts.named(name)
	t.attempts++
	if ts.rate != nil {
		t.held = ts.rate.spend(table.KeyOf(t.name))
	}
	t.refile()
}

// refill lets the topics start whose rate allows it by now. It returns when to call it again, or Never.
func (ts *topics) refill(now Instant) Instant {
	if ts.rate == nil {
		return Never
	}
	return ts.rate.refill(now, ts.release)
}

func (ts *topics) release(key table.Key) {
	if slot := ts.byName.Find(key); slot != table.None {
		t := *ts.values.At(slot)
		t.held = false
		t.refile()
	}
}

// refile follows each change to t.attempts, to t.held or to the first item of one
// of t's lanes. It puts those items into the heaps where they now belong.
func (t *topic) refile() {
	ts := t.owner
	for i := range t.lanes {
		var heap *minHeap
		switch {
		case t.lanes[i].isEmpty():
		case t.attempts < ts.limit && !t.held:
			heap = &ts.firsts[i]
		default:
			heap = &ts.firsts[blockedLane]
		}
		t.filings[i].moveTo(heap, t.lanes[i].first)
	}
	if t.isEmpty() && t != ts.emptied {
		if ts.emptied != nil && ts.emptied.isEmpty() {
			ts.delete(ts.emptied)
		}
		ts.emptied = t
	}
}

func (ts *topics) delete(t *topic) {
	ts.byName.Delete(ts.byName.Find(table.KeyOf(t.name)))
	for moves := 0; moves < movesPerRemoval && ts.byName.Sparse(); moves++ {
		ts.byName.Compact() // nothing refers to these slots
	}
}

func (t *topic) isEmpty() bool {
	return t.attempts == 0 && !slices.ContainsFunc(t.filings[:], func(f filing) bool { return f.heap != nil })
}

// moveTo removes f's entry from the heap that it is in, and puts the entry first into heap
// instead. A nil heap only removes.
func (f *filing) moveTo(heap *minHeap, first heapEntry) {
	if f.heap != nil && f.heap == heap {
		heap.replace(f.at, first.rank, first.slot)
		return
	}
	if f.heap != nil {
		f.heap.remove(f.at)
	}
	if f.heap = heap; heap != nil {
		f.at = heap.push(first.rank, first.slot)
	}
}
