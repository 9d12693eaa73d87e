package delayqueue

import (
	"context"
	"time"

	"github.com/delayqueue/delayqueue/internal/backlog"
	"github.com/delayqueue/delayqueue/repeat"
)

// PullQueue is a delay queue without a handler: any number of consumers take
// the due items themselves. A taken item has succeeded, so there are no retries
// or timeouts, and its id is free at once. Make one with [NewPull] and end it
// with [PullQueue.Close]. All methods are safe for concurrent use.
type PullQueue[T any] struct {
	queue *DelayQueue[T]

	// ready holds a token while an item may be due. Whoever receives it must
	// dispatch, which puts it back if an item is still due.
	ready chan struct{}
}

// NewPull starts a queue whose items are taken with Take or Poll. opts may be
// nil. It refuses the options that need a handler: Concurrency,
// ConcurrencyPerTopic, RatePerTopic, Timeout, Retry, OnError and OnDead.
func NewPull[T any](opts *Options[T]) (*PullQueue[T], error) {
	if err := opts.checkPull(); err != nil {
		return nil, err
	}
	ready := make(chan struct{}, 1)
	queue, err := newQueue(nil, opts, func(*DelayQueue[T], instant) { signal(ready) })
	if err != nil {
		return nil, err
	}
	return &PullQueue[T]{queue, ready}, nil
}

// Take waits until an item is due and the queue is not paused, then removes and
// returns it. If ctx has ended it returns ctx's error and takes nothing. On a
// closed queue it returns [ErrClosed], even if items are due.
func (q *PullQueue[T]) Take(ctx context.Context) (Item[T], error) {
	for ctx.Err() == nil {
		if item, ok := q.Poll(); ok {
			return item, nil
		}
		select {
		case <-q.ready:
		case <-ctx.Done():
		case <-q.queue.ctx.Done():
			return Item[T]{}, ErrClosed
		}
	}
	signal(q.ready) // this call may have received the token that another needs
	return Item[T]{}, ctx.Err()
}

// Poll removes and returns the next due item without waiting. It reads the
// clock itself, so it sees a mock's advance at once. It reports false if
// nothing is due, or if the queue is paused or closed.
func (q *PullQueue[T]) Poll() (Item[T], bool) {
	queue := q.queue
	queue.mu.Lock()
	defer queue.mu.Unlock()
	now := queue.time.sync()
	var stored backlog.Item
	var item Item[T]
	taken := queue.popLocked(now, &stored, &item)
	if taken {
		queue.counts.Succeeded++
	}
	if stored.Repeats() {
		queue.planNextLocked(&stored, &item.Value, nil)
	}
	queue.dispatchLocked(now)
	return item, taken
}

// Schedule makes value due after delay. See [DelayQueue.Schedule].
func (q *PullQueue[T]) Schedule(id string, value T, delay time.Duration, opts ...ItemOption) error {
	return q.queue.Schedule(id, value, delay, opts...)
}

// ScheduleAt makes value due at a point in time. See [DelayQueue.ScheduleAt].
func (q *PullQueue[T]) ScheduleAt(id string, value T, at time.Time, opts ...ItemOption) error {
	return q.queue.ScheduleAt(id, value, at, opts...)
}

// Add schedules value under a random id. See [DelayQueue.Add].
func (q *PullQueue[T]) Add(value T, delay time.Duration, opts ...ItemOption) (id string, err error) {
	return q.queue.Add(value, delay, opts...)
}

// Repeat makes value due at each of the rule's times. The next is planned when the item is
// taken. See [DelayQueue.Repeat].
func (q *PullQueue[T]) Repeat(id string, value T, rule repeat.Rule, opts ...ItemOption) error {
	return q.queue.Repeat(id, value, rule, opts...)
}

// Restore schedules all of items or none. See [DelayQueue.Restore].
func (q *PullQueue[T]) Restore(items []Item[T], opts ...ItemOption) error {
	return q.queue.Restore(items, opts...)
}

// Reschedule makes a pending item due after delay. See [DelayQueue.Reschedule].
func (q *PullQueue[T]) Reschedule(id string, delay time.Duration) error {
	return q.queue.Reschedule(id, delay)
}

// RescheduleAt moves a pending item to a point in time. See [DelayQueue.RescheduleAt].
func (q *PullQueue[T]) RescheduleAt(id string, at time.Time) error {
	return q.queue.RescheduleAt(id, at)
}

// Update reads and writes the pending item with this id in one step. No item is
// ever running here. See [DelayQueue.Update].
func (q *PullQueue[T]) Update(id string, change func(old Item[T], found, running bool) (next Item[T], store bool)) error {
	return q.queue.Update(id, change)
}

// Cancel removes the pending item with this id and reports whether there was
// one. After true no consumer gets it.
func (q *PullQueue[T]) Cancel(id string) bool { return q.queue.Cancel(id) }

// CancelFunc removes the pending items that match, in one step, and returns how
// many. See [DelayQueue.CancelFunc].
func (q *PullQueue[T]) CancelFunc(match func(Item[T]) bool) int { return q.queue.CancelFunc(match) }

// Clear removes every pending item and returns how many there were.
func (q *PullQueue[T]) Clear() int { return q.queue.Clear() }

// Get returns the pending item with this id.
func (q *PullQueue[T]) Get(id string) (Item[T], bool) { return q.queue.Get(id) }

// Upcoming returns the first n items of Pending. See [DelayQueue.Upcoming].
func (q *PullQueue[T]) Upcoming(n int) []Item[T] { return q.queue.Upcoming(n) }

// Pending returns a copy of all pending items. See [DelayQueue.Pending].
func (q *PullQueue[T]) Pending() []Item[T] { return q.queue.Pending() }

// Len returns the number of pending items.
func (q *PullQueue[T]) Len() int { return q.queue.Len() }

// Stats returns the queue's gauges and totals. A taken item counts as Succeeded.
func (q *PullQueue[T]) Stats() Stats { return q.queue.Stats() }

// Pause makes Take wait and Poll report false until [PullQueue.Resume].
func (q *PullQueue[T]) Pause() { q.queue.Pause() }

// Resume undoes [PullQueue.Pause].
func (q *PullQueue[T]) Resume() { q.queue.Resume() }

// Paused reports whether [PullQueue.Pause] is in effect.
func (q *PullQueue[T]) Paused() bool { return q.queue.Paused() }

// Client returns a view of q whose methods take a context and return an error.
// It needs no closing.
func (q *PullQueue[T]) Client() *Client[T] { return q.queue.Client() }

// Close ends every waiting Take with [ErrClosed]. From then on, writes give [ErrClosed]
// too. Reads, Cancel, CancelFunc and Clear still work. Close may be repeated, and returns
// nil.
func (q *PullQueue[T]) Close() error { return q.queue.Close() }
