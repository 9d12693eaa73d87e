package inprocess_test

import (
	"context"
	"strconv"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/delayqueue/delayqueue"
)

type pullQueue = delayqueue.PullQueue[string]

func onPullQueue(t *testing.T, test func(*testing.T, *pullQueue)) {
	synctest.Test(t, func(t *testing.T) {
		q, err := delayqueue.NewPull[string](nil)
		require.NoError(t, err)
		defer func() { require.NoError(t, q.Close()) }()
		test(t, q)
	})
}

func takeInBackground(ctx context.Context, q *pullQueue) <-chan error {
	return inBackground(func() error {
		_, err := q.Take(ctx)
		return err
	})
}

func TestTakeWaitsUntilTheItemIsDue(t *testing.T) {
	onPullQueue(t, func(t *testing.T, q *pullQueue) {
		due := time.Now().Add(time.Minute)
		require.NoError(t, q.ScheduleAt("normal", "v", due))
		require.NoError(t, q.Schedule("high", "v", time.Minute, high))
		_, ok := q.Poll()
		assert.False(t, ok)

		taken, err := q.Take(t.Context())
		require.NoError(t, err)
		assert.Equal(t, item{ID: "high", Value: "v", DueAt: due, Priority: delayqueue.PriorityHigh, Attempt: 1}, taken)
		assert.Zero(t, time.Since(due))

		polled, ok := q.Poll()
		assert.True(t, ok)
		assert.Equal(t, "normal", polled.ID)
		assert.Equal(t, stats{Scheduled: 2, Succeeded: 2}, q.Stats())
	})
}

func TestTakeServesEveryWaitingConsumer(t *testing.T) {
	onPullQueue(t, func(t *testing.T, q *pullQueue) {
		var takers []<-chan error
		for i := range 10 {
			takers = append(takers, takeInBackground(t.Context(), q))
			require.NoError(t, q.Schedule(strconv.Itoa(i), "", time.Duration(1+i/5)*time.Second))
		}
		for _, taker := range takers {
			assert.NoError(t, <-taker)
		}
	})
}

func TestCanceledTakeLosesNoItem(t *testing.T) {
	onPullQueue(t, func(t *testing.T, q *pullQueue) {
		require.NoError(t, q.Schedule("a", "", 0))
		ctx, cancel := context.WithCancel(t.Context())
		cancel()
		_, err := q.Take(ctx)
		assert.ErrorIs(t, err, context.Canceled)
		assert.Equal(t, 1, q.Len())
	})
}

// quietlyEndingContext ends without closing Done, as a taker sees a context
// that ends just after it was woken for an item.
type quietlyEndingContext struct {
	context.Context
	inner context.Context
}

func (c quietlyEndingContext) Err() error { return c.inner.Err() }

func TestCanceledTakePassesItsWakeUpOn(t *testing.T) {
	onPullQueue(t, func(t *testing.T, q *pullQueue) {
		ctx, cancel := context.WithCancel(t.Context())
		first := takeInBackground(quietlyEndingContext{t.Context(), ctx}, q)
		second := takeInBackground(t.Context(), q)

		cancel()
		require.NoError(t, q.Schedule("a", "", 0))
		assert.ErrorIs(t, <-first, context.Canceled)
		assert.NoError(t, <-second)
	})
}
