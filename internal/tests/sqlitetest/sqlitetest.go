// Package sqlitetest fits sqlitequeue to the contract suite, on any driver.
package sqlitetest

import (
	"context"
	"database/sql"
	"path/filepath"
	"testing"

	"github.com/delayqueue/delayqueue/durable"
	"github.com/delayqueue/delayqueue/internal/tests/contract"
	"github.com/delayqueue/delayqueue/internal/tests/queuetest"
)

// Name is the name of a File's queue.
const Name = contract.QueueName

// Driver is a way to open a database file and a queue in it.
type Driver struct {
	Name        string // as registered with database/sql
	DSN         func(path string) string
	Connections int // of each pool; zero for no limit

	// Open calls sqlitequeue.Open, which the root module cannot import.
	Open func(ctx context.Context, db *sql.DB, name string, opts *durable.Options[string]) (contract.SQLQueue, error)
}

// File is one test's database. It is a [contract.SQLStore].
type File struct {
	queuetest.Database
	Path string

	t      *testing.T
	driver Driver
}

// NewFile returns a database that does not exist yet.
func (d Driver) NewFile(t *testing.T) *File {
	f := &File{Path: filepath.Join(t.TempDir(), "shop.db"), t: t, driver: d}
	f.Database = queuetest.NewDatabase(t, f.Pool(""))
	return f
}

// RunContract runs the suite of every store, and that of the SQL stores.
func (d Driver) RunContract(t *testing.T) {
	contract.Run(t, func(t *testing.T) contract.Store { return contract.StoreOf(d.NewFile(t)) })
	contract.RunTx(t, func(t *testing.T) contract.SQLStore { return d.NewFile(t) })
}

// Pool opens the file once more, with more appended to its DSN, until the test ends.
func (f *File) Pool(more string) *sql.DB {
	db := queuetest.OpenDB(f.t, f.driver.Name, f.driver.DSN(f.Path)+more)
	db.SetMaxOpenConns(f.driver.Connections)
	return db
}

// OpenSQL implements [contract.SQLStore].
func (f *File) OpenSQL(name string, opts durable.Options[string]) (contract.SQLQueue, error) {
	return f.driver.Open(f.t.Context(), f.Pool(""), name, &opts)
}

// ExpireLease implements [contract.Storage].
func (f *File) ExpireLease(id string) {
	f.Exec(`UPDATE delayqueue_claims SET lease_ends = 1 WHERE id = ?`, []byte(id))
}

// Dump implements [contract.Storage].
func (f *File) Dump() map[string]any {
	return f.DumpOf(map[string]string{
		contract.Meta: `SELECT name, paused, pending, letters, scheduled, replaced, canceled, succeeded, dead, failed, retried FROM delayqueue_queues`,
		"pending":     `SELECT * FROM delayqueue_pending`,
		"claims":      `SELECT * FROM delayqueue_claims`,
		"dead":        `SELECT * FROM delayqueue_dead`,
		"heads":       `SELECT * FROM delayqueue_heads`,
		"topics":      `SELECT * FROM delayqueue_topics`,
	})
}
