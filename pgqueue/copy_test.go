package pgqueue_test

import (
	"fmt"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/delayqueue/delayqueue"
	"github.com/delayqueue/delayqueue/internal/tests/contract"
	"github.com/delayqueue/delayqueue/internal/tests/pgtest"
	"github.com/delayqueue/delayqueue/internal/tests/queuetest"
	"github.com/delayqueue/delayqueue/pgqueue"
)

// This file has the cases in which the rows are there, but the sequence has started again.

// fillForCopy leaves three letters, and fifty items with one due time.
func (w *world) fillForCopy(q *queue) (ids []string) {
	contract.Kill(w.T, q, queuetest.Fail, queuetest.Numbered(3, past)...)
	items := queuetest.Numbered(50, future)
	require.NoError(w, q.Restore(w.ctx, items))
	return queuetest.IDs(items)
}

func (w *world) assertCopyWorks(q *queue, ids []string) {
	assert.Equal(w, ids, w.pendingIDs(q))
	old := queuetest.Collect(w.T, q.Dead(w.ctx))
	require.Len(w, old, 3)

	s := w.run(q)
	for i := range 10 {
		w.schedule(q, past, fmt.Sprint("dies ", i))
		s.Expect(fmt.Sprint("dies ", i)).End(queuetest.ErrFailed)
	}
	w.schedule(q, future, "last")
	w.awaitStats(q, delayqueue.Stats{Scheduled: 64, Pending: 51, Dead: 13, Failed: 13})
	assert.Equal(w, append(ids, "last"), w.pendingIDs(q))
	assert.Equal(w, old, queuetest.Collect(w.T, q.Dead(w.ctx))[:3])
	assert.NotContains(w, w.log.String(), "WARN")
}

func TestALogicalSubscriberTakesOver(t *testing.T) {
	w, publisher := newWorld(t), pgtest.Start(t, "wal_level=logical")
	opts := w.withDefaults(options{Retry: oneAttempt, OnDead: func(item, error) {}})
	q := queuetest.Must(pgqueue.Open(w.ctx, newPool(t, publisher.URL()), "test", opts, pgqueue.WithSchema("shop")))(t)
	queuetest.Must(publisher.Query(`CREATE PUBLICATION everything FOR ALL TABLES`))(t)

	copied := w.newDatabase()
	psql(t, copied.url, queuetest.Must(publisher.Run("pg_dump", "--schema-only", "--schema", "shop", publisher.URL()))(t))
	copied.own.Exec(`CREATE SUBSCRIPTION everything CONNECTION '` + publisher.URL() + `' PUBLICATION everything`)
	w.await("the first copy is made", func() bool {
		return len(copied.own.Rows(`SELECT FROM pg_subscription_rel WHERE srsubstate <> 'r'`)) == 0
	})
	ids := w.fillForCopy(q)
	successor := queuetest.Must(pgqueue.Open(w.ctx, newPool(t, copied.url), "test", opts))(t)
	w.awaitStats(successor, delayqueue.Stats{Scheduled: 53, Pending: 50, Dead: 3, Failed: 3})
	copied.own.Exec(`DROP SUBSCRIPTION everything`)

	w.assertCopyWorks(successor, ids)
}

func TestTheSequenceStartsAgainUnderAnOpenQueue(t *testing.T) {
	w := newWorld(t)
	q := w.queue(options{Retry: oneAttempt, OnDead: func(item, error) {}})
	ids := w.fillForCopy(q)
	w.Exec(`ALTER SEQUENCE delayqueue_seq RESTART`)
	w.assertCopyWorks(q, ids)
}

func TestALetterIsTheFirstWriteAfterTheSequenceHasStartedAgain(t *testing.T) {
	w := newWorld(t)
	q := w.queue(options{Retry: oneAttempt, OnDead: func(item, error) {}})
	contract.Kill(t, q, queuetest.Fail, item{ID: "old", DueAt: past})
	tx := w.begin(pgx.ReadCommitted)
	require.NoError(t, q.PgxTx(tx).Schedule(w.ctx, "new", "", 0))
	require.NoError(t, tx.Commit(w.ctx))
	running := w.run(q).Expect("new")
	w.Exec(`ALTER SEQUENCE delayqueue_seq RESTART`)
	running.End(queuetest.ErrFailed)
	w.awaitStats(q, delayqueue.Stats{Scheduled: 2, Dead: 2, Failed: 2})
	assert.Equal(t, "new", queuetest.Must(q.RecentDead(w.ctx, 1))(t)[0].Item.ID)
}

func TestFormat1WhoseSequenceHasStartedAgainIsWholeAfterTheUpgrade(t *testing.T) {
	db := newWorld(t).newFormat1()
	db.own.Exec(`ALTER SEQUENCE delayqueue_seq RESTART`)
	q := queuetest.Must(db.open("test"))(t)
	assert.Len(t, db.pendingIDs(q), 7)
	db.assertDrains()
}
