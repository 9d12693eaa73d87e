package contract

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/delayqueue/delayqueue"
	"github.com/delayqueue/delayqueue/internal/tests/queuetest"
)

var neighborTests = []sqlTest{queuesInTheSameTablesDoNotSeeEachOther}

// neighborNames would match QueueName under a collation, a pattern or bad quoting.
var neighborNames = []string{"TEST", "test ", "t%", "x' OR ''='"}

func queuesInTheSameTablesDoNotSeeEachOther(t *testing.T, newStore sqlMaker) {
	w := newSQLWorld(t, newStore)
	q, s := w.consume(options{Concurrency: 2, Lease: time.Hour, Retry: queuetest.RetryAtOnce(2)})
	w.startItem(q, s, "dead").End(delayqueue.Permanent(queuetest.ErrFailed))
	w.waitIdle(q)
	running, alsoRunning := w.startItem(q, s, "running"), w.startItem(q, s, "also running")
	require.NoError(t, q.Restore(w.ctx, []item{{ID: "due", DueAt: past}, {ID: "later", DueAt: future}}))
	pending, dead := w.pending(q), w.dead(q)

	for _, name := range neighborNames {
		neighbor := w.openNamed(name, options{MaxPending: 2, MaxDead: 1, Concurrency: 1, Retry: queuetest.RetryAtOnce(1)})
		w.assertSeesNothing(neighbor, dead[0].Key)
		w.useEveryID(neighbor)
	}

	assert.Equal(t, pending, w.pending(q))
	assert.Equal(t, dead, w.dead(q))
	assert.False(t, queuetest.Must(q.Paused(w.ctx))(t))
	running.End(queuetest.ErrFailed)
	s.Expect("due").End(nil)
	s.Expect("running").End(nil) // no neighbor has ended its retries
	alsoRunning.End(nil)
	w.awaitStats(q, delayqueue.Stats{Scheduled: 5, Pending: 1, Succeeded: 3, Dead: 1, Failed: 2, Retried: 1})
}

func (w *sqlWorld) assertSeesNothing(q SQLQueue, deadKey string) {
	assert.Zero(w, w.stats(q))
	assert.Empty(w, w.pending(q))
	assert.Empty(w, w.dead(q))
	assert.Zero(w, queuetest.Must(q.DeadLen(w.ctx))(w.T))
	assert.Empty(w, queuetest.Must(q.Running(w.ctx))(w.T))
	assert.ErrorIs(w, q.Requeue(w.ctx, deadKey), delayqueue.ErrNotFound)
	assert.False(w, queuetest.Must(q.DeleteDead(w.ctx, deadKey))(w.T))
	_, found, err := q.Get(w.ctx, "later")
	require.NoError(w, err)
	assert.False(w, found)
	assert.ErrorIs(w, q.Reschedule(w.ctx, "later", 0), delayqueue.ErrNotFound)
	assert.False(w, queuetest.Must(q.Cancel(w.ctx, "later"))(w.T))

	tx := w.begin(q)
	assert.Zero(w, tx.get("later").ID)
	assert.ErrorIs(w, tx.Reschedule(w.ctx, "later", 0), delayqueue.ErrNotFound)
	assert.False(w, tx.cancel("due") || tx.cancel("running"))
	tx.commit()
}

// useEveryID takes the ids that the other queue has through every state, and leaves q paused.
func (w *sqlWorld) useEveryID(q SQLQueue) {
	s := queuetest.NewStage(w.T)
	stop := w.run(q, s.Handle)
	for _, id := range []string{"running", "due", "dead"} {
		tx := w.begin(q)
		require.NoError(w, tx.Schedule(w.ctx, id, "", 0, delayqueue.IfAbsent()))
		tx.commit()
		s.Expect(id).End(queuetest.ErrFailed)
	}
	completed := w.startItem(q, s, "also running")
	w.complete(completed.Ctx, q)
	completed.End(nil)
	w.waitIdle(q)
	stop()

	require.NoError(w, q.ScheduleAt(w.ctx, "later", "", future, delayqueue.IfAbsent()))
	assert.Equal(w, 1, queuetest.Must(q.Clear(w.ctx))(w.T))
	require.NoError(w, q.Pause(w.ctx))
	assert.Len(w, w.dead(q), 1)
	assert.Equal(w, delayqueue.Stats{Scheduled: 5, Succeeded: 1, Canceled: 1, Dead: 3, Failed: 3}, w.stats(q))
}
