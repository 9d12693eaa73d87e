package pgqueue_test

import (
	"errors"
	"io/fs"
	"os"
	"regexp"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/delayqueue/delayqueue"
	"github.com/delayqueue/delayqueue/internal/tests/contract"
	"github.com/delayqueue/delayqueue/internal/tests/pgtest"
	"github.com/delayqueue/delayqueue/internal/tests/queuetest"
	"github.com/delayqueue/delayqueue/pgqueue"
)

func pastPlus(seconds time.Duration) time.Time {
	return past.Add(seconds*time.Second + time.Microsecond)
}

const fixtureLetterKey = "9"

// fixtureItems are those that start, in this order, once the leases are taken back.
var fixtureItems = []item{
	{ID: "high", Value: "h", DueAt: pastPlus(20), Topic: "mail", Priority: delayqueue.PriorityHigh, Timeout: time.Hour + 1, Attempt: 1},
	{ID: "live", Value: "l", DueAt: pastPlus(1), Timeout: time.Minute, Attempt: 2},
	{ID: "replaced", Value: "successor", DueAt: pastPlus(2), Attempt: 1},
	{ID: "z\x00\xff", Value: "first of a tie", DueAt: pastPlus(3), Topic: "\xfe", Attempt: 1},
	{ID: "a", Value: "second of a tie", DueAt: pastPlus(3), Attempt: 1},
	{ID: "settled", Value: "retry", DueAt: pastPlus(61), Attempt: 2},
	{ID: "low", Value: "w", DueAt: pastPlus(0), Priority: delayqueue.PriorityLow, Attempt: 1},
}

// database is a whole database of one test, whose schema shop is first on the search path.
type database struct {
	*world
	url string
	own queuetest.Database // as the superuser
}

func (w *world) newDatabase() database {
	url := site.URLFor(pgtest.Superuser, queuetest.Must(site.NewDatabase())(w.T)) + "&search_path=shop"
	return database{w, url, queuetest.NewDatabase(w.T, queuetest.OpenDB(w.T, "pgx", url))}
}

// The fixture is a pg_dump of a paused queue whose consumer has died, with a run in
// each state, beside another queue. Users have such databases, functions included,
// so never make it anew: a new format gets a new file.
func (w *world) newFormat1() database { return w.restore("testdata/format1.sql") }

func (w *world) restore(dump string) database {
	db := w.newDatabase()
	queuetest.Must(newPool(w.T, db.url).Exec(w.ctx, string(queuetest.Must(os.ReadFile(dump))(w.T))))(w.T)
	return db
}

func (db database) open(name string, more ...pgqueue.Option) (*queue, error) {
	opts := db.withDefaults(options{Concurrency: 1, MaxLostLeases: 2, OnDead: func(item, error) {}})
	return pgqueue.Open(db.ctx, newPool(db.T, db.url), name, opts, append(more, pgqueue.WithSchema("shop"))...)
}

// structure describes the tables, indexes and functions.
func (db database) structure() []string {
	return db.own.Rows(`
		SELECT concat_ws(' ', table_name, column_name, udt_name, is_nullable, column_default) FROM information_schema.columns WHERE table_schema = 'shop'
		UNION ALL SELECT indexdef FROM pg_indexes WHERE schemaname = 'shop'
		UNION ALL SELECT relname || reloptions::text FROM pg_class WHERE relnamespace = 'shop'::regnamespace
		UNION ALL SELECT proname FROM pg_proc WHERE pronamespace = 'shop'::regnamespace ORDER BY 1`)
}

// assertDrains checks everything that the fixture holds.
func (db database) assertDrains(more ...pgqueue.Option) {
	w, t := db.world, db.T
	open := func(name string) *queue { return queuetest.Must(db.open(name, more...))(t) }
	q := open("test")
	assert.True(t, queuetest.Must(q.Paused(w.ctx))(t))
	w.awaitStats(q, delayqueue.Stats{Scheduled: 14, Pending: 7, Running: 5, Overrun: 1, Succeeded: 1, Dead: 1, Failed: 2, Retried: 1})
	letter := queuetest.Must(q.RecentDead(w.ctx, 1))(t)[0]
	assert.Equal(t, "it failed\x00\xff", letter.Error)
	assert.Equal(t, pastPlus(60), letter.At.UTC())
	assert.Equal(t, fixtureLetterKey, letter.Key)

	s := w.run(q)
	w.awaitStats(q, delayqueue.Stats{Scheduled: 14, Pending: 9, Succeeded: 1, Replaced: 1, Canceled: 2, Dead: 1, Failed: 2, Retried: 1})
	require.NoError(t, q.Resume(w.ctx))
	for _, want := range fixtureItems {
		call := s.Expect(want.ID)
		assert.Equal(t, []item{want}, queuetest.InUTC(call.Item))
		call.End(nil)
	}
	require.NoError(t, q.Requeue(w.ctx, letter.Key))
	s.Expect("dead").End(nil)
	require.NoError(t, q.Reschedule(w.ctx, "distant", 0))
	s.Expect("distant").End(nil)
	w.awaitStats(q, delayqueue.Stats{Scheduled: 15, Succeeded: 10, Replaced: 1, Canceled: 2, Dead: 2, Failed: 2, Retried: 1})
	assert.Equal(t, "lost once", queuetest.Must(q.RecentDead(w.ctx, 1))(t)[0].Item.ID)

	assert.Equal(t, "of another queue", w.run(open("other")).Expect("a").Value)
}

func TestFormat2OpensAndDrains(t *testing.T) {
	db := newWorld(t).restore("testdata/format2.sql")
	contract.AssertDrainsFormat2(t, func(opts options) (contract.Queue, error) {
		return pgqueue.Open(db.ctx, newPool(t, db.url), "test", &opts, pgqueue.WithSchema("shop"))
	})
}

func TestSixReplicasUpgradeFormat1AtOnce(t *testing.T) {
	w := newWorld(t)
	db, fresh := w.newFormat1(), w.newDatabase()
	db.own.Exec(`DO 'BEGIN EXECUTE format(''ALTER DATABASE %I SET default_transaction_isolation = serializable'', current_database()); END'`)
	var replicas sync.WaitGroup
	for range 6 {
		replicas.Go(func() {
			if q, err := db.open("test"); assert.NoError(t, err) {
				n, err := q.Len(w.ctx)
				assert.NoError(t, err)
				assert.Equal(t, 7, n)
			}
		})
	}
	replicas.Wait()
	queuetest.Must(fresh.open("test"))(t)
	assert.Equal(t, fresh.structure(), db.structure())
	assert.Empty(t, db.own.Rows(`SELECT proname FROM pg_proc WHERE proname LIKE 'delayqueue%'`))
	db.assertDrains()
}

// migrations returns the text of each file.
func migrations(t *testing.T) (texts []string) {
	for _, name := range queuetest.Must(fs.Glob(pgqueue.Migrations, "*.sql"))(t) {
		texts = append(texts, string(queuetest.Must(fs.ReadFile(pgqueue.Migrations, name))(t)))
	}
	return texts
}

// psql runs a script as an operator would, each statement in a transaction of its own.
func psql(t *testing.T, url, script string) {
	file := queuetest.Must(os.CreateTemp(site.Dir(), "*.sql"))(t)
	_, err := file.WriteString(script)
	require.NoError(t, errors.Join(err, file.Chmod(0o644), file.Close()))
	url = strings.Replace(url, "&search_path=", "&options=-csearch_path%3D", 1)
	queuetest.Must(site.Run("psql", "--no-psqlrc", "--set", "ON_ERROR_STOP=1", "--dbname", url, "--file", file.Name()))(t)
}

func TestWithoutMigrationOpenChangesNothingAndPsqlUpgrades(t *testing.T) {
	w := newWorld(t)
	db, empty := w.newFormat1(), w.newDatabase()
	_, err := empty.open("test", pgqueue.WithoutMigration())
	assert.Regexp(t, `run 0001_\S+ and 0002_\S+ from pgqueue.Migrations in the schema "shop"`, err)
	assert.Empty(t, empty.own.Rows(`SELECT FROM pg_namespace WHERE nspname = 'shop'`))
	before := db.structure()
	_, err = db.open("test", pgqueue.WithoutMigration())
	assert.Regexp(t, `run 0002_\S+ from`, err)
	assert.Equal(t, before, db.structure())

	psql(t, db.url, strings.Join(migrations(t), ""))
	db.assertDrains(pgqueue.WithoutMigration())
}

func TestOpenFinishesAMigrationThatStoppedAfterAnyStatement(t *testing.T) {
	w := newWorld(t)
	db, fresh := w.newFormat1(), w.newDatabase()
	queuetest.Must(fresh.open("test"))(t)
	statements := regexp.MustCompile(`(?sm).*?^[^-\n]*;.*?$`).FindAllString(migrations(t)[1], -1)
	require.Greater(t, len(statements), 10)
	for i := range statements[:len(statements)-1] {
		db.own.Exec(strings.Join(statements[:i+1], ""))
		_, err := db.open("test", pgqueue.WithoutMigration())
		require.ErrorContains(t, err, "0002_")
	}
	db.assertDrains()
	assert.Equal(t, fresh.structure(), db.structure())
}

func TestTheFilesDoNoHarmAfterOpen(t *testing.T) {
	db := newWorld(t).newFormat1()
	queuetest.Must(db.open("test"))(t)
	before := db.structure()
	psql(t, db.url, strings.Join(migrations(t), ""))
	assert.Equal(t, before, db.structure())
	assert.Equal(t, []string{"2 2"}, db.own.Rows(`TABLE delayqueue_format`))
	db.assertDrains(pgqueue.WithoutMigration())
}

func TestFormat1WithoutRowsOpensAsAnEmptyQueue(t *testing.T) {
	db := newWorld(t).newFormat1()
	db.own.Exec(`TRUNCATE delayqueue_format, delayqueue_queues, delayqueue_items, delayqueue_runs, delayqueue_dead, delayqueue_counts`)
	q := queuetest.Must(db.open("test"))(t)
	db.schedule(q, past, "a")
	db.run(q).Expect("a")
}

func TestARoleThatCannotUpgradeIsToldWhichFilesToRun(t *testing.T) {
	w := newWorld(t)
	db, role := w.newFormat1(), queuetest.Must(site.NewRole(w.ctx))(t)
	db.own.Exec("GRANT USAGE ON SCHEMA shop TO " + role + "; GRANT ALL ON ALL TABLES IN SCHEMA shop TO " + role)
	app := database{w, strings.Replace(db.url, pgtest.Superuser+"@", role+"@", 1), db.own}
	_, err := app.open("test")
	assert.Regexp(t, `^pgqueue: the role lacks a right.*run 0002_\S+ from pgqueue.Migrations`, err)

	db.own.Exec(migrations(t)[1] + "REVOKE ALL ON ALL TABLES IN SCHEMA shop FROM " + role + ";" + documentedGrants(t, "shop", role))
	app.assertDrains()
}

func TestTheFilesAndTheDocumentedGrantsAreEnough(t *testing.T) {
	w := newWorld(t)
	role := queuetest.Must(site.NewRole(w.ctx))(t)
	w.Exec(strings.Join(migrations(t), "") + documentedGrants(t, w.Schema.Name, role))

	pool := newPool(t, site.PoolURL(role))
	q := w.queueOn(pool, options{Lease: shortLease, Retry: oneAttempt, MaxDead: 1, MaxPending: 9}, pgqueue.WithSchema(w.Schema.Name))
	w.useEveryStatement(pool, q, "a")
	w.Exec(`ALTER SEQUENCE delayqueue_seq RESTART`)
	w.schedule(q, future, "moves the sequence")
}

func TestALaterFormatThatSuitsThisReleaseIsUsedAsItIs(t *testing.T) {
	w := newWorld(t)
	w.queue(options{})
	w.Exec(`UPDATE delayqueue_format SET version = 3; ALTER TABLE delayqueue_items ADD more text; ALTER TABLE delayqueue_runs ADD more text`)
	pool := w.Pool()
	w.useEveryStatement(pool, w.queueOn(pool, options{Lease: shortLease, Retry: oneAttempt}), "a")
	assert.Equal(t, []string{"3 2"}, w.Rows(`TABLE delayqueue_format`))

	w.Exec(`TRUNCATE delayqueue_format; ALTER TABLE delayqueue_format ALTER oldest_reader SET DEFAULT 3`)
	assert.ErrorContains(t, w.openError(pool), "need storage format 3", "a dump without rows")
}

// BenchmarkUpgrade times Open on format 1 with a million items, each with a topic.
func BenchmarkUpgrade(b *testing.B) {
	for range b.N {
		b.StopTimer()
		name, err := site.NewDatabase()
		require.NoError(b, err)
		pool, err := pgxpool.New(b.Context(), site.URLFor(pgtest.Superuser, name))
		require.NoError(b, err)
		b.Cleanup(pool.Close)
		fixture, err := os.ReadFile("testdata/format1.sql")
		require.NoError(b, err)
		_, err = pool.Exec(b.Context(), string(fixture)+`;
			INSERT INTO shop.delayqueue_items (queue, id, due_at, seq, priority, attempt, timeout_ns, lost_leases, topic, value)
			SELECT 'test', int4send(n), n, n, 0, 1, 0, 0, int4send(n % 1000), repeat('v', 100)::bytea FROM generate_series(1, 1000000) n`)
		require.NoError(b, err)

		b.StartTimer()
		_, err = pgqueue.Open[string](b.Context(), pool, "test", nil, pgqueue.WithSchema("shop"))
		require.NoError(b, err)
	}
}
