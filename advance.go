package delayqueue

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/benbjohnson/clock"

	"github.com/delayqueue/delayqueue/internal/clocks"
)

// WaitIdle returns nil once no item is due and no handler or hook runs. On a paused queue
// it waits only for the handlers and hooks, and it never waits for [Options.RatePerTopic] to
// allow a start. It reads the clock itself, so a test can move a mock clock, call WaitIdle
// and then assert. [DelayQueue.Advance] moves and waits in one call.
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
// even on a paused queue. Under [Options.RatePerTopic] the clock also stops when a topic may
// start again, and when its allowance is full.
//
// Advance does this for all open queues on the same mock, including the durable ones whose Run
// has begun. So an item that one queue's handler puts into another runs at its time too.
//
// A handler that waits for mock time, such as for its own timeout, blocks
// Advance. If ctx ends, the error wraps ctx's and names the ids that were
// running, and the clock stays where it has got to.
//
// Advance refuses a clock that is not a [clock.Mock], a negative d, and a d that takes the
// clock more than 250 years past New. It gives [ErrClosed] if the queue has stopped.
// Nothing else may move the mock meanwhile, and a handler or hook must not call it. Each due time on the way costs a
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
	return q.onMock.Advance(ctx, end)
}

func (q *DelayQueue[T]) waitIdleToAdvance(ctx context.Context) (idle clocks.Idle, err error) {
	if err := q.WaitIdle(ctx); errors.Is(err, ErrClosed) {
		return idle, err
	}
	if ctx.Err() != nil {
		return idle, q.advanceError(ctx)
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	now := q.time.now()
	if next := q.pending.NextWake(now); next != never && q.mayStartLocked() {
		idle.NextDue = q.time.clock.Now().Add(between(now, next))
	}
	idle.Starts, idle.IsOver = q.workers.claims, q.workers.count > 0
	return idle, nil
}

// disarmToAdvance stops the timer, because a mock sleeps a further real millisecond for each
// timer that it fires. The WaitIdle that follows the move does the timer's work.
func (q *DelayQueue[T]) disarmToAdvance() {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.timer.disarm()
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
