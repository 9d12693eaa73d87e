package contract

import (
	"context"
	"fmt"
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
	whereTests = []sharedTest{
		cancelWhereTakesExactlyWhatMatches,
		cancelWhereEndsRunsAndSparesTheirSuccessors,
		cancelWhereMissesNoItemThatSnoozes,
		cancelWhereNeedsAllForAnEmptyFilter,
	}
	durableWhereTests = []durableTest{
		filteredReadsYieldEachMatchOnce,
		filteredLoopsLeaveOutWhatTheyCause,
		lettersAreRequeuedAndDeletedByFilter,
		cancelWhereEndsBesideAWriterThatNeverRests,
	}
	txWhereTests = []sqlTest{cancelWhereCountsOnlyOnceCommitted}
)

type filter = delayqueue.Filter

func (s subject) CancelWhere(f filter) int {
	return queuetest.Must(s.client.CancelWhere(s.t.Context(), f))(s.t)
}

var longTopic = strings.Repeat("t", 5000)

// oddFilters have what a pattern or a range could mistake. Some match more than a page.
var oddFilters = []filter{
	{Topic: "a"}, {Topic: "a\x00"}, {Topic: longTopic}, {Topic: "unknown"}, {IDPrefix: "a"}, {IDPrefix: "a*"}, {IDPrefix: "[a]\\%"},
	{IDPrefix: "\xff"}, {IDPrefix: "a7", Topic: "ab"}, {IDPrefix: strings.Repeat("a", 2000)},
}

// oddItems returns items for oddFilters.
func oddItems(due time.Time) (items []item) {
	topics, prefixes := []string{"a", "ab", "a", "a\x00", "", "a", longTopic}, []string{"a", "a", "A", "a*", "[a]\\%", "\xff\xff"}
	for i := range 360 {
		id := fmt.Sprint(prefixes[i%len(prefixes)], i)
		items = append(items, item{ID: id, Topic: topics[i%len(topics)], DueAt: due, Priority: delayqueue.Priority(i%3 - 1), Attempt: 1})
	}
	return append(items, item{ID: "a", DueAt: due, Attempt: 1}, item{ID: strings.Repeat("\xff", 1024), Topic: "a", DueAt: due, Attempt: 1})
}

func split(items []item, f filter) (matches, others []string) {
	for _, it := range items {
		if strings.HasPrefix(it.ID, f.IDPrefix) && (f.Topic == "" || it.Topic == f.Topic) {
			matches = append(matches, it.ID)
		} else {
			others = append(others, it.ID)
		}
	}
	return matches, others
}

func cancelWhereTakesExactlyWhatMatches(t *testing.T, start starter) {
	q, items := start(t, queuetest.Succeed, sharedOptions{}), oddItems(future)
	for _, f := range oddFilters {
		require.NoError(t, q.Restore(items, delayqueue.IfAbsent()))
		matches, others := split(items, f)
		assert.Equal(t, len(matches), q.CancelWhere(f), "%.20q %.20q", f.Topic, f.IDPrefix)
		assert.ElementsMatch(t, others, queuetest.IDs(q.Pending()))
	}
}

func cancelWhereEndsRunsAndSparesTheirSuccessors(t *testing.T, start starter) {
	s, in, out := queuetest.NewStage(t), delayqueue.WithTopic("in"), delayqueue.WithTopic("out")
	q := start(t, s.Handle, sharedOptions{})
	var calls []*queuetest.Call
	for _, id := range []string{"single", "succeeded by another topic", "series", "amended in", "amended out"} {
		it := item{ID: id, DueAt: past, Topic: "in"}
		if id == "series" || strings.HasPrefix(id, "amended") {
			it.Repeat, it.Topic = daily, map[bool]string{true: "out", false: "in"}[id == "amended in"]
		}
		require.NoError(t, q.Restore([]item{it}))
		calls = append(calls, s.Expect(id))
	}
	require.NoError(t, q.Schedule("succeeded by another topic", "", time.Hour, out))
	require.NoError(t, q.Repeat("amended in", "", daily, in))
	require.NoError(t, q.Repeat("amended out", "", daily, out))

	assert.Zero(t, q.CancelWhere(filter{Topic: "in"}))
	for _, c := range calls {
		c.End(delayqueue.Snooze(time.Hour))
	}
	q.awaitStats(delayqueue.Stats{Scheduled: 6, Pending: 2, Canceled: 3, Replaced: 1})
	assert.Equal(t, 2, q.CancelWhere(filter{Topic: "out"}))
}

func cancelWhereMissesNoItemThatSnoozes(t *testing.T, start starter) {
	for _, f := range []filter{{Topic: "account"}, {IDPrefix: "account:"}} {
		runs := make(chan struct{}, 300)
		q := start(t, func(context.Context, item) error {
			select {
			case runs <- struct{}{}:
			default:
			}
			return delayqueue.Snooze(time.Millisecond)
		}, sharedOptions{Concurrency: 100})
		items := queuetest.Numbered(600, future)
		for i := range 300 {
			items[i].ID, items[i].Topic, items[i].DueAt = "account:"+items[i].ID, "account", past
		}
		require.NoError(t, q.Restore(items))
		queuetest.Await(t, "they snooze", func() bool { return len(runs) == cap(runs) })
		q.CancelWhere(f)
		q.awaitStats(delayqueue.Stats{Scheduled: 600, Pending: 300, Canceled: 300})
	}
}

func cancelWhereNeedsAllForAnEmptyFilter(t *testing.T, start starter) {
	q := start(t, queuetest.Succeed, sharedOptions{})
	require.NoError(t, q.Restore(queuetest.Numbered(3, future)))
	assert.ErrorContains(t, errorOf(q.client.CancelWhere(t.Context(), filter{})), "set All")
	assert.Zero(t, q.CancelWhere(filter{Topic: "none", All: true}))
	assert.Equal(t, 3, q.CancelWhere(filter{All: true}))
}

// bury makes a dead letter of each item.
func (w *world) bury(items []item) {
	q := w.queue(options{OnDead: func(item, error) {}})
	require.NoError(w, q.Restore(w.ctx, items))
	stop := w.run(q, func(context.Context, item) error { return delayqueue.Permanent(queuetest.ErrFailed) })
	w.waitIdle(q)
	stop()
}

func (w *world) deadIDs(q Queue, f filter) (ids []string) {
	for _, l := range queuetest.Collect(w.T, q.DeadWhere(w.ctx, f)) {
		ids = append(ids, l.Item.ID)
	}
	return ids
}

func filteredReadsYieldEachMatchOnce(t *testing.T, newStore storeMaker) {
	w := newWorld(t, newStore)
	w.bury(oddItems(past))
	w.bury(oddItems(past)[:100]) // so that letters share ids, also across pages
	q := w.queue(options{})
	require.NoError(t, q.Restore(w.ctx, oddItems(future)))
	for _, f := range append(oddFilters, filter{}) {
		matches, _ := split(oddItems(future), f)
		twice, _ := split(oddItems(past)[:100], f)
		assert.ElementsMatch(t, matches, queuetest.IDs(queuetest.Collect(t, q.PendingWhere(w.ctx, f))))
		assert.ElementsMatch(t, slices.Concat(matches, twice), w.deadIDs(q, f))
	}
	assert.Equal(t, 362, queuetest.Must(q.Clear(w.ctx))(t))
	assert.Equal(t, 462, queuetest.Must(q.DeleteDeadWhere(w.ctx, filter{All: true}))(t))
	w.assertNothingIsLeftBehind(q)
}

func filteredLoopsLeaveOutWhatTheyCause(t *testing.T, newStore storeMaker) {
	w := newWorld(t, newStore)
	w.bury(oddItems(past))
	q := w.queue(options{})
	for _, f := range []filter{{Topic: "a"}, {IDPrefix: "a"}} {
		require.NoError(t, q.Restore(w.ctx, oddItems(future)))
		later := []item{{ID: "az later " + f.Topic, Topic: "a", DueAt: past, Priority: delayqueue.PriorityLow}}
		pending, dead := queuetest.Collect(t, q.PendingWhere(w.ctx, f)), w.deadIDs(q, f)
		seen := 0
		for _, err := range q.DeadWhere(w.ctx, f) {
			if require.NoError(t, err); seen == 0 {
				w.bury(later)
			}
			seen++
		}
		assert.Equal(t, len(dead), seen)

		later[0].DueAt, seen = future.Add(time.Hour), 0
		for _, err := range q.PendingWhere(w.ctx, f) {
			if require.NoError(t, err); seen == 0 {
				require.NoError(t, q.Restore(w.ctx, later))
			}
			seen++
		}
		assert.Equal(t, len(pending), seen)
	}
}

func lettersAreRequeuedAndDeletedByFilter(t *testing.T, newStore storeMaker) {
	w, f := newWorld(t, newStore), filter{Topic: "a"}
	w.bury(oddItems(past))
	matches, others := split(oddItems(past), f)
	q := w.queue(options{MaxPending: len(matches) - 2})
	require.NoError(t, q.Schedule(w.ctx, matches[0], "", time.Hour))

	requeued, left, err := q.RequeueWhere(w.ctx, f)
	require.NoError(t, err)
	assert.Equal(t, []int{len(matches) - 3, 3}, []int{requeued, left}, "one exists, and two find no room")
	assert.Len(t, queuetest.Collect(t, q.PendingWhere(w.ctx, f)), requeued)

	_, _, err = q.RequeueWhere(w.ctx, filter{})
	assert.ErrorContains(t, err, "set All")
	assert.ErrorContains(t, errorOf(q.DeleteDeadWhere(w.ctx, filter{})), "set All")
	assert.Equal(t, requeued, queuetest.Must(q.CancelWhere(w.ctx, f))(t), "and the letters stay")
	assert.Equal(t, 3, queuetest.Must(q.DeleteDeadWhere(w.ctx, f))(t))
	assert.ElementsMatch(t, others, w.deadIDs(q, filter{}))
}

func cancelWhereEndsBesideAWriterThatNeverRests(t *testing.T, newStore storeMaker) {
	w := newWorld(t, newStore)
	q, done := w.queue(options{}), make(chan struct{})
	require.NoError(t, q.Restore(w.ctx, queuetest.Numbered(300, future), delayqueue.WithTopic("t")))
	ctx, stop := context.WithCancel(w.ctx)
	defer func() { stop(); <-done }()
	go func() {
		defer close(done)
		for n := 0; ctx.Err() == nil; n++ { // more at a time than a batch cancels
			items := queuetest.Numbered(200, future)
			for i := range items {
				items[i].ID, items[i].Value = fmt.Sprint("+", n, " ", i), "new"
			}
			assert.NoError(t, q.Restore(w.ctx, items, delayqueue.WithTopic("t")))
		}
	}()
	assert.GreaterOrEqual(t, queuetest.Must(q.CancelWhere(w.ctx, filter{Topic: "t"}))(t), 300)
	assert.False(t, slices.ContainsFunc(w.pending(q), func(it item) bool { return it.Value != "new" }))
}

func aCancelSparesAnIDThatHasLeftItsTopic(t *testing.T, newStore rawMaker) {
	r, moved, cancel := newRawWorld(t, newStore).raw(store.Settings{}), scheduleAt("a", future), writeTo(store.CancelInTopic, "a")
	moved.Item.Topic, cancel.Expected = "new", "old"
	r.apply(moved)
	r.apply(cancel)
	assert.Equal(t, "new", r.get("a").Topic)
	moved.Item.Topic = "old"
	r.apply(moved, cancel)
	assert.Equal(t, delayqueue.Stats{Scheduled: 2, Replaced: 1, Canceled: 1}, r.stats())
}

func cancelWhereCountsOnlyOnceCommitted(t *testing.T, newStore sqlMaker) {
	forEachEnding(t, newStore, func(w *sqlWorld, e ending) {
		q, s := w.consume(options{})
		require.NoError(w, q.Schedule(w.ctx, "running", "", 0, delayqueue.WithTopic("a")))
		running := s.Expect("running")
		require.NoError(w, q.Restore(w.ctx, oddItems(future)))

		tx, left := w.beginForEnding(q), oddItems(future)
		assert.ErrorContains(w, errorOf(tx.CancelWhere(w.ctx, filter{})), "set All")
		for _, f := range []filter{{IDPrefix: "a7", Topic: "ab"}, {IDPrefix: "a"}, {Topic: "a"}} {
			matches, _ := split(left, f)
			assert.Equal(w, len(matches), queuetest.Must(tx.CancelWhere(w.ctx, f))(w.T))
			left = slices.DeleteFunc(left, func(it item) bool { return slices.Contains(matches, it.ID) })
		}
		e.end(tx)
		running.End(delayqueue.Snooze(time.Hour))
		if w.waitIdle(q); !e.keeps {
			left = append(oddItems(future), item{ID: "running"})
		}
		assert.ElementsMatch(w, queuetest.IDs(left), queuetest.IDs(w.pending(q)))
	})
}
