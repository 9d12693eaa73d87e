package sqlitequeue

import (
	"context"
	"database/sql"
	"errors"

	"github.com/delayqueue/delayqueue/durable"
	"github.com/delayqueue/delayqueue/internal/store"
	"github.com/delayqueue/delayqueue/sqlitequeue/internal/sqlitestore"
)

// Queue is one process's handle on a queue in SQLite. Make one with [Open] and
// share it: all methods are safe for concurrent use, concurrent writes share a
// commit, and its consumer hears of its own writes at once. It finds those of
// other handles and processes within about 50 ms.
type Queue[T any] struct {
	*durable.Queue[T]
	store *sqlitestore.Store
}

// Open returns a handle on the queue with this name, which has 1 to 256 bytes of
// text without control characters. opts may be nil. The queue follows
// opts.Clock, and by default the time of day.
//
// Open creates the queue, and the tables that all queues share, if they are missing. Their
// names start with delayqueue_, and it touches no others. It upgrades tables of an older
// format, and refuses those of an unknown one. It also refuses a database that is in memory,
// is not in WAL mode or has no busy timeout. [DSN] gives a database the right settings.
//
// db stays the caller's to close, after the queue. One connection is enough.
func Open[T any](ctx context.Context, db *sql.DB, name string, opts *durable.Options[T]) (*Queue[T], error) {
	if db == nil {
		return nil, errors.New("sqlitequeue: the database is nil; pass one from sql.Open")
	}
	if err := store.CheckName("sqlitequeue: the queue's name", name, store.MaxNameLen); err != nil {
		return nil, err
	}

	q := new(Queue[T])
	open := func(settings store.Settings) (_ store.Store, err error) {
		q.store, err = sqlitestore.Open(ctx, db, name, settings)
		return q.store, err
	}
	engine, err := durable.New(store.Driver{Package: "sqlitequeue", Queue: name, Place: "the database", Open: open}, opts)
	if err != nil {
		return nil, err
	}
	q.Queue = engine
	return q, nil
}

// Tx returns the queue inside tx, which is a transaction on the queue's database
// file, from any pool. Its first write takes SQLite's write lock, if the
// transaction does not have that yet.
func (q *Queue[T]) Tx(tx durable.SQLTx) *durable.Tx[T] {
	return durable.NewTx(q.Queue, q.store.Tx(tx))
}
