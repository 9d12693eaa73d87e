package sqlitequeue_test

import (
	"cmp"
	"context"
	"database/sql"
	"log/slog"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/delayqueue/delayqueue"
	"github.com/delayqueue/delayqueue/durable"
	"github.com/delayqueue/delayqueue/internal/tests/queuetest"
	"github.com/delayqueue/delayqueue/internal/tests/sqlitetest"
	"github.com/delayqueue/delayqueue/sqlitequeue"
)

type (
	item    = delayqueue.Item[string]
	options = durable.Options[string]
	queue   = sqlitequeue.Queue[string]
)

var past, future = queuetest.Past, queuetest.Future

// world is one test's database file, and the log of its queues.
type world struct {
	*testing.T
	*sqlitetest.File
	ctx context.Context
	log *queuetest.Log
}

func newWorld(t *testing.T) *world {
	t.Parallel()
	return &world{t, modernc.NewFile(t), t.Context(), new(queuetest.Log)}
}

// pool opens the file, or what dsn makes of its usual name, with so many connections at most.
func (w *world) pool(connections int, dsn func(string) string) *sql.DB {
	db := queuetest.Must(sql.Open("sqlite", dsn(sqlitequeue.DSN(w.Path))))(w.T)
	db.SetMaxOpenConns(connections)
	w.Cleanup(func() { assert.NoError(w, db.Close()) })
	return db
}

func usual(dsn string) string { return dsn }

func impatient(dsn string) string { return strings.Replace(dsn, "(5000)", "(50)", 1) }

func deferred(dsn string) string { return strings.Replace(dsn, "immediate", "deferred", 1) }

// queue polls only if the test asks for that, so a lost wake-up shows.
func (w *world) queue(db *sql.DB, opts options) *queue {
	opts.PollInterval = cmp.Or(opts.PollInterval, time.Hour)
	opts.Logger = slog.New(slog.NewTextHandler(w.log, nil))
	q := queuetest.Must(sqlitequeue.Open(w.ctx, db, sqlitetest.Name, &opts))(w.T)
	w.Cleanup(func() { assert.NoError(w, q.Close()) })
	return q
}

func (w *world) openError(db *sql.DB) error {
	q, err := sqlitequeue.Open[string](w.ctx, db, sqlitetest.Name, nil)
	require.Error(w, err)
	assert.Nil(w, q)
	return err
}

func (w *world) run(q *queue, h delayqueue.Handler[string]) { queuetest.Run(w.T, q, h) }

func (w *world) begin(db *sql.DB) *sql.Tx {
	tx := queuetest.Must(db.BeginTx(w.ctx, nil))(w.T)
	w.Cleanup(func() { _ = tx.Rollback() })
	return tx
}

func (w *world) awaitStats(q *queue, want delayqueue.Stats) {
	w.Helper()
	queuetest.AwaitStats(w.T, q.Stats, want)
}
