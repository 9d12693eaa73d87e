package inprocess_test

import (
	"context"
	"sync"
	"testing"
	"time"

	"github.com/benbjohnson/clock"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/delayqueue/delayqueue"
)

func TestStoppingAtOnceHandsBackInterruptedItems(t *testing.T) {
	for name, stop := range map[string]func(*testing.T, *fixture){
		"Close": func(t *testing.T, f *fixture) { assert.NoError(t, f.Close()) },
		"Shutdown out of time": func(t *testing.T, f *fixture) {
			ctx, cancel := context.WithTimeout(t.Context(), time.Second)
			defer cancel()
			assert.ErrorIs(t, f.Shutdown(ctx), context.DeadlineExceeded)
		},
	} {
		t.Run(name, func(t *testing.T) {
			onBothClocks(t, options{Timeout: time.Hour}, func(t *testing.T, f *fixture) {
				results := make(chan error, 3)
				f.outcome = func(ctx context.Context, it item) error {
					results <- untilContextEnds(ctx, it)
					time.Sleep(time.Minute)
					return errBoom
				}
				for _, id := range []string{"interrupted", "canceled", "replaced"} {
					f.schedule(id, 0)
				}
				f.Cancel("canceled")
				f.schedule("replaced", time.Hour)
				want := []item{f.runs()[0], f.get("replaced")}

				stop(t, f)
				assert.Equal(t, want, f.Pending())
				assert.ErrorIs(t, <-results, context.Canceled)

				require.NoError(t, f.Shutdown(t.Context()), "it waits for the handlers")
				assert.Equal(t, want, f.Pending())
				assert.NoError(t, f.LastError())
				assert.Empty(t, f.deadIDs())
				s := f.Stats()
				assert.Equal(t, stats{Pending: 2, Lag: s.Lag, Scheduled: 4, Replaced: 1, Canceled: 1}, s)
			})
		})
	}
}

func TestStoppedQueueRefusesWritesButNotReads(t *testing.T) {
	onBothClocks(t, options{}, func(t *testing.T, f *fixture) {
		f.schedule("a", time.Second)
		f.schedule("b", time.Second)
		ended, cancel := context.WithCancel(t.Context())
		cancel()
		var stoppers sync.WaitGroup
		for range 3 {
			stoppers.Go(func() { assert.NoError(t, f.Shutdown(ended), "nothing was cut short") })
			stoppers.Go(func() { assert.NoError(t, f.Close()) })
		}
		stoppers.Wait()

		id, addErr := f.Add("v", 0)
		assert.Empty(t, id)
		for i, err := range []error{
			addErr, f.Schedule("a", "v", 0), f.ScheduleAt("a", "v", f.clock.Now()), f.Restore(nil),
			f.Reschedule("a", 0), f.RescheduleAt("a", f.clock.Now()), f.WaitIdle(t.Context()),
		} {
			assert.ErrorIs(t, err, delayqueue.ErrClosed, "call %d", i)
		}
		f.Resume()
		f.advance(time.Hour)
		assert.Empty(t, f.runs())
		assert.Equal(t, "a", f.get("a").Value)
		assert.True(t, f.Cancel("a"))
		assert.Equal(t, 1, f.Clear())
	})
}

func TestHandlerMayCloseItsQueue(t *testing.T) {
	onBothClocks(t, options{}, func(t *testing.T, f *fixture) {
		f.outcome = func(context.Context, item) error { return f.Close() }
		f.schedule("a", 0)
		assert.Equal(t, f.runs(), f.Pending())
	})
}

// These run outside a bubble, where the mock's Add really races the queue.
func TestTestsAreDeterministic(t *testing.T) {
	mock, handled := clock.NewMock(), make(chan string, 2)
	var q *delayqueue.DelayQueue[string]
	q, err := delayqueue.New(func(_ context.Context, it item) error {
		handled <- it.ID
		if it.ID == "first" {
			return q.Schedule("follow-up", "", 0)
		}
		return nil
	}, &options{Clock: mock})
	require.NoError(t, err)
	defer func() { require.NoError(t, q.Close()) }()

	for range 50 {
		require.NoError(t, q.Schedule("first", "", time.Second))
		mock.Add(time.Second)
		require.NoError(t, q.WaitIdle(t.Context()))
		require.Len(t, handled, 2)
		require.Equal(t, []string{"first", "follow-up"}, []string{<-handled, <-handled})

		require.NoError(t, q.Schedule("bare", "", time.Second))
		mock.Add(time.Second)
		require.Equal(t, "bare", <-handled)
	}
}
