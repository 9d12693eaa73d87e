package sqlitequeue_test

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	sqlite3 "modernc.org/sqlite/lib"

	"github.com/delayqueue/delayqueue"
	"github.com/delayqueue/delayqueue/internal/tests/queuetest"
)

func TestADirectCallInsideATransactionSaysToUseTx(t *testing.T) {
	t.Parallel()
	for _, connections := range []int{1, 0} {
		t.Run(fmt.Sprint(connections, " connections"), func(t *testing.T) {
			w := newWorld(t)
			db := w.pool(connections, impatient)
			q := w.queue(db, options{})
			tx := w.begin(db)
			assert.ErrorContains(t, q.Schedule(context.Background(), "direct", "", 0), "use Tx")
			if _, _, err := q.Get(context.Background(), "direct"); connections == 1 {
				assert.ErrorContains(t, err, "use Tx")
			} else {
				assert.NoError(t, err)
			}

			require.NoError(t, q.Tx(tx).Schedule(w.ctx, "a", "", 0))
			require.NoError(t, tx.Commit())
			w.awaitStats(q, delayqueue.Stats{Scheduled: 1, Pending: 1})
		})
	}
}

func TestAWriteWhoseCallerLeftIsNotMadeLater(t *testing.T) {
	w := newWorld(t)
	q, other := w.queue(w.pool(0, usual), options{}), w.begin(w.DB)
	ctx, cancel := context.WithTimeout(w.ctx, 100*time.Millisecond)
	defer cancel()
	assert.ErrorIs(t, q.Schedule(ctx, "a", "given up", 0), context.DeadlineExceeded)

	require.NoError(t, other.Rollback())
	require.NoError(t, q.Schedule(w.ctx, "a", "later", 0))
	w.awaitStats(q, delayqueue.Stats{Scheduled: 1, Pending: 1})
}

func TestTheQueueDoesNotFailATransactionThatReadsFirst(t *testing.T) {
	const n = 100
	w := newWorld(t)
	w.Exec(`CREATE TABLE orders (id)`)
	q := w.queue(w.DB, options{})
	w.run(q, queuetest.Succeed)
	for i := range n {
		tx := w.begin(w.DB)
		var count int
		require.NoError(t, tx.QueryRow(`SELECT count(*) FROM orders`).Scan(&count))
		queuetest.Must(tx.Exec(`INSERT INTO orders VALUES (?)`, count))(t)
		require.NoError(t, q.Tx(tx).Schedule(w.ctx, fmt.Sprint(i), "", time.Duration(i%3)*time.Millisecond))
		require.NoError(t, tx.Commit())
	}
	w.awaitStats(q, delayqueue.Stats{Scheduled: n, Succeeded: n})
}

func TestADeferredTransactionThatIsOvertakenIsToldWhy(t *testing.T) {
	w := newWorld(t)
	db := w.pool(0, deferred)
	q, tx := w.queue(db, options{}), w.begin(db)
	_, _, err := q.Tx(tx).Get(w.ctx, "a")
	require.NoError(t, err)
	require.NoError(t, q.Schedule(w.ctx, "overtakes", "", 0))

	err = q.Tx(tx).Schedule(w.ctx, "a", "", 0)
	assert.ErrorContains(t, err, "_txlock=immediate")
	assertCode(t, sqlite3.SQLITE_BUSY_SNAPSHOT, err)
}

func TestTheQueuesOwnTransactionsNeedNotBeImmediate(t *testing.T) {
	const n = 200
	w := newWorld(t)
	var producers sync.WaitGroup
	for p := range 2 {
		q := w.queue(w.pool(0, deferred), options{})
		w.run(q, queuetest.Succeed)
		producers.Go(func() {
			for i := range n / 2 {
				assert.NoError(t, q.Schedule(w.ctx, fmt.Sprint(p, i), "", 0))
			}
		})
	}
	producers.Wait()
	w.awaitStats(w.queue(w.DB, options{}), delayqueue.Stats{Scheduled: n, Succeeded: n})
	assert.Empty(t, w.log.String())
}

func TestGoroutinesThatShareATransactionKeepTheBooks(t *testing.T) {
	const callers, each = 8, 20
	w := newWorld(t)
	q, tx := w.queue(w.DB, options{}), w.begin(w.DB)
	var group sync.WaitGroup
	for caller := range callers {
		group.Go(func() {
			for i := range each {
				assert.NoError(t, q.Tx(tx).ScheduleAt(w.ctx, fmt.Sprint(caller, i), "", future))
			}
		})
	}
	group.Wait()
	require.NoError(t, tx.Commit())
	w.awaitStats(q, delayqueue.Stats{Scheduled: callers * each, Pending: callers * each})
	assert.Len(t, queuetest.Collect(t, q.Pending(w.ctx)), callers*each)
}

func TestATransactionMayComeFromAnotherPool(t *testing.T) {
	w := newWorld(t)
	q, tx := w.queue(w.pool(1, usual), options{}), w.begin(w.DB)
	require.NoError(t, q.Tx(tx).ScheduleAt(w.ctx, "a", "", future))
	require.NoError(t, tx.Commit())
	w.awaitStats(q, delayqueue.Stats{Scheduled: 1, Pending: 1})
}

func TestAnIdleConsumerWritesNothing(t *testing.T) {
	w := newWorld(t)
	q, watcher := w.queue(w.DB, options{}), w.pool(1, usual)
	version := func() (n int) {
		require.NoError(t, watcher.QueryRow(`PRAGMA data_version`).Scan(&n))
		return n
	}
	require.NoError(t, q.ScheduleAt(w.ctx, "a", "", future))
	before := version()
	w.run(q, queuetest.Succeed)
	for range 3 {
		require.NoError(t, q.WaitIdle(w.ctx))
	}
	assert.Equal(t, before, version())
}

// It never saw the item pending, so only the lease can tell it when to look.
func TestAnIdleConsumerLearnsOfALeaseThatAnotherHasLeft(t *testing.T) {
	w, s := newWorld(t), queuetest.NewStage(t)
	q := w.queue(w.DB, options{})
	w.run(q, s.Handle)
	require.NoError(t, q.WaitIdle(w.ctx))
	w.Exec(`INSERT INTO delayqueue_claims (queue, id, token, state, lease_ends, started_at, sequence, due_at, priority, attempt, lost_leases, timeout_ns, topic, value)
		VALUES (1, ?, 'token', 'live', ?, 0, 1, 0, 0, 1, 0, 0, x'', ?)`,
		[]byte("a"), time.Now().Add(200*time.Millisecond).UnixMicro(), []byte(`""`))
	s.Expect("a")
}

func TestOnOneConnectionHandlersOutwaitTheBusyTimeout(t *testing.T) {
	const handlers = 16
	w := newWorld(t)
	db := w.pool(1, impatient)
	q, begin := w.queue(db, options{Lease: time.Hour}), make(chan struct{})
	require.NoError(t, q.Restore(w.ctx, queuetest.Numbered(handlers, past)))
	w.run(q, func(ctx context.Context, _ item) error {
		<-begin
		tx, err := db.BeginTx(ctx, nil)
		if err != nil {
			return err
		}
		return errors.Join(q.Tx(tx).Complete(ctx), tx.Commit())
	})
	w.awaitStats(q, delayqueue.Stats{Scheduled: handlers, Running: handlers})

	first := w.begin(db)
	close(begin)
	assert.ErrorContains(t, q.Schedule(w.ctx, "outlasts the busy timeout", "", 0), "for the pool")
	require.NoError(t, first.Rollback())
	w.awaitStats(q, delayqueue.Stats{Scheduled: handlers, Succeeded: handlers})
}

func TestAWriteAfterSQLiteHasRolledBackIsRefused(t *testing.T) {
	w := newWorld(t)
	w.Exec(`CREATE TABLE orders (id UNIQUE ON CONFLICT ROLLBACK)`)
	q, tx := w.queue(w.DB, options{}), w.begin(w.DB)
	require.NoError(t, q.Tx(tx).Schedule(w.ctx, "undone", "", 0))
	_, err := tx.Exec(`INSERT INTO orders VALUES (41), (41)`)
	require.Error(t, err)

	for range 2 {
		assert.ErrorContains(t, q.Tx(tx).Schedule(w.ctx, "alone", "", 0), "SQLite has rolled the transaction back")
	}
	assert.Error(t, tx.Commit())
	w.awaitStats(q, delayqueue.Stats{})
}
