package pgqueue_test

import (
	"context"
	"database/sql"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	_ "github.com/jackc/pgx/v5/stdlib" // the driver "pgx"
	"github.com/stretchr/testify/require"

	"github.com/delayqueue/delayqueue/internal/store"
	"github.com/delayqueue/delayqueue/internal/tests/contract"
	"github.com/delayqueue/delayqueue/internal/tests/pgsite"
	"github.com/delayqueue/delayqueue/internal/tests/queuetest"
	"github.com/delayqueue/delayqueue/pgqueue"
	"github.com/delayqueue/delayqueue/pgqueue/internal/pgstore"
)

// site is the server of all tests that do no harm to theirs.
var site pgsite.Site

func TestContract(t *testing.T) {
	t.Parallel()
	contract.Run(t, func(t *testing.T) contract.Store { return contract.StoreOf(newSchema(t)) })
	contract.RunRaw(t, func(t *testing.T) contract.RawStore {
		s := newSchema(t)
		return contract.RawStore{Store: contract.StoreOf(s), OpenRaw: s.OpenRaw}
	})
}

func TestPgxTx(t *testing.T) {
	t.Parallel()
	contract.RunTx(t, func(t *testing.T) contract.SQLStore { return newSchema(t) })
}

func TestSQLTx(t *testing.T) {
	t.Parallel()
	contract.RunTx(t, func(t *testing.T) contract.SQLStore { return onDatabaseSQL{newSchema(t)} })
}

// testSchema is a [contract.SQLStore] whose transactions are pgx's.
type testSchema struct {
	pgsite.Schema
	t *testing.T
}

func newSchema(t *testing.T) testSchema { return testSchema{site.NewSchema(t), t} }

// Pool returns one more pool of the schema's owner.
func (s testSchema) Pool(tweaks ...func(*pgxpool.Config)) *pgxpool.Pool {
	return newPool(s.t, site.PoolURL(s.Name), tweaks...)
}

// SQLPool is Pool for database/sql.
func (s testSchema) SQLPool() *sql.DB { return queuetest.OpenDB(s.t, "pgx", site.PoolURL(s.Name)) }

// OpenOn opens a queue as a user would, who listens past any pooler.
func (s testSchema) OpenOn(pool *pgxpool.Pool, name string, opts options, more ...pgqueue.Option) (*queue, error) {
	if site.IsPooled() {
		direct := queuetest.Must(pgx.ParseConfig(site.DirectURL(pool.Config().ConnConfig.User)))(s.t)
		more = append([]pgqueue.Option{pgqueue.WithListenConfig(direct)}, more...)
	}
	return pgqueue.Open(s.t.Context(), pool, name, &opts, more...)
}

func (s testSchema) OpenSQL(name string, opts options) (contract.SQLQueue, error) {
	pool := s.Pool()
	q, err := s.OpenOn(pool, name, opts)
	if err != nil {
		return contract.SQLQueue{}, err
	}
	return withPgx(pool, q), nil
}

func (s testSchema) OpenRaw(settings store.Settings) store.Store {
	pool := s.Pool()
	queuetest.Must(s.OpenOn(pool, contract.QueueName, options{}))(s.t) // which creates the tables
	return pgstore.New(pgstore.Config{Pool: pool, Schema: s.Name, Queue: contract.QueueName}, settings)
}

// onDatabaseSQL is a testSchema whose transactions are those of database/sql.
type onDatabaseSQL struct{ testSchema }

func (s onDatabaseSQL) OpenSQL(name string, opts options) (contract.SQLQueue, error) {
	q, err := s.OpenOn(s.Pool(), name, opts)
	if err != nil {
		return contract.SQLQueue{}, err
	}
	return contract.SQLQueue{Queue: q.Queue, Begin: contract.BeginSQL(s.SQLPool(), q.Tx)}, nil
}

// withPgx returns q with transactions of pgx on pool.
func withPgx(pool *pgxpool.Pool, q *pgqueue.Queue[string]) contract.SQLQueue {
	return contract.SQLQueue{Queue: q.Queue, Begin: func(ctx context.Context) (contract.Transaction, error) {
		tx, err := pool.Begin(ctx)
		if err != nil {
			return contract.Transaction{}, err
		}
		return contract.Transaction{
			Tx: q.PgxTx(tx),
			Exec: func(ctx context.Context, statement string) error {
				_, err := tx.Exec(ctx, statement)
				return err
			},
			Scan: func(ctx context.Context, query string, into ...any) error {
				return tx.QueryRow(ctx, query).Scan(into...)
			},
			Commit:   tx.Commit,
			Rollback: tx.Rollback,
		}, nil
	}}
}

// newPool returns a pool for url, which is closed when the test ends.
func newPool(t *testing.T, url string, tweaks ...func(*pgxpool.Config)) *pgxpool.Pool {
	config := queuetest.Must(pgxpool.ParseConfig(url))(t)
	for _, tweak := range tweaks {
		tweak(config)
	}
	pool, err := pgxpool.NewWithConfig(context.Background(), config)
	require.NoError(t, err)
	t.Cleanup(pool.Close)
	return pool
}
