package pgstore

import (
	"cmp"
	"context"
	"database/sql"
	"errors"

	"github.com/jackc/pgx/v5"

	"github.com/delayqueue/delayqueue/durable"
	"github.com/delayqueue/delayqueue/internal/store"
)

// These statements use no arrays, so that any driver of database/sql can run them.
const (
	writeSQL    = `SELECT @write($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13, $14)`
	completeSQL = `SELECT @complete($1, $2, $3, $4)`
)

var errNoTx = errors.New("pgqueue: the transaction is nil; begin one")

// tx is the queue inside a caller's transaction.
type tx struct {
	store *Store
	query func(ctx context.Context, statement string, args []any, scan func(pgx.Row) error) error
}

// PgxTx returns the queue inside a transaction of pgx.
func (s *Store) PgxTx(caller pgx.Tx) store.Tx {
	return tx{s, func(ctx context.Context, statement string, args []any, scan func(pgx.Row) error) error {
		if caller == nil {
			return errNoTx
		}
		rows, err := caller.Query(ctx, statement, args...)
		if err == nil {
			defer rows.Close()
			err = scanEach(rows, scan)
		}
		return explain(err)
	}}
}

// SQLTx returns the queue inside a transaction of database/sql.
func (s *Store) SQLTx(caller durable.SQLTx) store.Tx {
	return tx{s, func(ctx context.Context, statement string, args []any, scan func(pgx.Row) error) error {
		if caller == nil || caller == (*sql.Tx)(nil) { // which a failed BeginTx returns
			return errNoTx
		}
		// Not QueryRowContext: on an error, GORM's can return a row that panics.
		rows, err := caller.QueryContext(ctx, statement, args...)
		if err == nil {
			err = cmp.Or(scanEach(rows, scan), rows.Close())
		}
		return explain(err)
	}}
}

func (t tx) Write(ctx context.Context, w store.Write) (store.Result, error) {
	s, now, item := t.store, t.store.now(), &w.Item
	when, fromNow := timeOf(&w, now)
	var answer string
	err := t.query(ctx, s.sql.write, []any{
		format, s.Queue, now.micros, s.settings.MaxPending,
		writeKinds[w.Kind], []byte(item.ID), when, fromNow, item.Priority, item.Attempt, int64(item.Timeout),
		[]byte(item.Topic), store.NotNull(item.Value), w.IfAbsent,
	}, into(&answer))
	s.addedCounts(1)
	return results[answer], err
}

func (t tx) Get(ctx context.Context, id string) (item store.Item, found bool, err error) {
	err = t.query(ctx, t.store.sql.get, []any{t.store.Queue, []byte(id)}, intoItem(&item, &found))
	return item, found, err
}

func (t tx) Complete(ctx context.Context, lease store.Lease) (stored bool, err error) {
	err = t.query(ctx, t.store.sql.complete, []any{format, t.store.Queue, []byte(lease.ID), lease.Token}, into(&stored))
	return stored, err
}
