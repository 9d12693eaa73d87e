package queuetest

import (
	"database/sql"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// Database runs a test's own statements. An error fails the test.
type Database struct {
	DB *sql.DB
	t  *testing.T
}

// NewDatabase returns a Database on db.
func NewDatabase(t *testing.T, db *sql.DB) Database { return Database{db, t} }

// OpenDB opens a pool, which is closed when the test ends.
func OpenDB(t *testing.T, driver, dsn string) *sql.DB {
	db := Must(sql.Open(driver, dsn))(t)
	t.Cleanup(func() { assert.NoError(t, db.Close()) })
	return db
}

// Exec runs a statement.
func (d Database) Exec(statement string, args ...any) {
	d.t.Helper()
	Must(d.DB.ExecContext(d.t.Context(), statement, args...))(d.t)
}

// Rows returns each row of a query as text, with a space between the columns.
func (d Database) Rows(query string, args ...any) (lines []string) {
	d.t.Helper()
	rows := Must(d.DB.QueryContext(d.t.Context(), query, args...))(d.t)
	defer func() { assert.NoError(d.t, rows.Close()) }()
	columns := make([]sql.NullString, len(Must(rows.Columns())(d.t)))
	targets := make([]any, len(columns))
	for i := range columns {
		targets[i] = &columns[i]
	}
	for rows.Next() {
		require.NoError(d.t, rows.Scan(targets...))
		texts := make([]string, len(columns))
		for i, column := range columns {
			texts[i] = column.String
		}
		lines = append(lines, strings.Join(texts, " "))
	}
	require.NoError(d.t, rows.Err())
	return lines
}

// DumpOf returns the sorted rows of each query under its name, and leaves out those that have none.
func (d Database) DumpOf(queries map[string]string) map[string]any {
	dump := make(map[string]any)
	for name, query := range queries {
		if rows := d.Rows(query); len(rows) > 0 {
			dump[name] = slices.Sorted(slices.Values(rows))
		}
	}
	return dump
}
