package contract

import (
	"context"
	"testing"
	"time"

	"github.com/benbjohnson/clock"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/delayqueue/delayqueue"
	"github.com/delayqueue/delayqueue/durable"
	"github.com/delayqueue/delayqueue/internal/tests/queuetest"
)

var completeTests = []sqlTest{
	completeCountsOnlyOnceCommitted,
	anOutcomeWaitsForAnOpenComplete,
	completeWorksOnce,
	whatAHandlerReturnsAfterCompleteIsOnlyLogged,
	completeNeedsTheLease,
	aCompletedItemDoesNotComeBack,
	aSuccessorOutlastsComplete,
	aCanceledRunCanBeCompleted,
	completeNeedsAHandlerOfItsQueue,
	completeWorksUnderATimeoutOnAMockClock,
}

// complete commits an order together with Complete.
func (w *sqlWorld) complete(handlerCtx context.Context, q SQLQueue) {
	w.Helper()
	tx := w.begin(q)
	tx.exec(insertOrder("completed"))
	require.NoError(w, tx.Complete(handlerCtx))
	tx.commit()
}

// assertLeaseLost also checks that the refusal has changed nothing, by committing.
func (w *sqlWorld) assertLeaseLost(handlerCtx context.Context, q SQLQueue) {
	w.Helper()
	before := w.stats(q)
	tx := w.begin(q)
	assert.ErrorIs(w, tx.Complete(handlerCtx), durable.ErrLeaseLost)
	tx.commit()
	assert.Equal(w, before, w.stats(q))
}

// withoutHooks returns options that allow a retry, and under which a hook fails the test.
func (w *sqlWorld) withoutHooks() options {
	hook := func(it item, err error) { w.Errorf("a hook was called for %q: %v", it.ID, err) }
	return options{Retry: queuetest.RetryAtOnce(2), OnError: hook, OnDead: hook}
}

func completeCountsOnlyOnceCommitted(t *testing.T, newStore sqlMaker) {
	forEachEnding(t, newStore, func(w *sqlWorld, e ending) {
		q, s := w.consume(options{Retry: queuetest.RetryAtOnce(2)})
		running := w.startItem(q, s, "a")
		tx := w.beginForEnding(q)
		tx.exec(insertOrder("a"))
		require.NoError(w, tx.Complete(running.Ctx))
		assert.Equal(w, delayqueue.Stats{Scheduled: 1, Running: 1}, w.stats(w.observer))
		e.end(tx)

		want := delayqueue.Stats{Scheduled: 1, Succeeded: 1}
		if !e.keeps {
			assert.Equal(w, delayqueue.Stats{Scheduled: 1, Running: 1}, w.stats(q))
			running.End(queuetest.ErrFailed)
			running = s.Expect("a")
			assert.Equal(w, 2, running.Attempt)
			w.complete(running.Ctx, q)
			want.Failed, want.Retried = 1, 1
		}
		assert.Equal(w, want, w.stats(q), "before the handler returns")
		assert.Empty(w, queuetest.Must(q.Running(w.ctx))(w.T))
		assert.NoError(w, running.Ctx.Err())

		running.End(nil)
		w.waitIdle(q)
		assert.Equal(w, want, w.stats(q))
		assert.Equal(w, 1, w.orders())
		assert.NotRegexp(w, "is ignored|after Complete", w.log.String())
		w.assertNothingIsLeftBehind(q)
	})
}

// A handler may leave its transaction to another goroutine, or return while its COMMIT is on the way.
func anOutcomeWaitsForAnOpenComplete(t *testing.T, newStore sqlMaker) {
	forEachEnding(t, newStore, func(w *sqlWorld, e ending) {
		q, s := w.consume(options{Retry: queuetest.RetryAtOnce(2)})
		running := w.startItem(q, s, "a")
		tx := w.beginForEnding(q)
		require.NoError(w, tx.Complete(running.Ctx))
		running.End(queuetest.ErrFailed)
		w.assertNoCall(s, "Complete may yet be committed")
		e.end(tx)

		want := delayqueue.Stats{Scheduled: 1, Succeeded: 1}
		if !e.keeps {
			s.Expect("a").End(nil)
			want.Failed, want.Retried = 1, 1
		}
		w.awaitStats(q, want)
		w.waitIdle(q)
		w.assertNothingIsLeftBehind(q)
	})
}

func completeWorksOnce(t *testing.T, newStore sqlMaker) {
	w := newSQLWorld(t, newStore)
	q, s := w.consume(w.withoutHooks())
	running := w.startItem(q, s, "a")
	tx := w.begin(q)
	require.NoError(t, tx.Complete(running.Ctx))
	assert.ErrorIs(t, tx.Complete(running.Ctx), durable.ErrLeaseLost)
	tx.commit()
	w.assertLeaseLost(running.Ctx, q)
	running.End(nil)
	w.waitIdle(q)

	next := w.startItem(q, s, "a")
	w.assertLeaseLost(context.WithoutCancel(running.Ctx), q)
	next.End(nil)
	w.awaitStats(q, delayqueue.Stats{Scheduled: 2, Succeeded: 2})
}

func whatAHandlerReturnsAfterCompleteIsOnlyLogged(t *testing.T, newStore sqlMaker) {
	for name, test := range map[string]struct {
		end    func() error
		logged string
	}{
		"error":     {func() error { return queuetest.ErrFailed }, "it failed"},
		"permanent": {func() error { return delayqueue.Permanent(queuetest.ErrFailed) }, "it failed"},
		"snooze":    {func() error { return delayqueue.Snooze(0) }, "snooze"},
		"panic":     {func() error { panic("boom") }, "boom"},
	} {
		inParallel(t, name, func(t *testing.T) {
			w := newSQLWorld(t, newStore)
			q := w.open(w.withoutHooks())
			require.NoError(t, q.Schedule(w.ctx, "a", "", 0))
			w.run(q, func(ctx context.Context, _ item) error {
				assert.NoError(t, q.Transact(ctx, func(tx Transaction) error { return tx.Complete(ctx) }))
				return test.end()
			})

			w.awaitLog("after Complete")
			w.waitIdle(q)
			assert.Regexp(t, `after Complete.* id=a error=.*`+test.logged, w.log.String())
			assert.NotContains(t, w.log.String(), "is ignored")
			assert.Equal(t, delayqueue.Stats{Scheduled: 1, Succeeded: 1}, w.stats(q))
			assert.NoError(t, q.LastError())
			assert.Empty(t, w.dead(q))
			w.assertNothingIsLeftBehind(q)
		})
	}
}

func completeNeedsTheLease(t *testing.T, newStore sqlMaker) {
	w := newSQLWorld(t, newStore)
	q, s := w.consume(options{Lease: time.Hour, PollInterval: quickPoll})
	stale := w.startItem(q, s, "a")
	require.NoError(t, q.Pause(w.ctx))
	w.store.ExpireLease("a")
	w.awaitStats(q, delayqueue.Stats{Scheduled: 1, Pending: 1})
	require.NoError(t, stale.Ctx.Err(), "only the store knows of the loss")
	tx := w.begin(q)
	assert.ErrorIs(t, tx.Complete(stale.Ctx), durable.ErrLeaseLost, "the item is pending again")
	tx.commit()

	require.NoError(t, q.Resume(w.ctx))
	current := s.Expect("a")
	w.assertLeaseLost(stale.Ctx, q)
	w.complete(current.Ctx, q)
	w.assertLeaseLost(stale.Ctx, q)
	stale.End(nil)
	current.End(nil)
	w.waitIdle(q)
	assert.Equal(t, delayqueue.Stats{Scheduled: 1, Succeeded: 1}, w.stats(q))
}

func aCompletedItemDoesNotComeBack(t *testing.T, newStore sqlMaker) {
	for name, interrupt := range map[string]func(*sqlWorld, SQLQueue){
		"its lease lapses":   func(w *sqlWorld, _ SQLQueue) { w.store.ExpireLease("a") },
		"its consumer stops": func(w *sqlWorld, q SQLQueue) { require.NoError(w, q.Close()) },
	} {
		inParallel(t, name, func(t *testing.T) {
			w := newSQLWorld(t, newStore)
			opts := w.withoutHooks()
			opts.Lease, opts.PollInterval, opts.MaxLostLeases = time.Hour, quickPoll, 1
			q, s := w.consume(opts)
			running := w.startItem(q, s, "a")
			w.complete(running.Ctx, q)

			interrupt(w, q)
			w.await("the id is free", func() bool { return len(w.store.Dump()) == 1 })
			running.End(queuetest.ErrFailed)
			w.assertNoCall(s, "it is complete")
			assert.Equal(t, delayqueue.Stats{Scheduled: 1, Succeeded: 1}, w.stats(q))
		})
	}
}

func aSuccessorOutlastsComplete(t *testing.T, newStore sqlMaker) {
	// Each step has a transaction of its own, unless it is in the same slice.
	type step = func(ctx context.Context, tx openTx) error
	var (
		complete = func(ctx context.Context, tx openTx) error { return tx.Complete(ctx) }
		replace  = func(ctx context.Context, tx openTx) error { return tx.ScheduleAt(ctx, "a", "next", past, high) }
		add      = func(ctx context.Context, tx openTx) error {
			return tx.ScheduleAt(ctx, "a", "next", past, high, delayqueue.IfAbsent())
		}
	)
	for name, transactions := range map[string][][]step{
		"scheduled earlier":         {{replace}, {complete}},
		"scheduled just before":     {{replace, complete}},
		"scheduled just after":      {{complete, replace}},
		"just after, with IfAbsent": {{complete, add}},
		"later, with IfAbsent":      {{complete}, {add}},
	} {
		inParallel(t, name, func(t *testing.T) {
			w := newSQLWorld(t, newStore)
			q, s := w.consume(w.withoutHooks())
			first := w.startItem(q, s, "a")
			for _, steps := range transactions {
				tx := w.begin(q)
				for _, step := range steps {
					require.NoError(t, step(first.Ctx, tx))
				}
				tx.commit()
			}

			w.startItem(q, s, "goes ahead").End(nil)
			w.awaitStats(q, delayqueue.Stats{Scheduled: 3, Pending: 1, Succeeded: 2})
			require.Empty(t, s.Calls, "the id is taken until the handler returns")
			first.End(queuetest.ErrFailed)
			next := s.Expect("a")
			assert.Equal(t, queuetest.InUTC(item{ID: "a", Value: "next", DueAt: past, Priority: delayqueue.PriorityHigh, Attempt: 1}),
				queuetest.InUTC(next.Item))
			w.complete(next.Ctx, q)
			next.End(nil)
			w.waitIdle(q)
			assert.Equal(t, delayqueue.Stats{Scheduled: 3, Succeeded: 3}, w.stats(q))
			w.assertNothingIsLeftBehind(q)
		})
	}
}

func aCanceledRunCanBeCompleted(t *testing.T, newStore sqlMaker) {
	w := newSQLWorld(t, newStore)
	q, s := w.consume(w.withoutHooks())
	canceled, cleared, canceledLater := w.startItem(q, s, "a"), w.startItem(q, s, "b"), w.startItem(q, s, "c")
	require.False(t, queuetest.Must(q.Cancel(w.ctx, "a"))(t))
	w.complete(canceled.Ctx, q)
	w.complete(canceledLater.Ctx, q)
	require.False(t, queuetest.Must(q.Cancel(w.ctx, "c"))(t))
	require.Zero(t, queuetest.Must(q.Clear(w.ctx))(t))
	w.complete(cleared.Ctx, q)

	for _, c := range []*queuetest.Call{canceled, cleared, canceledLater} {
		c.End(queuetest.ErrFailed)
	}
	w.waitIdle(q)
	assert.Equal(t, delayqueue.Stats{Scheduled: 3, Succeeded: 3}, w.stats(q))
	w.assertNothingIsLeftBehind(q)
}

func completeNeedsAHandlerOfItsQueue(t *testing.T, newStore sqlMaker) {
	w := newSQLWorld(t, newStore)
	q, s := w.consume(w.withoutHooks())
	neighbor, neighborStage := w.openNamed("neighbor", options{}), queuetest.NewStage(t)
	w.run(neighbor, neighborStage.Handle)
	running, neighbors := w.startItem(q, s, "a"), w.startItem(neighbor, neighborStage, "a")

	tx := w.begin(q)
	for _, ctx := range []context.Context{w.ctx, neighbors.Ctx} {
		err := tx.Complete(ctx)
		assert.ErrorContains(t, err, `needs the context of a handler of the queue "`+QueueName+`"`)
		assert.NotErrorIs(t, err, durable.ErrLeaseLost)
	}
	tx.commit()
	assert.Equal(t, delayqueue.Stats{Scheduled: 1, Running: 1}, w.stats(q))

	derived, cancel := context.WithTimeout(running.Ctx, time.Hour)
	defer cancel()
	w.complete(derived, w.open(options{}))
	assert.Equal(t, delayqueue.Stats{Scheduled: 1, Succeeded: 1}, w.stats(q), "any handle on the queue will do")
	assert.Equal(t, delayqueue.Stats{Scheduled: 1, Running: 1}, w.stats(neighbor))
}

func completeWorksUnderATimeoutOnAMockClock(t *testing.T, newStore sqlMaker) {
	w, mock := newSQLWorld(t, newStore), clock.NewMock()
	opts := w.withoutHooks()
	opts.Clock, opts.Timeout = mock, time.Minute
	q, s := w.consume(opts)
	inTime, late := w.startItem(q, s, "in time"), w.startItem(q, s, "late")
	w.complete(inTime.Ctx, q)

	mock.Add(time.Minute + time.Microsecond)
	queuetest.Receive(t, late.Ctx.Done())
	assert.Equal(t, delayqueue.Stats{Scheduled: 2, Running: 1, Overrun: 1, Succeeded: 1}, w.stats(q))
	w.complete(context.WithoutCancel(late.Ctx), q) // a timeout does not end the lease

	inTime.End(inTime.Ctx.Err())
	late.End(late.Ctx.Err())
	w.waitIdle(q)
	assert.Equal(t, delayqueue.Stats{Scheduled: 2, Succeeded: 2}, w.stats(q))
}
