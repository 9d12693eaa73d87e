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

var stopTests = []durableTest{
	shutdownLetsHandlersFinishAndClaimsNoMore,
	shutdownHandsBackWhatOutlastsTheGrace,
	runRefusesANilHandlerAndAClosedQueue,
}

func shutdownLetsHandlersFinishAndClaimsNoMore(t *testing.T, newStore storeMaker) {
	type key struct{}
	w, s := newWorld(t, newStore), queuetest.NewStage(t)
	q := w.queue(options{Concurrency: 1, ShutdownGrace: time.Hour})
	require.NoError(t, q.Restore(w.ctx, []item{{ID: "a", DueAt: past}, {ID: "b", DueAt: past}}))
	ctx, cancel := context.WithCancel(context.WithValue(w.ctx, key{}, "kept"))
	result := make(chan error, 1)
	go func() { result <- q.Run(ctx, s.Handle) }()
	running := s.Expect("a")
	assert.ErrorContains(t, q.Run(ctx, queuetest.Succeed), "running already")

	cancel()
	assert.NoError(t, running.Ctx.Err())
	assert.Equal(t, "kept", running.Ctx.Value(key{}))
	running.End(nil)
	require.NoError(t, queuetest.Receive(t, result))
	w.awaitStats(q, delayqueue.Stats{Scheduled: 2, Succeeded: 1, Pending: 1})
	assert.Empty(t, s.Calls)

	w.run(q, s.Handle)
	s.Expect("b")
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

func runRefusesANilHandlerAndAClosedQueue(t *testing.T, newStore storeMaker) {
	w := newWorld(t, newStore)
	q := w.queue(options{})
	assert.ErrorContains(t, q.Run(w.ctx, nil), "handler is nil")
	require.NoError(t, q.Close())
	assert.ErrorIs(t, q.Run(w.ctx, queuetest.Succeed), delayqueue.ErrClosed)
}
