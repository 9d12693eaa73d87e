package contract

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/delayqueue/delayqueue"
	"github.com/delayqueue/delayqueue/internal/tests/queuetest"
)

var inspectTests = []sharedTest{
	runningListsWhatStatsCountsLongestFirst,
	aPauseIsReportedAndLetsRunsFinish,
	anEndedContextChangesNothing,
	lagCountsEveryPriority,
	overrunGoesByTheItemsOwnTimeout,
}

func itemsOf(running []delayqueue.RunningItem[string]) []item {
	var items []item
	for _, r := range running {
		items = append(items, r.Item)
	}
	return queuetest.InUTC(items...)
}

func runningListsWhatStatsCountsLongestFirst(t *testing.T, start starter) {
	s, onError := queuetest.NewStage(t), queuetest.NewStage(t)
	q := start(t, s.Handle, sharedOptions{OnError: onError.Hook})
	assert.Empty(t, q.Running())

	// Neither the ids nor the due times are in the order of starting.
	items := []item{
		{ID: "m", Value: "v", DueAt: past.Add(time.Hour), Topic: "t", Priority: delayqueue.PriorityLow, Timeout: time.Hour, Attempt: 3},
		{ID: "z", DueAt: past, Attempt: 1},
		{ID: "a", DueAt: past.Add(time.Minute), Attempt: 1},
	}
	var calls []*queuetest.Call
	for i, it := range items {
		before := time.Now()
		require.NoError(t, q.Restore([]item{it}))
		calls = append(calls, s.Expect(it.ID))
		running := q.Running()
		require.Len(t, running, i+1)
		// A store keeps microseconds.
		assert.WithinRange(t, running[i].StartedAt, before.Add(-time.Microsecond), time.Now().Add(time.Microsecond))
	}
	require.NoError(t, q.ScheduleAt("m", "a successor is only pending", past))
	q.Cancel("a")
	assert.Equal(t, items, itemsOf(q.Running()))

	calls[1].End(queuetest.ErrFailed)
	onError.Expect("z")
	assert.Equal(t, []item{items[0], items[2]}, itemsOf(q.Running()), "an item in its hooks is not running")
	assert.Equal(t, 2, q.Stats().Running)
}

func aPauseIsReportedAndLetsRunsFinish(t *testing.T, start starter) {
	s := queuetest.NewStage(t)
	q := start(t, s.Handle, sharedOptions{Retry: queuetest.RetryAtOnce(2)})
	assert.False(t, q.Paused())
	require.NoError(t, q.Schedule("a", "", 0))
	running := s.Expect("a")

	q.Pause()
	q.Pause()
	assert.True(t, q.Paused())
	assert.NoError(t, running.Ctx.Err())
	running.End(queuetest.ErrFailed)
	q.awaitStats(delayqueue.Stats{Scheduled: 1, Pending: 1, Failed: 1, Retried: 1})

	q.Resume()
	assert.False(t, q.Paused())
	assert.Equal(t, 2, s.Expect("a").Attempt)
}

func anEndedContextChangesNothing(t *testing.T, start starter) {
	q := start(t, queuetest.Succeed, sharedOptions{})
	require.NoError(t, q.ScheduleAt("a", "", future))
	pending, stats := q.Pending(), q.Stats()

	ended, cancel := context.WithCancel(t.Context())
	cancel()
	for name, call := range everyClientCall(ended, q.client) {
		assert.ErrorIs(t, call(), context.Canceled, name)
		assert.False(t, q.Paused(), name)
	}
	assert.Equal(t, queuetest.InUTC(pending...), queuetest.InUTC(q.Pending()...))
	assert.Equal(t, stats, q.Stats())
}

func lagCountsEveryPriority(t *testing.T, start starter) {
	q := start(t, queuetest.Succeed, sharedOptions{})
	q.Pause()
	for _, priority := range []delayqueue.ItemOption{low, {}, high} {
		require.NoError(t, q.ScheduleAt("a", "", past, priority))
		assert.InDelta(t, time.Since(past), q.Stats().Lag, float64(queuetest.Patience))
	}
}

func overrunGoesByTheItemsOwnTimeout(t *testing.T, start starter) {
	s := queuetest.NewStage(t)
	q := start(t, s.Handle, sharedOptions{})
	const long = 1<<42 + 1 // over an hour, but a nanosecond in its low 32 bits
	require.NoError(t, q.Schedule("long", "", 0, delayqueue.WithTimeout(long)))
	s.Expect("long")
	require.NoError(t, q.Schedule("short", "", 0, delayqueue.WithTimeout(200*time.Millisecond)))
	queuetest.Receive(t, s.Expect("short").Ctx.Done())
	q.awaitStats(delayqueue.Stats{Scheduled: 2, Running: 2, Overrun: 1})
}
