package contract

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/delayqueue/delayqueue"
	"github.com/delayqueue/delayqueue/durable"
	"github.com/delayqueue/delayqueue/internal/store"
	"github.com/delayqueue/delayqueue/internal/tests/queuetest"
	"github.com/delayqueue/delayqueue/repeat"
)

var (
	durableSeriesTests = []durableTest{
		replicasThatStartTogetherMakeOneSeries,
		aLostLeaseKeepsThePlannedTimeAndAnAmendment,
		requeueRunsALettersTimeAndReturnsToTheSeries,
		requeueWaitsUntilTheSeriesIsAtRest,
		theLetterOfASeriesThatHasEndedRunsOnce,
		aSnapshotKeepsWhereARequeuedSeriesResumes,
	}
	rawSeriesTests = []rawTest{aRuleThatCannotBeReadPutsItsItemOff, aRepeatSeesTheRuleOfAnEarlierWriteInItsBatch, aCancelSparesAnIDThatHasLeftItsTopic}
	txSeriesTests  = []sqlTest{
		repeatCountsOnlyOnceCommitted,
		completeCommitsTheNextPlannedTime,
		aCanceledSeriesCannotBeCompleted,
		aCancelThatIsRolledBackLeavesTheRunItsResult,
		advanceRunsEachPlannedTime,
	}
)

func (w *world) awaitPending(q Queue, want ...item) {
	w.Helper()
	subject{t: w.T, Pending: func() []item { return w.pending(q) }}.awaitPending(want...)
}

// startSeries is the function of that name, on a queue that the test has made.
func (w *world) startSeries(q Queue) (*queuetest.Stage, *queuetest.Call) {
	s := queuetest.NewStage(w.T)
	require.NoError(w, q.Restore(w.ctx, []item{seriesItem("a", "old", 0)}))
	w.run(q, s.Handle)
	return s, s.Expect("a")
}

func replicasThatStartTogetherMakeOneSeries(t *testing.T, newStore storeMaker) {
	w := newWorld(t, newStore)
	var group sync.WaitGroup
	for range 3 {
		q := w.queue(options{})
		for n := range 8 {
			group.Go(func() { assert.NoError(t, q.Repeat(w.ctx, fmt.Sprint(n/2), "", daily)) })
		}
	}
	group.Wait()
	assert.Equal(t, delayqueue.Stats{Scheduled: 4, Pending: 4}, w.stats(w.queue(options{})))
}

func aLostLeaseKeepsThePlannedTimeAndAnAmendment(t *testing.T, newStore storeMaker) {
	w := newWorld(t, newStore)
	q := w.queue(options{Lease: time.Hour, PollInterval: quickPoll, MaxLostLeases: 2})
	s, _ := w.startSeries(q)
	require.NoError(t, q.Repeat(w.ctx, "a", "new", daily))
	w.store.ExpireLease("a")
	assert.Equal(t, []item{seriesItem("a", "new", 0)}, queuetest.InUTC(s.Expect("a").Item))

	w.store.ExpireLease("a") // which makes the run dead
	w.awaitPending(q, seriesItem("a", "new", 3))
	w.awaitLog("skips the times")
	assert.True(t, queuetest.Must(q.Cancel(w.ctx, "a"))(t))
	w.awaitStats(q, delayqueue.Stats{Scheduled: 2, Dead: 1, Canceled: 1})
	w.assertNothingIsLeftBehind(q)
}

// killRun has the overdue run of the series "a" die, and returns its letter's key.
func (w *world) killRun(q Queue) (*queuetest.Stage, string) {
	s, running := w.startSeries(q)
	require.NoError(w, q.Repeat(w.ctx, "a", "amended", daily))
	running.End(delayqueue.Permanent(queuetest.ErrFailed))
	w.awaitPending(q, seriesItem("a", "amended", 3))
	dead := w.dead(q)[0]
	assert.Equal(w, []item{seriesItem("a", "old", 0)}, queuetest.InUTC(dead.Item))
	return s, dead.Key
}

func requeueRunsALettersTimeAndReturnsToTheSeries(t *testing.T, newStore storeMaker) {
	w := newWorld(t, newStore)
	q := w.queue(options{Retry: queuetest.RetryAtOnce(2), MaxPending: 1})
	s, key := w.killRun(q)
	require.NoError(t, q.Reschedule(w.ctx, "a", 0))
	s.Expect("a").End(nil)
	w.awaitPending(q, seriesItem("a", "amended", 4)) // which is not the first time from now on

	require.NoError(t, q.Requeue(w.ctx, key))
	for _, result := range []error{queuetest.ErrFailed, nil} {
		again := s.Expect("a")
		assert.Equal(t, "amended", again.Value)
		assert.WithinDuration(t, overdue, again.PlannedAt, 0)
		require.NoError(t, q.Repeat(w.ctx, "a", "amended", daily))
		again.End(result)
	}
	w.awaitPending(q, seriesItem("a", "amended", 4))
	assert.Empty(t, w.dead(q))
	assert.Equal(t, delayqueue.Stats{Scheduled: 4, Pending: 1, Succeeded: 2, Dead: 1, Failed: 2, Retried: 1}, w.stats(q))

	require.NoError(t, q.Reschedule(w.ctx, "a", 0))
	s.Expect("a").End(nil)
	w.awaitPending(q, seriesItem("a", "amended", 5))
}

func aSnapshotKeepsWhereARequeuedSeriesResumes(t *testing.T, newStore storeMaker) {
	w := newWorld(t, newStore)
	q := w.queue(options{})
	s, key := w.killRun(q)
	require.NoError(t, q.Pause(w.ctx))
	require.NoError(t, q.Requeue(w.ctx, key))
	snapshot := w.pending(q)
	assert.WithinDuration(t, seriesItem("a", "", 3).PlannedAt, snapshot[0].ResumesAt, 0)
	require.NoError(t, q.Restore(w.ctx, snapshot))
	assert.Equal(t, snapshot, w.pending(q))

	require.NoError(t, q.Resume(w.ctx))
	s.Expect("a").End(delayqueue.Permanent(queuetest.ErrFailed))
	w.awaitPending(q, seriesItem("a", "amended", 3))
	assert.Zero(t, w.dead(q)[0].Item.ResumesAt)
	require.True(t, queuetest.Must(q.Cancel(w.ctx, "a"))(t))
	require.NoError(t, q.Requeue(w.ctx, w.dead(q)[0].Key))
	assert.Zero(t, s.Expect("a").ResumesAt)
}

func requeueWaitsUntilTheSeriesIsAtRest(t *testing.T, newStore storeMaker) {
	w := newWorld(t, newStore)
	q := w.queue(options{})
	s, key := w.killRun(q)
	require.NoError(t, q.Pause(w.ctx))
	retrying, due, snoozing, otherRule := seriesItem("a", "", 3), seriesItem("a", "", 3), seriesItem("a", "", 1), seriesItem("a", "", 3)
	retrying.Attempt, due.DueAt, snoozing.DueAt, otherRule.Repeat = 2, past, future, weekly
	for _, it := range []item{retrying, snoozing, otherRule, {ID: "a", DueAt: future, Attempt: 1}, due} {
		require.NoError(t, q.Restore(w.ctx, []item{it}))
		assert.ErrorIs(t, q.Requeue(w.ctx, key), delayqueue.ErrExists)
		w.awaitPending(q, it)
	}
	require.NoError(t, q.Resume(w.ctx))
	s.Expect("a")
	assert.ErrorIs(t, q.Requeue(w.ctx, key), delayqueue.ErrExists, "it is running")
	assert.Len(t, w.dead(q), 1)
}

func theLetterOfASeriesThatHasEndedRunsOnce(t *testing.T, newStore storeMaker) {
	w := newWorld(t, newStore)
	q := w.queue(options{})
	s, key := w.killRun(q)
	require.True(t, queuetest.Must(q.Cancel(w.ctx, "a"))(t))
	for _, result := range []error{delayqueue.Permanent(queuetest.ErrFailed), nil} {
		require.NoError(t, q.Requeue(w.ctx, key))
		once := s.Expect("a")
		assert.Equal(t, queuetest.InUTC(item{ID: "a", Value: "old", DueAt: once.DueAt, Attempt: 1, PlannedAt: overdue}), queuetest.InUTC(once.Item))
		once.End(result)
		if w.waitIdle(q); result != nil {
			key = w.dead(q)[0].Key
		}
	}
	assert.Equal(t, delayqueue.Stats{Scheduled: 4, Canceled: 1, Dead: 2, Failed: 2, Succeeded: 1}, w.stats(q))
	w.assertNothingIsLeftBehind(q)
}

func aRuleThatCannotBeReadPutsItsItemOff(t *testing.T, newStore rawMaker) {
	for rule, complaint := range map[string]string{"cron 0 0 * * * in Mars/Olympus": "time/tzdata", "every 0s": "the period is 0s"} {
		inParallel(t, rule, func(t *testing.T) { ruleIsPutOff(t, newStore, rule, complaint) })
	}
}

func ruleIsPutOff(t *testing.T, newStore rawMaker, rule, complaint string) {
	w, s := newRawWorld(t, newStore), queuetest.NewStage(t)
	r, write := w.raw(store.Settings{}), scheduleAt("a", past)
	write.Item.Rule, write.Item.PlannedAt, write.Item.Value = rule, past, []byte(`""`)
	r.apply(write)
	q := w.queue(options{MaxLateness: time.Second})
	w.run(q, s.Handle)
	w.awaitLog(complaint)
	w.awaitStats(q, delayqueue.Stats{Scheduled: 1, Pending: 1})

	kept := r.get("a")
	assert.WithinDuration(t, time.Now().Add(time.Minute), kept.DueAt, 50*time.Second)
	assert.Equal(t, write.Item.Rule, kept.Rule)
	assert.Equal(t, 1, kept.Attempt)
	_, found, err := q.Get(w.ctx, "a")
	assert.True(t, found)
	assert.ErrorContains(t, err, complaint)
	assert.Empty(t, s.Calls)
}

func aRepeatSeesTheRuleOfAnEarlierWriteInItsBatch(t *testing.T, newStore rawMaker) {
	r := newRawWorld(t, newStore).raw(store.Settings{})
	repeatAt := func(rule repeat.Rule, at time.Time) store.Write {
		write := scheduleAt("a", at)
		write.Kind, write.Item.Rule, write.Item.PlannedAt = store.Repeat, rule.String(), at
		return write
	}
	r.apply(repeatAt(daily, past), repeatAt(weekly, future), repeatAt(weekly, past))
	assert.WithinDuration(t, future, r.get("a").PlannedAt, 0)
	r.apply(writeTo(store.Cancel, "a"), repeatAt(weekly, past))
	assert.WithinDuration(t, past, r.get("a").PlannedAt, 0)
	assert.Equal(t, delayqueue.Stats{Scheduled: 3, Pending: 1, Replaced: 1, Canceled: 1}, r.stats())
}

func repeatCountsOnlyOnceCommitted(t *testing.T, newStore sqlMaker) {
	forEachEnding(t, newStore, func(w *sqlWorld, e ending) {
		q := w.open(options{MaxPending: 3})
		_, running := w.startSeries(q)
		require.NoError(w, q.Restore(w.ctx, []item{seriesItem("kept", "old", 4), seriesItem("replaced", "old", 5)}))

		tx := w.beginForEnding(q)
		for id, rule := range map[string]repeat.Rule{"a": daily, "kept": daily, "replaced": weekly, "new": weekly} {
			require.NoError(w, tx.Repeat(w.ctx, id, "new", rule))
		}
		assert.ErrorIs(w, tx.Repeat(w.ctx, "one too many", "", daily), delayqueue.ErrFull)
		require.NoError(w, tx.Repeat(w.ctx, "new", "twice", weekly))
		added, replaced := tx.get("new"), tx.get("replaced")
		assert.Equal(w, item{ID: "new", Value: "twice", DueAt: added.DueAt, Attempt: 1, Repeat: weekly, PlannedAt: added.DueAt}, added)
		assert.WithinDuration(w, weekly.Next(time.Now()), replaced.PlannedAt, time.Hour)
		e.end(tx)
		running.End(nil)

		want := []item{seriesItem("a", "old", 3), seriesItem("kept", "old", 4), seriesItem("replaced", "old", 5)}
		if e.keeps {
			want = []item{seriesItem("a", "new", 3), seriesItem("kept", "new", 4), added, replaced}
		}
		w.waitIdle(q)
		assert.ElementsMatch(w, want, queuetest.InUTC(w.pending(q)...))
	})
}

func completeCommitsTheNextPlannedTime(t *testing.T, newStore sqlMaker) {
	forEachEnding(t, newStore, func(w *sqlWorld, e ending) {
		q := w.open(options{Retry: delayqueue.RetryPolicy{Backoff: delayqueue.StepBackoff(time.Hour)}})
		_, running := w.startSeries(q)
		require.NoError(w, q.Repeat(w.ctx, "a", "amended", daily))
		tx := w.beginForEnding(q)
		require.NoError(w, tx.Complete(running.Ctx))
		assert.Equal(w, seriesItem("a", "amended", 3), tx.get("a"))
		e.end(tx)

		if !e.keeps {
			running.End(queuetest.ErrFailed)
			w.awaitStats(q, delayqueue.Stats{Scheduled: 1, Pending: 1, Failed: 1, Retried: 1})
			return
		}
		assert.Equal(w, delayqueue.Stats{Scheduled: 2, Pending: 1, Succeeded: 1}, w.stats(q), "while the handler goes on")
		assert.True(w, queuetest.Must(q.Cancel(w.ctx, "a"))(w.T))
		running.End(nil)
		w.waitIdle(q)
		assert.Equal(w, delayqueue.Stats{Scheduled: 2, Canceled: 1, Succeeded: 1}, w.stats(q))
		w.assertNothingIsLeftBehind(q)
	})
}

func aCanceledSeriesCannotBeCompleted(t *testing.T, newStore sqlMaker) {
	for steps, want := range map[string]delayqueue.Stats{
		"Cancel":        {Scheduled: 1, Canceled: 1},
		"Clear":         {Scheduled: 1, Canceled: 1},
		"Repeat Cancel": {Scheduled: 2, Canceled: 2},
		"Repeat Clear":  {Scheduled: 2, Canceled: 2},
	} {
		for _, result := range []error{nil, delayqueue.Permanent(queuetest.ErrFailed)} {
			inParallel(t, fmt.Sprint(steps, " ", result), func(t *testing.T) {
				w := newSQLWorld(t, newStore)
				q := w.open(options{OnDead: func(item, error) { t.Error("OnDead ran") }})
				_, running := w.startSeries(q)
				for step := range strings.FieldsSeq(steps) {
					require.NoError(t, map[string]func() error{
						"Repeat": func() error { return q.Repeat(w.ctx, "a", "", weekly) },
						"Cancel": func() error { return errorOf(q.Cancel(w.ctx, "a")) },
						"Clear":  func() error { return errorOf(q.Clear(w.ctx)) },
					}[step]())
				}
				assert.ErrorIs(t, q.Transact(w.ctx, func(tx Transaction) error { return tx.Complete(running.Ctx) }), durable.ErrLeaseLost)
				running.End(result)
				w.waitIdle(q)
				assert.Equal(t, want, w.stats(q))
				assert.NotContains(t, w.log.String(), "is ignored")
				w.assertNothingIsLeftBehind(q)
			})
		}
	}
}

// Handing the run back instead would start it again at once, for ever.
func aCancelThatIsRolledBackLeavesTheRunItsResult(t *testing.T, newStore sqlMaker) {
	w := newSQLWorld(t, newStore)
	q := w.open(options{Retry: delayqueue.RetryPolicy{Backoff: delayqueue.StepBackoff(time.Hour)}})
	_, running := w.startSeries(q)
	tx := w.begin(q)
	tx.cancel("a")
	err := tx.Complete(running.Ctx)
	tx.rollback()
	running.End(err)
	w.awaitStats(q, delayqueue.Stats{Scheduled: 1, Pending: 1, Failed: 1, Retried: 1})
}

func advanceRunsEachPlannedTime(t *testing.T, newStore sqlMaker) {
	berlin := queuetest.Must(time.LoadLocation("Europe/Berlin"))(t)
	w, mock, runs := newSQLWorld(t, newStore), mockAt(time.Date(2026, 3, 27, 12, 0, 0, 0, berlin)), make(chan string, 100)
	q := w.open(options{Clock: mock})
	require.NoError(t, q.Repeat(w.ctx, "a", "", queuetest.Must(repeat.Cron("30 2 * * *", berlin))(t)))
	w.run(q, func(ctx context.Context, it item) error {
		assert.WithinDuration(t, mock.Now(), it.PlannedAt, 0)
		runs <- it.PlannedAt.In(berlin).Format("Jan 2 15:04")
		return q.Transact(ctx, func(tx Transaction) error { return tx.Complete(ctx) })
	})
	w.advance(q, 72*time.Hour)
	assert.Equal(t, []string{"Mar 28 02:30", "Mar 29 03:00", "Mar 30 02:30"}, drain(runs))
	assert.Empty(t, w.log.String())
}
