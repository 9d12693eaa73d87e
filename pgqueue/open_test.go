package pgqueue_test

import (
	"context"
	"database/sql"
	"os"
	"regexp"
	"strings"
	"sync"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/delayqueue/delayqueue"
	"github.com/delayqueue/delayqueue/internal/tests/contract"
	"github.com/delayqueue/delayqueue/internal/tests/queuetest"
	"github.com/delayqueue/delayqueue/pgqueue"
)

// objects returns the names of the tables, indexes and sequences in the schema.
func (w *world) objects() []string {
	return w.Rows(`SELECT relname FROM pg_class WHERE relnamespace = current_schema()::regnamespace`)
}

func (w *world) openError(pool *pgxpool.Pool, more ...pgqueue.Option) error {
	_, err := w.OpenOn(pool, contract.QueueName, options{}, more...)
	return err
}

func TestOpenRefusesBadInputAndCreatesNothing(t *testing.T) {
	w := newWorld(t)
	pool := w.Pool()
	for _, name := range []string{"", strings.Repeat("x", 257), "a\x00", "a\n", "\xff"} {
		_, err := w.OpenOn(pool, name, options{})
		assert.ErrorContains(t, err, "pgqueue: the queue's name")
		assert.ErrorContains(t, w.openError(pool, pgqueue.WithSchema(name)), "pgqueue: the schema's name")
	}
	assert.ErrorContains(t, w.openError(pool, pgqueue.WithSchema(strings.Repeat("x", 64))), "1 to 63 bytes")
	assert.ErrorContains(t, w.openError(pool, pgqueue.WithListenConfig(nil)), "ParseConfig")
	assert.ErrorContains(t, w.openError(pool, pgqueue.WithListenConfig(new(pgx.ConnConfig))), "ParseConfig")
	_, err := w.OpenOn(pool, "test", options{Lease: -1})
	assert.ErrorContains(t, err, "Options.Lease")
	_, err = pgqueue.Open[string](w.ctx, nil, "test", nil)
	assert.ErrorContains(t, err, "the pool is nil")
	assert.Empty(t, w.objects())

	q := w.queueOn(pool, options{}, pgqueue.Option{})
	assert.ErrorContains(t, q.PgxTx(nil).Schedule(w.ctx, "a", "", 0), "pgqueue: the transaction is nil")
	assert.ErrorContains(t, q.Tx(nil).Schedule(w.ctx, "a", "", 0), "pgqueue: the transaction is nil")
	assert.ErrorContains(t, q.Tx((*sql.Tx)(nil)).Schedule(w.ctx, "a", "", 0), "pgqueue: the transaction is nil")
}

func TestProcessesThatOpenTogetherShareOneSetOfTables(t *testing.T) {
	const processes = 8
	w := newWorld(t)
	w.Exec("ALTER ROLE CURRENT_USER SET default_transaction_isolation = serializable")
	var group sync.WaitGroup
	for range processes {
		pool := w.Pool()
		group.Go(func() {
			if q, err := w.OpenOn(pool, "test", options{}); assert.NoError(t, err) {
				assert.NoError(t, q.ScheduleAt(w.ctx, "a", "", future))
			}
		})
	}
	group.Wait()
	w.awaitStats(w.queue(options{}), delayqueue.Stats{Scheduled: processes, Pending: 1, Replaced: processes - 1})
	for _, name := range w.objects() {
		assert.Regexp(t, "^delayqueue_", name)
	}
}

func TestWithSchemaTakesAnyNameAndCreatesIt(t *testing.T) {
	const name = `My "Jobs"; @ $1 'x', public`
	w := newWorld(t)
	admin := newPool(t, site.URL())
	t.Cleanup(func() {
		assert.NoError(t, site.Admin(context.Background(), "DROP SCHEMA "+pgx.Identifier{name}.Sanitize()+" CASCADE"))
	})
	q, namesake := w.queueOn(admin, options{}, pgqueue.WithSchema(name)), w.queue(options{})
	w.schedule(namesake, past, "in the other schema")
	w.schedule(q, past, "a")
	w.run(q).Expect("a")
	assert.Empty(t, w.pendingIDs(q))
}

func TestATransactionFindsTheQueueWhateverItsSearchPath(t *testing.T) {
	w := newWorld(t)
	q, tx := w.queue(options{}), w.begin(pgx.ReadCommitted)
	settings := func() (all string) {
		require.NoError(t, tx.QueryRow(w.ctx, `SELECT string_agg(setting, ' ' ORDER BY name) FROM pg_settings`).Scan(&all))
		return all
	}
	queuetest.Must(tx.Exec(w.ctx, `SET LOCAL search_path = pg_temp; CREATE TEMP TABLE delayqueue_items (decoy int) ON COMMIT DROP`))(t)
	before := settings()

	require.NoError(t, q.PgxTx(tx).Schedule(w.ctx, "a", "", 0))
	require.NoError(t, q.PgxTx(tx).Reschedule(w.ctx, "a", 0))
	assert.Equal(t, before, settings(), "the caller's settings have changed")
	require.NoError(t, tx.Commit(w.ctx))
	assert.Equal(t, []string{"a"}, w.pendingIDs(q))
}

func TestWhatADumpOrAResetLeavesOpensAsAnEmptyQueue(t *testing.T) {
	const tables = "delayqueue_format, delayqueue_queues, delayqueue_items, delayqueue_runs, delayqueue_dead, delayqueue_counts, delayqueue_receipts, delayqueue_heads, delayqueue_topics"
	for _, statement := range []string{"TRUNCATE " + tables, "DROP TABLE " + tables + " CASCADE"} {
		t.Run(statement[:4], func(t *testing.T) {
			w := newWorld(t)
			w.schedule(w.queue(options{}), past, "gone")
			w.Exec(statement)
			pool := w.Pool()
			w.useEveryStatement(pool, w.queueOn(pool, options{Lease: shortLease, Retry: oneAttempt}), "a")
		})
	}
}

func TestOpenFindsTheTablesThatTheSearchPathLeadsTo(t *testing.T) {
	w := newWorld(t)
	role := queuetest.Must(site.NewRole(w.ctx))(t)
	require.NoError(t, site.Admin(w.ctx, "GRANT "+w.Schema.Name+" TO "+role+"; ALTER ROLE "+role+` SET search_path = "$user", `+w.Schema.Name))
	w.schedule(w.queueOn(newPool(t, site.PoolURL(role)), options{}), future, "a")

	require.NoError(t, site.Admin(w.ctx, "CREATE SCHEMA AUTHORIZATION "+role))
	assert.Equal(t, []string{"a"}, w.pendingIDs(w.queueOn(newPool(t, site.PoolURL(role)), options{})))
}

func TestRunWarnsIfCommitsAreNotSynced(t *testing.T) {
	w := newWorld(t)
	w.run(w.queueOn(newPool(t, site.DirectURL(w.Schema.Name)+"&synchronous_commit=off"), options{}))
	w.log.Await(t, "synchronous_commit is off")
}

func TestAStatementTimeoutIsReportedAsTheServersError(t *testing.T) {
	w := newWorld(t)
	q := w.queue(options{})
	w.Exec(`CREATE FUNCTION hang() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN PERFORM pg_sleep(1000); END';
		CREATE TRIGGER slow BEFORE INSERT ON delayqueue_items EXECUTE FUNCTION hang()`)
	pool := newPool(t, site.DirectURL(w.Schema.Name))
	impatient := w.queueOn(pool, options{})
	w.Exec("ALTER ROLE CURRENT_USER SET statement_timeout = 100")
	pool.Reset()

	ctx, cancel := context.WithTimeout(w.ctx, queuetest.Patience)
	defer cancel()
	assert.ErrorContains(t, impatient.Schedule(ctx, "a", "", 0), "statement timeout")
	assert.Empty(t, w.pendingIDs(q))
}

func TestOpenNeedsASchema(t *testing.T) {
	w := newWorld(t)
	w.Exec("ALTER ROLE CURRENT_USER SET search_path = missing")
	assert.ErrorContains(t, w.openError(newPool(t, site.DirectURL(w.Schema.Name))), "pass WithSchema")
}

// documentedGrants returns the statements of the docs, for this schema and role.
func documentedGrants(t *testing.T, schema, role string) string {
	grants := regexp.MustCompile("(?s)```sql\n(GRANT.*?)```").FindSubmatch(queuetest.Must(os.ReadFile("../docs/storage.md"))(t))
	require.NotNil(t, grants)
	return strings.NewReplacer("SCHEMA shop", "SCHEMA "+schema, "TO app", "TO "+role).Replace(string(grants[1]))
}

func TestAMissingRightIsNamed(t *testing.T) {
	w := newWorld(t)
	role := queuetest.Must(site.NewRole(w.ctx))(t)
	pool, schema := newPool(t, site.PoolURL(role)), pgqueue.WithSchema(w.Schema.Name)
	assert.Regexp(t, "^pgqueue: the role lacks a right.*cannot create the tables.*0001_", w.openError(pool, schema))

	w.queue(options{})
	assert.Regexp(t, "^pgqueue: the role lacks a right.*schema "+w.Schema.Name, w.openError(pool, schema))

	w.Exec(documentedGrants(t, w.Schema.Name, role) + "REVOKE UPDATE ON delayqueue_items FROM " + role)
	q := w.queueOn(pool, options{}, schema)
	assert.Regexp(t, "^pgqueue: the role lacks a right.*delayqueue_items", q.Reschedule(w.ctx, "a", 0))
	assert.Regexp(t, "^pgqueue: the role lacks a right.*delayqueue_items", q.Run(w.ctx, queuetest.Succeed))
}

func TestAReadOnlyServerIsNamedAndCanBeRead(t *testing.T) {
	const readOnly = "^pgqueue: the server or the transaction is read-only"
	w, empty := newWorld(t), newSchema(t)
	w.schedule(w.queue(options{}), past, "a")
	standby := queuetest.Must(site.LaunchStandby("max_connections=500"))(t)
	t.Cleanup(func() { assert.NoError(t, standby.Stop()) })

	_, err := pgqueue.Open[string](w.ctx, newPool(t, standby.URLFor(empty.Name, "postgres")), "test", nil)
	assert.Regexp(t, readOnly, err)
	q := w.queueOn(newPool(t, standby.URLFor(w.Schema.Name, "postgres")), options{})
	assert.Regexp(t, readOnly, q.Schedule(w.ctx, "b", "", 0))
	assert.Regexp(t, readOnly, q.Run(w.ctx, queuetest.Succeed))
	assert.Equal(t, []string{"a"}, w.pendingIDs(q))
	w.awaitStats(q, delayqueue.Stats{Scheduled: 1, Pending: 1})
}

func TestAnUnknownFormatIsRefused(t *testing.T) {
	const unknown = "^pgqueue: unknown storage format; upgrade pgqueue.*need storage format 3"
	w := newWorld(t)
	q := w.queue(options{})
	w.schedule(q, future, "a")
	ended := inBackground(func() error { return q.Run(w.ctx, queuetest.Succeed) })
	require.NoError(t, q.WaitIdle(w.ctx))
	w.Exec(`UPDATE delayqueue_format SET version = 3, oldest_reader = 3`)
	before := w.Dump()

	assert.Regexp(t, unknown, w.openError(w.Pool()))
	assert.Regexp(t, unknown, q.Schedule(w.ctx, "b", "", 0))
	_, err := q.Clear(w.ctx)
	assert.Regexp(t, unknown, err)
	assert.Regexp(t, unknown, q.PgxTx(w.begin(pgx.ReadCommitted)).Schedule(w.ctx, "b", "", 0))
	assert.Regexp(t, unknown, q.WaitIdle(w.ctx))
	assert.Regexp(t, unknown, queuetest.Receive(t, ended))
	assert.Equal(t, before, w.Dump())
}

func TestAClosedPoolEndsRunAndFailsEveryCall(t *testing.T) {
	w := newWorld(t)
	pool := w.Pool()
	q := w.queueOn(pool, options{})
	pool.Close()
	assert.ErrorContains(t, q.Run(w.ctx, queuetest.Succeed), "pgqueue: the pool is closed")
	for name, call := range contract.EveryCall(w.ctx, q, "1") {
		assert.ErrorContains(t, call(), "pgqueue: the pool is closed", name)
	}
}
