package delayqueue

import (
	"context"
	"time"

	"github.com/delayqueue/delayqueue/internal/inspect"
	"github.com/delayqueue/delayqueue/repeat"
)

// Scheduler is the part of a queue that business code needs. Code that takes a Scheduler
// works with a [Client] of the in-process queue, with a durable queue, and with a durable
// queue's transaction. The methods mean what those of [DelayQueue] do.
type Scheduler[T any] interface {
	Schedule(ctx context.Context, id string, value T, delay time.Duration, opts ...ItemOption) error
	ScheduleAt(ctx context.Context, id string, value T, at time.Time, opts ...ItemOption) error
	Reschedule(ctx context.Context, id string, delay time.Duration) error
	RescheduleAt(ctx context.Context, id string, at time.Time) error
	Cancel(ctx context.Context, id string) (bool, error)
	Get(ctx context.Context, id string) (Item[T], bool, error)
}

// Client is an in-process queue with the method signatures of a durable one, so
// that the same code serves both. Get one from [DelayQueue.Client] or
// [PullQueue.Client]. It is a [Scheduler], and safe for concurrent use.
//
// If ctx has ended, a method returns ctx's error and changes nothing. Otherwise
// it does what the queue's method of that name does, and does not look at ctx again.
type Client[T any] struct {
	queue          *DelayQueue[T]
	inspectable[T] // for package dashboard
}

// Client returns a view of q whose methods take a context and return an error.
// It needs no closing.
func (q *DelayQueue[T]) Client() *Client[T] {
	return &Client[T]{q, inspect.NewHandle[Item[T]](source[T]{q})}
}

// Schedule makes value due after delay. See [DelayQueue.Schedule].
func (c *Client[T]) Schedule(ctx context.Context, id string, value T, delay time.Duration, opts ...ItemOption) error {
	return unlessEnded(ctx, func() error { return c.queue.Schedule(id, value, delay, opts...) })
}

// ScheduleAt makes value due at a point in time. See [DelayQueue.ScheduleAt].
func (c *Client[T]) ScheduleAt(ctx context.Context, id string, value T, at time.Time, opts ...ItemOption) error {
	return unlessEnded(ctx, func() error { return c.queue.ScheduleAt(id, value, at, opts...) })
}

// Add schedules value under a random id. See [DelayQueue.Add].
func (c *Client[T]) Add(ctx context.Context, value T, delay time.Duration, opts ...ItemOption) (id string, err error) {
	if err := ctx.Err(); err != nil {
		return "", err
	}
	return c.queue.Add(value, delay, opts...)
}

// Repeat makes value due at each of the rule's times. See [DelayQueue.Repeat].
func (c *Client[T]) Repeat(ctx context.Context, id string, value T, rule repeat.Rule, opts ...ItemOption) error {
	return unlessEnded(ctx, func() error { return c.queue.Repeat(id, value, rule, opts...) })
}

// Restore schedules all of items or none. See [DelayQueue.Restore].
func (c *Client[T]) Restore(ctx context.Context, items []Item[T], opts ...ItemOption) error {
	return unlessEnded(ctx, func() error { return c.queue.Restore(items, opts...) })
}

// Reschedule makes a pending item due after delay. See [DelayQueue.Reschedule].
func (c *Client[T]) Reschedule(ctx context.Context, id string, delay time.Duration) error {
	return unlessEnded(ctx, func() error { return c.queue.Reschedule(id, delay) })
}

// RescheduleAt moves a pending item to a point in time. See [DelayQueue.RescheduleAt].
func (c *Client[T]) RescheduleAt(ctx context.Context, id string, at time.Time) error {
	return unlessEnded(ctx, func() error { return c.queue.RescheduleAt(id, at) })
}

// Update reads and writes the item with this id in one step. See [DelayQueue.Update].
func (c *Client[T]) Update(ctx context.Context, id string, change func(old Item[T], found, running bool) (next Item[T], store bool)) error {
	return unlessEnded(ctx, func() error { return c.queue.Update(id, change) })
}

// Cancel removes the pending item with this id and reports whether there was
// one. See [DelayQueue.Cancel].
func (c *Client[T]) Cancel(ctx context.Context, id string) (bool, error) {
	return resultUnlessEnded(ctx, func() bool { return c.queue.Cancel(id) })
}

// Clear cancels every item and returns how many were pending. See [DelayQueue.Clear].
func (c *Client[T]) Clear(ctx context.Context) (int, error) {
	return resultUnlessEnded(ctx, c.queue.Clear)
}

// Get returns the pending item with this id. An item that is running is not pending.
func (c *Client[T]) Get(ctx context.Context, id string) (Item[T], bool, error) {
	if err := ctx.Err(); err != nil {
		return Item[T]{}, false, err
	}
	item, found := c.queue.Get(id)
	return item, found, nil
}

// Upcoming returns the n pending items that are due first. See [DelayQueue.Upcoming].
func (c *Client[T]) Upcoming(ctx context.Context, n int) ([]Item[T], error) {
	return resultUnlessEnded(ctx, func() []Item[T] { return c.queue.Upcoming(n) })
}

// Running lists the running attempts, of which a [PullQueue] has none. See
// [DelayQueue.Running].
func (c *Client[T]) Running(ctx context.Context) ([]RunningItem[T], error) {
	return resultUnlessEnded(ctx, c.queue.Running)
}

// Len returns the number of pending items.
func (c *Client[T]) Len(ctx context.Context) (int, error) { return resultUnlessEnded(ctx, c.queue.Len) }

// Stats returns the queue's gauges and totals.
func (c *Client[T]) Stats(ctx context.Context) (Stats, error) {
	return resultUnlessEnded(ctx, c.queue.Stats)
}

// LastError returns the latest failure, of which a [PullQueue] has none. See
// [DelayQueue.LastError].
func (c *Client[T]) LastError() error { return c.queue.LastError() }

// Pause keeps items from starting until [Client.Resume]. See [DelayQueue.Pause].
func (c *Client[T]) Pause(ctx context.Context) error {
	return unlessEnded(ctx, func() error { c.queue.Pause(); return nil })
}

// Resume undoes [Client.Pause].
func (c *Client[T]) Resume(ctx context.Context) error {
	return unlessEnded(ctx, func() error { c.queue.Resume(); return nil })
}

// Paused reports whether the queue is paused.
func (c *Client[T]) Paused(ctx context.Context) (bool, error) {
	return resultUnlessEnded(ctx, c.queue.Paused)
}

func unlessEnded(ctx context.Context, call func() error) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	return call()
}

func resultUnlessEnded[R any](ctx context.Context, call func() R) (result R, err error) {
	if err := ctx.Err(); err != nil {
		return result, err
	}
	return call(), nil
}
