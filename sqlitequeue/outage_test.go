package sqlitequeue_test

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"modernc.org/sqlite"
	sqlite3 "modernc.org/sqlite/lib"

	"github.com/delayqueue/delayqueue"
	"github.com/delayqueue/delayqueue/durable"
	"github.com/delayqueue/delayqueue/internal/tests/queuetest"
)

func assertCode(t *testing.T, want int, err error) {
	t.Helper()
	var cause *sqlite.Error
	require.ErrorAs(t, err, &cause)
	assert.Equal(t, want, cause.Code())
}

// fill schedules due items until the database is full, and returns how many.
func (w *world) fill(opts options, value string) (db *sql.DB, q *queue, accepted uint64) {
	db = w.pool(1, func(dsn string) string { return dsn + "&_pragma=max_page_count(30)" })
	q = w.queue(db, opts)
	for ; ; accepted++ {
		if err := q.Schedule(w.ctx, fmt.Sprint(accepted), value, 0); err != nil {
			assert.ErrorContains(w, err, "there is no room")
			assertCode(w.T, sqlite3.SQLITE_FULL, err)
			return db, q, accepted
		}
	}
}

func TestAFullDatabaseRefusesItemsAndStillDrains(t *testing.T) {
	t.Parallel()
	for _, size := range []int{100, 300, 1000, 3000, 10_000} {
		t.Run(fmt.Sprint(size, " bytes"), func(t *testing.T) {
			w, value := newWorld(t), strings.Repeat("v", size)
			db, q, accepted := w.fill(options{Concurrency: 64}, value)
			before, tx := w.Dump(), w.begin(db)
			assertCode(t, sqlite3.SQLITE_FULL, q.Tx(tx).Schedule(w.ctx, "0", strings.Repeat("v", 100_000), 0))
			_ = tx.Commit() // by a careless caller; SQLite may have rolled back already
			assert.Equal(t, before, w.Dump())

			w.run(q, queuetest.Succeed)
			w.awaitStats(q, delayqueue.Stats{Scheduled: accepted, Succeeded: accepted})
			assert.NoError(t, q.Schedule(w.ctx, "a", value, 0))
		})
	}
}

func TestAWriteThatNeedsRoomDoesNotFailThoseThatMakeSome(t *testing.T) {
	w, large := newWorld(t), strings.Repeat("v", 200_000)
	_, q, accepted := w.fill(options{}, strings.Repeat("v", 1000))
	var callers sync.WaitGroup
	for i := range accepted {
		callers.Go(func() { assert.ErrorContains(t, q.Schedule(w.ctx, "large", large, 0), "there is no room") })
		callers.Go(func() {
			_, err := q.Cancel(w.ctx, fmt.Sprint(i))
			assert.NoError(t, err)
		})
	}
	callers.Wait()
	w.awaitStats(q, delayqueue.Stats{Scheduled: accepted, Canceled: accepted})
}

func TestTheLogNamesTheCauseBeforeALongBusyTimeoutHasPassed(t *testing.T) {
	w := newWorld(t)
	db := w.pool(1, func(dsn string) string { return strings.Replace(dsn, "(5000)", "(3600000)", 1) })
	q := w.queue(db, options{Lease: 200 * time.Millisecond})
	tx := w.begin(db)
	w.run(q, queuetest.Succeed)
	w.log.Await(t, "still waiting for the pool or the write lock")
	require.NoError(t, tx.Rollback())
}

func TestASharedCacheIsNamedAsTheCause(t *testing.T) {
	w := newWorld(t)
	db := w.pool(0, func(dsn string) string { return dsn + "&cache=shared" })
	q, tx := w.queue(db, options{}), w.begin(db)
	require.NoError(t, q.Tx(tx).Schedule(w.ctx, "a", "", 0))
	ctx, cancel := context.WithTimeout(w.ctx, queuetest.Patience)
	defer cancel()
	assert.ErrorContains(t, q.Schedule(ctx, "b", "", 0), "take cache=shared out")
}

// needsRoom is a hook. While one runs, the item is in its claim and also in its next place.
func needsRoom(item, error) {}

func TestAFailedItemMovesWithinTheRoomThatItHad(t *testing.T) {
	w, s := newWorld(t), queuetest.NewStage(t)
	db := w.pool(1, usual)
	q := w.queue(db, options{Retry: queuetest.RetryAtOnce(2)})
	require.NoError(t, q.Schedule(w.ctx, "a", strings.Repeat("v", 100_000), 0))
	queuetest.Must(db.Exec(`PRAGMA max_page_count = 1`))(t)
	w.run(q, s.Handle)
	s.Expect("a").End(queuetest.ErrFailed)
	s.Expect("a").End(queuetest.ErrFailed)
	w.awaitStats(q, delayqueue.Stats{Scheduled: 1, Failed: 2, Retried: 1, Dead: 1})
}

func TestAnOutcomeThatFindsNoRoomIsStoredOnceThereIs(t *testing.T) {
	w, s := newWorld(t), queuetest.NewStage(t)
	db := w.pool(1, usual)
	q := w.queue(db, options{Retry: delayqueue.RetryPolicy{MaxAttempts: 1}, OnDead: needsRoom})
	require.NoError(t, q.Schedule(w.ctx, "a", strings.Repeat("v", 100_000), 0))
	w.run(q, s.Handle)
	running := s.Expect("a")

	queuetest.Must(db.Exec(`PRAGMA max_page_count = 1`))(t) // which means its present size
	running.End(queuetest.ErrFailed)
	w.log.Await(t, "there is no room")
	queuetest.Must(db.Exec(`PRAGMA max_page_count = 1000`))(t)
	w.awaitStats(q, delayqueue.Stats{Scheduled: 1, Failed: 1, Dead: 1})
	assert.Empty(t, s.Calls)
}

func TestAReadOnlyDatabaseCanOnlyBeRead(t *testing.T) {
	const want = "the database is read-only"
	w := newWorld(t)
	w.Exec(`CREATE TABLE orders (id)`)
	readOnly := w.pool(1, func(dsn string) string { return dsn + "&mode=ro" })
	assert.ErrorContains(t, w.openError(readOnly), want)

	require.NoError(t, w.queue(w.DB, options{}).Schedule(w.ctx, "a", "", 0))
	q := w.queue(readOnly, options{})
	assert.ErrorContains(t, q.Schedule(w.ctx, "b", "", 0), want)
	assert.ErrorContains(t, q.Run(w.ctx, queuetest.Succeed), want)
	w.awaitStats(q, delayqueue.Stats{Scheduled: 1, Pending: 1})
}

func TestAConsumerCarriesOnOnceTheDatabaseIsWritableAgain(t *testing.T) {
	w, s := newWorld(t), queuetest.NewStage(t)
	db := w.pool(1, usual)
	q := w.queue(db, options{})
	require.NoError(t, q.Schedule(w.ctx, "a", "", 0))
	w.run(q, s.Handle)
	running := s.Expect("a")

	queuetest.Must(db.Exec(`PRAGMA query_only = ON`))(t)
	running.End(nil)
	w.log.Await(t, "the database is read-only")
	queuetest.Must(db.Exec(`PRAGMA query_only = OFF`))(t)
	w.awaitStats(q, delayqueue.Stats{Scheduled: 1, Succeeded: 1})
}

func TestAWriteLockThatOutlastsTheLeaseIsAnOutage(t *testing.T) {
	w, s := newWorld(t), queuetest.NewStage(t)
	q := w.queue(w.pool(0, impatient), options{Lease: 3 * time.Second})
	require.NoError(t, q.Restore(w.ctx, []item{{ID: "ends in time", DueAt: past}}))
	w.run(q, s.Handle)
	inTime := s.Expect("ends in time")
	require.NoError(t, q.Schedule(w.ctx, "goes on", "", 0))
	goesOn := s.Expect("goes on")

	other := w.begin(w.DB)
	inTime.End(nil)
	err := q.Schedule(w.ctx, "refused", "", 0)
	assert.ErrorContains(t, err, "write lock")
	assertCode(t, sqlite3.SQLITE_BUSY, err)
	queuetest.Receive(t, goesOn.Ctx.Done())
	assert.ErrorIs(t, context.Cause(goesOn.Ctx), durable.ErrLeaseLost)
	w.log.Await(t, "lost a lease")
	assert.Regexp(t, "lost a lease.*write lock", w.log.String())
	goesOn.End(nil)

	require.NoError(t, other.Rollback())
	again := s.Expect("goes on")
	assert.Equal(t, 1, again.Attempt)
	again.End(nil)
	w.awaitStats(q, delayqueue.Stats{Scheduled: 2, Succeeded: 2})
}

func TestAnExhaustedPoolIsAnOutage(t *testing.T) {
	w, s := newWorld(t), queuetest.NewStage(t)
	db := w.pool(1, impatient)
	q := w.queue(db, options{})
	require.NoError(t, q.Schedule(w.ctx, "a", "", 0))
	w.run(q, s.Handle)
	running := s.Expect("a")

	conn := queuetest.Must(db.Conn(w.ctx))(t)
	running.End(nil)
	w.log.Await(t, "for the pool")
	require.NoError(t, conn.Close())
	w.awaitStats(q, delayqueue.Stats{Scheduled: 1, Succeeded: 1})
}

func TestAClosedDatabaseEndsRun(t *testing.T) {
	w := newWorld(t)
	db := w.pool(1, usual)
	q, result := w.queue(db, options{PollInterval: 10 * time.Millisecond}), make(chan error, 1)
	go func() { result <- q.Run(w.ctx, queuetest.Succeed) }()
	require.NoError(t, q.WaitIdle(w.ctx))
	require.NoError(t, db.Close())
	assert.ErrorContains(t, queuetest.Receive(t, result), "close the database only after the queue")
}

func TestAFailureThatFindsNoRoomDoesNotStopTheSuccesses(t *testing.T) {
	w := newWorld(t)
	_, q, accepted := w.fill(options{}, "v")
	w.run(q, func(_ context.Context, it item) error {
		if it.ID == "0" {
			return delayqueue.Permanent(errors.New(strings.Repeat("e", 4096)))
		}
		return nil
	})
	w.awaitStats(q, delayqueue.Stats{Scheduled: accepted, Succeeded: accepted - 1, Failed: 1, Dead: 1})
	assert.Contains(t, w.log.String(), "there is no room")
}

func TestALargeOutcomeThatFindsNoRoomHoldsUpNoSmallOne(t *testing.T) {
	w, s := newWorld(t), queuetest.NewStage(t)
	db := w.pool(1, usual)
	failed := make(chan struct{}, 10)
	backoff := func(int) time.Duration { failed <- struct{}{}; return time.Hour }
	q := w.queue(db, options{Retry: delayqueue.RetryPolicy{Backoff: backoff}, OnError: needsRoom})
	items := queuetest.Numbered(10, past)
	items[4].Value = strings.Repeat("v", 200_000)
	require.NoError(t, q.Restore(w.ctx, items))
	w.run(q, s.Handle)
	w.awaitStats(q, delayqueue.Stats{Scheduled: 10, Running: 10})

	conn := queuetest.Must(db.Conn(w.ctx))(t) // so that the outcomes gather
	queuetest.Must(conn.ExecContext(w.ctx, `VACUUM; PRAGMA max_page_count = 1`))(t)
	calls := make(map[string]*queuetest.Call)
	for range items {
		call := queuetest.Receive(t, s.Calls)
		calls[call.ID] = call
	}
	for _, it := range items {
		calls[it.ID].End(queuetest.ErrFailed)
		queuetest.Receive(t, failed)
	}
	require.NoError(t, conn.Close())
	w.awaitStats(q, delayqueue.Stats{Scheduled: 10, Running: 1, Pending: 9, Failed: 9, Retried: 9})
	w.log.Await(t, "wait for room")

	queuetest.Must(db.Exec(`PRAGMA max_page_count = 1000`))(t)
	w.awaitStats(q, delayqueue.Stats{Scheduled: 10, Pending: 10, Failed: 10, Retried: 10})
	assert.Equal(t, 1, strings.Count(w.log.String(), "wait for room"))
}
