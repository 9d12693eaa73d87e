package contract

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/delayqueue/delayqueue"
	"github.com/delayqueue/delayqueue/internal/tests/queuetest"
)

var (
	updateTests = []sharedTest{
		updateAddsOrChangesInPlace,
		aRefusedUpdateChangesNothing,
		aRunWhoseSuccessorUpdateMadeIsDeadUnlessItSucceeds,
		aLaterWriteStillDropsAMergedRun,
		updateAmendsARunningSeries,
		updateOfARunningSeriesTimesPlansItsNextRun,
	}
	durableUpdateTests = []durableTest{updateAsksAgainIfTheIDChanges, aMergedRunThatIsInterruptedLeavesALetter, aDigestKeepsEveryEvent}
	txUpdateTests      = []sqlTest{updateCountsOnlyOnceCommitted, updatesInAndOutOfTransactionsLoseNothing}
)

type change = func(old item, found, running bool) (item, bool)

func (s subject) Update(id string, c change) error { return s.client.Update(s.t.Context(), id, c) }

// put returns the change that checks what it is shown, and stores next.
func put(t *testing.T, shown item, isFound, isRunning bool, next item) change {
	return func(old item, found, running bool) (item, bool) {
		assert.Equal(t, queuetest.InUTC(shown), queuetest.InUTC(old))
		assert.Equal(t, []bool{isFound, isRunning}, []bool{found, running})
		return next, true
	}
}

// merge returns the change that adds an event to a digest.
func merge(event string, due time.Time) change {
	return func(old item, _, _ bool) (item, bool) {
		old.Value, old.DueAt = old.Value+event, due
		return old, true
	}
}

func updateAddsOrChangesInPlace(t *testing.T, start starter) {
	q := start(t, queuetest.Succeed, sharedOptions{})
	added, tie := item{ID: "a", Value: "added", DueAt: future, Attempt: 1}, item{ID: "tie", DueAt: future, Attempt: 1}
	require.NoError(t, q.Update("a", put(t, item{ID: "a"}, false, false, item{Value: "added", DueAt: future})))
	require.NoError(t, q.Restore([]item{tie}))

	edited := seriesItem("a", "edited", 3)
	edited.DueAt, edited.Topic, edited.Timeout, edited.Attempt, edited.LastError = future, "\xff", time.Second, 7, "text"
	edited.ResumesAt = future
	require.NoError(t, q.Update("a", put(t, added, true, false, edited)))
	q.awaitPending(edited, tie)
	require.NoError(t, q.Update("a", func(item, bool, bool) (item, bool) { return added, false }))
	require.NoError(t, q.Update("a", merge("", future.Add(time.Second))))
	require.NoError(t, q.Update("a", merge("", future)))
	q.awaitPending(tie, edited)

	require.NoError(t, q.Update("tie", merge("", past)))
	q.awaitStats(delayqueue.Stats{Scheduled: 2, Pending: 1, Succeeded: 1})
}

func aRefusedUpdateChangesNothing(t *testing.T, start starter) {
	q, kept := start(t, queuetest.Succeed, sharedOptions{MaxPending: 1}), item{ID: "a", DueAt: future, Attempt: 1}
	require.NoError(t, q.Restore([]item{kept}))
	for _, bad := range []item{{}, {ID: "b", DueAt: past}, {DueAt: past, Priority: 2}, {DueAt: past, Attempt: -1}, {DueAt: past, ResumesAt: past}} {
		assert.Error(t, q.Update("a", put(t, kept, true, false, bad)), "%+v", bad)
	}
	assert.ErrorContains(t, q.Update("a", nil), "nil")
	assert.ErrorIs(t, q.Update("", merge("", past)), delayqueue.ErrInvalidID)
	assert.ErrorIs(t, q.Update("b", merge("", past)), delayqueue.ErrFull)
	require.NoError(t, q.Update("a", merge("", future)), "it needs no room")
	require.NoError(t, q.Close())
	assert.ErrorIs(t, q.Update("a", merge("", past)), delayqueue.ErrClosed)
	q.awaitPending(kept)
}

// startMerged returns the run of the id "a", whose successor an Update has made.
func startMerged(t *testing.T, q subject, s *queuetest.Stage) *queuetest.Call {
	require.NoError(t, q.Schedule("a", "first", 0))
	running := s.Expect("a")
	require.NoError(t, q.Update("a", put(t, item{ID: "a"}, false, true, item{Value: "second", DueAt: future})))
	require.NoError(t, q.Update("a", merge(" and third", past)))
	return running
}

func aRunWhoseSuccessorUpdateMadeIsDeadUnlessItSucceeds(t *testing.T, start starter) {
	for name, test := range map[string]struct {
		result error
		reason string
		want   delayqueue.Stats
	}{
		"success": {nil, "", delayqueue.Stats{Succeeded: 1}},
		"failure": {queuetest.ErrFailed, queuetest.ErrFailed.Error(), delayqueue.Stats{Failed: 1, Dead: 1}},
		"snooze":  {delayqueue.Snooze(0), "Update has made a successor", delayqueue.Stats{Dead: 1}},
	} {
		inParallel(t, name, func(t *testing.T) {
			s := queuetest.NewStage(t)
			q := start(t, s.Handle, sharedOptions{OnDead: func(it item, err error) { s.Hook(item{ID: it.Value}, err) }})
			startMerged(t, q, s).End(test.result)
			if test.result != nil {
				onDead := s.Expect("first")
				assert.Contains(t, onDead.Value, test.reason)
				assert.Equal(t, 1, q.Len(), "the successor waits for the hook")
				onDead.End(nil)
			}
			assert.Equal(t, "second and third", s.Expect("a").Value)
			test.want.Scheduled, test.want.Running = 2, 1
			q.awaitStats(test.want)
		})
	}
}

func aLaterWriteStillDropsAMergedRun(t *testing.T, start starter) {
	for name, write := range map[string]func(subject){
		"Cancel":   func(q subject) { q.Cancel("a") },
		"Clear":    func(q subject) { q.Clear() },
		"Schedule": func(q subject) { require.NoError(q.t, q.Schedule("a", "", time.Hour)) },
	} {
		inParallel(t, name, func(t *testing.T) {
			s := queuetest.NewStage(t)
			q := start(t, s.Handle, sharedOptions{})
			running := startMerged(t, q, s)
			write(q)
			want := q.Stats()
			running.End(queuetest.ErrFailed)
			want.Running, want.Failed, want.Replaced, want.Lag = 0, 1, want.Replaced+1, 0
			q.awaitStats(want)
		})
	}
}

func updateAmendsARunningSeries(t *testing.T, start starter) {
	q, s, running := startSeries(t, start, sharedOptions{Retry: queuetest.RetryAtOnce(2)})
	require.NoError(t, q.Repeat("a", "repeated", daily))
	require.NoError(t, q.Update("a", put(t, seriesItem("a", "repeated", 0), true, true, item{Value: "updated", Topic: "t", DueAt: overdue})))
	running.End(queuetest.ErrFailed)

	retry := s.Expect("a")
	require.NoError(t, q.Update("a", func(old item, _, _ bool) (item, bool) {
		return item{Value: old.Value + " twice", Topic: old.Topic, DueAt: old.DueAt, Repeat: daily}, true
	}))
	retry.End(nil)
	want := seriesItem("a", "updated twice", 3)
	want.Topic = "t"
	q.awaitPending(want)
	q.awaitStats(delayqueue.Stats{Scheduled: 2, Pending: 1, Succeeded: 1, Failed: 1, Retried: 1})
}

func updateOfARunningSeriesTimesPlansItsNextRun(t *testing.T, start starter) {
	moved, ruled := seriesItem("a", "old", 3), seriesItem("a", "old", 7)
	moved.DueAt, ruled.Repeat = future, weekly
	for _, want := range []item{moved, ruled} {
		q, _, running := startSeries(t, start, sharedOptions{})
		next := seriesItem("a", "old", 0)
		if next.Repeat = want.Repeat; want.Repeat == daily {
			next.DueAt = future
		}
		require.NoError(t, q.Update("a", put(t, seriesItem("a", "old", 0), true, true, next)))
		running.End(nil)
		q.awaitStats(delayqueue.Stats{Scheduled: 2, Pending: 1, Succeeded: 1})
		q.awaitPending(want)
	}
}

func updateAsksAgainIfTheIDChanges(t *testing.T, newStore storeMaker) {
	w, s := newWorld(t, newStore), queuetest.NewStage(t)
	q, other := w.queue(options{}), w.queue(options{})
	var running *queuetest.Call
	meanwhile := []func() error{
		func() error { return other.Restore(w.ctx, []item{seriesItem("a", "added", 0)}) },
		func() error { return other.Repeat(w.ctx, "a", "amended", daily) },
		func() error { w.run(other, s.Handle); running = s.Expect("a"); return nil },
		func() error { return other.Repeat(w.ctx, "a", "amended again", daily) },
		func() error { return errorOf(other.Cancel(w.ctx, "a")) },
		func() error { running.End(nil); return other.WaitIdle(w.ctx) },
		func() error { return nil },
	}
	var shown []string
	require.NoError(t, q.Update(w.ctx, "a", func(old item, found, running bool) (item, bool) {
		require.NoError(t, meanwhile[len(shown)]())
		shown = append(shown, fmt.Sprint(old.Value, " ", found, running))
		return item{Value: "stored", DueAt: future}, true
	}))
	assert.Equal(t, []string{
		" false false", "added true false", "amended true false", "amended true true", "amended again true true", " false true", " false false",
	}, shown)
	w.awaitPending(q, item{ID: "a", Value: "stored", DueAt: future, Attempt: 1})
}

func aMergedRunThatIsInterruptedLeavesALetter(t *testing.T, newStore storeMaker) {
	for _, how := range []string{"stop", "lost lease"} {
		inParallel(t, how, func(t *testing.T) {
			w, s := newWorld(t, newStore), queuetest.NewStage(t)
			w.bury([]item{{ID: "beyond MaxDead", DueAt: past}})
			q := w.queue(options{Lease: time.Hour, PollInterval: quickPoll, MaxDead: 1})
			w.run(q, s.Handle)
			startMerged(t, subject{t: t, client: q}, s)
			if require.NoError(t, q.Pause(w.ctx)); how == "stop" {
				require.NoError(t, q.Close())
				w.awaitLog("is a dead letter")
			} else {
				w.store.ExpireLease("a")
			}
			w.await("its letter is the only one", func() bool { return slices.Equal(w.deadIDs(q, filter{}), []string{"a"}) })
			assert.Equal(t, "first", w.dead(q)[0].Item.Value)
			assert.Contains(t, w.dead(q)[0].Error, "Update has made a successor")
			w.awaitPending(q, item{ID: "a", Value: "second and third", DueAt: past, Attempt: 1})
		})
	}
}

func aDigestKeepsEveryEvent(t *testing.T, newStore storeMaker) {
	w, sent := newWorld(t, newStore), make(chan string, 100)
	var group sync.WaitGroup
	for range 3 {
		q := w.queue(options{})
		w.run(q, func(_ context.Context, it item) error { sent <- it.Value; return nil })
		for range 2 {
			group.Go(func() {
				for n := range 15 { // some are due at once, so that runs meet updates
					assert.NoError(t, q.Update(w.ctx, "digest", merge(".", map[bool]time.Time{true: past, false: future}[n%7 == 0])))
				}
			})
		}
	}
	group.Wait()
	for events := 0; events != 90; {
		events += len(queuetest.Receive(t, sent))
	}
}

func updateCountsOnlyOnceCommitted(t *testing.T, newStore sqlMaker) {
	forEachEnding(t, newStore, func(w *sqlWorld, e ending) {
		q := w.open(options{MaxPending: 4})
		s, series := w.startSeries(q)
		single := w.startItem(q, s, "single")
		edited, tie := item{ID: "edited", DueAt: future, Attempt: 1}, item{ID: "tie", DueAt: future, Attempt: 1}
		require.NoError(w, q.Restore(w.ctx, []item{edited, tie}))

		tx, changed := w.beginForEnding(q), edited
		changed.Value, changed.LastError = "new", "text"
		require.NoError(w, tx.Update(w.ctx, "edited", put(w.T, edited, true, false, changed)))
		require.NoError(w, tx.Update(w.ctx, "a", put(w.T, seriesItem("a", "old", 0), true, true, seriesItem("a", "new", 0))))
		require.NoError(w, tx.Update(w.ctx, "single", put(w.T, item{ID: "single"}, false, true, item{DueAt: future})))
		require.NoError(w, tx.Update(w.ctx, "only read", func(item, bool, bool) (item, bool) { return item{}, false }))
		require.NoError(w, tx.Update(w.ctx, "added", merge("once", future.Add(time.Hour))))
		require.NoError(w, tx.Update(w.ctx, "added", merge(" and twice", future)))
		assert.ErrorIs(w, tx.Update(w.ctx, "one too many", merge("", future)), delayqueue.ErrFull)
		e.end(tx)
		series.End(nil)
		single.End(retryLater("failed"))
		w.waitIdle(q)

		var got []string
		for _, it := range w.pending(q) {
			got = append(got, it.ID+":"+it.Value+":"+it.LastError)
		}
		want := map[bool]string{true: "a:new: edited:new:text tie:: single:: added:once and twice:", false: "single::failed a:old: edited:: tie::"}
		assert.Equal(w, want[e.keeps], strings.Join(got, " "))
		assert.Equal(w, e.keeps, len(w.dead(q)) == 1)
		require.NoError(w, q.Restore(w.ctx, []item{{ID: "only read", DueAt: future}}), "the id is free")
	})
}

func updatesInAndOutOfTransactionsLoseNothing(t *testing.T, newStore sqlMaker) {
	w := newSQLWorld(t, newStore)
	var group sync.WaitGroup
	for n := range 4 {
		q := w.open(options{})
		group.Go(func() {
			for i := range 20 {
				id := fmt.Sprint(i / 2) // so that many start from an unknown id
				if n == 0 {
					assert.NoError(t, q.Update(w.ctx, id, merge(".", future)))
				} else {
					assert.NoError(t, q.Transact(w.ctx, func(tx Transaction) error { return tx.Update(w.ctx, id, merge(".", future)) }))
				}
			}
		})
	}
	group.Wait()
	for id := range 10 {
		it, _, err := w.observer.Get(w.ctx, fmt.Sprint(id))
		require.NoError(t, err)
		assert.Len(t, it.Value, 8)
	}
}
