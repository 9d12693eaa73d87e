package contract

import (
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/delayqueue/delayqueue/internal/tests/queuetest"
)

// sqlWorld is a world with a table of the user's, called orders.
type sqlWorld struct {
	*world
	database SQLStore
	observer SQLQueue // a handle that runs nothing
}

func newSQLWorld(t *testing.T, newStore sqlMaker) *sqlWorld {
	database := newStore(t)
	w := &sqlWorld{world: newWorld(t, func(*testing.T) Store { return StoreOf(database) }), database: database}
	w.observer = w.open(options{})
	tx := w.begin(w.observer)
	tx.exec("CREATE TABLE orders (id text NOT NULL)")
	tx.commit()
	return w
}

// open is [world.queue] with transactions.
func (w *sqlWorld) open(opts options) SQLQueue { return w.openNamed(QueueName, opts) }

func (w *sqlWorld) openNamed(name string, opts options) SQLQueue {
	q := queuetest.Must(w.database.OpenSQL(name, w.withDefaults(opts)))(w.T)
	w.Cleanup(func() { assert.NoError(w, q.Close()) })
	return q
}

// consume returns a handle whose consumer has found nothing to do, so it must be woken for any item.
func (w *sqlWorld) consume(opts options) (SQLQueue, *queuetest.Stage) {
	q, s := w.open(opts), queuetest.NewStage(w.T)
	w.run(q, s.Handle)
	w.waitIdle(q)
	return q, s
}

// orders counts the committed rows of the user's table.
func (w *sqlWorld) orders() (count int) {
	w.Helper()
	tx := w.begin(w.observer)
	defer tx.rollback()
	require.NoError(w, tx.Scan(w.ctx, "SELECT count(*) FROM orders", &count))
	return count
}

// assertNoCall can miss a fault on a busy machine, but never reports one that is not there.
func (w *sqlWorld) assertNoCall(s *queuetest.Stage, why string) {
	w.Helper()
	select {
	case c := <-s.Calls:
		require.FailNow(w, fmt.Sprintf("%q started, though %s", c.ID, why))
	case <-time.After(100 * time.Millisecond):
	}
}

// openTx is a transaction in which an error of the database fails the test.
type openTx struct {
	Transaction
	w *sqlWorld
}

func (w *sqlWorld) begin(q SQLQueue) openTx {
	w.Helper()
	tx := queuetest.Must(q.Begin(w.ctx))(w.T)
	w.Cleanup(func() { _ = tx.Rollback(context.Background()) }) // it is open only if the test has failed
	return openTx{tx, w}
}

func (tx openTx) exec(statement string) {
	tx.w.Helper()
	require.NoError(tx.w, tx.Exec(tx.w.ctx, statement))
}

func (tx openTx) commit() {
	tx.w.Helper()
	require.NoError(tx.w, tx.Commit(tx.w.ctx))
}

func (tx openTx) rollback() {
	tx.w.Helper()
	require.NoError(tx.w, tx.Rollback(tx.w.ctx))
}

func (tx openTx) cancel(id string) bool {
	tx.w.Helper()
	return queuetest.Must(tx.Cancel(tx.w.ctx, id))(tx.w.T)
}

// get returns the zero item for an id that is not pending.
func (tx openTx) get(id string) item {
	tx.w.Helper()
	it, found, err := tx.Get(tx.w.ctx, id)
	require.NoError(tx.w, err)
	require.Equal(tx.w, found, it.ID == id)
	return queuetest.InUTC(it)[0]
}

func insertOrder(id string) string { return "INSERT INTO orders VALUES ('" + id + "')" }

// An ending is a way for a transaction to end that has made the savepoint "start".
type ending struct {
	end   func(openTx)
	keeps bool // what was written after the savepoint
}

// forEachEnding runs test as a subtest for each ending, in a new world.
func forEachEnding(t *testing.T, newStore sqlMaker, test func(*sqlWorld, ending)) {
	for name, e := range map[string]ending{
		"commit":   {openTx.commit, true},
		"rollback": {openTx.rollback, false},
		"rollback to a savepoint": {func(tx openTx) {
			tx.exec("ROLLBACK TO SAVEPOINT start")
			tx.commit()
		}, false},
	} {
		inParallel(t, name, func(t *testing.T) { test(newSQLWorld(t, newStore), e) })
	}
}

// beginForEnding starts a transaction that any ending can end.
func (w *sqlWorld) beginForEnding(q SQLQueue) openTx {
	w.Helper()
	tx := w.begin(q)
	tx.exec("SAVEPOINT start")
	return tx
}

// startItem schedules an item, and returns once it is in the stage's handler.
func (w *sqlWorld) startItem(q SQLQueue, s *queuetest.Stage, id string) *queuetest.Call {
	w.Helper()
	require.NoError(w, q.Schedule(w.ctx, id, "", 0))
	return s.Expect(id)
}
