package contract

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/delayqueue/delayqueue"
	"github.com/delayqueue/delayqueue/internal/tests/queuetest"
)

var idleTests = []durableTest{
	waitIdleCoversEveryEarlierWrite,
	waitIdleIgnoresWhatThisProcessCannotStart,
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
