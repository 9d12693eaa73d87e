package delayqueue

import (
	"context"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/benbjohnson/clock"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// steppedQueue is a queue whose wall clock a test can step while its monotonic clock runs on.
type steppedQueue struct {
	*DelayQueue[string]
	t        *testing.T
	runs     chan Item[string]
	skew     atomic.Int64
	readings atomic.Int64
}

// withSteps runs test in a bubble. With a nil Clock the queue follows the bubble's time.
func withSteps(t *testing.T, opts Options[string], test func(*testing.T, *steppedQueue)) {
	synctest.Test(t, func(t *testing.T) {
		q := &steppedQueue{t: t, runs: make(chan Item[string], 10)}
		var err error
		q.DelayQueue, err = New(func(_ context.Context, item Item[string]) error { q.runs <- item; return nil }, &opts)
		require.NoError(t, err)
		defer func() { require.NoError(t, q.Close()) }()
		q.skewBy(func() time.Duration { return time.Duration(q.skew.Load()) })
		test(t, q)
	})
}

func onBothClocks(t *testing.T, opts Options[string], test func(*testing.T, *steppedQueue)) {
	withSteps(t, opts, test)
	opts.Clock = clock.NewMock()
	withSteps(t, opts, test)
}

func (q *steppedQueue) skewBy(skew func() time.Duration) {
	q.mu.Lock()
	defer q.mu.Unlock()
	read := q.time.read
	q.time.read = func() (time.Time, time.Duration) {
		q.readings.Add(1)
		wall, elapsed := read()
		return wall.Add(skew()), elapsed
	}
}

func (q *steppedQueue) step(d time.Duration) { q.skew.Add(int64(d)) }

func (q *steppedQueue) wallTime() time.Time {
	return q.time.clock.Now().Add(time.Duration(q.skew.Load()))
}

// pass lets time go by. It does not call Advance, which would cover for a timer that is not set.
func (q *steppedQueue) pass(d time.Duration) {
	if mock, ok := q.opts.Clock.(*clock.Mock); ok {
		mock.Add(d)
	} else {
		time.Sleep(d)
	}
	synctest.Wait()
}

func (q *steppedQueue) dueAt(id string) time.Time {
	item, found := q.Get(id)
	require.True(q.t, found)
	return item.DueAt
}

func TestTimeIsMonotonicByDefault(t *testing.T) {
	for _, step := range []time.Duration{24 * time.Hour, -24 * time.Hour} {
		onBothClocks(t, Options[string]{Concurrency: 1}, func(t *testing.T, q *steppedQueue) {
			require.NoError(t, q.ScheduleAt("before", "", q.wallTime().Add(time.Minute)))

			q.step(step)
			due := q.wallTime().Add(time.Minute)
			require.NoError(t, q.ScheduleAt("after", "", due))
			assert.Equal(t, due, q.dueAt("before"), "the same deadline on the new clock")

			q.pass(time.Minute - 1)
			assert.Empty(t, q.runs)
			q.pass(1)
			require.Len(t, q.runs, 2)
			assert.Equal(t, "before", (<-q.runs).ID)
		})
	}
}

func TestTimeOfDayIsCurrentOnEveryPath(t *testing.T) {
	onBothClocks(t, Options[string]{}, func(t *testing.T, q *steppedQueue) {
		require.NoError(t, q.Schedule("a", "", time.Minute))
		for name, dueAt := range map[string]func(want time.Time) time.Time{
			"Get":      func(time.Time) time.Time { return q.dueAt("a") },
			"Pending":  func(time.Time) time.Time { return q.Pending()[0].DueAt },
			"Upcoming": func(time.Time) time.Time { return q.Upcoming(1)[0].DueAt },
			"RescheduleAt": func(want time.Time) time.Time {
				require.NoError(t, q.RescheduleAt("a", want))
				return q.dueAt("a")
			},
			"Restore": func(want time.Time) time.Time {
				require.NoError(t, q.Restore([]Item[string]{{ID: "a", DueAt: want}}))
				return q.dueAt("a")
			},
		} {
			q.step(time.Hour)
			want := q.wallTime().Add(time.Minute)
			assert.Equal(t, want, dueAt(want), name)
		}
		q.step(time.Hour)
		q.pass(time.Minute)
		assert.Equal(t, q.wallTime(), (<-q.runs).DueAt, "in the handler")
	})
}

func TestTimeIgnoresAnInterruptedReading(t *testing.T) {
	onBothClocks(t, Options[string]{}, func(t *testing.T, q *steppedQueue) {
		require.NoError(t, q.Schedule("a", "", time.Minute))
		want, readings := q.dueAt("a"), 0
		q.skewBy(func() time.Duration {
			if readings++; readings <= 2 {
				return -time.Second
			}
			return 0
		})
		assert.Equal(t, want, q.dueAt("a"))
	})
}

func TestWallClockFollowsAStepWithinASecond(t *testing.T) {
	withSteps(t, Options[string]{WallClock: true}, func(t *testing.T, q *steppedQueue) {
		require.NoError(t, q.Schedule("a", "", time.Hour))
		due := q.dueAt("a")

		q.step(-time.Hour)
		q.pass(90 * time.Minute)
		assert.Equal(t, due, q.dueAt("a"))

		q.step(time.Hour)
		q.pass(time.Second)
		require.Len(t, q.runs, 1)
		assert.Equal(t, due, (<-q.runs).DueAt)
	})
}

func TestAStepBackDoesNotLengthenTheWaitForARate(t *testing.T) {
	for _, wallClock := range []bool{false, true} {
		onBothClocks(t, Options[string]{WallClock: wallClock, RatePerTopic: Rate{Every: time.Minute}}, func(t *testing.T, q *steppedQueue) {
			require.NoError(t, q.Schedule("a", "", 0, WithTopic("t")))
			q.pass(0)
			q.step(-24 * time.Hour)
			require.NoError(t, q.Schedule("b", "", 0, WithTopic("t")))
			q.pass(time.Minute - 1)
			assert.Len(t, q.runs, 1, "the step gives no start either")
			q.pass(1)
			assert.Len(t, q.runs, 2)
		})
	}
}

func TestWallClockWakesOnlyWhileAnItemWaits(t *testing.T) {
	onBothClocks(t, Options[string]{WallClock: true}, func(t *testing.T, q *steppedQueue) {
		wakeUps := func() int64 {
			before := q.readings.Load()
			q.pass(time.Minute)
			return q.readings.Load() - before
		}
		assert.Zero(t, wakeUps(), "new")

		require.NoError(t, q.Schedule("a", "", time.Hour))
		if q.opts.Clock != nil {
			assert.Zero(t, wakeUps(), "a mock is never polled")
		} else {
			assert.EqualValues(t, 60, wakeUps())
		}
		q.Pause()
		assert.Zero(t, wakeUps(), "paused")
		q.Resume()
		q.Cancel("a")
		assert.Zero(t, wakeUps(), "emptied")
	})
}
