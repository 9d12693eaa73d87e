package delayqueue

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/benbjohnson/clock"
)

// WaitIdle returns nil once no item is due and no handler or hook runs. On a paused queue
// it waits only for the handlers and hooks. It reads the clock itself, so a test can move a
// mock clock, call WaitIdle and then assert. [DelayQueue.Advance] moves and waits in one
// call.
//
// It returns ctx's error if that ends first, and [ErrClosed] if the queue stops.
// A handler or hook must not call it.
func (q *DelayQueue[T]) WaitIdle(ctx context.Context) error {
	for {
		q.mu.Lock()
		q.dispatchLocked(q.time.now())
		state, gone := q.state, q.workersGoneLocked()
		q.mu.Unlock()

		switch {
		case state == closed, state == draining && gone == nil:
			return ErrClosed
		case gone == nil:
			return nil
		}
		select {
		case <-gone:
		case <-q.ctx.Done():
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// Advance is for tests: it moves the queue's [clock.Mock] forward by d, and returns once
// all that fell due on the way has run. It stops the clock at each due time and waits there
// as [DelayQueue.WaitIdle] does. The clock therefore stands at an item's DueAt while its
// handler runs. Items that are retried, snoozed or scheduled on the way run too, if they
// fall due within d. Handlers that are already running finish before the clock first moves,
// even on a paused queue.
//
// A handler that waits for mock time, such as for its own timeout, blocks
// Advance. If ctx ends, the error wraps ctx's and names the ids that were
// running, and the clock stays where it has got to.
//
// Advance refuses a clock that is not a [clock.Mock], a negative d, and a d that takes the
// clock more than 250 years past New. It gives [ErrClosed] if the queue has stopped. It
// does not wait for other queues on the same mock. Nothing else may move the mock
// meanwhile, and a handler or hook must not call it. Each due time on the way costs a
// millisecond of real time, because the mock sleeps that long whenever it is moved.
func (q *DelayQueue[T]) Advance(ctx context.Context, d time.Duration) error {
	mock, ok := q.time.clock.(*clock.Mock)
	if !ok {
		return errors.New("delayqueue: Advance needs a *clock.Mock; set Options.Clock to clock.NewMock()")
	}
	if d < 0 {
		return fmt.Errorf("%w: Advance by %v is negative; use zero or more", ErrInvalidDelay, d)
	}
	end := mock.Now().Add(d)
	if end.Sub(q.time.start) > clockRange {
		return fmt.Errorf("%w: Advance by %v takes the clock over 250 years past New; use less", ErrInvalidDelay, d)
	}
	for {
		if err := q.WaitIdle(ctx); errors.Is(err, ErrClosed) {
			return err
		}
		if ctx.Err() != nil {
			return q.advanceError(ctx)
		}
		left := mock.Until(end)
		if left <= 0 {
			return nil
		}
		mock.Add(min(left, q.disarmForNextStart()))
	}
}

// disarmForNextStart returns how long it is until an item may start, which is the longest
// duration if none will. It stops the timer, because a mock sleeps a further real
// millisecond for each timer that it fires. The WaitIdle that follows the move does the
// timer's work.
func (q *DelayQueue[T]) disarmForNextStart() time.Duration {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.timer.disarm()
	next := q.pending.NextStart()
	if next == never || !q.mayStartLocked() {
		return math.MaxInt64
	}
	return between(q.time.now(), next)
}

// advanceError says what Advance was waiting for when ctx ended.
func (q *DelayQueue[T]) advanceError(ctx context.Context) error {
	var ids []string
	q.mu.Lock()
	for a := range q.attempts.all {
		ids = append(ids, a.item.ID)
	}
	q.mu.Unlock()

	if len(ids) == 0 {
		return fmt.Errorf("delayqueue: Advance stopped early: %w", ctx.Err())
	}
	slices.Sort(ids)
	return fmt.Errorf("delayqueue: Advance stopped while %q ran; if a handler waits for mock time, move the mock with its Add: %w", ids, ctx.Err())
}
