package delayqueue

import (
	"cmp"
	"iter"
	"slices"
	"time"

	"github.com/delayqueue/delayqueue/internal/backlog"
	"github.com/delayqueue/delayqueue/internal/table"
)

// Get returns the pending item with this id. An item that is running is not pending.
func (q *DelayQueue[T]) Get(id string) (Item[T], bool) {
	key := table.KeyOf(id)

	q.mu.Lock()
	defer q.mu.Unlock()
	slot := q.pending.Find(key)
	if slot == table.None {
		return Item[T]{}, false
	}
	q.time.sync()
	return q.itemLocked(slot), true
}

// walkCost is about how many items can be copied in the time that it takes to
// find the next one in order, with some margin.
const walkCost = 32

// Upcoming returns the first n items of [DelayQueue.Pending], or all if there are fewer.
// Its cost depends on n, not on the size of the queue, and it never holds the queue's lock
// for longer than Pending would.
func (q *DelayQueue[T]) Upcoming(n int) []Item[T] {
	if n > max(q.Len()/walkCost, walkCost) {
		copies, calendar := q.sortedCopies()
		return itemsOf(copies[:min(n, len(copies))], calendar)
	}
	return itemsOf(q.snapshot(q.pending.Earliest(n), make([]itemCopy[T], 0, max(n, 0))))
}

// Pending returns a copy of all pending items at one instant, by DueAt and then
// in scheduling order. Other calls wait while it copies, but not while it sorts.
func (q *DelayQueue[T]) Pending() []Item[T] { return itemsOf(q.sortedCopies()) }

func (q *DelayQueue[T]) sortedCopies() ([]itemCopy[T], calendar) {
	n := q.Len()
	buffer := make([]itemCopy[T], n+n/16) // with room for what arrives meanwhile
	clear(buffer)                         // takes the page faults outside the lock
	copies, calendar := q.snapshot(q.pending.All(), buffer[:0])
	slices.SortFunc(copies, func(a, b itemCopy[T]) int { return a.stored.Compare(b.stored.Place) })
	return copies, calendar
}

// snapshot appends the items in slots to copies. It also returns the calendar of that
// moment, with which the copies become Items once the lock is released.
func (q *DelayQueue[T]) snapshot(slots iter.Seq[table.Slot], copies []itemCopy[T]) ([]itemCopy[T], calendar) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.time.sync()
	for slot := range slots {
		copies = append(copies, itemCopy[T]{value: *q.pending.values.At(slot)})
		q.pending.Read(slot, &copies[len(copies)-1].stored)
	}
	return copies, q.time.calendar
}

type itemCopy[T any] struct {
	stored backlog.Item
	value  T
}

func itemsOf[T any](copies []itemCopy[T], calendar calendar) []Item[T] {
	items := make([]Item[T], len(copies))
	for i := range copies {
		items[i].fill(&copies[i].stored, &copies[i].value, calendar)
	}
	return items
}

// RunningItem is an attempt that has started and has no outcome yet.
type RunningItem[T any] struct {
	// Item is as the handler got it.
	Item Item[T]

	// StartedAt is when a worker claimed the item, on the queue's clock.
	StartedAt time.Time
}

// Running lists the attempts that [Stats.Running] counts, the longest running first. An
// attempt leaves the list when its outcome is recorded, which is before its hooks run, or
// when Close interrupts it.
func (q *DelayQueue[T]) Running() []RunningItem[T] {
	entries := q.runningEntries()
	running := make([]RunningItem[T], len(entries))
	for i, e := range entries {
		running[i] = RunningItem[T]{e.Item, e.StartedAt}
	}
	return running
}

func (q *DelayQueue[T]) runningEntries() []entry[T] {
	q.mu.Lock()
	defer q.mu.Unlock()
	now, elapsed := q.time.timeOf(deadline{Instant: q.time.sync()}), q.time.elapsed()
	entries := make([]entry[T], 0, q.counts.Running)
	for _, a := range slices.SortedFunc(q.attempts.all, func(a, b *attempt[T]) int { return cmp.Compare(a.claim, b.claim) }) {
		e := entry[T]{Item: a.item, StartedAt: q.time.timeOf(deadline{Instant: a.startedAt})}
		if a.stop != nil {
			e.OverrunsAt = now.Add(a.timeUpAt - elapsed)
		}
		if a.isRunning() {
			entries = append(entries, e)
		}
	}
	return entries
}

// Len returns the number of pending items.
func (q *DelayQueue[T]) Len() int {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.pending.Len()
}

// LastError returns the latest failure as a [*HandlerError], or nil if there has been none.
// A later success does not clear it. If a hook or the backoff panics, the error wraps a
// [*PanicError] as well as the handler's error.
func (q *DelayQueue[T]) LastError() error {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.lastErr
}

// Stats is a queue's state at one instant. It always holds that
//
//	Scheduled = Pending + Running + Succeeded + Replaced + Canceled + Dead
type Stats struct {
	Pending int // items that wait, due or not
	Running int // attempts whose outcome is not recorded yet
	Overrun int // running attempts that are past their timeout

	// Lag is how long the oldest due item has waited to start, or zero.
	Lag time.Duration

	// Items, since the queue was made.
	Scheduled uint64 // added by any write, and each further planned time of a series
	Replaced  uint64 // superseded by an item with the same id
	Canceled  uint64 // removed by Cancel, CancelFunc or Clear
	Succeeded uint64 // handled without an error, or taken
	Dead      uint64 // given up on

	// Attempts, since the queue was made.
	Failed  uint64 // ended in an error or a panic
	Retried uint64 // failed, and left the item pending for a retry
}

// Stats returns the queue's gauges and totals. Its cost does not depend on the
// number of pending items.
func (q *DelayQueue[T]) Stats() Stats {
	q.mu.Lock()
	defer q.mu.Unlock()
	stats := q.counts
	stats.Pending = q.pending.Len()
	stats.Lag = between(q.pending.Oldest(), q.time.now())
	stats.Overrun = q.overrunLocked()
	return stats
}

func (q *DelayQueue[T]) overrunLocked() int {
	n, elapsed := 0, q.time.elapsed()
	for a := range q.attempts.all {
		if a.isRunning() && a.stop != nil && a.timeUpAt <= elapsed {
			n++
		}
	}
	return n
}
