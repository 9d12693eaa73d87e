package pgqueue_test

import (
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/delayqueue/delayqueue"
	"github.com/delayqueue/delayqueue/internal/tests/queuetest"
)

func TestAClearThatWaitsHoldsUpNoOtherIDAndIsOneStep(t *testing.T) {
	w, clears := newWorld(t), &callCounter{function: "clear"}
	q := w.queueOn(w.Pool(clears.watch), options{})
	w.schedule(q, future, "before", "held", "after")
	tx, s := w.hold(q, "held"), w.run(q)

	var cleared int
	done := inBackground(func() (err error) { cleared, err = q.Clear(w.ctx); return err })
	clears.awaitMore(t, 2)
	require.NoError(t, q.Reschedule(w.ctx, "before", 0))
	s.Expect("before").End(nil)
	require.NoError(t, w.hold(q, "after").Rollback(w.ctx))
	w.schedule(q, future, "new")
	assert.Equal(t, []string{"held", "after", "new"}, w.pendingIDs(q))
	assert.Empty(t, done)

	require.NoError(t, tx.Rollback(w.ctx))
	require.NoError(t, queuetest.Receive(t, done))
	assert.Equal(t, 3, cleared)
	w.awaitStats(q, delayqueue.Stats{Scheduled: 4, Succeeded: 1, Canceled: 3})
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

// While a statement waits for a lock, it keeps those that it has.
func TestAClearWaitsForOpenTransactionsOutsideTheServer(t *testing.T) {
	w, clears := newWorld(t), &callCounter{function: "clear"}
	require.NoError(t, site.Admin(w.ctx, "ALTER ROLE "+w.Schema.Name+" SET deadlock_timeout = 1; ALTER ROLE "+w.Schema.Name+" SET log_lock_waits = on"))
	q := w.queueOn(w.Pool(clears.watch), options{})
	w.schedule(q, future, "a", "b", "c", "d")
	holders := []pgx.Tx{w.hold(q, "a", "b"), w.hold(q, "c")}

	done := inBackground(func() error { _, err := q.Clear(w.ctx); return err })
	for _, tx := range holders {
		clears.awaitMore(t, 2)
		var xid string
		require.NoError(t, tx.QueryRow(w.ctx, `SELECT pg_current_xact_id()::text`).Scan(&xid))
		assert.NotContains(t, site.Log(), "on transaction "+xid+" ")
		assert.Empty(t, done)
		require.NoError(t, tx.Rollback(w.ctx))
	}
	require.NoError(t, queuetest.Receive(t, done))
	w.awaitStats(q, delayqueue.Stats{Scheduled: 4, Canceled: 4})
}

func TestAClearStartsOverForATransactionThatCameLater(t *testing.T) {
	w, clears := newWorld(t), &callCounter{function: "clear"}
	q := w.queueOn(w.Pool(clears.watch), options{})
	w.schedule(q, future, "a", "b", "c")
	first := w.hold(q, "a")
	done := inBackground(func() error { _, err := q.Clear(w.ctx); return err })
	clears.awaitMore(t, 1)

	later := w.hold(q, "b")
	require.NoError(t, first.Rollback(w.ctx))
	clears.awaitMore(t, 2)
	assert.Equal(t, []string{"a", "b", "c"}, w.pendingIDs(q))
	require.NoError(t, later.Commit(w.ctx))
	require.NoError(t, queuetest.Receive(t, done))
	w.awaitStats(q, delayqueue.Stats{Scheduled: 3, Canceled: 3})
}

func TestAClearWaitsOutALockOnTheTable(t *testing.T) {
	w, clears := newWorld(t), &callCounter{function: "clear"}
	q := w.queueOn(w.Pool(clears.watch), options{})
	w.schedule(q, future, "a")
	tx := w.begin(pgx.ReadCommitted)
	queuetest.Must(tx.Exec(w.ctx, `LOCK delayqueue_items`))(t)

	done := inBackground(func() error { _, err := q.Clear(w.ctx); return err })
	clears.awaitMore(t, 1)
	require.NoError(t, tx.Rollback(w.ctx))
	require.NoError(t, queuetest.Receive(t, done))
	w.awaitStats(q, delayqueue.Stats{Scheduled: 1, Canceled: 1})
}

// Otherwise an id that goes from one transaction to the next would never be free.
func TestAClearRemembersWhoHeldAnID(t *testing.T) {
	w := newWorld(t)
	q := w.queue(options{})
	w.schedule(q, future, "a")
	const try = `SELECT coalesce(holders[1], 'none') FROM delayqueue_clear(1, 'test', 'sender', 1, false, $1, $2)`
	first := w.hold(q, "a")
	holders := w.Rows(try, nil, nil)
	assert.Equal(t, holders, w.Rows(try, `{a}`, holders))

	require.NoError(t, first.Rollback(w.ctx))
	w.hold(q, "a")
	assert.Equal(t, []string{"none"}, w.Rows(try, `{a}`, holders), "it has joined the queue for the lock")
}
