package durable_test

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/benbjohnson/clock"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/delayqueue/delayqueue"
	"github.com/delayqueue/delayqueue/durable"
	"github.com/delayqueue/delayqueue/internal/store"
	"github.com/delayqueue/delayqueue/internal/tests/queuetest"
)

func (p *process) waitIdleInBackground() <-chan error {
	result := make(chan error, 1)
	go func() { result <- p.WaitIdle(p.w.ctx) }()
	synctest.Wait()
	return result
}

func TestWaitIdleCoversHandlersHooksRetriesAndOutcomes(t *testing.T) {
	inWorld(t, func(w *world) {
		p := w.process(options{Concurrency: 2, Retry: queuetest.RetryAtOnce(2), OnDead: func(it item, _ error) {
			time.Sleep(time.Second)
			assert.NoError(w, w.process(options{}).Schedule(w.ctx, "after "+it.ID, "ok", 0))
		}})
		p.link.route(slow(100 * time.Millisecond))
		w.load(5)
		require.NoError(w, p.Schedule(w.ctx, "not due", "", time.Hour))
		idle := p.waitIdleInBackground()
		sleep(time.Minute)
		assert.Empty(w, idle, "Run has not begun")

		p.run(func(_ context.Context, it item) error {
			if time.Sleep(time.Second); it.Value == "ok" {
				return nil
			}
			return queuetest.ErrFailed
		})
		require.NoError(w, <-idle)
		assert.Equal(w, delayqueue.Stats{Scheduled: 11, Pending: 1, Succeeded: 5, Dead: 5}, w.stats())
	})
}

func TestWaitIdleDoesNotTrustAnAnswerFromBeforeItsCall(t *testing.T) {
	inWorld(t, func(w *world) {
		p := w.process(options{})
		p.run(queuetest.Succeed)
		p.link.route(slow(2 * time.Second))
		earlier := p.waitIdleInBackground()
		sleep(1500 * time.Millisecond) // its answer is on the way back
		w.load(1)
		require.NoError(w, p.WaitIdle(w.ctx))
		assert.EqualValues(w, 1, w.stats().Succeeded)
		assert.NoError(w, <-earlier)
	})
}

func TestWaitIdleCoversTheItemsOfADeadConsumer(t *testing.T) {
	inWorld(t, func(w *world) {
		w.load(3)
		w.loseLeases()
		p := w.process(options{MaxLostLeases: 2}) // so they run one at a time
		idle := p.waitIdleInBackground()
		p.run(workFor(time.Second, new(tally)))
		require.NoError(w, <-idle)
		assert.Equal(w, delayqueue.Stats{Scheduled: 3, Succeeded: 3}, w.stats())
	})
}

func TestWaitIdleSaysWhyItGaveUp(t *testing.T) {
	inWorld(t, func(w *world) {
		s, p := queuetest.NewStage(w.T), w.process(options{PollInterval: time.Second})
		waitBriefly := func() error {
			ctx, cancel := context.WithTimeout(w.ctx, time.Second)
			defer cancel()
			err := p.WaitIdle(ctx)
			assert.ErrorIs(w, err, context.DeadlineExceeded)
			return err
		}
		assert.ErrorContains(w, waitBriefly(), "before Run began")

		w.load(2)
		r := p.run(s.Handle)
		assert.ErrorContains(w, waitBriefly(), `["1" "2"]`)

		idle := p.waitIdleInBackground()
		r.cancel()
		assert.ErrorIs(w, <-idle, delayqueue.ErrClosed)

		p.link.route(failWith(errDown))
		p.run(s.Handle)
		idle = p.waitIdleInBackground()
		p.link.route(failWith(store.Failure{Kind: store.Fatal, Err: errDown}))
		assert.ErrorIs(w, <-idle, errDown)
		assert.ErrorIs(w, p.WaitIdle(w.ctx), errDown, "also if Run has failed already")

		p = w.process(options{})
		idle = p.waitIdleInBackground()
		require.NoError(w, p.Close())
		assert.ErrorIs(w, <-idle, delayqueue.ErrClosed)
	})
}

func TestAdvanceRoundsItsEndUpAndMovesAPausedQueue(t *testing.T) {
	inWorld(t, func(w *world) {
		mock := clock.NewMock()
		mock.Add(1)
		p := w.process(options{Clock: mock})
		p.run(queuetest.Succeed)
		require.NoError(w, p.Schedule(w.ctx, "a", "", time.Minute))
		require.NoError(w, p.Advance(w.ctx, time.Minute))
		assert.Equal(w, time.Minute+time.Microsecond, mock.Since(time.Unix(0, 0)))

		require.NoError(w, p.Pause(w.ctx))
		require.NoError(w, p.Schedule(w.ctx, "b", "", time.Minute))
		require.NoError(w, p.Advance(w.ctx, time.Hour))
		assert.Equal(w, delayqueue.Stats{Scheduled: 2, Succeeded: 1, Pending: 1}, w.stats())
	})
}

func TestAdvanceRefusesWhatItCannotDo(t *testing.T) {
	inWorld(t, func(w *world) {
		assert.ErrorContains(w, w.process(options{}).Advance(w.ctx, 0), "needs a *clock.Mock")
		p := w.process(options{Clock: clock.NewMock()})
		assert.ErrorIs(w, p.Advance(w.ctx, -1), delayqueue.ErrInvalidDelay)
		require.NoError(w, p.Close())
		assert.ErrorIs(w, p.Advance(w.ctx, 0), delayqueue.ErrClosed)

		_, _, err := open(w.server, &options{Clock: (*clock.Mock)(nil)})
		assert.ErrorContains(w, err, "testqueue: Options.Clock is a nil")
	})
}

func TestAMockRulesDueTimesAndTimeoutsButNotLeases(t *testing.T) {
	type key struct{}
	inWorld(t, func(w *world) {
		s, mock, dead := queuetest.NewStage(w.T), clock.NewMock(), make(chan error, 1)
		p := w.process(options{Clock: mock, Timeout: time.Hour, MaxLateness: time.Minute, OnDead: func(_ item, err error) { dead <- err }})
		assert.ErrorIs(w, p.ScheduleAt(w.ctx, "a", "", mock.Now().AddDate(101, 0, 0)), delayqueue.ErrInvalidDelay)
		require.NoError(w, p.Schedule(w.ctx, "a", "", time.Minute))
		go func() { assert.NoError(w, p.Run(context.WithValue(context.Background(), key{}, "kept"), s.Handle)) }()
		sleep(time.Hour)
		assert.Empty(w, s.Calls)

		mock.Add(time.Minute)
		call := s.Expect("a")
		derived, cancel := context.WithCancel(call.Ctx)
		defer cancel()
		_, hasDeadline := call.Ctx.Deadline()
		assert.False(w, hasDeadline)
		assert.Equal(w, "kept", derived.Value(key{}))

		sleep(2 * time.Hour)
		mock.Add(time.Hour - 1)
		assert.NoError(w, call.Ctx.Err())
		mock.Add(1)
		<-derived.Done()
		assert.Equal(w, context.DeadlineExceeded, derived.Err())
		assert.Equal(w, context.DeadlineExceeded, context.Cause(call.Ctx))
		call.End(nil)

		require.NoError(w, p.ScheduleAt(w.ctx, "stale", "", mock.Now().Add(-2*time.Minute)))
		assert.ErrorIs(w, <-dead, durable.ErrExpired)
		assert.Equal(w, delayqueue.Stats{Scheduled: 2, Succeeded: 1, Dead: 1}, w.stats())
	})
}

func TestATimeoutOnAMockKeepsTheCauseOfALostLease(t *testing.T) {
	inWorld(t, func(w *world) {
		s, p := queuetest.NewStage(w.T), w.process(options{Clock: clock.NewMock(), Timeout: time.Hour})
		require.NoError(w, p.Schedule(w.ctx, "a", "", 0))
		p.run(s.Handle)
		p.link.route(failWith(errDown))
		ctx := s.Expect("a").Ctx
		<-ctx.Done()
		assert.Equal(w, context.Canceled, ctx.Err())
		assert.ErrorIs(w, context.Cause(ctx), durable.ErrLeaseLost)
	})
}
