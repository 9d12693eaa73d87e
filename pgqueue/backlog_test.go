package pgqueue_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/delayqueue/delayqueue"
	"github.com/delayqueue/delayqueue/internal/store"
	"github.com/delayqueue/delayqueue/internal/tests/queuetest"
)

// rowsReadSQL returns how many rows of a table this connection has read and not yet reported.
const rowsReadSQL = `SELECT sum(pg_stat_get_xact_tuples_returned(oid))::bigint FROM pg_class
	WHERE oid = $1::text::regclass OR oid IN (SELECT indexrelid FROM pg_index WHERE indrelid = $1::text::regclass)`

// A connection keeps its plans, so those made for an empty queue must do for a large one.
func TestNoCallReadsTheBacklog(t *testing.T) {
	t.Parallel()
	t.Run("without limits", func(t *testing.T) { assertNoCallReadsTheBacklog(t, 0) })
	t.Run("with limits", func(t *testing.T) { assertNoCallReadsTheBacklog(t, 1) })
}

func assertNoCallReadsTheBacklog(t *testing.T, perTopic int) {
	const backlog = 80_000 // far more than the dead rows that calls pass while other tests have transactions open
	w := newWorld(t)
	pool := newPool(t, site.DirectURL(w.Schema.Name), func(c *pgxpool.Config) { c.MaxConns = 1 })
	q := w.queueOn(pool, options{Retry: queuetest.RetryAtOnce(2), Concurrency: 1, MaxPending: 10 * backlog, MaxDead: backlog, Lease: time.Hour, ConcurrencyPerTopic: perTopic})
	tables := []string{"delayqueue_items", "delayqueue_dead"}
	for _, table := range tables {
		w.Exec(`ALTER TABLE ` + table + ` SET (autovacuum_enabled = off)`)
		w.Exec(`VACUUM ANALYZE ` + table)
	}
	s := w.run(q)
	filters := []delayqueue.Filter{{Topic: "few"}, {IDPrefix: "f"}}
	addToTopic := func(item, bool, bool) (item, bool) { return item{Topic: "few", DueAt: future}, true }
	useAll := func() {
		for _, f := range filters {
			require.NoError(t, q.Update(w.ctx, "f", addToTopic))
			require.NoError(t, q.Update(w.ctx, "f", addToTopic))
			assert.Len(t, queuetest.Collect(t, q.PendingWhere(w.ctx, f)), 1)
			assert.Empty(t, queuetest.Collect(t, q.DeadWhere(w.ctx, f)))
			assert.Equal(t, 1, queuetest.Must(q.CancelWhere(w.ctx, f))(t))
		}
		w.schedule(q, future, "a", "a", "a", "a")
		assert.Len(t, queuetest.Must(q.Upcoming(w.ctx, 1))(t), 1)
		_, _, err := q.Get(w.ctx, "a")
		require.NoError(t, err)
		require.NoError(t, q.Reschedule(w.ctx, "a", 0))
		s.Expect("a").End(queuetest.ErrFailed)
		running := s.Expect("a")
		assert.Equal(t, 1, queuetest.Must(q.Stats(w.ctx))(t).Running)
		require.NoError(t, pgx.BeginFunc(w.ctx, pool, func(tx pgx.Tx) error {
			in := q.PgxTx(tx)
			require.NoError(t, in.Schedule(w.ctx, "b", "", time.Hour, delayqueue.WithPriority(delayqueue.PriorityHigh)))
			require.NoError(t, in.Reschedule(w.ctx, "b", 0))
			require.NoError(t, in.Schedule(w.ctx, "c", "", 0))
			require.ErrorIs(t, in.Schedule(w.ctx, "c", "", 0, delayqueue.IfAbsent()), delayqueue.ErrExists)
			_, _, err := in.Get(w.ctx, "c")
			require.NoError(t, err)
			assert.True(t, queuetest.Must(in.Cancel(w.ctx, "c"))(t))
			for _, f := range filters {
				require.NoError(t, in.Update(w.ctx, "f", addToTopic))
				require.NoError(t, in.Update(w.ctx, "f", addToTopic))
				assert.Equal(t, 1, queuetest.Must(in.CancelWhere(w.ctx, f))(t))
			}
			return in.Complete(running.Ctx)
		}))
		running.End(nil)
		s.Expect("b").End(nil)
		for range 4 { // so that the short cuts are taken too
			require.NoError(t, q.ScheduleAt(w.ctx, "d", "", past, delayqueue.WithTopic("many")))
			s.Expect("d").End(nil)
			require.NoError(t, q.WaitIdle(w.ctx))
		}
		w.schedule(q, future, "c")
		assert.True(t, queuetest.Must(q.Cancel(w.ctx, "c"))(t))

		die := func() (key string) {
			s.Expect("e").End(delayqueue.Permanent(queuetest.ErrFailed))
			require.NoError(t, q.WaitIdle(w.ctx))
			return queuetest.Must(q.RecentDead(w.ctx, 1))(t)[0].Key
		}
		w.schedule(q, past, "e")
		require.NoError(t, q.Requeue(w.ctx, die()))
		assert.True(t, queuetest.Must(q.DeleteDead(w.ctx, die()))(t))
	}

	for range 6 { // the server keeps a plan from a statement's sixth use on
		useAll()
	}
	w.Exec(`INSERT INTO delayqueue_items (queue, id, due_at, seq, priority, attempt, timeout_ns, lost_leases, topic, value)
		SELECT 'test', int4send(n), $1, nextval('delayqueue_seq'), n % 3 - 1, 1, 0, 0, 'many', '""' FROM generate_series(1, $2::int) n`,
		future.UnixMicro(), backlog)
	w.Exec(`INSERT INTO delayqueue_dead (queue, seq, died_at, due_at, attempt, timeout_ns, priority, id, topic, value, reason)
		SELECT 'test', nextval('delayqueue_seq'), 0, 0, 1, 0, 0, int4send(n), 'many', '""', '' FROM generate_series(1, $1::int) n`, backlog)
	w.Exec(`INSERT INTO delayqueue_counts (queue, letters) VALUES ('test', $1)`, backlog)
	useAll()

	// A connection reports what it has read as it ends. The mark shows when that has arrived.
	const mark = 12345
	queuetest.Must(pool.Exec(w.ctx, `CREATE TABLE mark AS SELECT generate_series(1, 12345)`))(t)
	pool.Reset()
	w.await("the server has the counts", func() bool {
		return len(w.Rows(`SELECT FROM pg_stat_user_tables WHERE relid = 'mark'::regclass AND n_tup_ins = $1`, mark)) > 0
	})
	for _, table := range tables {
		var read int
		require.NoError(t, pool.QueryRow(w.ctx, `SELECT seq_tup_read + (SELECT sum(idx_tup_read) FROM pg_stat_user_indexes i WHERE i.relid = t.relid)
			FROM pg_stat_user_tables t WHERE relid = $1::text::regclass`, table).Scan(&read))
		assert.InDelta(t, backlog/4, read, backlog/4-1, "rows of %s, in all seven rounds together", table)
	}
}

func TestUnderMaxPendingALateWriteOfATransactionReadsNoMoreThanAnEarlyOne(t *testing.T) {
	const writes = 1500
	w := newWorld(t)
	q := w.queue(options{MaxPending: writes + 1})
	w.schedule(q, future, "before")
	w.Exec(`ANALYZE delayqueue_counts`)
	tx := w.begin(pgx.ReadCommitted)
	rowsRead := func() (n int) {
		require.NoError(t, tx.QueryRow(w.ctx, rowsReadSQL, "delayqueue_counts").Scan(&n))
		return n
	}
	var before int
	for i := range writes {
		if i == writes-10 {
			before = rowsRead()
		}
		require.NoError(t, q.PgxTx(tx).ScheduleAt(w.ctx, fmt.Sprint(i), "", future))
	}
	assert.InDelta(t, writes/10, rowsRead()-before, writes/10-1, "by the last ten writes together")
	assert.ErrorIs(t, q.PgxTx(tx).ScheduleAt(w.ctx, "one too many", "", future), delayqueue.ErrFull)

	assert.True(t, queuetest.Must(q.Cancel(w.ctx, "before"))(t))
	queuetest.Must(tx.Exec(w.ctx, `SAVEPOINT room`))(t)
	require.NoError(t, q.PgxTx(tx).ScheduleAt(w.ctx, "undone", "", future), "another process has made room")
	queuetest.Must(tx.Exec(w.ctx, `ROLLBACK TO room`))(t)
	require.NoError(t, q.PgxTx(tx).ScheduleAt(w.ctx, "last", "", future))
	assert.ErrorIs(t, q.PgxTx(tx).ScheduleAt(w.ctx, "one too many", "", future), delayqueue.ErrFull)
}

func TestAClaimLocksOnlyTheItemsThatItTakes(t *testing.T) {
	w := newWorld(t)
	require.NoError(t, w.queue(options{}).Restore(w.ctx, queuetest.Numbered(10, past)))
	c := w.OpenRaw(store.Settings{Lease: time.Hour}).NewConsumer(nil)
	for number := range uint64(3) { // the later ones take the short cut
		assert.Len(t, queuetest.Must(c.Exchange(w.ctx, store.Request{Number: number + 1, Wanted: 2}))(t).Claims, 2)
		assert.Empty(t, w.Rows(`SELECT id FROM delayqueue_items WHERE due_at IS NOT NULL AND xmax <> 0`))
	}
}
