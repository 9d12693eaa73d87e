package contract

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/delayqueue/delayqueue"
	"github.com/delayqueue/delayqueue/internal/tests/queuetest"
)

var pendingTests = []sharedTest{
	nothingStartsEarly,
	itemsStartByPriorityThenTimeThenWriting,
	aPendingItemIsReplacedWholeOrMoved,
	cancelReachesADueItemThatWaitsForAWorker,
	restoreKeepsEveryFieldOrWritesNothing,
	refusalsChangeNothing,
	closeHandsBackRunsAndRefusesNewItems,
}

func nothingStartsEarly(t *testing.T, start starter) {
	const n = 50
	lateness := make(chan time.Duration, n)
	q := start(t, func(_ context.Context, it item) error {
		earliest, err := time.Parse(time.RFC3339Nano, it.Value)
		lateness <- min(time.Since(earliest), time.Since(it.DueAt))
		return err
	}, sharedOptions{})

	for i := range n {
		delay := time.Duration(n-i) * 1700 * time.Microsecond
		require.NoError(t, q.Schedule(fmt.Sprint(i), time.Now().Add(delay).Format(time.RFC3339Nano), delay, high))
	}
	for range n {
		assert.GreaterOrEqual(t, queuetest.Receive(t, lateness), time.Duration(0))
	}
	q.awaitStats(delayqueue.Stats{Scheduled: n, Succeeded: n})
}

func itemsStartByPriorityThenTimeThenWriting(t *testing.T, start starter) {
	s := queuetest.NewStage(t)
	q := start(t, s.Handle, sharedOptions{Concurrency: 1})
	q.Pause()
	require.NoError(t, q.ScheduleAt("low", "", past, low))
	for _, id := range []string{"moved", "z", "a"} {
		require.NoError(t, q.ScheduleAt(id, "", past.Add(2*time.Second)))
	}
	require.NoError(t, q.ScheduleAt("early", "", past.Add(time.Second)))
	require.NoError(t, q.ScheduleAt("high", "", past.Add(time.Hour), high))
	require.NoError(t, q.ScheduleAt("not due", "", future, high))
	require.NoError(t, q.RescheduleAt("moved", past.Add(2*time.Second)))

	assert.Equal(t, []string{"low", "early", "z", "a", "moved", "high", "not due"}, queuetest.IDs(q.Pending()))
	assert.Equal(t, []string{"low", "early"}, queuetest.IDs(q.Upcoming(2)))
	assert.Len(t, q.Upcoming(1000), 7)
	assert.Empty(t, q.Upcoming(0))
	assert.InDelta(t, time.Since(past), q.Stats().Lag, float64(queuetest.Patience))

	q.Resume()
	for _, id := range []string{"high", "early", "z", "a", "moved", "low"} {
		s.Expect(id).End(nil)
	}
	q.awaitStats(delayqueue.Stats{Scheduled: 7, Succeeded: 6, Pending: 1})
	assert.Zero(t, q.Stats().Lag)
}

func aPendingItemIsReplacedWholeOrMoved(t *testing.T, start starter) {
	s := queuetest.NewStage(t)
	q := start(t, s.Handle, sharedOptions{})
	old := item{ID: "a", Value: "old", DueAt: future, Topic: "t", Priority: delayqueue.PriorityLow, Timeout: time.Hour, Attempt: 3}
	require.NoError(t, q.Restore([]item{old}))
	require.ErrorIs(t, q.Schedule("a", "refused", 0, delayqueue.IfAbsent()), delayqueue.ErrExists)

	old.DueAt = future.Add(time.Hour)
	require.NoError(t, q.RescheduleAt("a", old.DueAt))
	assert.Equal(t, queuetest.InUTC(old), queuetest.InUTC(q.Pending()...))

	require.NoError(t, q.ScheduleAt("a", "new", future))
	got, ok := q.Get("a")
	require.True(t, ok)
	assert.Equal(t, queuetest.InUTC(item{ID: "a", Value: "new", DueAt: future, Attempt: 1}), queuetest.InUTC(got))

	require.NoError(t, q.Reschedule("a", 0))
	running := s.Expect("a")
	_, ok = q.Get("a")
	assert.False(t, ok)
	assert.ErrorIs(t, q.Schedule("a", "refused", 0, delayqueue.IfAbsent()), delayqueue.ErrExists)
	assert.ErrorIs(t, q.Reschedule("a", 0), delayqueue.ErrNotFound)
	assert.ErrorIs(t, q.Reschedule("unknown", 0), delayqueue.ErrNotFound)
	running.End(nil)
	q.awaitStats(delayqueue.Stats{Scheduled: 2, Replaced: 1, Succeeded: 1})

	first, second := queuetest.Must(q.Add("x", time.Hour))(t), queuetest.Must(q.Add("x", time.Hour))(t)
	assert.Equal(t, []string{first, second}, queuetest.IDs(q.Pending()))
}

func cancelReachesADueItemThatWaitsForAWorker(t *testing.T, start starter) {
	s := queuetest.NewStage(t)
	q := start(t, s.Handle, sharedOptions{Concurrency: 1})
	require.NoError(t, q.Restore([]item{{ID: "busy", DueAt: past}, {ID: "waiting", DueAt: past}, {ID: "last", DueAt: past}}))
	busy := s.Expect("busy")

	assert.True(t, q.Cancel("waiting"))
	assert.False(t, q.Cancel("waiting"))
	assert.False(t, q.Cancel("busy"))
	assert.False(t, q.Cancel(""))
	assert.NoError(t, busy.Ctx.Err())
	busy.End(nil)
	s.Expect("last").End(nil)
	q.awaitStats(delayqueue.Stats{Scheduled: 3, Canceled: 1, Succeeded: 2})
}

func restoreKeepsEveryFieldOrWritesNothing(t *testing.T, start starter) {
	q := start(t, queuetest.Succeed, sharedOptions{MaxPending: 1})
	full := item{ID: "full", Value: "v", DueAt: future, Topic: "own", Priority: delayqueue.PriorityHigh, Timeout: 1001, Attempt: 7}

	err := q.Restore([]item{full, {ID: "bad", DueAt: future, Attempt: -1}})
	require.ErrorContains(t, err, `item 1, id "bad"`)
	require.ErrorIs(t, q.Restore([]item{full, {ID: "no time"}}), delayqueue.ErrInvalidDelay)
	require.NoError(t, q.Restore(nil))
	require.Zero(t, q.Len())

	require.NoError(t, q.Restore(
		[]item{{ID: "twice", Value: "first", DueAt: future}, full, {ID: "twice", Value: "second", DueAt: future}},
		delayqueue.WithTopic("filled"), low, delayqueue.WithTimeout(time.Minute)))
	require.NoError(t, q.Restore(
		[]item{{ID: "full", DueAt: past}, {ID: "new", Value: "first", DueAt: future}, {ID: "new", Value: "second", DueAt: future}},
		delayqueue.IfAbsent()))

	assert.Equal(t, queuetest.InUTC(
		full,
		item{ID: "twice", Value: "second", DueAt: future, Topic: "filled", Priority: delayqueue.PriorityLow, Timeout: time.Minute, Attempt: 1},
		item{ID: "new", Value: "first", DueAt: future, Attempt: 1},
	), queuetest.InUTC(q.Pending()...))
	assert.Equal(t, delayqueue.Stats{Pending: 3, Scheduled: 4, Replaced: 1}, q.Stats())
}

func refusalsChangeNothing(t *testing.T, start starter) {
	const century = 101 * 365 * 24 * time.Hour
	s := queuetest.NewStage(t)
	q := start(t, s.Handle, sharedOptions{MaxPending: 1})
	require.NoError(t, q.Schedule("running", "", 0))
	s.Expect("running")
	require.NoError(t, q.ScheduleAt("a", "kept", future))
	pending, stats := q.Pending(), q.Stats()

	assert.ErrorIs(t, q.Schedule("", "", 0), delayqueue.ErrInvalidID)
	assert.ErrorIs(t, q.Schedule(strings.Repeat("x", 1025), "", 0), delayqueue.ErrInvalidID)
	assert.ErrorIs(t, q.Reschedule("", 0), delayqueue.ErrInvalidID)
	for _, err := range []error{
		q.Schedule("a", "", -1), q.Schedule("a", "", century), q.Schedule("a", "", 0, delayqueue.WithTimeout(-1)),
		q.ScheduleAt("a", "", time.Time{}), q.ScheduleAt("a", "", time.Now().Add(century)),
		q.Reschedule("a", -1), q.RescheduleAt("a", time.Time{}),
	} {
		assert.ErrorIs(t, err, delayqueue.ErrInvalidDelay)
	}
	assert.ErrorContains(t, q.Schedule("a", "", 0, delayqueue.WithPriority(2)), "priority 2")
	id, err := q.Add("", 0)
	assert.ErrorIs(t, err, delayqueue.ErrFull)
	assert.Empty(t, id)
	assert.Equal(t, queuetest.InUTC(pending...), queuetest.InUTC(q.Pending()...))
	assert.Equal(t, stats, q.Stats())

	assert.NoError(t, q.ScheduleAt("a", "a pending id is not new", future))
	assert.NoError(t, q.ScheduleAt("running", "nor is a running one", future))
}

func closeHandsBackRunsAndRefusesNewItems(t *testing.T, start starter) {
	s := queuetest.NewStage(t)
	q := start(t, s.Handle, sharedOptions{})
	interrupted := item{ID: "a", Value: "v", DueAt: past, Attempt: 2}
	require.NoError(t, q.Restore([]item{interrupted, {ID: "canceled", DueAt: future}}))
	running := s.Expect("a")
	require.NoError(t, q.Reschedule("canceled", 0))
	s.Expect("canceled")
	require.False(t, q.Cancel("canceled"))

	require.NoError(t, q.Close())
	require.NoError(t, q.Close())
	assert.ErrorIs(t, running.Ctx.Err(), context.Canceled)
	q.awaitStats(delayqueue.Stats{Scheduled: 2, Pending: 1, Canceled: 1})
	assert.Equal(t, queuetest.InUTC(interrupted), queuetest.InUTC(q.Pending()...))
	for _, err := range []error{q.Schedule("b", "", 0), q.Reschedule("a", 0), q.Restore([]item{interrupted})} {
		assert.ErrorIs(t, err, delayqueue.ErrClosed)
	}
	assert.Equal(t, 1, q.Clear())
}
