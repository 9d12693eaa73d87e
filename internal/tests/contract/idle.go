package contract

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/delayqueue/delayqueue"
	"github.com/delayqueue/delayqueue/internal/tests/queuetest"
)

var idleTests = []durableTest{
	waitIdleCoversEveryEarlierWrite,
	waitIdleWaitsForRunForHandlersAndForHooks,
	waitIdleIgnoresWhatThisProcessCannotStart,
	waitIdleEndsWithTheQueue,
}

// assertNotIdle can miss a fault on a busy machine, but never reports one that is not there.
func (w *world) assertNotIdle(q Queue, why string) {
	w.Helper()
	ctx, cancel := context.WithTimeout(w.ctx, 50*time.Millisecond)
	defer cancel()
	assert.ErrorIs(w, q.WaitIdle(ctx), context.DeadlineExceeded, why)
}

func waitIdleCoversEveryEarlierWrite(t *testing.T, newStore storeMaker) {
	const rounds, n = 20, 10
	w := newWorld(t, newStore)
	q, producer := w.queue(options{Concurrency: 3, Retry: queuetest.RetryAtOnce(2)}), w.queue(options{})
	w.run(q, queuetest.Fail)
	for round := range uint64(rounds) {
		require.NoError(t, producer.Restore(w.ctx, queuetest.Numbered(n, past)))
		w.waitIdle(q)
		all := (round + 1) * n
		require.Equal(t, delayqueue.Stats{Scheduled: all, Dead: all, Failed: 2 * all, Retried: all}, w.stats(producer))
	}
}

func waitIdleWaitsForRunForHandlersAndForHooks(t *testing.T, newStore storeMaker) {
	w, s, onDead := newWorld(t, newStore), queuetest.NewStage(t), queuetest.NewStage(t)
	q := w.queue(options{Retry: queuetest.RetryAtOnce(1), OnDead: onDead.Hook})
	w.assertNotIdle(q, "Run has not begun")
	idle := make(chan error, 1)
	go func() { idle <- q.WaitIdle(w.ctx) }()

	require.NoError(t, q.Schedule(w.ctx, "a", "", 0))
	w.run(q, s.Handle)
	running := s.Expect("a")
	w.assertNotIdle(q, "a handler runs")
	running.End(queuetest.ErrFailed)
	hook := onDead.Expect("a")
	w.assertNotIdle(q, "a hook runs")
	assert.Empty(t, idle)

	hook.End(nil)
	require.NoError(t, queuetest.Receive(t, idle))
	w.assertNothingIsLeftBehind(q)
}

func waitIdleIgnoresWhatThisProcessCannotStart(t *testing.T, newStore storeMaker) {
	w, elsewhere := newWorld(t, newStore), queuetest.NewStage(t)
	other := w.queue(options{Concurrency: 1})
	w.run(other, elsewhere.Handle)
	require.NoError(t, other.Schedule(w.ctx, "a", "runs elsewhere", 0))
	elsewhere.Expect("a")
	require.NoError(t, other.Schedule(w.ctx, "a", "waits for that run", 0))
	require.NoError(t, other.ScheduleAt(w.ctx, "not due", "", future))

	q := w.queue(options{})
	w.run(q, queuetest.Succeed)
	w.waitIdle(q)
	w.awaitStats(q, delayqueue.Stats{Scheduled: 3, Running: 1, Pending: 2})
}

func waitIdleEndsWithTheQueue(t *testing.T, newStore storeMaker) {
	w, s := newWorld(t, newStore), queuetest.NewStage(t)
	running, neverRun := w.queue(options{}), w.queue(options{})
	w.run(running, s.Handle)
	require.NoError(t, running.Schedule(w.ctx, "a", "", 0))
	s.Expect("a")

	for _, q := range []Queue{running, neverRun} {
		idle := make(chan error, 1)
		go func() { idle <- q.WaitIdle(w.ctx) }()
		w.assertNotIdle(q, "the queue is still open")
		require.NoError(t, q.Close())
		assert.ErrorIs(t, queuetest.Receive(t, idle), delayqueue.ErrClosed)
		assert.ErrorIs(t, q.WaitIdle(w.ctx), delayqueue.ErrClosed)
	}
}
