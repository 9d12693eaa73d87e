// Package backlog keeps the pending items of an in-process queue in the order in
// which they start. It has no lock and reads no clock.
//
// A [table.Table] finds an item by its id. Each item is also in exactly one lane,
// which keeps its items in order with a min-heap:
//
//   - An item whose id is still running is parked. It is in the blocked lane, where it
//     cannot start and holds up no other item.
//   - Under a limit per topic, an item with a topic is in one of that topic's lanes.
//   - Any other item is in the lane of its priority.
package backlog

import (
	"cmp"
	"iter"
	"math"
	"time"

	"github.com/delayqueue/delayqueue/internal/rules"
	"github.com/delayqueue/delayqueue/internal/table"
)

// Instant is a time on the clock that the queue follows, in nanoseconds since the
// queue was made.
type Instant int64

// Never is later than any time that the clock can show.
const Never Instant = math.MaxInt64

// Add returns the instant that is d after i, or Never if that overflows. d is not negative.
func (i Instant) Add(d time.Duration) Instant {
	if sum := i + Instant(d); sum >= i {
		return sum
	}
	return Never
}

// Deadline is a due time. If it is too long ago for an Instant, LongAgo has the
// exact time, and Instant only serves to put it in order.
type Deadline struct {
	Instant Instant
	LongAgo *time.Time
}

// Place is where an item stands among those of its priority. A Place that has only
// Due set is behind all items that have this due time already.
type Place struct {
	Due      Deadline
	sequence order
}

// Compare orders the places of two items by due time, and then by scheduling order.
func (p Place) Compare(other Place) int {
	return cmp.Or(cmp.Compare(p.Due.Instant, other.Due.Instant), cmp.Compare(p.sequence, other.sequence))
}

// Item is a pending item without its value.
type Item struct {
	Key table.Key
	Place
	rules.Traits
	Series    *table.Series // nil if the item has neither a rule nor a planned time
	LastError *string       // nil unless an attempt has failed
}

// Repeats reports whether the item has a rule.
func (i *Item) Repeats() bool { return i.Series != nil && !i.Series.Rule.IsZero() }

func rareOf(rare table.Rare) *table.Rare {
	if rare == (table.Rare{}) {
		return nil
	}
	kept := rare // so that only this path allocates
	return &kept
}

// movesPerRemoval is how many items each removal moves to denser memory while the
// table is sparse. Two are enough to shrink the table faster than it empties, and
// few enough that no caller waits long.
const movesPerRemoval = 2

// Backlog holds the pending items. Removing one item may move others, so a slot is
// valid only until the next removal.
type Backlog struct {
	items    table.Table
	lanes    [laneCount]lane
	topics   *topics // nil without a limit per topic
	sequence order   // the last one given out
}

// New returns an empty backlog, which keeps a value in values for each item.
func New[T any](values *table.Values[T], limits rules.Limits) *Backlog {
	b := &Backlog{items: table.New(values)}
	if limits.Any() {
		b.topics = newTopics(&b.items, limits)
	}
	b.Clear()
	return b
}

// Clear removes all items, and forgets which topics have attempts. What they have spent of their rate stays spent.
func (b *Backlog) Clear() {
	b.items.Clear()
	for i := range b.lanes {
		b.lanes[i] = newLane(&b.items, nil)
	}
	b.topics.clear()
}

// Len returns the number of items.
func (b *Backlog) Len() int { return b.items.Len() }

// IsIdle reports whether time can change nothing: there is no item, and each allowance is full.
func (b *Backlog) IsIdle() bool {
	return b.Len() == 0 && (b.topics == nil || b.topics.rate == nil || b.topics.rate.spent.Len() == 0)
}

// Find returns the slot of the item with this key, or table.None.
func (b *Backlog) Find(key table.Key) table.Slot { return b.items.Find(key) }

// All yields the slot of every item, in no useful order.
func (b *Backlog) All() iter.Seq[table.Slot] { return b.items.All() }

// Read copies the item in slot into item.
func (b *Backlog) Read(slot table.Slot, item *Item) {
	e := b.items.At(slot)
	item.Key, item.Due.Instant = e.Key(), Instant(e.Due)
	item.sequence, item.Priority = order(e.Order).sequence(), order(e.Order).priority()
	item.Topic, item.Timeout, item.Attempt, item.Due.LongAgo, item.Series, item.LastError = "", 0, 1, nil, nil, nil
	if e.HasExtra() {
		extra := b.items.Extra(slot)
		item.Topic, item.Timeout, item.Attempt = extra.Topic, extra.Timeout, extra.Retries+1
		if extra.Rare != nil {
			item.Due.LongAgo, item.Series, item.LastError = extra.Rare.LongAgo, extra.Rare.Series, extra.Rare.LastError
		}
	}
}

// Put stores an item and returns its slot, where the caller sets the value. The
// argument slot is what Find returned: the item to replace, or table.None.
func (b *Backlog) Put(item *Item, slot table.Slot, parked bool) table.Slot {
	var e *table.Entry
	if slot == table.None {
		slot, e = b.items.Insert(item.Key)
	} else {
		e = b.items.At(slot)
		b.laneOf(slot, e).remove(slot, e)
	}
	sequence := item.sequence
	if sequence == 0 {
		sequence = b.nextSequence()
	}
	e.Due, e.Order = int64(item.Due.Instant), uint64(newOrder(sequence, item.Priority, parked))
	if e.HasExtra() || item.Topic != "" || item.Timeout != 0 || item.Attempt != 1 || item.Due.LongAgo != nil || item.Series != nil || item.LastError != nil {
		rare := rareOf(table.Rare{LongAgo: item.Due.LongAgo, Series: item.Series, LastError: item.LastError})
		b.items.SetExtra(slot, table.Extra{Topic: item.Topic, Timeout: item.Timeout, Retries: item.Attempt - 1, Rare: rare})
	}
	b.laneOf(slot, e).add(slot, e)
	return slot
}

// Move gives an item another due time, behind all items that have this time already.
func (b *Backlog) Move(slot table.Slot, due Deadline) {
	e := b.items.At(slot)
	l := b.laneOf(slot, e)
	l.remove(slot, e)
	e.Due, e.Order = int64(due.Instant), uint64(order(e.Order).withSequence(b.nextSequence()))
	if e.HasExtra() || due.LongAgo != nil {
		extra := b.items.Extra(slot)
		rare := *cmp.Or(extra.Rare, &table.Rare{})
		rare.LongAgo = due.LongAgo
		extra.Rare = rareOf(rare)
		b.items.SetExtra(slot, extra)
	}
	l.add(slot, e)
}

func (b *Backlog) nextSequence() order {
	b.sequence += sequenceStep
	return b.sequence
}

// Unpark lets the parked item with this key start, if it is still there.
func (b *Backlog) Unpark(key table.Key) {
	if slot := b.Find(key); slot != table.None {
		e := b.items.At(slot)
		b.laneOf(slot, e).remove(slot, e)
		e.Order = uint64(newOrder(order(e.Order).sequence(), order(e.Order).priority(), false))
		b.laneOf(slot, e).add(slot, e)
	}
}

// Remove deletes an item and its value.
func (b *Backlog) Remove(slot table.Slot) {
	e := b.items.At(slot)
	b.laneOf(slot, e).remove(slot, e)
	b.items.Delete(slot)
	for moves := 0; moves < movesPerRemoval && b.items.Sparse(); moves++ {
		b.compact()
	}
}

// RemoveFunc removes the items that match, and returns how many. It asks about
// every item first, so nothing has changed if match panics.
func (b *Backlog) RemoveFunc(match func(table.Slot) bool) int {
	before := b.Len()
	for slot := range b.items.Select(match) {
		e := b.items.At(slot)
		b.laneOf(slot, e).remove(slot, e)
		b.items.Delete(slot)
	}
	for b.items.Sparse() {
		b.compact()
	}
	return before - b.Len()
}

func (b *Backlog) compact() {
	from, to := b.items.Compact()
	b.laneOf(to, b.items.At(to)).moved(from, to)
}

// Start counts an attempt against both limits of a topic, at the time that NextDue was given.
func (b *Backlog) Start(topic string) {
	if b.topics != nil && topic != "" {
		b.topics.start(topic)
	}
}

// AddAttempts counts n attempts against a topic's concurrency alone. A negative n is for
// attempts that have ended.
func (b *Backlog) AddAttempts(topic string, n int) {
	if b.topics != nil && topic != "" {
		b.topics.addAttempts(topic, n)
	}
}

// laneOf returns the lane that an item belongs in. It does not call order.lane,
// because the compiler would then no longer inline it.
func (b *Backlog) laneOf(slot table.Slot, e *table.Entry) *lane {
	if b.topics != nil {
		return b.laneByTopic(slot)
	}
	return &b.lanes[e.Order%laneCount]
}

// laneByTopic is laneOf under a limit per topic. It makes the item's topic if
// need be, and points the item at that topic's own copy of the name.
func (b *Backlog) laneByTopic(slot table.Slot) *lane {
	i, extra := order(b.items.At(slot).Order).lane(), b.items.Extra(slot)
	if i == blockedLane || extra.Topic == "" {
		return &b.lanes[i]
	}
	topic := b.topics.named(extra.Topic)
	extra.Topic = topic.name
	b.items.SetExtra(slot, extra)
	return &topic.lanes[i]
}

// first returns the earliest item of lanes[i] and topics.firsts[i], or noItem.
// The result is valid until the backlog changes.
func (b *Backlog) first(i int) *heapEntry {
	if b.topics != nil {
		return earlier(&b.lanes[i].first, b.topics.firsts[i].top())
	}
	return &b.lanes[i].first
}

// NextDue returns the slot of the item that is next to start at now, or table.None.
// The caller must remove or move that item.
func (b *Backlog) NextDue(now Instant) table.Slot {
	if b.topics != nil {
		b.topics.refill(now)
	}
	for i := range priorityCount {
		if first := b.first(i); first.isDue(now) {
			slot := first.slot
			if l := &b.lanes[i]; slot == l.earliestLoose.slot && len(l.loose) > dueScanLimit {
				l.chainLoose()
			}
			if b.items.ExceedsCache() {
				b.laneOf(slot, b.items.At(slot)).aboutToTake(now)
			}
			return slot
		}
	}
	return table.None
}

// NextWake returns the earliest due time of the items that may start, or the time at which
// an allowance needs attention if that is earlier, or Never. It is after now unless an item can start.
func (b *Backlog) NextWake(now Instant) Instant {
	due := Never
	if b.topics != nil {
		due = b.topics.refill(now)
	}
	for i := range priorityCount {
		due = min(due, b.first(i).due)
	}
	return due
}

// Oldest returns the earliest due time of all items, or Never.
func (b *Backlog) Oldest() Instant {
	due := Never
	for i := range laneCount {
		due = min(due, b.first(i).due)
	}
	return due
}
