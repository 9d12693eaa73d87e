package durable

import (
	"context"
	"database/sql"
)

// SQLTx is a transaction of database/sql, such as a [*sql.Tx] or a *sqlx.Tx. In a
// GORM transaction it is tx.Statement.ConnPool.(durable.SQLTx).
//
// The queue neither commits nor rolls back. The interface has Commit and Rollback only so
// that passing a [*sql.DB] by mistake does not compile.
type SQLTx interface {
	ExecContext(ctx context.Context, query string, args ...any) (sql.Result, error)
	QueryContext(ctx context.Context, query string, args ...any) (*sql.Rows, error)
	QueryRowContext(ctx context.Context, query string, args ...any) *sql.Row
	Commit() error
	Rollback() error
}
