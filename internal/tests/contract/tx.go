package contract

import (
	"context"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/delayqueue/delayqueue"
	"github.com/delayqueue/delayqueue/durable"
	"github.com/delayqueue/delayqueue/internal/tests/queuetest"
)

var txTests = []sqlTest{
	writesCountOnlyOnceCommitted,
	aSavepointUndoesOnlyWhatFollowsIt,
	aTransactionSeesItsOwnWrites,
	aDelayCountsFromTheCall,
	aCommitWakesTheConsumer,
	aTransactionEndsTheRetriesOfARunningItem,
	aRefusalLeavesTheTransactionUsable,
	maxPendingCountsTheTransactionsOwnWrites,
	aFinishedTransactionGivesTheDriversError,
}

func writesCountOnlyOnceCommitted(t *testing.T, newStore sqlMaker) {
	forEachEnding(t, newStore, func(w *sqlWorld, e ending) {
		q := w.open(options{})
		old := func(id string) item { return item{ID: id, Value: "old", DueAt: future, Attempt: 2} }
		before := []item{old("moved"), old("replaced"), old("canceled"), old("untouched")}
		require.NoError(w, q.Restore(w.ctx, before))
		assertUnchanged := func() {
			w.Helper()
			assert.Equal(w, queuetest.InUTC(before...), queuetest.InUTC(w.pending(w.observer)...))
			assert.Equal(w, delayqueue.Stats{Scheduled: 4, Pending: 4}, w.stats(w.observer))
		}

		tx := w.beginForEnding(q)
		tx.exec(insertOrder("new"))
		require.NoError(w, tx.ScheduleAt(w.ctx, "new", "new", future))
		require.NoError(w, tx.ScheduleAt(w.ctx, "replaced", "new", future))
		require.NoError(w, tx.RescheduleAt(w.ctx, "moved", future))
		require.True(w, tx.cancel("canceled"))
		assertUnchanged()
		e.end(tx)

		if !e.keeps {
			assertUnchanged()
			assert.Zero(w, w.orders())
			return
		}
		assert.Equal(w, queuetest.InUTC(
			old("untouched"),
			item{ID: "new", Value: "new", DueAt: future, Attempt: 1},
			item{ID: "replaced", Value: "new", DueAt: future, Attempt: 1},
			old("moved"),
		), queuetest.InUTC(w.pending(q)...))
		assert.Equal(w, delayqueue.Stats{Scheduled: 6, Pending: 4, Replaced: 1, Canceled: 1}, w.stats(q))
		assert.Equal(w, 1, w.orders())
	})
}

func aSavepointUndoesOnlyWhatFollowsIt(t *testing.T, newStore sqlMaker) {
	w := newSQLWorld(t, newStore)
	q, s := w.consume(options{Concurrency: 1})
	tx := w.begin(q)
	require.NoError(t, tx.ScheduleAt(w.ctx, "before", "", past))
	tx.exec("SAVEPOINT undone")
	require.NoError(t, tx.ScheduleAt(w.ctx, "undone", "", past))
	require.True(t, tx.cancel("before"))
	tx.exec("ROLLBACK TO SAVEPOINT undone")
	tx.exec("SAVEPOINT released")
	require.NoError(t, tx.ScheduleAt(w.ctx, "released", "", past))
	tx.exec("RELEASE SAVEPOINT released")
	require.NoError(t, tx.ScheduleAt(w.ctx, "after", "", past))
	tx.commit()

	for _, id := range []string{"before", "released", "after"} {
		s.Expect(id).End(nil)
	}
	w.waitIdle(q)
	assert.Equal(t, delayqueue.Stats{Scheduled: 3, Succeeded: 3}, w.stats(q))
	w.assertNothingIsLeftBehind(q)
}

func aTransactionSeesItsOwnWrites(t *testing.T, newStore sqlMaker) {
	const id, topic = "'; -- \x00\xff", "\x00\xfe%"
	w := newSQLWorld(t, newStore)
	q := w.open(options{Codec: queuetest.Verbatim{}})
	tx := w.begin(q)
	assert.Zero(t, tx.get(id).ID)

	want := item{ID: id, Value: "\x00\xfd", DueAt: future.UTC(), Topic: topic, Priority: delayqueue.PriorityHigh, Timeout: 1001, Attempt: 1}
	require.NoError(t, tx.ScheduleAt(w.ctx, id, want.Value, future, high, delayqueue.WithTopic(topic), delayqueue.WithTimeout(1001)))
	assert.Equal(t, want, tx.get(id))
	assert.ErrorIs(t, tx.Schedule(w.ctx, id, "", 0, delayqueue.IfAbsent()), delayqueue.ErrExists)

	require.NoError(t, tx.RescheduleAt(w.ctx, id, future.Add(1)))
	want.DueAt = want.DueAt.Add(time.Microsecond)
	assert.Equal(t, want, tx.get(id))

	assert.True(t, tx.cancel(id))
	assert.False(t, tx.cancel(id))
	assert.Zero(t, tx.get(id).ID)
	assert.ErrorIs(t, tx.Reschedule(w.ctx, id, 0), delayqueue.ErrNotFound)

	require.NoError(t, tx.ScheduleAt(w.ctx, id, "", future, delayqueue.IfAbsent()))
	tx.commit()
	assert.Equal(t, queuetest.InUTC(item{ID: id, DueAt: future, Attempt: 1}), queuetest.InUTC(w.pending(q)...))
	assert.Equal(t, delayqueue.Stats{Scheduled: 2, Pending: 1, Canceled: 1}, w.stats(q))
}

// The test and its database are on one machine, so they read the same time of day.
func aDelayCountsFromTheCall(t *testing.T, newStore sqlMaker) {
	w := newSQLWorld(t, newStore)
	tx := w.begin(w.open(options{}))
	tx.exec(insertOrder("a"))
	for _, write := range []func() error{
		func() error { return tx.Schedule(w.ctx, "a", "", time.Hour) },
		func() error { return tx.Reschedule(w.ctx, "a", time.Hour) },
	} {
		earliest := time.Now().Add(time.Hour).Truncate(time.Microsecond)
		require.NoError(t, write())
		latest := time.Now().Add(time.Hour + time.Microsecond)
		assert.WithinRange(t, tx.get("a").DueAt, earliest, latest)
	}
	tx.commit()
}

func aCommitWakesTheConsumer(t *testing.T, newStore sqlMaker) {
	type write = func(context.Context, openTx) error
	for name, write := range map[string]write{
		"due":         func(ctx context.Context, tx openTx) error { return tx.Schedule(ctx, "new", "", 0) },
		"due soon":    func(ctx context.Context, tx openTx) error { return tx.Schedule(ctx, "new", "", 300*time.Millisecond) },
		"replaced":    func(ctx context.Context, tx openTx) error { return tx.ScheduleAt(ctx, "old", "", past) },
		"rescheduled": func(ctx context.Context, tx openTx) error { return tx.Reschedule(ctx, "old", 0) },
	} {
		inParallel(t, name, func(t *testing.T) {
			w := newSQLWorld(t, newStore)
			q, s := w.consume(options{})
			for _, producer := range []SQLQueue{q, w.open(options{})} {
				require.NoError(t, q.ScheduleAt(w.ctx, "old", "", future))
				w.waitIdle(q)
				tx := w.begin(producer)
				require.NoError(t, write(w.ctx, tx))
				w.assertNoCall(s, "its transaction is open") // and a wake-up that came too soon is used up
				tx.commit()

				c := queuetest.Receive(t, s.Calls)
				assert.False(t, time.Now().Before(c.DueAt), "it started early")
				c.End(nil)
				w.waitIdle(q)
			}
		})
	}
}

func aTransactionEndsTheRetriesOfARunningItem(t *testing.T, newStore sqlMaker) {
	forEachEnding(t, newStore, func(w *sqlWorld, e ending) {
		q, s := w.consume(options{Retry: delayqueue.RetryPolicy{MaxAttempts: 2, Backoff: delayqueue.StepBackoff(time.Hour)}})
		canceled, replaced := w.startItem(q, s, "canceled"), w.startItem(q, s, "replaced")

		tx := w.beginForEnding(q)
		assert.Zero(w, tx.get("canceled").ID, "a running item is not pending")
		assert.False(w, tx.cancel("canceled"))
		require.NoError(w, tx.ScheduleAt(w.ctx, "replaced", "", future))
		canceled.End(queuetest.ErrFailed) // the outcomes must wait for the transaction's end
		replaced.End(queuetest.ErrFailed)
		w.assertNoCall(s, "nothing is due")
		e.end(tx)

		want := delayqueue.Stats{Scheduled: 2, Pending: 2, Failed: 2, Retried: 2}
		if e.keeps {
			want = delayqueue.Stats{Scheduled: 3, Pending: 1, Canceled: 1, Replaced: 1, Failed: 2}
		}
		w.awaitStats(q, want)
	})
}

func aRefusalLeavesTheTransactionUsable(t *testing.T, newStore sqlMaker) {
	w := newSQLWorld(t, newStore)
	q, s := w.consume(options{MaxPending: 1, MaxValueSize: 10})
	w.startItem(q, s, "running")
	kept := item{ID: "pending", Value: "kept", DueAt: future, Attempt: 1}
	require.NoError(t, q.Restore(w.ctx, []item{kept}))
	ended, cancel := context.WithCancel(w.ctx)
	cancel()

	tx, refusals := w.begin(q), 0
	refused := func(err, want error) {
		t.Helper()
		assert.ErrorIs(t, err, want)
		tx.exec(insertOrder("after a refusal"))
		refusals++
	}
	refused(tx.Schedule(w.ctx, "pending", "", 0, delayqueue.IfAbsent()), delayqueue.ErrExists)
	refused(tx.Schedule(w.ctx, "running", "", 0, delayqueue.IfAbsent()), delayqueue.ErrExists)
	refused(tx.Schedule(w.ctx, "new", "", 0), delayqueue.ErrFull)
	refused(tx.Schedule(w.ctx, "new", "", 0, delayqueue.IfAbsent()), delayqueue.ErrFull)
	refused(tx.Reschedule(w.ctx, "unknown", 0), delayqueue.ErrNotFound)
	refused(tx.RescheduleAt(w.ctx, "running", past), delayqueue.ErrNotFound)
	refused(tx.Schedule(w.ctx, "", "", 0), delayqueue.ErrInvalidID)
	refused(tx.Reschedule(w.ctx, strings.Repeat("x", 1025), 0), delayqueue.ErrInvalidID)
	refused(tx.Schedule(w.ctx, "pending", "", -1), delayqueue.ErrInvalidDelay)
	refused(tx.ScheduleAt(w.ctx, "pending", "", time.Time{}), delayqueue.ErrInvalidDelay)
	refused(tx.Schedule(w.ctx, "pending", "far too large", 0), durable.ErrTooLarge)
	refused(tx.Schedule(ended, "pending", "", 0), context.Canceled)
	assert.False(t, tx.cancel("unknown"))
	assert.False(t, tx.cancel(""))
	tx.commit()

	assert.Equal(t, refusals, w.orders())
	assert.Equal(t, queuetest.InUTC(kept), queuetest.InUTC(w.pending(q)...))
	assert.Equal(t, delayqueue.Stats{Scheduled: 2, Pending: 1, Running: 1}, w.stats(q))
}

func maxPendingCountsTheTransactionsOwnWrites(t *testing.T, newStore sqlMaker) {
	w := newSQLWorld(t, newStore)
	q := w.open(options{MaxPending: 2})
	tx := w.begin(q)
	require.NoError(t, tx.ScheduleAt(w.ctx, "a", "", future))
	require.NoError(t, tx.ScheduleAt(w.ctx, "b", "", future))
	assert.ErrorIs(t, tx.ScheduleAt(w.ctx, "c", "", future), delayqueue.ErrFull)
	require.NoError(t, tx.ScheduleAt(w.ctx, "b", "a pending id is not new", future))
	require.True(t, tx.cancel("a"))
	require.NoError(t, tx.ScheduleAt(w.ctx, "c", "", future))
	tx.commit()
	assert.Equal(t, delayqueue.Stats{Scheduled: 4, Pending: 2, Replaced: 1, Canceled: 1}, w.stats(q))
}

func aFinishedTransactionGivesTheDriversError(t *testing.T, newStore sqlMaker) {
	forEachEnding(t, newStore, func(w *sqlWorld, e ending) {
		q, s := w.consume(options{})
		running := w.startItem(q, s, "running")
		require.NoError(w, q.ScheduleAt(w.ctx, "a", "", future))
		tx := w.beginForEnding(q)
		e.end(tx)
		finished := tx.Exec(w.ctx, insertOrder("a"))
		require.Error(w, finished)

		canceled, cancelErr := tx.Cancel(w.ctx, "a")
		_, found, getErr := tx.Get(w.ctx, "a")
		assert.False(w, canceled || found)
		for _, err := range []error{
			cancelErr, getErr, tx.Schedule(w.ctx, "b", "", 0), tx.Reschedule(w.ctx, "a", 0), tx.Complete(running.Ctx),
		} {
			require.ErrorIs(w, err, finished)
			assert.Regexp(w, `^[a-z]+queue: `, err.Error())
		}
		assert.Equal(w, delayqueue.Stats{Scheduled: 2, Pending: 1, Running: 1}, w.stats(q))
	})
}
