package sqlitequeue_test

import (
	"context"
	"database/sql"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/delayqueue/delayqueue"
	"github.com/delayqueue/delayqueue/durable"
	"github.com/delayqueue/delayqueue/internal/tests/queuetest"
	"github.com/delayqueue/delayqueue/sqlitequeue"
)

const listSchema = `SELECT type, name, sql FROM sqlite_schema ORDER BY name`

func TestDSNOpensTheFileThatItNames(t *testing.T) {
	folder := t.TempDir()
	t.Chdir(folder)
	for _, name := range []string{"a b", "a?mode=ro", "a#b", "a%41", "100%", "a&b=c+d", "é€", "a:b", "file:a", "[a]"} {
		for _, path := range []string{name, "./1" + name, filepath.Join(folder, "2"+name), "/" + filepath.Join(folder, "3"+name)} {
			db := queuetest.Must(sql.Open("sqlite", sqlitequeue.DSN(path)))(t)
			var settings string
			require.NoError(t, db.QueryRow(`
				SELECT concat_ws(' ', journal_mode, synchronous, fullfsync, timeout)
				FROM pragma_journal_mode, pragma_synchronous, pragma_fullfsync, pragma_busy_timeout`).Scan(&settings), path)
			assert.Equal(t, "wal 2 1 5000", settings)
			assert.FileExists(t, path)
			require.NoError(t, db.Close())
		}
	}
}

func TestOpenRefusesBadArguments(t *testing.T) {
	w := newWorld(t)
	assert.ErrorContains(t, w.openError(nil), "the database is nil")
	for _, name := range []string{"", strings.Repeat("n", 257), "a\x00b", "a\n", "\xff"} {
		_, err := sqlitequeue.Open[int](w.ctx, w.DB, name, nil)
		assert.ErrorContains(t, err, "the queue's name")
	}
	_, err := sqlitequeue.Open(w.ctx, w.DB, "a", &durable.Options[int]{Lease: -1})
	assert.ErrorContains(t, err, "Options.Lease")
	ended, cancel := context.WithCancel(w.ctx)
	cancel()
	_, err = sqlitequeue.Open[int](ended, w.DB, "a", nil)
	assert.ErrorIs(t, err, context.Canceled)
	assert.Empty(t, w.Rows(listSchema))
}

func TestOpenRefusesUnfitSettingsAndNamesTheDSN(t *testing.T) {
	w := newWorld(t)
	refused := func(dsn, why string) {
		err := w.openError(w.pool(1, func(string) string { return dsn }))
		assert.ErrorContains(t, err, why)
		assert.ErrorContains(t, err, "sqlitequeue.DSN(path)")
	}
	refused(":memory:", "in memory")
	refused(sqlitequeue.DSN(":memory:"), "in memory")
	refused(sqlitequeue.DSN(""), "in memory")
	refused(w.Path, `journal mode is "delete"`)
	assert.Empty(t, w.Rows(listSchema)) // which turns on WAL for good
	refused(w.Path, "no busy timeout")
}

func TestRunWarnsIfCommitsAreNotSynced(t *testing.T) {
	w := newWorld(t)
	synced := w.queue(w.DB, options{})
	w.run(synced, queuetest.Succeed)
	require.NoError(t, synced.Schedule(w.ctx, "a", "", 10*time.Millisecond))
	w.awaitStats(synced, delayqueue.Stats{Scheduled: 1, Succeeded: 1})
	assert.Empty(t, w.log.String())

	normal := w.pool(1, func(dsn string) string { return strings.Replace(dsn, "FULL", "NORMAL", 1) })
	w.run(w.queue(normal, options{}), queuetest.Succeed)
	w.log.Await(t, "synchronous is below FULL")
}

func TestTablesWithoutRowsOpenAsAnEmptyQueue(t *testing.T) {
	w := newWorld(t)
	w.queue(w.DB, options{})
	w.Exec(`DELETE FROM delayqueue_queues; DELETE FROM delayqueue_format`)
	require.NoError(t, w.queue(w.DB, options{}).Schedule(w.ctx, "a", "", 0))
	assert.Equal(t, []string{"2 2"}, w.Rows(`SELECT * FROM delayqueue_format`))
}

func TestOpenTouchesOnlyItsOwnTables(t *testing.T) {
	w := newWorld(t)
	w.Exec(`CREATE TABLE orders (id); INSERT INTO orders VALUES (41); PRAGMA user_version = 7; PRAGMA application_id = 8`)
	w.queue(w.DB, options{})
	assert.Equal(t, []string{"orders"}, w.Rows(`SELECT name FROM sqlite_schema WHERE tbl_name NOT GLOB 'delayqueue_*'`))
	assert.Equal(t, []string{"41 7 8"}, w.Rows(`SELECT * FROM orders, pragma_user_version, pragma_application_id`))
}

func TestManyOpenANewFileAtOnce(t *testing.T) {
	t.Parallel()
	for name, dsn := range map[string]func(string) string{"immediate": usual, "deferred": deferred} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			var group sync.WaitGroup
			for i := range 12 {
				db := w.pool(1, dsn)
				group.Go(func() {
					q, err := sqlitequeue.Open[int](w.ctx, db, []string{"a", "b'; --"}[i%2], nil)
					if assert.NoError(t, err) {
						_, err = q.Add(w.ctx, i, time.Hour)
						assert.NoError(t, err)
					}
				})
			}
			group.Wait()
			assert.Equal(t, []string{"2 a 6", "2 b'; -- 6"},
				w.Rows(`SELECT version, name, pending FROM delayqueue_format, delayqueue_queues ORDER BY name`))
		})
	}
}

func TestOpeningAnExistingQueueWritesNothing(t *testing.T) {
	w := newWorld(t)
	w.queue(w.DB, options{})
	w.begin(w.DB) // which holds the write lock
	assert.Zero(t, queuetest.Must(w.queue(w.pool(1, impatient), options{}).Len(w.ctx))(t))
}

func TestTheSchemaFileServesAsAMigration(t *testing.T) {
	w, made := newWorld(t), modernc.NewFile(t)
	for range 2 {
		w.Exec(string(queuetest.Must(os.ReadFile("internal/sqlitestore/schema.sql"))(t)))
	}
	require.NoError(t, w.queue(w.DB, options{}).Schedule(w.ctx, "a", "", 0))
	w.queue(made.DB, options{})
	assert.Equal(t, made.Rows(listSchema), w.Rows(listSchema))
	assert.Equal(t, []string{"2 2"}, w.Rows(`SELECT * FROM delayqueue_format`))
}

func TestAnUnknownFormatIsRefusedAndLeftAlone(t *testing.T) {
	const want = "the tables need format 3, but this version knows only format 2"
	w := newWorld(t)
	q := w.queue(w.DB, options{})
	require.NoError(t, q.Schedule(w.ctx, "a", "", 0))
	w.Exec(`UPDATE delayqueue_format SET version = 3, oldest_reader = 3`)
	before := w.Dump()

	assert.ErrorContains(t, w.openError(w.DB), want)
	_, err := sqlitequeue.Open[int](w.ctx, w.DB, "another", nil)
	assert.ErrorContains(t, err, want)
	assert.ErrorContains(t, q.Schedule(w.ctx, "b", "", 0), want)
	assert.ErrorContains(t, q.Run(w.ctx, queuetest.Succeed), want)
	tx := w.begin(w.DB)
	assert.ErrorContains(t, q.Tx(tx).Schedule(w.ctx, "b", "", 0), want)
	require.NoError(t, tx.Commit())
	assert.Equal(t, before, w.Dump())
}

func TestAFileThatIsNoDatabaseIsRefusedAndLeftAlone(t *testing.T) {
	w, text := newWorld(t), []byte(strings.Repeat("id,status\n", 100))
	require.NoError(t, os.WriteFile(w.Path, text, 0o600))
	assert.ErrorContains(t, w.openError(w.DB), "no SQLite database")
	assert.Equal(t, text, queuetest.Must(os.ReadFile(w.Path))(t))
}

func TestADeletedQueueDoesNotWriteIntoItsSuccessor(t *testing.T) {
	w := newWorld(t)
	q := w.queue(w.DB, options{})
	w.Exec(`DELETE FROM delayqueue_queues`)
	next := queuetest.Must(sqlitequeue.Open[string](w.ctx, w.DB, "gets the same number", nil))(t)

	assert.ErrorContains(t, q.Schedule(w.ctx, "a", "", 0), "does not have this queue")
	assert.ErrorContains(t, q.Run(w.ctx, queuetest.Succeed), "does not have this queue")
	_, err := q.Stats(w.ctx)
	assert.ErrorContains(t, err, "does not have this queue")
	w.awaitStats(next, delayqueue.Stats{})
}

func TestTxRefusesWhatIsNoTransactionOnItsDatabase(t *testing.T) {
	w := newWorld(t)
	q := w.queue(w.DB, options{})
	for want, tx := range map[string]durable.SQLTx{
		"use the database that was passed to Open": w.begin(modernc.NewFile(t).DB),
		"the transaction is nil":                   nil,
		"pass the one that BeginTx returned":       (*sql.Tx)(nil),
	} {
		assert.ErrorContains(t, q.Tx(tx).Schedule(w.ctx, "a", "", 0), want)
		_, _, err := q.Tx(tx).Get(w.ctx, "a")
		assert.ErrorContains(t, err, want)
	}
}
