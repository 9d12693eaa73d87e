package pgqueue_test

import (
	"context"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/delayqueue/delayqueue"
	"github.com/delayqueue/delayqueue/internal/tests/queuetest"
	"github.com/delayqueue/delayqueue/repeat"
)

func TestAClearThatWaitsHoldsUpNoOtherIDAndMissesNothing(t *testing.T) {
	w := newWorld(t)
	q := w.queue(options{})
	w.schedule(q, future, "free", "moved", "replaced", "canceled")
	tx, s := w.hold(q, "canceled"), w.run(q)
	require.NoError(t, q.PgxTx(tx).RescheduleAt(w.ctx, "moved", future))
	require.NoError(t, q.PgxTx(tx).ScheduleAt(w.ctx, "replaced", "", future))

	var cleared int
	done := inBackground(func() (err error) { cleared, err = q.Clear(w.ctx); return err })
	w.awaitStats(q, delayqueue.Stats{Scheduled: 4, Pending: 3, Canceled: 1})
	w.schedule(q, past, "due")
	s.Expect("due").End(nil)
	w.schedule(q, future, "new")
	assert.Empty(t, done)

	require.NoError(t, tx.Commit(w.ctx))
	require.NoError(t, queuetest.Receive(t, done))
	assert.Equal(t, 3, cleared)
	assert.Equal(t, []string{"new"}, w.pendingIDs(q))
	w.awaitStats(q, delayqueue.Stats{Scheduled: 7, Pending: 1, Succeeded: 1, Replaced: 1, Canceled: 4})
}

func TestAClearCancelsEachHeldIDOnceItsOwnTransactionHasEnded(t *testing.T) {
	w, clears := newWorld(t), &callCounter{statements: []string{"held ids"}}
	q := w.queueOn(w.Pool(clears.watch), options{})
	w.schedule(q, future, "a", "b", "c", "d")
	long, short := w.hold(q, "a", "c"), w.hold(q, "b", "d")

	var cleared int
	done := inBackground(func() (err error) { cleared, err = q.Clear(w.ctx); return err })
	w.await("it has passed them over", func() bool { return clears.Load() > 0 })
	require.NoError(t, short.Rollback(w.ctx))
	w.awaitStats(q, delayqueue.Stats{Scheduled: 4, Pending: 2, Canceled: 2})
	w.schedule(q, future, "b")
	require.NoError(t, long.Rollback(w.ctx))
	require.NoError(t, queuetest.Receive(t, done))
	assert.Equal(t, 4, cleared)
	assert.Equal(t, []string{"b"}, w.pendingIDs(q))
}

func TestAClearCancelsMoreHeldItemsThanFitABatch(t *testing.T) {
	w, clears := newWorld(t), &callCounter{statements: []string{"held ids"}}
	q, items := w.queueOn(w.Pool(clears.watch), options{}), queuetest.Numbered(300, future)
	for i := range items {
		items[i].ID += strings.Repeat("\x00\xff\"", 300)
	}
	require.NoError(t, q.Restore(w.ctx, items))
	tx := w.hold(q, queuetest.IDs(items)...)

	var cleared int
	done := inBackground(func() (err error) { cleared, err = q.Clear(w.ctx); return err })
	w.await("it has passed them over", func() bool { return clears.Load() > 0 })
	require.NoError(t, tx.Rollback(w.ctx))
	require.NoError(t, queuetest.Receive(t, done))
	assert.Equal(t, 300, cleared)
	w.awaitStats(q, delayqueue.Stats{Scheduled: 300, Canceled: 300})
}

func TestClearEndsTheRetriesOfARunWithoutWaitingForItsHandler(t *testing.T) {
	w := newWorld(t)
	q := w.queue(options{Retry: queuetest.RetryAtOnce(2)})
	w.schedule(q, past, "a")
	running, tx := w.run(q).Expect("a"), w.begin(pgx.ReadCommitted)
	require.NoError(t, q.PgxTx(tx).Complete(running.Ctx))

	assert.Zero(t, queuetest.Must(q.Clear(w.ctx))(t))
	require.NoError(t, tx.Rollback(w.ctx))
	running.End(queuetest.ErrFailed)
	w.awaitStats(q, delayqueue.Stats{Scheduled: 1, Canceled: 1, Failed: 1})
}

func TestASeriesGoesOnAfterAClearThatGaveUpOnIt(t *testing.T) {
	w, clears := newWorld(t), &callCounter{statements: []string{"held ids"}}
	q, daily := w.queueOn(w.Pool(clears.watch), options{}), repeat.Every(24*time.Hour)
	require.NoError(t, q.Restore(w.ctx, []delayqueue.Item[string]{{ID: "a", DueAt: past, Repeat: daily}}))
	running, tx := w.run(q).Expect("a"), w.begin(pgx.ReadCommitted)
	require.NoError(t, q.PgxTx(tx).Repeat(w.ctx, "a", "", daily))

	ctx, giveUp := context.WithCancel(w.ctx)
	done := inBackground(func() error { _, err := q.Clear(ctx); return err })
	w.await("it has passed the series over", func() bool { return clears.Load() > 0 })
	giveUp()
	require.ErrorIs(t, queuetest.Receive(t, done), context.Canceled)
	require.NoError(t, tx.Commit(w.ctx))

	require.NoError(t, q.Repeat(w.ctx, "a", "", daily))
	running.End(nil)
	w.await("the series is pending", func() bool { return len(w.pendingIDs(q)) == 1 })
}

func TestAClearWaitsOutALockOnTheTable(t *testing.T) {
	w := newWorld(t)
	q := w.queue(options{})
	w.schedule(q, future, "a")
	tx := w.begin(pgx.ReadCommitted)
	queuetest.Must(tx.Exec(w.ctx, `LOCK delayqueue_items`))(t)

	done := inBackground(func() error { _, err := q.Clear(w.ctx); return err })
	w.awaitLockWait("relation")
	require.NoError(t, tx.Rollback(w.ctx))
	require.NoError(t, queuetest.Receive(t, done))
	w.awaitStats(q, delayqueue.Stats{Scheduled: 1, Canceled: 1})
}
