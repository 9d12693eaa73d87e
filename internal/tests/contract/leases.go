package contract

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/delayqueue/delayqueue"
	"github.com/delayqueue/delayqueue/internal/tests/queuetest"
)

var leaseTests = []durableTest{
	aLeaseIsRenewedWhileTheHandlerRuns,
	theStoreIgnoresAnOutcomeFromAnEarlierLease,
	aCanceledRunDoesNotComeBackWithALostLease,
	aLeaseLostDuringAHookFreesTheRetry,
	anItemThatLosesTooManyLeasesInARowIsDead,
}

// quickPoll is how a consumer finds a lease that the test has ended, as nothing wakes it for that.
const quickPoll = 10 * time.Millisecond

func aLeaseIsRenewedWhileTheHandlerRuns(t *testing.T, newStore storeMaker) {
	const lease = 4 * time.Second // no stall of a busy machine is that long
	w, s := newWorld(t, newStore), queuetest.NewStage(t)
	q := w.queue(options{Lease: lease})
	w.run(q, s.Handle)
	require.NoError(t, q.Schedule(w.ctx, "a", "", 0))
	running := s.Expect("a")

	firstEnd := time.Now().Add(lease)
	w.await("the first lease has passed", func() bool { return time.Now().After(firstEnd) })
	assert.NoError(t, running.Ctx.Err())
	running.End(nil)
	w.awaitStats(q, delayqueue.Stats{Scheduled: 1, Succeeded: 1})
	assert.Empty(t, s.Calls)
}

func theStoreIgnoresAnOutcomeFromAnEarlierLease(t *testing.T, newStore storeMaker) {
	w, s := newWorld(t, newStore), queuetest.NewStage(t)
	q := w.queue(options{Lease: time.Hour, PollInterval: quickPoll, OnDead: func(item, error) { t.Error("OnDead ran") }})
	w.run(q, s.Handle)
	require.NoError(t, q.Schedule(w.ctx, "a", "", 0))
	stale := s.Expect("a")
	w.store.ExpireLease("a")
	current := s.Expect("a")

	stale.End(queuetest.ErrFailed)
	w.awaitLog("is ignored")
	assert.Equal(t, delayqueue.Stats{Scheduled: 1, Running: 1}, w.stats(q))
	current.End(nil)
	w.awaitStats(q, delayqueue.Stats{Scheduled: 1, Succeeded: 1})
}

func aCanceledRunDoesNotComeBackWithALostLease(t *testing.T, newStore storeMaker) {
	w, s := newWorld(t, newStore), queuetest.NewStage(t)
	q := w.queue(options{Lease: time.Hour, PollInterval: quickPoll})
	w.run(q, s.Handle)
	require.NoError(t, q.Schedule(w.ctx, "canceled", "", 0))
	s.Expect("canceled")
	require.False(t, queuetest.Must(q.Cancel(w.ctx, "canceled"))(t))
	w.store.ExpireLease("canceled")
	w.awaitStats(q, delayqueue.Stats{Scheduled: 1, Canceled: 1})
}

func aLeaseLostDuringAHookFreesTheRetry(t *testing.T, newStore storeMaker) {
	w, s, onError := newWorld(t, newStore), queuetest.NewStage(t), queuetest.NewStage(t)
	q := w.queue(options{Lease: time.Hour, PollInterval: quickPoll, Retry: queuetest.RetryAtOnce(2), OnError: onError.Hook})
	w.run(q, s.Handle)
	require.NoError(t, q.Schedule(w.ctx, "a", "", 0))
	s.Expect("a").End(queuetest.ErrFailed)
	onError.Expect("a")
	w.store.ExpireLease("a")
	assert.Equal(t, 2, s.Expect("a").Attempt)
	assert.Equal(t, delayqueue.Stats{Scheduled: 1, Running: 1, Failed: 1, Retried: 1}, w.stats(q))
}

func anItemThatLosesTooManyLeasesInARowIsDead(t *testing.T, newStore storeMaker) {
	w, s, onDead := newWorld(t, newStore), queuetest.NewStage(t), queuetest.NewStage(t)
	q := w.queue(options{Lease: time.Hour, PollInterval: quickPoll, MaxLostLeases: 2, OnDead: onDead.Hook})
	w.run(q, s.Handle)
	require.NoError(t, q.Schedule(w.ctx, "a", "", 0))
	s.Expect("a")
	w.store.ExpireLease("a")
	s.Expect("a").End(delayqueue.Snooze(0)) // which starts the count again
	for range 2 {
		assert.Equal(t, 1, s.Expect("a").Attempt)
		w.store.ExpireLease("a")
	}
	assert.Contains(t, onDead.Expect("a").Value, "lost its lease 2 times")
	assert.Equal(t, delayqueue.Stats{Scheduled: 1, Dead: 1}, w.stats(q))
}
