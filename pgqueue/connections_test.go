package pgqueue_test

import (
	"context"
	"strconv"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/delayqueue/delayqueue"
	"github.com/delayqueue/delayqueue/internal/tests/queuetest"
	"github.com/delayqueue/delayqueue/pgqueue"
)

// connections returns the latest statement of each connection with this application_name.
func (w *world) connections(application string) []string {
	return w.Rows(`SELECT query FROM pg_stat_activity WHERE usename = current_user AND application_name = $1`, application)
}

func (w *world) awaitListening() {
	w.await("a connection listens", func() bool {
		return len(w.Rows(`SELECT FROM pg_stat_activity WHERE usename = current_user AND state = 'idle' AND query LIKE 'LISTEN %'`)) > 0
	})
}

// awaitListener returns once a consumer listens, and has looked for what came before.
func (w *world) awaitListener(q *queue) {
	w.awaitListening()
	require.NoError(w, q.WaitIdle(w.ctx))
}

func TestRunMakesItsOwnConnectionsAsThePoolWouldAndClosesThem(t *testing.T) {
	w := newWorld(t)
	pool := newPool(t, site.DirectURL("no such role"), func(c *pgxpool.Config) {
		c.MaxConns = 1
		c.BeforeConnect = func(_ context.Context, c *pgx.ConnConfig) error { c.User = w.Schema.Name; return nil }
		c.AfterConnect = func(ctx context.Context, conn *pgx.Conn) error {
			_, err := conn.Exec(ctx, "SET application_name = hooked")
			return err
		}
	})
	q := queuetest.Must(pgqueue.Open(w.ctx, pool, "test", &options{Lease: shortLease}))(t)
	ended, end := context.WithCancel(w.ctx)
	end()
	require.NoError(t, q.Run(ended, queuetest.Succeed), "this Run must keep nothing open either")
	w.schedule(q, past, "a")
	w.run(q)
	w.await("it listens and renews", func() bool { return len(w.connections("hooked")) >= 3 })

	require.NoError(t, q.Close())
	require.NoError(t, pool.Ping(w.ctx))
	w.await("only the pool's is left", func() bool { return len(w.connections("hooked")) == 1 })
}

func TestSevenQueuesOnAPoolHoldTheConnectionsOfOne(t *testing.T) {
	w := newWorld(t)
	pool := newPool(t, site.DirectURL(w.Schema.Name)+"&application_name=shared", func(c *pgxpool.Config) { c.MaxConns = 1 })
	queues, stage := make([]*queue, 7), queuetest.NewStage(t)
	for i := range queues {
		queues[i] = queuetest.Must(pgqueue.Open(w.ctx, pool, strconv.Itoa(i), w.withDefaults(options{Lease: shortLease})))(t)
		queuetest.Run(t, queues[i], stage.Handle)
	}
	wakeEach := func(id string, queues []*queue) {
		for _, q := range queues {
			w.schedule(q, past, id)
			for queuetest.Receive(t, stage.Calls).ID != id { //nolint:revive // an earlier item comes again if its short lease was lost
			}
		}
	}
	wakeEach("a", queues)
	w.await("all have renewed", func() bool {
		return len(w.Rows(`SELECT FROM delayqueue_runs WHERE lease_ends_at > started_at + $1`, shortLease.Microseconds())) == len(queues)
	})
	awaitThree := func() {
		w.await("one each is left for the pool, listening and renewing", func() bool { return len(w.connections("shared")) == 3 })
	}
	awaitThree()

	holdingUp := w.begin(pgx.ReadCommitted)
	queuetest.Must(holdingUp.Exec(w.ctx, `SELECT FROM delayqueue_runs WHERE queue = '0' FOR UPDATE`))(t)
	w.await("other renewals go around the one that hangs", func() bool { return len(w.connections("shared")) > 3 })
	require.NoError(t, holdingUp.Rollback(w.ctx))
	awaitThree()

	require.NoError(t, queues[0].Close())
	wakeEach("b", queues[1:])
	w.Rows(`SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE usename = current_user AND query LIKE '%LISTEN delayqueue%' AND pid <> pg_backend_pid()`)
	wakeEach("c", queues[1:])
	for _, q := range queues {
		require.NoError(t, q.Close())
	}
	w.await("only the pool's is left", func() bool { return len(w.connections("shared")) == 1 })
}

func TestWithListenConfigSaysWhereToListen(t *testing.T) {
	w := newWorld(t)
	direct := queuetest.Must(pgx.ParseConfig(site.DirectURL(w.Schema.Name) + "&application_name=listener"))(t)
	q := w.queueOn(w.Pool(), options{}, pgqueue.WithListenConfig(direct))
	s := w.run(q)
	w.awaitListener(q)
	assert.Len(t, w.connections("listener"), 1)
	w.schedule(w.queue(options{}), past, "a")
	s.Expect("a")
}

func TestPollingCoversForAListenerThatCannotConnect(t *testing.T) {
	w := newWorld(t)
	refused := queuetest.Must(pgx.ParseConfig(site.DirectURL("no such role")))(t)
	q := w.queueOn(w.Pool(), options{PollInterval: 20 * time.Millisecond}, pgqueue.WithListenConfig(refused))
	s := w.run(q)
	w.log.Await(t, "cannot listen")
	w.schedule(q, past, "a")
	s.Expect("a")
}

func TestOnlyItemsThatAPollCouldMissAreAnnounced(t *testing.T) {
	w := newWorld(t)
	producer := queuetest.Must(w.OpenOn(w.Pool(), "test", options{}))(t)
	conn := queuetest.Must(newPool(t, site.DirectURL(w.Schema.Name)).Acquire(w.ctx))(t)
	defer conn.Release()
	stop := queuetest.Run(t, producer, queuetest.Succeed) // to learn the channel's name
	w.awaitListening()
	queuetest.Must(conn.Exec(w.ctx, w.Rows(`SELECT query FROM pg_stat_activity WHERE usename = current_user AND query LIKE 'LISTEN %'`)[0]))(t)
	stop()
	expect := func(at time.Time) {
		t.Helper()
		assert.Equal(t, strconv.FormatInt(at.UnixMicro(), 10), queuetest.Must(conn.Conn().WaitForNotification(w.ctx))(t).Payload)
	}

	soon, later := time.Now().Add(5*time.Second).Truncate(time.Second), future.Add(-23*time.Hour)
	w.schedule(producer, later, "left to the poll")
	tx := w.begin(pgx.ReadCommitted)
	require.NoError(t, producer.PgxTx(tx).ScheduleAt(w.ctx, "likewise", "", later))
	require.NoError(t, tx.Commit(w.ctx))
	w.schedule(producer, soon, "soon")
	expect(soon)

	patient := w.queue(options{PollInterval: time.Hour})
	queuetest.Run(t, patient, queuetest.Succeed)
	require.NoError(t, patient.WaitIdle(w.ctx))
	w.schedule(producer, future, "beyond even that")
	w.schedule(producer, later, "before its next poll")
	expect(later)
}

func TestAnIdleConsumerMakesOneCallForEachPollAndWritesNothing(t *testing.T) {
	const poll, polls = 50 * time.Millisecond, 10
	w, exchanges := newWorld(t), exchangeCounter()
	q := w.queueOn(w.Pool(exchanges.watch), options{PollInterval: poll})
	w.schedule(q, future, "a")
	w.run(q)
	w.awaitListener(q)

	began := time.Now()
	exchanges.awaitMore(t, polls+1) // the listener may add one
	assert.GreaterOrEqual(t, time.Since(began), (polls-1)*poll)
	assert.Empty(t, w.Rows(`TABLE delayqueue_receipts`))
}

func TestEveryQueryModeCarriesAnyBytes(t *testing.T) {
	t.Parallel()
	for _, mode := range []pgx.QueryExecMode{pgx.QueryExecModeCacheDescribe, pgx.QueryExecModeExec, pgx.QueryExecModeSimpleProtocol} {
		t.Run(mode.String(), func(t *testing.T) {
			const odd = "\x00\xff'\"\\{,}NULL"
			w := newWorld(t)
			pool := w.Pool(func(c *pgxpool.Config) { c.ConnConfig.DefaultQueryExecMode = mode })
			w.useEveryStatement(pool, w.queueOn(pool, options{Codec: queuetest.Verbatim{}, Lease: shortLease, Retry: oneAttempt}), odd)
		})
	}
}

// useEveryStatement needs an empty queue with shortLease and oneAttempt.
func (w *world) useEveryStatement(pool *pgxpool.Pool, q *queue, text string) {
	want := item{ID: text, Value: text, Topic: text, DueAt: past, Attempt: 1}
	require.NoError(w, q.Pause(w.ctx))
	require.NoError(w, pgx.BeginFunc(w.ctx, pool, func(tx pgx.Tx) error {
		return q.PgxTx(tx).ScheduleAt(w.ctx, text, text, past, delayqueue.WithTopic(text))
	}))
	require.NoError(w, q.Restore(w.ctx, []item{want, {ID: "cleared", DueAt: future}}))
	got, _, err := q.Get(w.ctx, text)
	require.NoError(w, err)
	assert.Equal(w, []item{want}, queuetest.InUTC(got))
	assert.Equal(w, []string{text, "cleared"}, w.pendingIDs(q))

	s := w.run(q)
	require.NoError(w, q.Resume(w.ctx))
	running := s.Expect(text)
	assert.Len(w, queuetest.Must(q.Running(w.ctx))(w.T), 1)
	assert.Equal(w, 1, queuetest.Must(q.Clear(w.ctx))(w.T))
	w.awaitRenewal()
	running.End(queuetest.ErrFailed)
	w.awaitStats(q, delayqueue.Stats{Scheduled: 3, Replaced: 1, Canceled: 1, Dead: 1, Failed: 1})

	require.NoError(w, q.Requeue(w.ctx, queuetest.Must(q.RecentDead(w.ctx, 1))(w.T)[0].Key))
	running = s.Expect(text)
	assert.Equal(w, text, running.Value)
	require.NoError(w, pgx.BeginFunc(w.ctx, pool, func(tx pgx.Tx) error { return q.PgxTx(tx).Complete(running.Ctx) }))
	running.End(nil)
	require.NoError(w, q.WaitIdle(w.ctx))
	assert.NotContains(w, w.log.String(), "WARN")
}
