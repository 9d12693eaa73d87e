package sqlitequeue_test

import (
	"context"
	"database/sql"
	"errors"
	"os"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/delayqueue/delayqueue"
	"github.com/delayqueue/delayqueue/internal/tests/contract"
	"github.com/delayqueue/delayqueue/internal/tests/queuetest"
	"github.com/delayqueue/delayqueue/internal/tests/sqlitetest"
	"github.com/delayqueue/delayqueue/sqlitequeue"
)

func fixtureTime(seconds time.Duration) time.Time {
	return time.Date(2026, 1, 1, 0, 0, 0, 123456000, time.UTC).Add(seconds * time.Second)
}

// stored has the fixture's items that come out again. It also has runs that are
// canceled, replaced, completed, and on their third lease.
var stored = struct{ low, running, successor, first, second, high, retry, distant, dead item }{
	low:       item{ID: "low", Value: "low value", DueAt: fixtureTime(0), Priority: delayqueue.PriorityLow, Attempt: 1},
	running:   item{ID: "running", Value: "running value", DueAt: fixtureTime(3), Timeout: time.Hour, Attempt: 1},
	successor: item{ID: "replaced", Value: "successor", DueAt: fixtureTime(6), Attempt: 1},
	first:     item{ID: "z\x00\xff", Value: "first of a tie", DueAt: fixtureTime(9), Topic: "\xfe", Attempt: 1},
	second:    item{ID: "a", Value: "second of a tie", DueAt: fixtureTime(9), Attempt: 2},
	high:      item{ID: "high", Value: "high value", DueAt: fixtureTime(10), Topic: "mail", Priority: delayqueue.PriorityHigh, Timeout: time.Hour + 1, Attempt: 1},
	retry:     item{ID: "in hooks", Value: "in hooks value", DueAt: fixtureTime(61), Attempt: 2},
	distant:   item{ID: "future", Value: "future value", DueAt: time.Date(2120, 1, 1, 0, 0, 0, 0, time.UTC), Attempt: 1},
	dead:      item{ID: "dead", Value: "dead value", DueAt: fixtureTime(1), Topic: "mail", Priority: delayqueue.PriorityHigh, Timeout: time.Minute, Attempt: 3},
}

// The fixture has a paused queue whose consumer has died, beside another queue
// and a table of the user's. Users have such files, so never make it anew: a new
// format gets a new file.
func newFormat1(t *testing.T) *world {
	w := newWorld(t)
	require.NoError(t, os.WriteFile(w.Path, queuetest.Must(os.ReadFile("testdata/format1.sqlite"))(t), 0o600))
	return w
}

// structure describes the queue's tables and indexes.
func (w *world) structure() []string {
	return w.Rows(`
		SELECT tables.name, columns.* FROM sqlite_schema tables, pragma_table_info(tables.name) columns WHERE tables.name GLOB 'delayqueue_*'
		UNION ALL SELECT name, 0, replace(sql, 'IF NOT EXISTS ', ''), 0, 0, 0, 0 FROM sqlite_schema WHERE type = 'index' AND name GLOB 'delayqueue_*'
		ORDER BY 1, 2`)
}

// assertDrains checks everything that the fixture holds.
func (w *world) assertDrains() {
	t, s, keys := w.T, queuetest.NewStage(w.T), w.Rows(`SELECT key FROM delayqueue_dead`)
	q := w.queue(w.DB, options{Concurrency: 1, MaxLostLeases: 3})

	w.awaitStats(q, delayqueue.Stats{Pending: 7, Running: 4, Overrun: 1, Scheduled: 13, Succeeded: 1, Dead: 1, Failed: 2, Retried: 1})
	assert.Equal(t,
		[]item{stored.low, stored.successor, stored.first, stored.second, stored.high, stored.retry, stored.distant},
		queuetest.InUTC(queuetest.Collect(t, q.Pending(w.ctx))...))
	assert.Equal(t, fixtureTime(60), queuetest.Must(q.Running(w.ctx))(t)[0].StartedAt.UTC())
	letter := queuetest.Collect(t, q.Dead(w.ctx))[0]
	assert.Equal(t, []item{stored.dead}, queuetest.InUTC(letter.Item))
	assert.Equal(t, "it failed\x00\xff", letter.Error)
	assert.Equal(t, keys, []string{letter.Key})
	assert.Equal(t, fixtureTime(60), letter.At.UTC())

	w.run(q, s.Handle) // which takes back the leases, and starts nothing
	totals := delayqueue.Stats{Pending: 9, Scheduled: 13, Succeeded: 1, Replaced: 1, Canceled: 1, Dead: 1, Failed: 2, Retried: 1}
	w.awaitStats(q, totals)

	require.NoError(t, q.Resume(w.ctx))
	for _, want := range []item{stored.high, stored.running, stored.successor, stored.first, stored.second, stored.retry, stored.low} {
		call := s.Expect(want.ID)
		assert.Equal(t, []item{want}, queuetest.InUTC(call.Item))
		call.End(nil)
	}
	require.NoError(t, q.Requeue(w.ctx, letter.Key))
	s.Expect("dead").End(nil)
	require.NoError(t, q.Reschedule(w.ctx, "future", 0))
	s.Expect("future").End(nil)
	totals.Pending, totals.Scheduled, totals.Succeeded, totals.Dead = 0, 14, 10, 2
	w.awaitStats(q, totals)
	assert.Equal(t, "lost twice", queuetest.Collect(t, q.Dead(w.ctx))[0].Item.ID)

	other := queuetest.Must(sqlitequeue.Open[string](w.ctx, w.DB, "other", nil))(t)
	w.run(other, s.Handle)
	assert.Equal(t, "of another queue", s.Expect("a").Value)
	assert.Equal(t, []string{"41 unpaid"}, w.Rows(`SELECT * FROM orders`))
}

func TestFormat2OpensAndDrains(t *testing.T) {
	w := newWorld(t)
	require.NoError(t, os.WriteFile(w.Path, queuetest.Must(os.ReadFile("testdata/format2.sqlite"))(t), 0o600))
	contract.AssertDrainsFormat2(t, func(opts options) (contract.Queue, error) {
		return sqlitequeue.Open(w.ctx, w.DB, sqlitetest.Name, &opts)
	})
}

func TestSixReplicasUpgradeFormat1AtOnce(t *testing.T) {
	t.Parallel()
	for name, dsn := range map[string]func(string) string{"immediate": usual, "deferred": deferred} {
		t.Run(name, func(t *testing.T) {
			w := newFormat1(t)
			var replicas sync.WaitGroup
			for range 6 {
				db := w.pool(1, dsn)
				replicas.Go(func() {
					_, err := sqlitequeue.Open[string](w.ctx, db, sqlitetest.Name, nil)
					assert.NoError(t, err)
				})
			}
			replicas.Wait()

			fresh := &world{t, modernc.NewFile(t), w.ctx, w.log}
			fresh.queue(fresh.DB, options{})
			assert.Equal(t, fresh.structure(), w.structure())
			assert.Equal(t, []string{"2 2"}, w.Rows(`SELECT * FROM delayqueue_format`))
			w.assertDrains()
		})
	}
}

func TestOpenOutwaitsTheBusyTimeoutForAnUpgrade(t *testing.T) {
	w := newFormat1(t)
	upgrader, db := w.begin(w.DB), w.pool(1, impatient)
	ctx, cancel := context.WithTimeout(w.ctx, 3*time.Second) // Open otherwise gives up after a second
	defer cancel()
	_, err := sqlitequeue.Open[string](ctx, db, sqlitetest.Name, nil)
	assert.ErrorIs(t, err, context.DeadlineExceeded)
	require.NoError(t, upgrader.Rollback())
	w.assertDrains()
}

func TestTheSchemaFileLeavesFormat1ForOpenToUpgrade(t *testing.T) {
	w := newFormat1(t)
	w.Exec(string(queuetest.Must(os.ReadFile("internal/sqlitestore/schema.sql"))(t)))
	assert.Equal(t, []string{"1"}, w.Rows(`SELECT * FROM delayqueue_format`))
	w.assertDrains()
}

func TestFormat1WithoutRowsOpensAsAnEmptyQueue(t *testing.T) {
	w := newFormat1(t)
	w.Exec(`DELETE FROM delayqueue_format; DELETE FROM delayqueue_queues; DELETE FROM delayqueue_pending; DELETE FROM delayqueue_claims`)
	require.NoError(t, w.queue(w.DB, options{}).Schedule(w.ctx, "a", "", 0))
	assert.Equal(t, []string{"2 2"}, w.Rows(`SELECT * FROM delayqueue_format`))
}

func TestALaterFormatThatSuitsThisReleaseIsUsedAsItIs(t *testing.T) {
	w := newFormat1(t)
	w.queue(w.DB, options{})
	w.Exec(`UPDATE delayqueue_format SET version = 3; ALTER TABLE delayqueue_pending ADD more TEXT; ALTER TABLE delayqueue_claims ADD more TEXT`)
	queuetest.Must(sqlitequeue.Open[string](w.ctx, w.DB, "new", nil))(t)
	w.assertDrains()
	assert.Equal(t, []string{"3 2"}, w.Rows(`SELECT * FROM delayqueue_format`))
}

// BenchmarkUpgrade times Open on format 1 with a million items, each with a topic.
func BenchmarkUpgrade(b *testing.B) {
	for range b.N {
		b.StopTimer()
		path := filepath.Join(b.TempDir(), "shop.db")
		fixture, err := os.ReadFile("testdata/format1.sqlite")
		require.NoError(b, errors.Join(err, os.WriteFile(path, fixture, 0o600)))
		db, err := sql.Open("sqlite", sqlitequeue.DSN(path))
		require.NoError(b, err)
		_, err = db.Exec(`
			WITH RECURSIVE numbers (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM numbers LIMIT 1000000)
			INSERT INTO delayqueue_pending SELECT 1, CAST(n AS BLOB), 1, n, n, 0, 1, 0, 0, CAST(n % 1000 AS BLOB), zeroblob(100) FROM numbers`)
		require.NoError(b, err)

		b.StartTimer()
		_, err = sqlitequeue.Open[string](b.Context(), db, sqlitetest.Name, nil)
		b.StopTimer()
		require.NoError(b, errors.Join(err, db.Close()))
	}
}
