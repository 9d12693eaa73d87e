package inprocess_test

import (
	"context"
	"math"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/delayqueue/delayqueue"
)

// Walking the items in order holds the lock many times longer than copying them.
// The two ways are told apart here by what they allocate.
func TestALargeUpcomingCopiesAsPendingDoes(t *testing.T) {
	const n = 5000
	q := newPullQueue[int](t)
	for i := range n {
		require.NoError(t, q.Schedule(strconv.Itoa(i), i, time.Duration(1+i*7919%n)*time.Hour))
	}
	all := q.Pending()
	for _, large := range []int{n / 10, n, math.MaxInt} {
		assert.Equal(t, all[:min(large, n)], q.Upcoming(large))
	}
	everyItem := bytesAllocated(func() { q.Pending() })
	assert.Greater(t, bytesAllocated(func() { q.Upcoming(n / 10) }), everyItem/3, "a large one copies every item")
	assert.Less(t, bytesAllocated(func() { q.Upcoming(10) }), everyItem/100, "a small one walks")
}

func TestClientChangesNothingOnceItsContextHasEnded(t *testing.T) {
	onBothClocks(t, options{}, func(t *testing.T, f *fixture) {
		f.schedule("a", time.Hour)
		pending, c := f.Pending(), f.Client()
		var _ delayqueue.Scheduler[string] = c
		ctx, cancel := context.WithCancel(t.Context())
		cancel()

		_, _, getErr := c.Get(ctx, "a")
		for i, err := range []error{
			c.Schedule(ctx, "a", "", 0), c.ScheduleAt(ctx, "a", "", f.clock.Now()), errorOf(c.Add(ctx, "", time.Hour)),
			c.Restore(ctx, pending), c.Reschedule(ctx, "a", 0), c.RescheduleAt(ctx, "a", f.clock.Now()),
			errorOf(c.Cancel(ctx, "a")), errorOf(c.Clear(ctx)), c.Resume(ctx), c.Pause(ctx), getErr,
			errorOf(c.Upcoming(ctx, 1)), errorOf(c.Running(ctx)), errorOf(c.Len(ctx)), errorOf(c.Stats(ctx)), errorOf(c.Paused(ctx)),
		} {
			assert.ErrorIs(t, err, context.Canceled, "call %d", i)
		}
		assert.Equal(t, pending, f.Pending())
		assert.Equal(t, stats{Pending: 1, Scheduled: 1}, f.Stats())
		assert.False(t, f.Paused())
	})
}

func errorOf[R any](_ R, err error) error { return err }
