package pgqueue_test

import (
	"cmp"
	"context"
	"log/slog"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/delayqueue/delayqueue"
	"github.com/delayqueue/delayqueue/durable"
	"github.com/delayqueue/delayqueue/internal/tests/contract"
	"github.com/delayqueue/delayqueue/internal/tests/queuetest"
	"github.com/delayqueue/delayqueue/pgqueue"
)

type (
	item    = delayqueue.Item[string]
	options = durable.Options[string]
	queue   = pgqueue.Queue[string]
)

// shortLease is renewed while a test waits, and outlasts any stall of a busy machine.
const shortLease = 4 * time.Second

var (
	past, future = queuetest.Past, queuetest.Future

	oneAttempt = delayqueue.RetryPolicy{MaxAttempts: 1}

	isolationLevels = []pgx.TxIsoLevel{pgx.ReadCommitted, pgx.RepeatableRead, pgx.Serializable}
)

// world is one test's schema, and the log of all its processes.
type world struct {
	*testing.T
	testSchema
	ctx context.Context
	log *queuetest.Log
}

func newWorld(t *testing.T) *world {
	t.Parallel()
	ctx, cancel := context.WithTimeout(t.Context(), 2*queuetest.Patience)
	t.Cleanup(cancel)
	return &world{T: t, testSchema: newSchema(t), ctx: ctx, log: new(queuetest.Log)}
}

// queue stands for one process. It polls only if the test asks for that, so a lost wake-up shows.
func (w *world) queue(opts options) *queue { return w.queueOn(w.Pool(), opts) }

func (w *world) queueOn(pool *pgxpool.Pool, opts options, more ...pgqueue.Option) *queue {
	w.Helper()
	q := queuetest.Must(w.OpenOn(pool, contract.QueueName, *w.withDefaults(opts), more...))(w.T)
	w.Cleanup(func() { assert.NoError(w, q.Close()) })
	return q
}

func (w *world) withDefaults(opts options) *options {
	opts.PollInterval = cmp.Or(opts.PollInterval, time.Hour)
	opts.Logger = slog.New(slog.NewTextHandler(w.log, nil))
	return &opts
}

// run starts a consumer whose handler the test plays.
func (w *world) run(q *queue) *queuetest.Stage {
	stage := queuetest.NewStage(w.T)
	queuetest.Run(w.T, q, stage.Handle)
	return stage
}

// begin starts a caller's transaction and takes its snapshot.
func (w *world) begin(level pgx.TxIsoLevel) pgx.Tx {
	w.Helper()
	tx := queuetest.Must(w.Pool().BeginTx(w.ctx, pgx.TxOptions{IsoLevel: level}))(w.T)
	w.Cleanup(func() { _ = tx.Rollback(context.Background()) }) // it fails after a commit
	queuetest.Must(tx.Exec(w.ctx, "SELECT 1"))(w.T)
	return tx
}

// hold returns an open transaction that has canceled these ids.
func (w *world) hold(q *queue, ids ...string) pgx.Tx {
	w.Helper()
	tx := w.begin(pgx.ReadCommitted)
	for _, id := range ids {
		queuetest.Must(q.PgxTx(tx).Cancel(w.ctx, id))(w.T)
	}
	return tx
}

func (w *world) schedule(q *queue, at time.Time, ids ...string) {
	w.Helper()
	for _, id := range ids {
		require.NoError(w, q.ScheduleAt(w.ctx, id, "", at))
	}
}

func (w *world) pendingIDs(q *queue) []string {
	w.Helper()
	return queuetest.IDs(queuetest.Collect(w.T, q.Pending(w.ctx)))
}

func (w *world) awaitStats(q *queue, want delayqueue.Stats) {
	w.Helper()
	queuetest.AwaitStats(w.T, q.Stats, want)
}

func (w *world) await(what string, condition func() bool) {
	w.Helper()
	queuetest.Await(w.T, what, condition)
}

// awaitRenewal is for a queue with one run.
func (w *world) awaitRenewal() {
	w.Helper()
	leaseEnd := func() string { return w.Rows(`SELECT lease_ends_at FROM delayqueue_runs`)[0] }
	first := leaseEnd()
	w.await("the lease is renewed", func() bool { return leaseEnd() != first })
}

// awaitLockWait returns once a connection of the test waits for this kind of lock.
func (w *world) awaitLockWait(kind string) {
	w.Helper()
	w.await("it waits for a lock", func() bool {
		return len(w.Rows(`SELECT FROM pg_stat_activity WHERE usename = current_user AND wait_event = $1`, kind)) > 0
	})
}

// inBackground starts a call that is expected to wait.
func inBackground(call func() error) <-chan error {
	result := make(chan error, 1)
	go func() { result <- call() }()
	return result
}

// callCounter counts how often a pool has run any of some of the store's statements.
type callCounter struct {
	statements []string
	atomic.Int64
}

func exchangeCounter() *callCounter { return &callCounter{statements: []string{"claim", "cycle"}} }

func (c *callCounter) watch(config *pgxpool.Config) { config.ConnConfig.Tracer = c }

// awaitMore returns once n calls have ended that began after this one.
func (c *callCounter) awaitMore(t *testing.T, n int64) {
	t.Helper()
	want := c.Load() + n + 1
	queuetest.Await(t, "more calls", func() bool { return c.Load() >= want })
}

func (c *callCounter) TraceBatchQuery(_ context.Context, _ *pgx.Conn, data pgx.TraceBatchQueryData) {
	for _, statement := range c.statements {
		if strings.HasPrefix(data.SQL, label(statement)) {
			c.Add(1)
		}
	}
}

func (*callCounter) TraceBatchStart(ctx context.Context, _ *pgx.Conn, _ pgx.TraceBatchStartData) context.Context {
	return ctx
}

func (*callCounter) TraceQueryStart(ctx context.Context, _ *pgx.Conn, _ pgx.TraceQueryStartData) context.Context {
	return ctx
}

func (*callCounter) TraceBatchEnd(context.Context, *pgx.Conn, pgx.TraceBatchEndData) {}
func (*callCounter) TraceQueryEnd(context.Context, *pgx.Conn, pgx.TraceQueryEndData) {}

// label is how the text of one of the store's statements begins.
func label(statement string) string { return "/* delayqueue: " + statement + " */" }
