package orm_test

import (
	"context"
	"database/sql"
	"testing"

	"github.com/jackc/pgx/v5/pgxpool"
	_ "github.com/jackc/pgx/v5/stdlib"
	"github.com/jmoiron/sqlx"
	_ "github.com/lib/pq"
	"gorm.io/driver/postgres"
	"gorm.io/gorm"
	"gorm.io/gorm/logger"

	"github.com/delayqueue/delayqueue/durable"
	"github.com/delayqueue/delayqueue/internal/tests/contract"
	"github.com/delayqueue/delayqueue/internal/tests/pgsite"
	"github.com/delayqueue/delayqueue/internal/tests/queuetest"
	"github.com/delayqueue/delayqueue/pgqueue"
)

var site pgsite.Site

func TestMain(m *testing.M) { site.Main(m) }

type (
	begin = func(context.Context) (contract.Transaction, error)

	// A library connects to url until the test ends, and begins transactions at a level.
	library func(t *testing.T, url string, q *pgqueue.Queue[string], level sql.IsolationLevel) begin
)

var libraries = map[string]library{
	"sqlx on pgx":           withSqlx("pgx"),
	"sqlx on pq":            withSqlx("postgres"),
	"GORM":                  withGORM(false),
	"GORM with PrepareStmt": withGORM(true),
}

func withSqlx(driver string) library {
	return func(t *testing.T, url string, q *pgqueue.Queue[string], level sql.IsolationLevel) begin {
		db := sqlx.NewDb(queuetest.OpenDB(t, driver, url), driver)
		return func(ctx context.Context) (contract.Transaction, error) {
			tx, err := db.BeginTxx(ctx, &sql.TxOptions{Isolation: level})
			if err != nil {
				return contract.Transaction{}, err
			}
			return contract.TransactionOf(tx, q.Tx(tx)), nil
		}
	}
}

func withGORM(prepare bool) library {
	return func(t *testing.T, url string, q *pgqueue.Queue[string], level sql.IsolationLevel) begin {
		dialect := postgres.New(postgres.Config{Conn: queuetest.OpenDB(t, "pgx", url)})
		db := queuetest.Must(gorm.Open(dialect, &gorm.Config{PrepareStmt: prepare, Logger: logger.Discard}))(t)
		return func(ctx context.Context) (contract.Transaction, error) {
			tx := db.WithContext(ctx).Begin(&sql.TxOptions{Isolation: level})
			if tx.Error != nil {
				return contract.Transaction{}, tx.Error
			}
			return contract.Transaction{
				Tx:   q.Tx(tx.Statement.ConnPool.(durable.SQLTx)),
				Exec: func(ctx context.Context, statement string) error { return tx.WithContext(ctx).Exec(statement).Error },
				Scan: func(ctx context.Context, query string, into ...any) error {
					return tx.WithContext(ctx).Raw(query).Row().Scan(into...)
				},
				Commit:   func(context.Context) error { return tx.Commit().Error },
				Rollback: func(context.Context) error { return tx.Rollback().Error },
			}, nil
		}
	}
}

// database is a [contract.SQLStore] whose transactions are a library's.
type database struct {
	pgsite.Schema
	t       *testing.T
	library library
	level   sql.IsolationLevel
}

func (d database) OpenSQL(name string, opts durable.Options[string]) (contract.SQLQueue, error) {
	pool := queuetest.Must(pgxpool.New(d.t.Context(), site.DirectURL(d.Name)))(d.t)
	d.t.Cleanup(pool.Close)
	q, err := pgqueue.Open(d.t.Context(), pool, name, &opts)
	if err != nil {
		return contract.SQLQueue{}, err
	}
	return contract.SQLQueue{Queue: q.Queue, Begin: d.library(d.t, site.DirectURL(d.Name), q, d.level)}, nil
}

// The other two libraries pass on a plain *sql.Tx of pgx, which pgqueue's own tests cover.
func TestContract(t *testing.T) {
	for _, name := range []string{"sqlx on pq", "GORM with PrepareStmt"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			contract.RunTx(t, func(t *testing.T) contract.SQLStore {
				return database{site.NewSchema(t), t, libraries[name], sql.LevelReadCommitted}
			})
		})
	}
}
