package pgqueue_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/delayqueue/delayqueue"
	"github.com/delayqueue/delayqueue/internal/tests/queuetest"
	"github.com/delayqueue/delayqueue/internal/tests/seeded"
)

const serializationFailure, deadlock = "40001", "40P01"

func sqlState(err error) string {
	var server *pgconn.PgError
	if errors.As(err, &server) {
		return server.Code
	}
	return ""
}

func atEachLevel(t *testing.T, test func(*world, pgx.TxIsoLevel)) {
	t.Parallel()
	for _, level := range isolationLevels {
		t.Run(string(level), func(t *testing.T) { test(newWorld(t), level) })
	}
}

// lookForDeadlocksSoon saves a second for each. Only a superuser may set it.
func (w *world) lookForDeadlocksSoon() {
	require.NoError(w, site.Admin(w.ctx, "ALTER ROLE "+w.Schema.Name+" SET deadlock_timeout = '20ms'"))
}

func TestTransactionsOnOtherIDsNeitherWaitNorFail(t *testing.T) {
	atEachLevel(t, func(w *world, level pgx.TxIsoLevel) {
		q := w.queue(options{})
		first, second := w.begin(level), w.begin(level)
		for i, tx := range []pgx.Tx{first, second, first, second} {
			require.NoError(w, q.PgxTx(tx).Schedule(w.ctx, fmt.Sprint(i), "", time.Hour))
			w.schedule(q, future, fmt.Sprint("beside ", i))
			w.Exec(`WITH old AS (DELETE FROM delayqueue_counts RETURNING *) INSERT INTO delayqueue_counts TABLE old`) // as a fold does
		}
		require.NoError(w, second.Commit(w.ctx))
		require.NoError(w, first.Commit(w.ctx))
		w.awaitStats(q, delayqueue.Stats{Scheduled: 8, Pending: 8})
	})
}

func TestUnderMaxPendingCancelsOfOtherIDsDoNotConflict(t *testing.T) {
	w := newWorld(t)
	q, items := w.queue(options{MaxPending: 10_000}), queuetest.Numbered(3000, future) // so that the ids share no page
	require.NoError(t, q.Restore(w.ctx, items))
	require.False(t, queuetest.Must(q.PgxTx(w.begin(pgx.ReadCommitted)).Cancel(w.ctx, "shows that the table is large"))(t))
	first, second := w.begin(pgx.Serializable), w.begin(pgx.Serializable)
	assert.True(t, queuetest.Must(q.PgxTx(first).Cancel(w.ctx, items[0].ID))(t))
	assert.True(t, queuetest.Must(q.PgxTx(second).Cancel(w.ctx, items[2999].ID))(t))
	require.NoError(t, first.Commit(w.ctx))
	require.NoError(t, second.Commit(w.ctx))
}

func TestTheQueuesOwnCallsAreReadCommittedWhateverThePoolsDefault(t *testing.T) {
	atEachLevel(t, func(w *world, level pgx.TxIsoLevel) {
		w.Exec("ALTER ROLE CURRENT_USER SET default_transaction_isolation = '" + string(level) + "'")
		producer, consumer := w.queue(options{}), w.queue(options{})
		w.Exec(`ALTER TABLE delayqueue_counts ADD level text DEFAULT current_setting('transaction_isolation')
			CHECK (level = 'read committed')`)
		w.schedule(producer, past, "a")
		w.run(consumer).Expect("a").End(nil)
		require.NoError(w, consumer.WaitIdle(w.ctx))
		assert.Empty(w, w.log.String())
	})
}

func TestARenewalFailsNoTransaction(t *testing.T) {
	atEachLevel(t, func(w *world, level pgx.TxIsoLevel) {
		q := w.queue(options{Lease: shortLease})
		w.schedule(q, past, "a")
		running, tx := w.run(q).Expect("a"), w.begin(level)
		w.awaitRenewal()

		require.NoError(w, q.PgxTx(tx).Complete(running.Ctx))
		require.NoError(w, q.PgxTx(tx).Schedule(w.ctx, "a", "", time.Hour))
		require.NoError(w, tx.Commit(w.ctx))
		w.awaitStats(q, delayqueue.Stats{Scheduled: 2, Succeeded: 1, Pending: 1})
	})
}

func TestAnOldSnapshotCannotCancelWhatHasStarted(t *testing.T) {
	atEachLevel(t, func(w *world, level pgx.TxIsoLevel) {
		q := w.queue(options{})
		w.schedule(q, past, "a")
		tx := w.begin(level)
		w.run(q).Expect("a")

		canceled, err := q.PgxTx(tx).Cancel(w.ctx, "a")
		assert.False(w, canceled)
		if level == pgx.ReadCommitted {
			assert.NoError(w, err)
		} else {
			assert.Equal(w, serializationFailure, sqlState(err))
		}
	})
}

func TestAnOldSnapshotCannotCompleteWhatWasTakenBack(t *testing.T) {
	atEachLevel(t, func(w *world, level pgx.TxIsoLevel) {
		q := w.queue(options{Lease: time.Hour, PollInterval: 10 * time.Millisecond})
		w.schedule(q, past, "a")
		s := w.run(q)
		stale, tx := s.Expect("a"), w.begin(level)
		w.ExpireLease("a")
		s.Expect("a")
		assert.Error(w, q.PgxTx(tx).Complete(stale.Ctx))
	})
}

func TestAnOldSnapshotGetsItsOwnWrite(t *testing.T) {
	atEachLevel(t, func(w *world, level pgx.TxIsoLevel) {
		q := w.queue(options{})
		w.schedule(q, future, "a")
		tx := q.PgxTx(w.begin(level))
		require.True(w, queuetest.Must(q.Cancel(w.ctx, "a"))(w.T))
		require.NoError(w, tx.Schedule(w.ctx, "a", "own", 0))
		got, _, err := tx.Get(w.ctx, "a")
		require.NoError(w, err)
		assert.Equal(w, "own", got.Value)
	})
}

func TestADeadlockReachesOneCaller(t *testing.T) {
	atEachLevel(t, func(w *world, level pgx.TxIsoLevel) {
		w.lookForDeadlocksSoon()
		q, ids := w.queue(options{}), []string{"a", "b"}
		txs := []pgx.Tx{w.begin(level), w.begin(level)}
		for i, tx := range txs {
			require.NoError(w, q.PgxTx(tx).Schedule(w.ctx, ids[i], "", time.Hour))
		}
		states := make(chan string, len(txs))
		for i, tx := range txs {
			go func() { states <- sqlState(q.PgxTx(tx).Schedule(w.ctx, ids[1-i], "", time.Hour)) }()
		}
		assert.ElementsMatch(w, []string{"", deadlock}, []string{queuetest.Receive(w.T, states), queuetest.Receive(w.T, states)})
	})
}

// Each caller's committed write, and each run, leaves a row. The totals must agree with those.
func TestOppositeOrdersBesideConsumersAndBatches(t *testing.T) {
	atEachLevel(t, func(w *world, level pgx.TxIsoLevel) {
		const ids, callers, rounds = 6, 4, 25
		w.lookForDeadlocksSoon()
		// The queue's own calls must not take up the pool's default.
		w.Exec("ALTER ROLE CURRENT_USER SET default_transaction_isolation = '" + string(level) + "'")
		w.Exec(`CREATE TABLE events (kind text)`)
		pool, q, seed := w.Pool(), w.queue(options{}), seeded.Rand(w.T).Uint64()
		transact := func(ctx context.Context, kind string, work func(pgx.Tx) error) error {
			for {
				err := pgx.BeginTxFunc(ctx, pool, pgx.TxOptions{IsoLevel: level}, func(tx pgx.Tx) error {
					if _, err := tx.Exec(ctx, `INSERT INTO events VALUES ($1)`, kind); err != nil {
						return err
					}
					return work(tx)
				})
				if state := sqlState(err); state != deadlock && state != serializationFailure {
					return err
				}
			}
		}
		for range 2 {
			queuetest.Run(w.T, w.queue(options{Concurrency: 2, Lease: time.Hour}), func(ctx context.Context, _ item) error {
				return transact(ctx, "run", func(tx pgx.Tx) error { return q.PgxTx(tx).Complete(ctx) })
			})
		}

		var group sync.WaitGroup
		for caller := range uint64(callers) {
			group.Go(func() {
				random := rand.New(rand.NewPCG(seed, caller))
				for range rounds {
					order := random.Perm(ids)
					id := func(i int) string { return fmt.Sprint(order[i]) }
					assert.NoError(w, transact(w.ctx, "write", func(tx pgx.Tx) error {
						if err := q.PgxTx(tx).Schedule(w.ctx, id(0), "", 0); err != nil {
							return err
						}
						if _, err := q.PgxTx(tx).Cancel(w.ctx, id(1)); err != nil {
							return err
						}
						return q.PgxTx(tx).Schedule(w.ctx, id(2), "", 0)
					}))
					assert.NoError(w, q.Restore(w.ctx, []item{{ID: id(3), DueAt: past}, {ID: id(4), DueAt: past}}))
				}
			})
		}
		group.Wait()

		var stats delayqueue.Stats
		w.await("the queue is empty", func() bool {
			stats = queuetest.Must(q.Stats(w.ctx))(w.T)
			return len(w.Rows(`TABLE delayqueue_items`)) == 0 && stats.Pending+stats.Running == 0
		})
		assert.EqualValues(w, 4*callers*rounds, stats.Scheduled)
		assert.Equal(w, stats.Scheduled, stats.Succeeded+stats.Replaced+stats.Canceled)
		assert.Equal(w, []string{fmt.Sprint("run ", stats.Succeeded), fmt.Sprint("write ", callers*rounds)},
			w.Rows(`SELECT kind, count(*) FROM events GROUP BY kind ORDER BY kind`))
		assert.Empty(w, w.log.String())
	})
}

func TestUpdateSeesItsOwnRowBesideOneThatHasGoneSinceTheSnapshot(t *testing.T) {
	w := newWorld(t)
	q := w.queue(options{})
	require.NoError(t, q.Restore(w.ctx, queuetest.Numbered(20, future), delayqueue.WithTopic("room")))
	w.schedule(q, future, "a")
	queuetest.Must(q.CancelWhere(w.ctx, delayqueue.Filter{Topic: "room"}))(t)
	w.Exec(`VACUUM delayqueue_items`) // so that the new row can lie before the old one
	tx := q.PgxTx(w.begin(pgx.RepeatableRead))
	require.True(t, queuetest.Must(q.Cancel(w.ctx, "a"))(t))

	for range 3 {
		require.NoError(t, tx.Update(w.ctx, "a", func(old item, _, _ bool) (item, bool) {
			return item{Value: old.Value + ".", DueAt: future}, true
		}))
	}
	got, _, err := tx.Get(w.ctx, "a")
	require.NoError(t, err)
	assert.Equal(t, "...", got.Value)
}
