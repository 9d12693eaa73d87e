package inprocess_test

import (
	"runtime"
	"strconv"
	"testing"
	"time"
	"weak"

	"github.com/benbjohnson/clock"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/delayqueue/delayqueue"
)

func TestNeverEarlyWhenTheClockIsSetBack(t *testing.T) {
	onMock(t, options{Concurrency: 1}, func(t *testing.T, f *fixture, mock *clock.Mock) {
		finish := f.hold()
		f.schedule("first", time.Minute)
		f.schedule("was due", time.Minute)
		f.advance(time.Minute)

		mock.Set(mock.Now().Add(-time.Hour))
		finish(nil)
		f.advance(time.Hour - 1)
		assert.Equal(t, []string{"first"}, f.runIDs())
		f.advance(1)
		assert.Equal(t, []string{"first", "was due"}, f.runIDs())
	})
}

func TestOrderHoldsOverAJumpForward(t *testing.T) {
	onBothClocks(t, options{Concurrency: 1}, func(t *testing.T, f *fixture) {
		want := make([]string, 2000)
		for i := range want {
			second := i * 7919 % len(want)
			want[second] = strconv.Itoa(second)
			f.schedule(want[second], time.Duration(1+second)*time.Second)
		}
		f.advance(time.Hour)
		assert.Equal(t, want, f.runIDs())
	})
}

func TestSnapshotIsACopy(t *testing.T) {
	onBothClocks(t, options{}, func(t *testing.T, f *fixture) {
		f.schedule("a", time.Hour)
		f.Pending()[0].Value = "changed"
		f.Upcoming(1)[0].Value = "changed"
		assert.Equal(t, "a", f.get("a").Value)
	})
}

func TestOverrideIsRefusedByIfAbsent(t *testing.T) {
	onBothClocks(t, options{Retry: retrying(2)}, func(t *testing.T, f *fixture) {
		finish := f.hold()
		f.schedule("running", 0, delayqueue.IfAbsent())
		f.schedule("pending", time.Hour, delayqueue.IfAbsent())
		for _, id := range []string{"running", "pending"} {
			assert.ErrorIs(t, f.Schedule(id, "new", 0, delayqueue.IfAbsent()), delayqueue.ErrExists)
		}
		finish(errBoom)
		assert.Equal(t, "running", f.get("running").Value, "the refusal must not end its retries")
		assert.Equal(t, "pending", f.get("pending").Value)
	})
}

func TestRescheduleMovesEitherWayAndKeepsTheRest(t *testing.T) {
	onBothClocks(t, options{}, func(t *testing.T, f *fixture) {
		finish := f.hold()
		want := item{
			ID: "a", Value: "v", DueAt: f.clock.Now().Add(time.Minute),
			Topic: "t", Priority: delayqueue.PriorityLow, Timeout: time.Second, Attempt: 3,
		}
		require.NoError(t, f.Restore([]item{want}))

		require.NoError(t, f.Reschedule("a", time.Hour))
		f.advance(time.Minute)
		assert.Empty(t, f.runs())

		want.DueAt = f.clock.Now().Add(time.Second)
		require.NoError(t, f.RescheduleAt("a", want.DueAt))
		f.advance(time.Second)
		assert.Equal(t, []item{want}, f.runs())

		assert.ErrorIs(t, f.Reschedule("a", 0), delayqueue.ErrNotFound, "it is only running")
		assert.ErrorIs(t, f.Reschedule("b", 0), delayqueue.ErrNotFound)
		finish(nil)
		assert.Equal(t, stats{Scheduled: 1, Succeeded: 1}, f.Stats())
	})
}

func TestAddMakesIDsThatDifferAcrossQueues(t *testing.T) {
	seen := map[string]bool{}
	for range 2 {
		onMock(t, options{}, func(t *testing.T, f *fixture, _ *clock.Mock) {
			for range 100 {
				id, err := f.Add("v", time.Hour, delayqueue.WithTopic("t"))
				require.NoError(t, err)
				assert.Equal(t, "t", f.get(id).Topic)
				seen[id] = true
			}
		})
	}
	assert.Len(t, seen, 200)
}

func TestCancelStopsADueItemThatWaitsForAWorker(t *testing.T) {
	onBothClocks(t, options{Concurrency: 1}, func(t *testing.T, f *fixture) {
		finish := f.hold()
		f.schedule("busy", 0)
		f.schedule("waiting", 0)

		assert.True(t, f.Cancel("waiting"))
		assert.False(t, f.Cancel("waiting"))
		assert.False(t, f.Cancel("busy"))
		assert.False(t, f.Cancel(""))
		finish(nil)
		assert.Equal(t, []string{"busy"}, f.runIDs())
	})
}

func TestCancelReleasesTheValue(t *testing.T) {
	type payload = *[1 << 10]byte
	q, err := delayqueue.NewPull[payload](nil)
	require.NoError(t, err)
	defer func() { require.NoError(t, q.Close()) }()
	require.NoError(t, q.Schedule("neighbor", nil, time.Hour))

	value := new([1 << 10]byte)
	ref := weak.Make(value)
	require.NoError(t, q.Schedule("a", value, time.Hour))
	runtime.GC()
	require.NotNil(t, ref.Value())

	require.True(t, q.Cancel("a"))
	runtime.GC()
	assert.Nil(t, ref.Value())
}

func TestClearRemovesAllThatIsPending(t *testing.T) {
	onBothClocks(t, options{}, func(t *testing.T, f *fixture) {
		f.schedule("a", time.Second, high)
		f.schedule("b", time.Second)
		assert.Equal(t, 2, f.Clear())
		assert.Zero(t, f.Len())

		f.schedule("b", time.Minute, delayqueue.IfAbsent())
		f.advance(time.Minute)
		assert.Equal(t, []string{"b"}, f.runIDs())
	})
}

func TestRestoreKeepsEveryFieldAndSliceOrder(t *testing.T) {
	onBothClocks(t, options{MaxPending: 1}, func(t *testing.T, f *fixture) {
		at := f.clock.Now().Add(time.Hour)
		full := item{ID: "z", Value: "v", DueAt: at, Topic: "own", Priority: delayqueue.PriorityLow, Timeout: time.Second, Attempt: 4}
		f.schedule("z", time.Minute)

		require.NoError(t, f.Restore(
			[]item{{ID: "a", Value: "overridden", DueAt: at}, full, {ID: "a", DueAt: at}},
			high, delayqueue.WithTopic("filled"), delayqueue.WithTimeout(time.Minute),
		))
		filled := item{ID: "a", DueAt: at, Topic: "filled", Priority: delayqueue.PriorityHigh, Timeout: time.Minute, Attempt: 1}
		assert.Equal(t, []item{full, filled}, f.Pending())
		assert.Equal(t, stats{Pending: 2, Scheduled: 4, Replaced: 2}, f.Stats())
	})
}

func TestRestoreIfAbsentCannotUndoLiveTraffic(t *testing.T) {
	onBothClocks(t, options{}, func(t *testing.T, f *fixture) {
		f.hold()
		f.schedule("running", 0)
		f.schedule("extended", time.Hour)
		extended, stale := f.get("extended"), f.clock.Now().Add(-time.Hour)

		require.NoError(t, f.Restore([]item{
			{ID: "running", DueAt: stale}, {ID: "extended", DueAt: stale}, {ID: "overdue", DueAt: stale},
		}, delayqueue.IfAbsent()))
		assert.Equal(t, []string{"running", "overdue"}, f.runIDs())
		assert.Equal(t, []item{extended}, f.Pending())
	})
}
