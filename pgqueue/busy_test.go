package pgqueue_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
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

// This file has the cases in which users' transactions hand an id from one to the next.

// keepBusy has callers repeat a transaction, which lasts so long after its write, until the test
// ends. It returns the number of their commits, once there has been one for each.
func (w *world) keepBusy(q *queue, callers int, length time.Duration, write func(*durable.Tx[string]) error) *atomic.Int64 {
	pool := w.Pool(func(c *pgxpool.Config) { c.MaxConns = int32(callers) })
	var group sync.WaitGroup
	var commits atomic.Int64
	var stop atomic.Bool
	for range callers {
		group.Go(func() {
			for ctx := context.WithoutCancel(w.ctx); !stop.Load(); commits.Add(1) {
				assert.NoError(w, pgx.BeginFunc(ctx, pool, func(tx pgx.Tx) error {
					if err := write(q.PgxTx(tx)); err != nil && !errors.Is(err, delayqueue.ErrExists) {
						return err
					}
					_, err := tx.Exec(ctx, `SELECT pg_sleep($1)`, length.Seconds())
					return err
				}))
			}
		})
	}
	w.Cleanup(func() { stop.Store(true); group.Wait() })
	w.await("the callers are at work", func() bool { return commits.Load() >= int64(callers) })
	return &commits
}

func (w *world) debounce(tx *durable.Tx[string]) error {
	return tx.Schedule(context.WithoutCancel(w.ctx), "flush", "", 100*time.Millisecond, delayqueue.IfAbsent())
}

// The limits here count the callers' commits, so they do not depend on the machine's speed.
func TestClaimsAndOutcomesGetTheirTurnOnABusyID(t *testing.T) {
	const runs = 8
	w := newWorld(t)
	q := w.queue(options{Concurrency: 1})
	var flushed, others atomic.Int64
	queuetest.Run(t, q, func(_ context.Context, it item) error {
		if it.ID == "flush" {
			flushed.Add(1)
		} else {
			others.Add(1)
		}
		return nil
	})
	commits := w.keepBusy(q, 3, 50*time.Millisecond, w.debounce)
	w.await("it has run", func() bool { return flushed.Load() >= runs })
	assert.Less(t, commits.Load(), int64(30*runs))

	w.schedule(q, past, "a", "b")
	w.await("other ids run", func() bool { return others.Load() == 2 })
	assert.NotContains(t, w.log.String(), "WARN")
}

func TestAWriteGetsItsTurnOnABusyID(t *testing.T) {
	const cancels = 8
	w := newWorld(t)
	q := w.queue(options{})
	commits := w.keepBusy(q, 3, 50*time.Millisecond, w.debounce)
	for range cancels {
		w.await("it is pending", func() bool { return queuetest.Must(q.Len(w.ctx))(t) == 1 })
		assert.True(t, queuetest.Must(q.Cancel(w.ctx, "flush"))(t))
	}
	assert.Less(t, commits.Load(), int64(20*cancels))
}

func TestClearEndsBesideWritersThatNeverRest(t *testing.T) {
	w := newWorld(t)
	q, items := w.queue(options{}), queuetest.Numbered(50, future)
	require.NoError(t, q.Restore(w.ctx, items))
	var written atomic.Int64
	w.keepBusy(q, 5, 300*time.Millisecond, func(tx *durable.Tx[string]) error {
		err := tx.RescheduleAt(context.WithoutCancel(w.ctx), items[written.Add(1)%3].ID, future)
		if errors.Is(err, delayqueue.ErrNotFound) {
			return tx.ScheduleAt(context.WithoutCancel(w.ctx), fmt.Sprint("new ", written.Load()%2), "", future)
		}
		return err
	})
	assert.GreaterOrEqual(t, queuetest.Must(q.Clear(w.ctx))(t), 50)
	for _, id := range w.pendingIDs(q) {
		assert.Contains(t, id, "new")
	}
}

func TestClearAndRestoreGetTheirTurnsOnSeveralBusyIDs(t *testing.T) {
	w := newWorld(t)
	q, items := w.queue(options{}), queuetest.Numbered(3, future)
	for _, it := range items {
		w.keepBusy(q, 3, 20*time.Millisecond, func(tx *durable.Tx[string]) error {
			return tx.ScheduleAt(context.WithoutCancel(w.ctx), it.ID, "", future, delayqueue.IfAbsent())
		})
	}
	ctx, cancel := context.WithTimeout(w.ctx, queuetest.Patience)
	defer cancel()
	for range 3 {
		require.NoError(t, q.Restore(ctx, items))
		assert.Equal(t, len(items), queuetest.Must(q.Clear(ctx))(t))
	}
}

func TestAClientThatFreezesWithItsTurnLosesTheID(t *testing.T) {
	w := newWorld(t)
	q := w.queue(options{})
	w.schedule(q, future, "a")
	hasTurn, thawed := make(chan struct{}), make(chan struct{})
	defer close(thawed)
	frozen := w.OpenRaw(store.Settings{Unblocked: func(string) { close(hasTurn); <-thawed }})

	tx, number := w.hold(q, "a"), uint64(0)
	w.await("it waits in line", func() bool {
		number++
		cancel := store.Batch{Number: number, Writes: []store.Write{{Kind: store.Cancel, Item: store.Item{ID: "a"}}}}
		require.True(t, queuetest.Must(frozen.Apply(w.ctx, cancel))(t)[0].Blocked)
		return len(w.Rows(`SELECT FROM pg_stat_activity WHERE usename = current_user AND wait_event = 'transactionid'`)) > 0
	})
	require.NoError(t, tx.Rollback(w.ctx))
	queuetest.Receive(t, hasTurn)
	assert.True(t, queuetest.Must(q.PgxTx(w.begin(pgx.ReadCommitted)).Cancel(w.ctx, "a"))(t))
}

func TestAWriteWaitsForAnUncommittedIDWithoutFillingTheServersLog(t *testing.T) {
	w, tries := newWorld(t), &callCounter{statements: []string{"put", "write"}}
	q := w.queueOn(newPool(t, site.DirectURL(w.Schema.Name)+"&application_name=writer", tries.watch), options{})
	tx := w.begin(pgx.ReadCommitted)
	require.NoError(t, q.PgxTx(tx).ScheduleAt(w.ctx, "a", "first", future))

	written := inBackground(func() error { return q.ScheduleAt(w.ctx, "a", "second", future) })
	w.await("it has been in line for a while", func() bool {
		return len(w.Rows(`SELECT FROM pg_stat_activity WHERE usename = current_user AND starts_with(query, $1)
			AND clock_timestamp() > query_start + interval '1 second'`, label("wait for id"))) > 0
	})
	assert.Less(t, tries.Load(), int64(10))
	require.NoError(t, tx.Commit(w.ctx))
	require.NoError(t, queuetest.Receive(t, written))
	w.awaitStats(q, delayqueue.Stats{Scheduled: 2, Replaced: 1, Pending: 1})

	require.NoError(t, q.Close())
	w.await("only the pool's connections are left", func() bool { return !strings.Contains(fmt.Sprint(w.connections("writer")), "COMMIT") })
}
