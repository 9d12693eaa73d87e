package contract

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/delayqueue/delayqueue"
	"github.com/delayqueue/delayqueue/internal/tests/queuetest"
)

var stopTests = []durableTest{
	shutdownHandsBackWhatOutlastsTheGrace,
	runRefusesANilHandlerASecondRunAndAClosedQueue,
}

func shutdownHandsBackWhatOutlastsTheGrace(t *testing.T, newStore storeMaker) {
	w, s := newWorld(t, newStore), queuetest.NewStage(t)
	q := w.queue(options{Concurrency: 1, Lease: time.Hour, ShutdownGrace: time.Millisecond, MaxLostLeases: 1})
	require.NoError(t, q.Restore(w.ctx, []item{{ID: "z", DueAt: past, Attempt: 2}, {ID: "a", DueAt: past}}))
	stop := w.run(q, s.Handle)
	interrupted := s.Expect("z")
	stop()
	assert.Error(t, interrupted.Ctx.Err())
	interrupted.End(nil)
	w.awaitStats(q, delayqueue.Stats{Scheduled: 2, Pending: 2})

	w.run(q, s.Handle)
	assert.Equal(t, interrupted.Item, s.Expect("z").Item)
}

func runRefusesANilHandlerASecondRunAndAClosedQueue(t *testing.T, newStore storeMaker) {
	w := newWorld(t, newStore)
	q := w.queue(options{})
	assert.ErrorContains(t, q.Run(w.ctx, nil), "handler is nil")
	w.run(q, queuetest.Succeed)
	w.waitIdle(q)
	assert.ErrorContains(t, q.Run(w.ctx, queuetest.Succeed), "running already")
	require.NoError(t, q.Close())
	assert.ErrorIs(t, q.Run(w.ctx, queuetest.Succeed), delayqueue.ErrClosed)
}
