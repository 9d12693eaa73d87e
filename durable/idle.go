package durable

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/benbjohnson/clock"

	"github.com/delayqueue/delayqueue"
	"github.com/delayqueue/delayqueue/internal/clocks"
)

// WaitIdle returns nil once this process runs no handler or hook, its outcomes
// are stored, and nothing that it could start is due. It asks the store, so it
// covers every write that returned before the call. It does not wait for what
// other processes are running.
//
// If Run is not running, WaitIdle waits for it to begin. It returns ctx's error if
// that ends first, Run's error if the latest Run has failed, and
// [delayqueue.ErrClosed] if Run stops during the wait or the queue is closed. A
// handler or hook must not call it.
func (q *Queue[T]) WaitIdle(ctx context.Context) error {
	c, err := q.awaitRun(ctx)
	if err == nil {
		_, err = c.waitIdle(ctx)
	}
	return err
}

// Advance moves the queue's [clock.Mock] forward by d, one due time at a time, and waits at
// each as [Queue.WaitIdle] does. So handlers take no mock time and see the clock at their
// DueAt, and the retries, snoozes and new items that fall within d run too. Running
// handlers finish before the clock first moves, even on a paused queue. The clock's final
// time is rounded up to a microsecond, as due times are.
//
// Advance does this for all open queues on the same mock, in process or durable. It waits for
// its own queue's Run to begin, but not for that of another: call that queue's WaitIdle first.
//
// A handler that waits for mock time blocks Advance: if ctx ends, the error names the running ids. A clock that is not a
// mock, or a negative d, is an error.
func (q *Queue[T]) Advance(ctx context.Context, d time.Duration) error {
	mock, isMock := q.opts.Clock.(*clock.Mock)
	switch {
	case !isMock:
		return q.pkg.errorf("Advance needs a *clock.Mock; on a queue in SQL, set Options.Clock to clock.NewMock()")
	case d < 0:
		return fmt.Errorf("%w: Advance by %v is negative; use zero or more", delayqueue.ErrInvalidDelay, d)
	}
	c, err := q.awaitRun(ctx)
	if err != nil {
		return err
	}
	return c.onMock.Advance(ctx, mock.Now().Add(d))
}

// idleWait is a caller of WaitIdle.
type idleWait struct {
	ctx  context.Context
	idle chan clocks.Idle
}

func (c *consumer[T]) waitIdle(ctx context.Context) (idle clocks.Idle, err error) {
	wait := &idleWait{ctx: ctx, idle: make(chan clocks.Idle, 1)}
	c.mu.Lock()
	c.idleWaits = append(c.idleWaits, wait)
	c.notify()
	c.mu.Unlock()

	select {
	case idle := <-wait.idle:
		return idle, nil
	case <-c.done:
		return idle, cmp.Or(c.err, delayqueue.ErrClosed)
	case <-ctx.Done():
		if ids := c.runningIDs(); len(ids) > 0 {
			return idle, c.pkg.errorf("%w while these ids were running: %.64q", ctx.Err(), ids)
		}
		return idle, c.pkg.contextError(ctx)
	}
}

func (q *Queue[T]) awaitRun(ctx context.Context) (*consumer[T], error) {
	for {
		q.mu.Lock()
		closed, c, runErr, changed := q.closed.Load(), q.consumer, q.runErr, q.changed
		q.mu.Unlock()
		switch {
		case closed:
			return nil, delayqueue.ErrClosed
		case c != nil, runErr != nil:
			return c, runErr
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return nil, q.pkg.errorf("%w before Run began; call it in another goroutine", ctx.Err())
		}
	}
}

func (c *consumer[T]) runningIDs() []string {
	c.mu.Lock()
	defer c.mu.Unlock()
	var ids []string
	for l := range c.working {
		ids = append(ids, l.ID)
	}
	slices.Sort(ids)
	return ids
}

// endIdleWaitsLocked ends the waits that began before e was planned, if e has
// found nothing to do. It also forgets those whose callers have left.
func (c *consumer[T]) endIdleWaitsLocked(e *exchange) {
	idle := c.busy == 0 && c.allStoredLocked() && !c.stopping() &&
		!hasCome(e.answer.NextDue, e.answer.Now) && !hasCome(c.takeBackAt, time.Now()) &&
		(!e.answer.PassedOver || e.request.SuspectsWanted > 0)
	if idle {
		for _, wait := range c.idleWaits[:e.idleWaits] {
			wait.idle <- clocks.Idle{Starts: c.claims, NextDue: e.answer.NextDue}
		}
		c.idleWaits = c.idleWaits[e.idleWaits:]
	}
	c.idleWaits = slices.DeleteFunc(c.idleWaits, func(wait *idleWait) bool { return wait.ctx.Err() != nil })
}
