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
	"github.com/delayqueue/delayqueue/repeat"
)

// The tests here are of a consumer behind a long transaction, which has left it many dead index entries.

const finishedItems = 3000

// behindLongTransaction is a consumer with one worker, and a queue on another pool.
type behindLongTransaction struct {
	*world
	*queuetest.Stage
	consumer, producer *queue
	pool               *pgxpool.Pool // the consumer's one connection
}

func newBehindLongTransaction(t *testing.T) behindLongTransaction {
	w := newWorld(t)
	pool := newPool(t, site.DirectURL(w.Schema.Name), func(c *pgxpool.Config) { c.MaxConns = 1 })
	b := behindLongTransaction{w, queuetest.NewStage(t), w.queueOn(pool, options{Concurrency: 1}), w.queue(options{}), pool}
	queuetest.Must(w.begin(pgx.RepeatableRead).Exec(w.ctx, `SELECT pg_current_xact_id()`))(t)
	require.NoError(t, b.producer.Restore(w.ctx, queuetest.Numbered(finishedItems, past.Add(time.Hour))))
	wide := w.queueOn(pool, options{Concurrency: 128})
	stop := queuetest.Run(t, wide, queuetest.Succeed)
	require.NoError(t, wide.WaitIdle(w.ctx))
	stop()

	queuetest.Run(t, b.consumer, b.Handle)
	b.work(20)
	return b
}

// work has the consumer run some items, which moves its floors up to now.
func (b behindLongTransaction) work(items int) {
	for i := range items {
		require.NoError(b.T, b.producer.Schedule(b.ctx, fmt.Sprint("work ", i), "", 0))
		b.Expect(fmt.Sprint("work ", i)).End(nil)
	}
	require.NoError(b.T, b.consumer.WaitIdle(b.ctx))
}

// assertStartsFirst has write make the item with this id ready while the worker is busy, and a later item after it.
func (b behindLongTransaction) assertStartsFirst(id string, write func()) {
	b.Helper()
	require.NoError(b.T, b.producer.Schedule(b.ctx, "busy", "", 0))
	busy := b.Expect("busy")
	write()
	require.NoError(b.T, b.producer.Schedule(b.ctx, "later", "", 0))
	busy.End(nil)
	b.Expect(id).End(nil)
	b.Expect("later").End(nil)
	b.work(2)
}

func TestBehindALongTransactionAnExchangeReadsFewDeadEntries(t *testing.T) {
	const items = 50
	b := newBehindLongTransaction(t)
	entriesRead := func() (n int) { // a connection reports its counts as it ends
		var pid int
		require.NoError(t, b.pool.QueryRow(b.ctx, `SELECT pg_backend_pid()`).Scan(&pid))
		b.pool.Reset()
		b.await("the connection has ended", func() bool { return len(b.Rows(`SELECT FROM pg_stat_activity WHERE pid = $1`, pid)) == 0 })
		require.NoError(t, b.DB.QueryRowContext(b.ctx, `SELECT sum(idx_tup_read) FROM pg_stat_user_indexes
			WHERE indexrelid IN ('delayqueue_items_lane'::regclass, 'delayqueue_runs_lease'::regclass)`).Scan(&n))
		return n
	}
	before, began := entriesRead(), time.Now()
	b.work(items)
	// One exchange a second starts from the beginning, and the first may come at once. So may a fold that lowers the floors.
	fromTheStart := 10 + int(time.Since(began)/time.Second)
	assert.Less(t, entriesRead()-before, fromTheStart*2*finishedItems+items*200)
}

func TestBehindALongTransactionNoItemIsPassedOver(t *testing.T) {
	b := newBehindLongTransaction(t)
	ctx, producer := b.ctx, b.producer

	b.assertStartsFirst("past", func() { b.schedule(producer, past, "past") })

	b.schedule(producer, future, "moved")
	b.assertStartsFirst("moved", func() { require.NoError(t, producer.RescheduleAt(ctx, "moved", past)) })

	late := b.begin(pgx.ReadCommitted)
	require.NoError(t, producer.PgxTx(late).Schedule(ctx, "committed late", "", 0))
	b.work(3)
	b.assertStartsFirst("committed late", func() { require.NoError(t, late.Commit(ctx)) })

	require.NoError(t, producer.Pause(ctx))
	b.schedule(producer, past, "locked")
	holder := b.begin(pgx.ReadCommitted)
	require.True(t, queuetest.Must(producer.PgxTx(holder).Cancel(ctx, "locked"))(t))
	require.NoError(t, producer.Resume(ctx))
	b.work(3)
	b.assertStartsFirst("locked", func() { require.NoError(t, holder.Rollback(ctx)) })

	b.assertStartsFirst("handed back", func() {
		other := b.queue(options{})
		stage := b.run(other)
		b.schedule(producer, past, "handed back")
		stage.Expect("handed back")
		require.NoError(t, other.Close())
	})

	b.assertStartsFirst("folded twice", func() {
		b.schedule(producer, past, "folded twice")
		for range 2 {
			folds := b.Rows(`SELECT xid FROM delayqueue_counts WHERE last_fold IS NOT NULL`)
			b.await("a fold", func() bool {
				b.Exec(`INSERT INTO delayqueue_counts (queue) SELECT 'test' FROM generate_series(1, 500)`)
				queuetest.Must(producer.Stats(ctx))(t) // which starts one if it finds so many rows
				return !assert.ObjectsAreEqual(folds, b.Rows(`SELECT xid FROM delayqueue_counts WHERE last_fold IS NOT NULL`))
			})
		}
	})
}

func TestBehindALongTransactionAnItemThatChangesItsLaneIsFound(t *testing.T) {
	b := newBehindLongTransaction(t)
	hourly := repeat.Every(time.Hour)
	require.NoError(t, b.producer.Pause(b.ctx))
	require.NoError(t, b.producer.Restore(b.ctx, []item{{ID: "series", DueAt: past, Repeat: hourly}}))
	require.NoError(t, b.consumer.WaitIdle(b.ctx))
	tx := b.begin(pgx.ReadCommitted)
	require.NoError(t, b.producer.PgxTx(tx).Repeat(b.ctx, "series", "", hourly, delayqueue.WithTopic("acme")))
	require.NoError(t, tx.Commit(b.ctx))
	require.NoError(t, b.producer.Schedule(b.ctx, "later", "", 0))
	require.NoError(t, b.producer.Resume(b.ctx))
	b.Expect("series")
}

func TestBehindALongTransactionALapsedLeaseIsTakenBackWithoutAPoll(t *testing.T) {
	b := newBehindLongTransaction(t)
	require.NoError(t, b.producer.Schedule(b.ctx, "busy", "", 0))
	busy := b.Expect("busy")
	b.schedule(b.producer, past, "lost")
	crashed := b.OpenRaw(store.Settings{Lease: time.Millisecond}).NewConsumer(nil)
	require.Len(t, queuetest.Must(crashed.Exchange(b.ctx, store.Request{Number: 1, Wanted: 1}))(t).Claims, 1)
	busy.End(nil)
	b.Expect("lost")
}
