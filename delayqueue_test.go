package delayqueue_test

import (
	"context"
	"fmt"
	"log/slog"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/benbjohnson/clock"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/delayqueue/delayqueue"
	"github.com/delayqueue/delayqueue/internal/tests/queuetest"
)

// This file tests the main promises as a user would. The awkward cases are in
// internal/tests/inprocess, and internal/tests/model compares random runs with a model.

// docs/testing.md opens with this test.
func TestUnpaidOrderCloses(t *testing.T) {
	var closed []int
	q, err := delayqueue.New(func(_ context.Context, item delayqueue.Item[int]) error {
		closed = append(closed, item.Value)
		return nil
	}, &delayqueue.Options[int]{Clock: clock.NewMock()})
	require.NoError(t, err)
	defer func() { require.NoError(t, q.Close()) }()

	require.NoError(t, q.Schedule("close:41", 41, 30*time.Minute))
	require.NoError(t, q.Advance(t.Context(), 29*time.Minute))
	require.Empty(t, closed)
	require.NoError(t, q.Advance(t.Context(), time.Minute))
	require.Equal(t, []int{41}, closed)
}

// docs/testing.md points to this test.
func TestOrderClosesAfter30Minutes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		closed := make(chan int, 1)
		q, err := delayqueue.New(func(_ context.Context, item delayqueue.Item[int]) error {
			closed <- item.Value
			return nil
		}, nil)
		require.NoError(t, err)
		defer func() { require.NoError(t, q.Close()) }()

		start := time.Now()
		require.NoError(t, q.Schedule("close:41", 41, 30*time.Minute))
		require.Equal(t, 41, <-closed)
		require.Equal(t, 30*time.Minute, time.Since(start))
	})
}

// recorder is a queue with one worker and a mock clock, whose handler notes each run.
type recorder struct {
	*delayqueue.DelayQueue[string]
	t    *testing.T
	runs []string
}

// newRecorder returns a queue whose handler fails for the value "fails".
func newRecorder(t *testing.T, retry delayqueue.RetryPolicy) *recorder {
	r, mock := &recorder{t: t}, clock.NewMock()
	start := mock.Now()
	r.DelayQueue = queuetest.Must(delayqueue.New(func(_ context.Context, item delayqueue.Item[string]) error {
		r.runs = append(r.runs, fmt.Sprint(item.ID, "#", item.Attempt, " at ", mock.Since(start)))
		if item.Value == "fails" {
			return queuetest.ErrFailed
		}
		return nil
	}, &delayqueue.Options[string]{Clock: mock, Concurrency: 1, Retry: retry, Logger: slog.New(slog.DiscardHandler)}))(t)
	t.Cleanup(func() { assert.NoError(t, r.Close()) })
	return r
}

func (r *recorder) schedule(id string, delay time.Duration, opts ...delayqueue.ItemOption) {
	require.NoError(r.t, r.Schedule(id, id, delay, opts...))
}

// runsWithin moves the clock by d, and returns the runs since the last call.
func (r *recorder) runsWithin(d time.Duration) (runs []string) {
	require.NoError(r.t, r.Advance(r.t.Context(), d))
	runs, r.runs = r.runs, nil
	return runs
}

func TestAnItemRunsAtItsTimeAndNotBefore(t *testing.T) {
	q := newRecorder(t, delayqueue.RetryPolicy{})
	q.schedule("later", time.Hour, delayqueue.WithPriority(delayqueue.PriorityHigh))
	q.schedule("sooner", time.Minute)
	assert.Empty(t, q.runsWithin(time.Minute-1))
	assert.Equal(t, []string{"sooner#1 at 1m0s", "later#1 at 1h0m0s"}, q.runsWithin(time.Hour))
}

func TestDueItemsStartByPriorityThenDueTimeThenSchedulingOrder(t *testing.T) {
	q := newRecorder(t, delayqueue.RetryPolicy{})
	q.Pause()
	q.schedule("low", time.Second, delayqueue.WithPriority(delayqueue.PriorityLow))
	q.schedule("z", 3*time.Second)
	q.schedule("a", 3*time.Second)
	q.schedule("early", 2*time.Second)
	q.schedule("high", 4*time.Second, delayqueue.WithPriority(delayqueue.PriorityHigh))

	byTime := []string{"low", "early", "z", "a", "high"}
	assert.Equal(t, byTime, queuetest.IDs(q.Pending()))
	assert.Equal(t, byTime[:3], queuetest.IDs(q.Upcoming(3)))
	assert.Empty(t, q.Upcoming(-1))

	assert.Empty(t, q.runsWithin(time.Minute))
	q.Resume()
	assert.Equal(t, []string{"high#1 at 1m0s", "early#1 at 1m0s", "z#1 at 1m0s", "a#1 at 1m0s", "low#1 at 1m0s"}, q.runsWithin(0))
}

func TestSchedulingAnIDAgainReplacesItsItem(t *testing.T) {
	q := newRecorder(t, delayqueue.RetryPolicy{})
	require.NoError(t, q.Schedule("a", "fails", 0, delayqueue.WithTopic("old")))
	assert.Equal(t, []string{"a#1 at 0s"}, q.runsWithin(0))

	q.schedule("a", time.Hour)
	assert.Empty(t, q.Pending()[0].Topic)
	assert.Equal(t, []string{"a#1 at 1h0m0s"}, q.runsWithin(2*time.Hour))
}

func TestACanceledItemDoesNotRunAndTheOthersDo(t *testing.T) {
	q := newRecorder(t, delayqueue.RetryPolicy{})
	q.schedule("first", time.Second)
	q.schedule("second", time.Minute)
	assert.True(t, q.Cancel("first"))
	assert.False(t, q.Cancel("first"))
	assert.Equal(t, []string{"second#1 at 1m0s"}, q.runsWithin(time.Hour))
}

func TestAFailureIsRetriedAndKeptAsTheLastError(t *testing.T) {
	q := newRecorder(t, delayqueue.RetryPolicy{MaxAttempts: 3, Backoff: delayqueue.ExponentialBackoff(time.Second, time.Hour)})
	require.NoError(t, q.LastError())
	q.schedule("fails", 0)
	q.schedule("succeeds", time.Minute)
	assert.Equal(t, []string{"fails#1 at 0s", "fails#2 at 1s", "fails#3 at 3s", "succeeds#1 at 1m0s"}, q.runsWithin(time.Hour))
	assert.Equal(t, &delayqueue.HandlerError{ID: "fails", Attempt: 3, Err: queuetest.ErrFailed}, q.LastError())
	assert.Equal(t, delayqueue.Stats{Scheduled: 2, Succeeded: 1, Dead: 1, Failed: 3, Retried: 2}, q.Stats())
}

func TestCancelRacingDeliveryHasOneOutcome(t *testing.T) {
	const n = 5000
	var outcomes [n]atomic.Int32
	q, err := delayqueue.New(func(_ context.Context, it delayqueue.Item[int]) error {
		outcomes[it.Value].Add(1)
		return nil
	}, nil)
	require.NoError(t, err)

	scheduled := make(chan int, 4)
	var cancelers sync.WaitGroup
	for range 2 {
		cancelers.Go(func() {
			for i := range scheduled {
				if q.Cancel(strconv.Itoa(i)) {
					outcomes[i].Add(1)
				}
			}
		})
	}
	for i := range n {
		require.NoError(t, q.Schedule(strconv.Itoa(i), i, 0))
		scheduled <- i
	}
	close(scheduled)
	cancelers.Wait()
	require.NoError(t, q.WaitIdle(t.Context()))
	require.NoError(t, q.Shutdown(t.Context()))

	for i := range outcomes {
		require.EqualValues(t, 1, outcomes[i].Load(), "item %d", i)
	}
}

func TestWarmScheduleAndCancelAllocateNothing(t *testing.T) {
	q, err := delayqueue.New(queuetest.Succeed, nil)
	require.NoError(t, err)
	defer func() { require.NoError(t, q.Close()) }()

	ids, at := make([]string, 100), time.Now().Add(time.Hour)
	for i := range ids {
		ids[i] = strconv.Itoa(i)
	}
	assert.Zero(t, testing.AllocsPerRun(100, func() {
		for i, id := range ids {
			_ = q.ScheduleAt(id, "v", at)
			_ = q.Schedule(id, "v", time.Hour, delayqueue.WithPriority(delayqueue.PriorityHigh), delayqueue.WithTopic(id), delayqueue.WithTimeout(time.Duration(i)))
		}
		for _, id := range ids {
			q.Cancel(id)
		}
	}))
	assert.Equal(t, delayqueue.Stats{Scheduled: 20200, Replaced: 10100, Canceled: 10100}, q.Stats())
}
