package contract

import (
	"context"
	"database/sql"
	"slices"
	"testing"

	"github.com/delayqueue/delayqueue/durable"
)

// QueueName is the queue that the Storage methods of an [SQLStore] are about.
const QueueName = "test"

// SQLStore is a database or schema of one test, where the suite may create tables.
type SQLStore interface {
	Storage

	// OpenSQL is [Store.Open] for any queue in the same tables. Each handle has its own pool.
	OpenSQL(name string, opts durable.Options[string]) (SQLQueue, error)
}

// StoreOf returns the queue called QueueName in a database.
func StoreOf(database SQLStore) Store { return sqlStore{database} }

type sqlStore struct{ SQLStore }

func (s sqlStore) Open(opts durable.Options[string]) (Queue, error) {
	return s.OpenSQL(QueueName, opts)
}

// SQLQueue is a handle on a queue, together with the pool that it was opened on.
type SQLQueue struct {
	*durable.Queue[string]

	// Begin starts a transaction, at the database's default level of isolation.
	Begin func(ctx context.Context) (Transaction, error)
}

// Transaction is a transaction of the user's, and the queue inside it. The
// functions return the driver's errors as they are.
type Transaction struct {
	*durable.Tx[string]
	Exec     func(ctx context.Context, statement string) error
	Scan     func(ctx context.Context, query string, into ...any) error // reads one row
	Commit   func(ctx context.Context) error
	Rollback func(ctx context.Context) error
}

// BeginSQL returns [SQLQueue.Begin] for database/sql. join is the queue's method Tx.
func BeginSQL(db *sql.DB, join func(durable.SQLTx) *durable.Tx[string]) func(context.Context) (Transaction, error) {
	return func(ctx context.Context) (Transaction, error) {
		tx, err := db.BeginTx(ctx, nil)
		if err != nil {
			return Transaction{}, err
		}
		return TransactionOf(tx, join(tx)), nil
	}
}

// TransactionOf returns a transaction of database/sql, with the queue inside it.
func TransactionOf(tx durable.SQLTx, queue *durable.Tx[string]) Transaction {
	return Transaction{
		Tx: queue,
		Exec: func(ctx context.Context, statement string) error {
			_, err := tx.ExecContext(ctx, statement)
			return err
		},
		Scan: func(ctx context.Context, query string, into ...any) error {
			return tx.QueryRowContext(ctx, query).Scan(into...)
		},
		Commit:   func(context.Context) error { return tx.Commit() },
		Rollback: func(context.Context) error { return tx.Rollback() },
	}
}

// Transact commits what work does, or rolls it back if work fails.
func (q SQLQueue) Transact(ctx context.Context, work func(Transaction) error) error {
	tx, err := q.Begin(ctx)
	if err != nil {
		return err
	}
	defer func() { _ = tx.Rollback(context.WithoutCancel(ctx)) }() // it fails after a commit
	if err := work(tx); err != nil {
		return err
	}
	return tx.Commit(ctx)
}

type (
	sqlTest  = func(*testing.T, sqlMaker)
	sqlMaker = func(*testing.T) SQLStore
)

// RunTx runs the suite for stores in an SQL database, as [Run] runs its own.
//
// While a transaction is open the suite writes only through that, and reads only
// through that or another handle. So a pool may have a single connection.
func RunTx(t *testing.T, newStore func(*testing.T) SQLStore) {
	runEach(t, slices.Concat(txTests, txRaceTests, completeTests, clockTests, neighborTests, txSeriesTests, txUpdateTests, txWhereTests, txLimitTests), newStore)
}
