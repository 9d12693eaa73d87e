package contract

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/delayqueue/delayqueue"
	"github.com/delayqueue/delayqueue/internal/store"
	"github.com/delayqueue/delayqueue/internal/tests/queuetest"
)

var (
	limitTests = []sharedTest{
		aFullTopicWaitsInItsPlaceAndOthersPass,
		aTopicIsFullUntilItsHooksHaveEnded,
		aTopicGetsItsBurstAndKeepsWhatItHasSpent,
		theRateSpacesStartsAndRetriesWithoutAPoll,
	}
	durableLimitTests = []durableTest{
		limitsHoldAcrossProcesses,
		aSlotThatAStoppingConsumerFreesGoesToAnother,
		anotherConsumerKeepsToTheRateOfOneThatIsBusy,
		anotherConsumerLearnsOfARestThatAStoppedOneBegan,
		limitsCoverTheItemsThatWereThereBefore,
		limitsCanBeChangedAndRemoved,
		aTopicWithoutItemsTakesNoRoom,
		badLimitsAreRefused,
	}
	txLimitTests = []sqlTest{
		onAMockEachItemStartsExactlyWhenItsRateAllows,
		limitsCoverWhatTransactionsWrite,
		underLimitsTheItemsOfALargeTransactionStartInOrder,
	}

	hourly = delayqueue.Rate{Every: time.Hour}
)

// inTopics returns due items, each in the topic that comes before the slash of its id.
func inTopics(ids ...string) (items []item) {
	for _, id := range ids {
		topic, _, _ := strings.Cut(id, "/")
		items = append(items, item{ID: id, Topic: topic, DueAt: past, Attempt: 1})
	}
	return items
}

// expectAll returns the next calls, which must be for these ids in any order.
func expectAll(t *testing.T, s *queuetest.Stage, ids ...string) map[string]*queuetest.Call {
	t.Helper()
	calls := make(map[string]*queuetest.Call)
	for range ids {
		c := queuetest.Receive(t, s.Calls)
		calls[c.ID] = c
	}
	require.ElementsMatch(t, ids, slices.Collect(maps.Keys(calls)))
	return calls
}

func aFullTopicWaitsInItsPlaceAndOthersPass(t *testing.T, start starter) {
	s := queuetest.NewStage(t)
	q := start(t, s.Handle, sharedOptions{ConcurrencyPerTopic: 2})
	require.NoError(t, q.Restore(inTopics("a/1", "a/2", "a/3", "a/4", "b/1", "/1", "/2", "/3")))
	calls := expectAll(t, s, "a/1", "a/2", "b/1", "/1", "/2", "/3")
	assert.Equal(t, inTopics("a/3", "a/4"), queuetest.InUTC(q.Pending()...))
	assert.Positive(t, q.Stats().Lag)

	require.NoError(t, q.Schedule("a/urgent", "", 0, delayqueue.WithTopic("a"), high))
	calls["a/2"].End(nil)
	s.Expect("a/urgent").End(nil)
	s.Expect("a/3")
	q.awaitStats(delayqueue.Stats{Scheduled: 9, Succeeded: 2, Running: 6, Pending: 1})
}

func aTopicIsFullUntilItsHooksHaveEnded(t *testing.T, start starter) {
	s, hooks := queuetest.NewStage(t), queuetest.NewStage(t)
	q := start(t, s.Handle, sharedOptions{ConcurrencyPerTopic: 1, OnDead: hooks.Hook})
	require.NoError(t, q.Restore(inTopics("a/1", "a/2")))
	s.Expect("a/1").End(delayqueue.Permanent(queuetest.ErrFailed))
	hook := hooks.Expect("a/1")
	require.NoError(t, q.Restore(inTopics("b/1")))
	s.Expect("b/1")
	assert.Equal(t, []string{"a/2"}, queuetest.IDs(q.Pending()))
	hook.End(nil)
	s.Expect("a/2")
}

func aTopicGetsItsBurstAndKeepsWhatItHasSpent(t *testing.T, start starter) {
	s := queuetest.NewStage(t)
	q := start(t, s.Handle, sharedOptions{RatePerTopic: delayqueue.Rate{Every: time.Hour, Burst: 3}})
	require.NoError(t, q.Restore(inTopics("a/1")))
	s.Expect("a/1").End(nil)
	require.NoError(t, q.Restore(inTopics("a/2", "a/3", "a/4", "/1", "/2", "/3", "/4")))
	expectAll(t, s, "a/2", "a/3", "/1", "/2", "/3", "/4")

	assert.Equal(t, 1, q.Clear())
	require.NoError(t, q.Restore(inTopics("a/5", "b/1")))
	s.Expect("b/1")
	assert.Equal(t, inTopics("a/5"), queuetest.InUTC(q.Pending()...))
}

func theRateSpacesStartsAndRetriesWithoutAPoll(t *testing.T, start starter) {
	const every, burst, items = 20 * time.Millisecond, 2, 4
	starts := make(chan time.Time, 2*items)
	q := start(t, func(context.Context, item) error { starts <- time.Now(); return queuetest.ErrFailed },
		sharedOptions{RatePerTopic: delayqueue.Rate{Every: every, Burst: burst}, Retry: queuetest.RetryAtOnce(2)})
	began := time.Now()
	require.NoError(t, q.Restore(inTopics("a/1", "a/2", "a/3", "a/4")))
	q.awaitStats(delayqueue.Stats{Scheduled: items, Failed: 2 * items, Retried: items, Dead: items})
	for i, at := range slices.SortedFunc(slices.Values(drain(starts)), time.Time.Compare) {
		assert.GreaterOrEqual(t, at.Sub(began), time.Duration(i+1-burst)*every, "start %d", i)
	}
}

// replica starts a consumer, and returns once it has found nothing more to do.
func (w *world) replica(opts options, h handler) (q Queue, stop func()) {
	q = w.queue(opts)
	stop = w.run(q, h)
	w.waitIdle(q)
	return q, stop
}

func (w *world) restore(items ...item) {
	w.Helper()
	require.NoError(w, w.queue(options{}).Restore(w.ctx, items))
}

func limitsHoldAcrossProcesses(t *testing.T, newStore storeMaker) {
	w, s := newWorld(t, newStore), queuetest.NewStage(t)
	var q Queue
	for range 3 {
		q, _ = w.replica(options{Concurrency: 2, ConcurrencyPerTopic: 3, RatePerTopic: delayqueue.Rate{Every: time.Hour, Burst: 4}}, s.Handle)
	}
	w.restore(inTopics("a/1", "a/2", "a/3", "a/4", "a/5", "b/1")...)
	calls := expectAll(t, s, "a/1", "a/2", "a/3", "b/1")
	w.awaitStats(q, delayqueue.Stats{Scheduled: 6, Running: 4, Pending: 2})
	for _, c := range calls {
		c.End(nil)
	}
	s.Expect("a/4").End(nil)
	w.awaitStats(q, delayqueue.Stats{Scheduled: 6, Succeeded: 5, Pending: 1})
	w.waitIdle(q)
	assert.Equal(t, inTopics("a/5"), queuetest.InUTC(w.pending(q)...))
}

func aSlotThatAStoppingConsumerFreesGoesToAnother(t *testing.T, newStore storeMaker) {
	w, s, opts := newWorld(t, newStore), queuetest.NewStage(t), options{ConcurrencyPerTopic: 1}
	first := w.queue(opts)
	ctx, stop := context.WithCancel(w.ctx)
	defer stop()
	go func() { assert.NoError(t, first.Run(ctx, s.Handle)) }()
	w.restore(inTopics("a/1", "a/2")...)
	running := s.Expect("a/1")
	w.replica(opts, s.Handle)
	stop()
	running.End(nil)
	s.Expect("a/2")
}

func anotherConsumerKeepsToTheRateOfOneThatIsBusy(t *testing.T, newStore storeMaker) {
	w, s := newWorld(t, newStore), queuetest.NewStage(t)
	for range 3 {
		w.replica(options{Concurrency: 1, RatePerTopic: delayqueue.Rate{Every: 30 * time.Millisecond}}, s.Handle)
	}
	w.restore(inTopics("a/1", "a/2", "a/3")...)
	expectAll(t, s, "a/1", "a/2", "a/3")
}

func anotherConsumerLearnsOfARestThatAStoppedOneBegan(t *testing.T, newStore storeMaker) {
	const every = 300 * time.Millisecond
	w, s, opts := newWorld(t, newStore), queuetest.NewStage(t), options{ConcurrencyPerTopic: 1, RatePerTopic: delayqueue.Rate{Every: every}}
	_, stop := w.replica(opts, func(ctx context.Context, it item) error {
		if it.ID == "a/3" { // on a slow machine, the rest can be over before the stop
			s.Calls <- &queuetest.Call{Item: it}
			return nil
		}
		return s.Handle(ctx, it)
	})
	w.restore(inTopics("a/1", "a/2", "a/3")...)
	running, began := s.Expect("a/1"), time.Now()
	w.await("the first rest is over", func() bool { return time.Since(began) > every })
	w.replica(opts, s.Handle) // which has no time to wake up for
	running.End(nil)
	s.Expect("a/2").End(nil)
	stop()
	s.Expect("a/3")
}

func limitsCoverTheItemsThatWereThereBefore(t *testing.T, newStore storeMaker) {
	const topics = store.MaxTopics + 100 // more than a store takes in with one exchange
	w, s := newWorld(t, newStore), queuetest.NewStage(t)
	var ids []string
	for i := range topics {
		ids = append(ids, fmt.Sprint("wall/", i))
	}
	for i := range topics {
		ids = append(ids, fmt.Sprint(topics-i, "/1"))
	}
	w.restore(inTopics(ids...)...)
	q := w.queue(options{Concurrency: 64, RatePerTopic: hourly})
	w.run(q, s.Handle)
	for _, c := range expectAll(t, s, append(ids[:1:1], ids[topics:topics+63]...)...) {
		c.End(nil)
	}
	for range topics - 63 {
		queuetest.Receive(t, s.Calls).End(nil)
	}
	w.waitIdle(q)
	assert.Equal(t, ids[1:topics], queuetest.IDs(w.pending(q)))
}

func limitsCanBeChangedAndRemoved(t *testing.T, newStore storeMaker) {
	w, s := newWorld(t, newStore), queuetest.NewStage(t)
	runWith := func(opts options, ids ...string) Queue {
		q, stop := w.replica(opts, queuetest.Succeed)
		w.restore(inTopics(ids...)...)
		w.waitIdle(q)
		stop()
		return q
	}
	runWith(options{RatePerTopic: delayqueue.Rate{Every: time.Hour, Burst: 5}}, "a/1", "a/2", "a/3")
	q := runWith(options{RatePerTopic: delayqueue.Rate{Every: time.Millisecond}}, "a/4")
	assert.Empty(t, w.pending(q), "the topic owes three hours, but only to the old rate")

	limited, _ := w.replica(options{ConcurrencyPerTopic: 1}, s.Handle)
	w.restore(inTopics("b/1", "b/2", "b/3", "b/4")...)
	s.Expect("b/1")
	require.NoError(t, limited.Close())
	q = w.queue(options{})
	w.run(q, s.Handle)
	for _, c := range expectAll(t, s, "b/1", "b/2", "b/3", "b/4") {
		c.End(nil)
	}
	w.awaitNoRoomTaken(q)
}

func (w *world) awaitNoRoomTaken(q Queue) {
	w.Helper()
	w.await("only the totals are left", func() bool { w.waitIdle(q); return len(w.store.Dump()) == 1 })
}

func aTopicWithoutItemsTakesNoRoom(t *testing.T, newStore storeMaker) {
	w := newWorld(t, newStore)
	q, _ := w.replica(options{ConcurrencyPerTopic: 1, RatePerTopic: delayqueue.Rate{Every: time.Millisecond, Burst: 2}}, queuetest.Succeed)
	later := func(id, topic string) {
		require.NoError(t, q.ScheduleAt(w.ctx, id, "", future, delayqueue.WithTopic(topic)))
		w.waitIdle(q)
	}
	later("cleared", "a")
	assert.Equal(t, 1, queuetest.Must(q.Clear(w.ctx))(t))
	for i := range 4 { // often enough for any short cut to be taken
		later("moved", fmt.Sprint("b", i))
	}
	assert.True(t, queuetest.Must(q.Cancel(w.ctx, "moved"))(t))
	later("early", "c")
	require.NoError(t, q.Reschedule(w.ctx, "early", 0))
	later("filtered", "d")
	assert.Equal(t, 1, queuetest.Must(q.CancelWhere(w.ctx, delayqueue.Filter{Topic: "d"}))(t))
	w.restore(inTopics("e/1", "e/2", "e/3", strings.Repeat("long", 250)+"/1")...)
	w.awaitNoRoomTaken(q)
}

func badLimitsAreRefused(t *testing.T, newStore storeMaker) {
	s := newStore(t)
	for want, opts := range map[string]options{
		"ConcurrencyPerTopic is -1":           {ConcurrencyPerTopic: -1},
		"RatePerTopic.Every -1ns is negative": {RatePerTopic: delayqueue.Rate{Every: -1}},
		"RatePerTopic.Burst is -1":            {RatePerTopic: delayqueue.Rate{Every: 1, Burst: -1}},
		"over 100 years":                      {RatePerTopic: delayqueue.Rate{Every: time.Hour, Burst: 1 << 30}},
	} {
		_, err := s.Open(opts)
		assert.ErrorContains(t, err, want)
	}
}

func onAMockEachItemStartsExactlyWhenItsRateAllows(t *testing.T, newStore sqlMaker) {
	w, mock, runs := newSQLWorld(t, newStore), mockAt(future), make(chan string, 100)
	var q SQLQueue
	for range 2 {
		q = w.open(options{Clock: mock, RatePerTopic: delayqueue.Rate{Every: time.Minute, Burst: 2}})
		w.run(q, func(_ context.Context, it item) error { runs <- fmt.Sprint(it.ID, " ", mock.Since(future)); return nil })
		w.waitIdle(q)
	}
	w.restore(inTopics("a/1", "a/2", "a/3", "a/4", "b/1")...)
	w.advance(q, 210*time.Second)
	w.restore(inTopics("a/5", "a/6", "b/2", "b/3", "b/4")...)
	w.advance(q, time.Hour)
	assert.ElementsMatch(t, []string{
		"a/1 0s", "a/2 0s", "a/3 1m0s", "a/4 2m0s", "a/5 3m30s", "a/6 4m0s", "b/1 0s", "b/2 3m30s", "b/3 3m30s", "b/4 4m30s",
	}, drain(runs))
}

func limitsCoverWhatTransactionsWrite(t *testing.T, newStore sqlMaker) {
	w := newSQLWorld(t, newStore)
	q, s := w.consume(options{ConcurrencyPerTopic: 1})
	tx := w.begin(w.observer)
	for _, id := range []string{"a/1", "a/2", "b/1", "c/1"} {
		require.NoError(t, tx.ScheduleAt(w.ctx, id, "", future, delayqueue.WithTopic(id[:1])))
	}
	require.NoError(t, tx.RescheduleAt(w.ctx, "a/1", past))
	require.NoError(t, tx.ScheduleAt(w.ctx, "a/2", "", past, delayqueue.WithTopic("a")))
	tx.commit()
	running := s.Expect("a/1")

	tx = w.begin(w.observer)
	require.NoError(t, tx.Complete(running.Ctx))
	require.NoError(t, tx.Reschedule(w.ctx, "b/1", 0))
	assert.True(t, tx.cancel("c/1"))
	tx.commit()
	s.Expect("b/1").End(nil)
	w.assertNoCall(s, "the handler of a/1 has not returned")
	running.End(nil)
	s.Expect("a/2").End(nil)
	w.awaitNoRoomTaken(q)
}

func underLimitsTheItemsOfALargeTransactionStartInOrder(t *testing.T, newStore sqlMaker) {
	w := newSQLWorld(t, newStore)
	_, s := w.consume(options{Concurrency: 1, ConcurrencyPerTopic: 1})
	tx := w.begin(w.observer)
	for i := range store.MaxTopics + 10 {
		require.NoError(t, tx.ScheduleAt(w.ctx, fmt.Sprint(i), "", past, delayqueue.WithTopic("a")))
	}
	require.NoError(t, tx.Schedule(w.ctx, "urgent", "", 0, delayqueue.WithTopic("b"), high))
	tx.commit()
	s.Expect("urgent")
}
