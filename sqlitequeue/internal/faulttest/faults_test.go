//go:build unix

package faulttest_test

import (
	"context"
	"database/sql"
	"os"
	"testing"

	"github.com/stretchr/testify/require"
	_ "modernc.org/sqlite"

	"github.com/delayqueue/delayqueue/durable"
	"github.com/delayqueue/delayqueue/internal/faulttest"
	"github.com/delayqueue/delayqueue/internal/faulttest/child"
	"github.com/delayqueue/delayqueue/internal/queuetest"
	"github.com/delayqueue/delayqueue/sqlitequeue"
	"github.com/delayqueue/delayqueue/sqlitequeue/internal/sqlitetest"
)

// With one connection a process's writers wait in its pool, and not by sleeping in SQLite.
var driver = sqlitetest.Driver{Name: "sqlite", DSN: sqlitequeue.DSN, Connections: 1}

func TestMain(m *testing.M) {
	child.Main(func(path string, opts *durable.Options[string]) (child.Queue, error) {
		db, err := sql.Open(driver.Name, driver.DSN(path))
		if err != nil {
			return nil, err
		}
		db.SetMaxOpenConns(driver.Connections)
		q, err := sqlitetest.OpenSQL(context.Background(), db, sqlitetest.Name, opts)
		return faulttest.Shop{SQLQueue: q}, err
	})
	os.Exit(m.Run())
}

func newStore(t *testing.T) faulttest.Store {
	file := driver.NewFile(t)
	return faulttest.Store{
		Address: file.Path,
		Backlog: 60, // the driver is very slow under the race detector
		Open: func(string) child.Queue {
			return faulttest.Shop{SQLQueue: queuetest.Must(file.OpenSQL(sqlitetest.Name, durable.Options[string]{}))(t)}
		},
		WhileLocked: func(do func()) {
			tx := queuetest.Must(file.Pool("&_pragma=busy_timeout(60000)").BeginTx(t.Context(), nil))(t)
			do()
			require.NoError(t, tx.Rollback())
		},
	}
}

func TestCommon(t *testing.T) {
	t.Parallel()
	faulttest.Run(t, newStore)
}

func TestOrders(t *testing.T) {
	t.Parallel()
	faulttest.RunOrders(t, newStore)
}

func TestKillsInRandomOrder(t *testing.T) {
	faulttest.SkipUnlessLongRun(t)
	t.Parallel()
	store := newStore(t)
	store.Backlog = faulttest.Backlog
	r := faulttest.Start(t, store, faulttest.AllShort)
	r.StartProducerProcess()
	r.MeetInRandomOrder(r.Kills())
}
