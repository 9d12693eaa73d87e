package pgqueue_test

import (
	"bytes"
	"context"
	"fmt"
	"net"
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
	"github.com/delayqueue/delayqueue/internal/store"
	"github.com/delayqueue/delayqueue/internal/tests/queuetest"
)

func TestHeldItemsArePassedOverWhateverTheirPriority(t *testing.T) {
	w, exchanges := newWorld(t), exchangeCounter()
	q := w.queueOn(w.Pool(exchanges.watch), options{Concurrency: 1})
	held := queuetest.Numbered(5, past)
	require.NoError(t, q.Restore(w.ctx, held, delayqueue.WithPriority(delayqueue.PriorityHigh)))
	require.NoError(t, q.Schedule(w.ctx, "low", "", 0, delayqueue.WithPriority(delayqueue.PriorityLow)))
	tx := w.hold(q, queuetest.IDs(held)...)

	s := w.run(q)
	s.Expect("low").End(nil)
	require.NoError(t, q.WaitIdle(w.ctx))
	began := time.Now()
	exchanges.awaitMore(t, 5)
	assert.Greater(t, time.Since(began), 250*time.Millisecond, "the consumer spins")
	assert.Empty(t, s.Calls)

	require.NoError(t, tx.Rollback(w.ctx)) // which wakes nobody
	for _, it := range held {
		s.Expect(it.ID).End(nil)
	}
}

func TestAnOutcomeWaitsForItsIDWithItsLeaseAndWithoutAWorker(t *testing.T) {
	t.Parallel()
	for result, want := range map[error]delayqueue.Stats{
		nil:                 {Scheduled: 2, Succeeded: 2},
		queuetest.ErrFailed: {Scheduled: 2, Succeeded: 1, Dead: 1, Failed: 1},
	} {
		t.Run(fmt.Sprint(result), func(t *testing.T) {
			w := newWorld(t)
			q := w.queue(options{Concurrency: 1, Lease: shortLease, Retry: oneAttempt})
			w.schedule(q, past, "held", "next")
			s := w.run(q)
			running := s.Expect("held")
			tx := w.hold(q, "held")
			running.End(result)
			s.Expect("next").End(nil)
			w.awaitStats(q, delayqueue.Stats{Scheduled: 2, Succeeded: 1, Running: 1})

			w.awaitRenewal()
			require.NoError(t, tx.Rollback(w.ctx))
			w.awaitStats(q, want)
			assert.NotContains(t, w.log.String(), "WARN")
		})
	}
}

func TestALapsedLeaseThatIsHeldDelaysNoOther(t *testing.T) {
	w, exchanges := newWorld(t), exchangeCounter()
	frozen := w.queue(options{Concurrency: 2, Lease: time.Hour})
	w.schedule(frozen, past, "held", "free")
	w.run(frozen)
	w.awaitStats(frozen, delayqueue.Stats{Scheduled: 2, Running: 2})
	tx := w.hold(frozen, "held")
	w.ExpireLease("held")
	w.ExpireLease("free")

	s := w.run(w.queueOn(w.Pool(exchanges.watch), options{}))
	s.Expect("free")
	began := time.Now()
	exchanges.awaitMore(t, 12)
	assert.Greater(t, time.Since(began), 250*time.Millisecond, "the consumer spins")
	require.NoError(t, tx.Rollback(w.ctx))
	s.Expect("held")
}

func TestPauseWaitsForNoCallersTransaction(t *testing.T) {
	w := newWorld(t)
	q := w.queue(options{MaxPending: 10})
	w.schedule(q, future, "canceled")
	s, tx := w.run(q), w.hold(q, "canceled")
	require.NoError(t, q.PgxTx(tx).Schedule(w.ctx, "a", "", 0))

	require.NoError(t, q.Pause(w.ctx))
	require.NoError(t, tx.Commit(w.ctx))
	require.NoError(t, q.WaitIdle(w.ctx))
	require.NoError(t, q.Resume(w.ctx))
	s.Expect("a")
}

func TestATransactionTakesNoLockForEachID(t *testing.T) {
	w := newWorld(t)
	q, tx := w.queue(options{}), w.begin(pgx.ReadCommitted)
	locks := func() (n int) {
		require.NoError(t, tx.QueryRow(w.ctx, `SELECT count(*) FROM pg_locks WHERE pid = pg_backend_pid()`).Scan(&n))
		return n
	}
	write := func(from, to int) {
		for i := from; i < to; i++ {
			require.NoError(t, q.PgxTx(tx).Schedule(w.ctx, fmt.Sprint(i), "", 0))
		}
	}
	write(0, 2)
	few := locks()
	write(2, 100)
	assert.Equal(t, few, locks())
}

func TestAWriteThatWaitedFindsAnIDThatWasCanceledAndScheduledAgain(t *testing.T) {
	t.Parallel()
	for name, write := range map[string]func(context.Context, *durable.Tx[string]) error{
		"Reschedule":             func(ctx context.Context, tx *durable.Tx[string]) error { return tx.Reschedule(ctx, "a", 0) },
		"Schedule, with no room": func(ctx context.Context, tx *durable.Tx[string]) error { return tx.Schedule(ctx, "a", "", 0) },
		"Cancel": func(ctx context.Context, tx *durable.Tx[string]) error {
			if found, err := tx.Cancel(ctx, "a"); found || err != nil {
				return err
			}
			return delayqueue.ErrNotFound
		},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			q := w.queue(options{MaxPending: 1})
			w.schedule(q, future, "a")
			first, second := w.hold(q, "a"), w.begin(pgx.ReadCommitted)
			require.NoError(t, q.PgxTx(first).ScheduleAt(w.ctx, "a", "", future))

			written := inBackground(func() error { return write(w.ctx, q.PgxTx(second)) })
			w.awaitLockWait("transactionid")
			require.NoError(t, first.Commit(w.ctx))
			assert.NoError(t, queuetest.Receive(t, written))
		})
	}
}

func TestABatchGoesOnPastWritesThatAreBlocked(t *testing.T) {
	w := newWorld(t)
	q := w.queue(options{})
	w.schedule(q, future, "locked", "free")
	require.NoError(t, q.PgxTx(w.hold(q, "locked")).ScheduleAt(w.ctx, "not committed", "", future))
	write := func(kind store.WriteKind, id string, follows bool) store.Write {
		return store.Write{Kind: kind, Item: store.Item{ID: id, DueAt: future, Value: []byte(`""`)}, Follows: follows}
	}

	results, err := w.OpenRaw(store.Settings{}).Apply(w.ctx, store.Batch{Number: 1, Writes: []store.Write{
		write(store.Schedule, "first", false), write(store.Schedule, "locked", true), write(store.Schedule, "follower", true),
		write(store.Cancel, "free", false), write(store.Schedule, "not committed", false), write(store.Schedule, "its follower", true),
		write(store.Cancel, "unknown", false), write(store.Schedule, "last", false),
	}})
	require.NoError(t, err)
	blocked := store.Result{Blocked: true}
	assert.Equal(t, []store.Result{{}, blocked, blocked, {}, blocked, blocked, {Refusal: delayqueue.ErrNotFound}, {}}, results)
	assert.Equal(t, []string{"locked", "first", "last"}, w.pendingIDs(q))
	w.awaitStats(q, delayqueue.Stats{Scheduled: 4, Canceled: 1, Pending: 3})
}

// deafConn stops reading once it has sent an exchange, as that of a frozen process does.
type deafConn struct {
	net.Conn
	isDeaf atomic.Bool
	thawed <-chan struct{}
}

func (c *deafConn) Write(p []byte) (int, error) {
	c.isDeaf.Store(bytes.Contains(p, []byte(label("claim"))))
	return c.Conn.Write(p)
}

func (c *deafConn) Read(p []byte) (int, error) {
	if c.isDeaf.Load() {
		<-c.thawed
	}
	return c.Conn.Read(p)
}

func TestAConsumerThatFreezesOverALargeClaimHoldsNoLock(t *testing.T) {
	const size = 16 << 20 // beyond any socket's buffers
	w, opts := newWorld(t), options{Codec: queuetest.Verbatim{}, MaxValueSize: size, Lease: time.Hour}
	q := w.queue(opts)
	require.NoError(t, q.ScheduleAt(w.ctx, "a", strings.Repeat("x", size), past))
	frozen, thaw := context.WithCancel(w.ctx)
	defer thaw()
	s := w.run(w.queueOn(w.Pool(func(c *pgxpool.Config) {
		dial := c.ConnConfig.DialFunc
		c.ConnConfig.DefaultQueryExecMode = pgx.QueryExecModeExec // so that one write has the text and the call
		c.ConnConfig.DialFunc = func(ctx context.Context, network, address string) (net.Conn, error) {
			conn, err := dial(ctx, network, address)
			return &deafConn{Conn: conn, thawed: frozen.Done()}, err
		}
	}), opts))

	w.awaitStats(q, delayqueue.Stats{Scheduled: 1, Running: 1})
	require.NoError(t, q.Pause(w.ctx))
	assert.Empty(t, s.Calls)
	thaw()
	assert.Equal(t, size, len(s.Expect("a").Value))
}

func TestAnOpenTransactionHoldsItsIDsAndNotTheirTopic(t *testing.T) {
	w, acme := newWorld(t), delayqueue.WithTopic("acme")
	q := w.queue(options{Concurrency: 1, ConcurrencyPerTopic: 1})
	for _, id := range []string{"held", "second"} {
		require.NoError(t, q.ScheduleAt(w.ctx, id, "", past, acme))
	}
	tx, other := w.begin(pgx.ReadCommitted), w.begin(pgx.ReadCommitted)
	require.True(t, queuetest.Must(q.PgxTx(tx).Cancel(w.ctx, "held"))(t))
	require.NoError(t, q.PgxTx(tx).ScheduleAt(w.ctx, "uncommitted", "", past, acme))
	require.NoError(t, q.PgxTx(other).ScheduleAt(w.ctx, "third", "", past, acme))
	require.NoError(t, other.Commit(w.ctx))

	s := w.run(q)
	s.Expect("second").End(nil)
	s.Expect("third").End(nil)
	require.NoError(t, tx.Rollback(w.ctx))
	s.Expect("held")
}
