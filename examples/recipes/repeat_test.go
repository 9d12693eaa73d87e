package recipes_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"runtime/debug"
	"testing"
	"testing/synctest"
	"time"

	"github.com/benbjohnson/clock"
	"github.com/stretchr/testify/require"

	"github.com/delayqueue/delayqueue"
	"github.com/delayqueue/delayqueue/internal/tests/queuetest"
)

// repeatEvery returns a handler that runs job once a period, counted from the
// time in the item's value.
func repeatEvery(period time.Duration, clk clock.Clock, job func(context.Context) error) delayqueue.Handler[time.Time] {
	return func(ctx context.Context, item delayqueue.Item[time.Time]) (result error) {
		defer func() {
			if crash := recover(); crash != nil {
				slog.Error("job panicked", "id", item.ID, "panic", crash, "stack", string(debug.Stack()))
			}
			result = delayqueue.Snooze(period - clk.Since(item.Value)%period)
		}()
		if err := job(ctx); err != nil {
			slog.Error("job failed", "id", item.ID, "error", err)
		}
		return nil // the deferred function turns this into the snooze
	}
}

// A job runs every hour until it is canceled.
func Example_repeatingJob() {
	ctx, clk := context.Background(), clock.NewMock()
	start := clk.Now()
	q, err := delayqueue.New(repeatEvery(time.Hour, clk, func(context.Context) error {
		fmt.Println("cleaning up at", clk.Since(start))
		return nil
	}), &delayqueue.Options[time.Time]{Clock: clk})
	check(err)

	first := clk.Now().Add(time.Hour)
	check(q.ScheduleAt("cleanup", first, first))

	check(q.Advance(ctx, 3*time.Hour))
	q.Cancel("cleanup")
	check(q.Advance(ctx, 3*time.Hour))
	check(q.Close())
	// Output:
	// cleaning up at 1h0m0s
	// cleaning up at 2h0m0s
	// cleaning up at 3h0m0s
}

// hourlyJobStarts runs an hourly job for five and a half hours, and returns the
// minutes at which it started. run is told how many runs have come before.
func hourlyJobStarts(t *testing.T, run func(ctx context.Context, q *delayqueue.DelayQueue[time.Time], before int) error) (minutes []float64) {
	synctest.Test(t, func(t *testing.T) {
		first := time.Now()
		var q *delayqueue.DelayQueue[time.Time]
		q, err := delayqueue.New(repeatEvery(time.Hour, clock.New(), func(ctx context.Context) error {
			minutes = append(minutes, time.Since(first).Minutes())
			return run(ctx, q, len(minutes)-1)
		}), &delayqueue.Options[time.Time]{Timeout: 10 * time.Minute, Retry: delayqueue.RetryPolicy{MaxAttempts: 2}})
		require.NoError(t, err)
		require.NoError(t, q.ScheduleAt("job", first, first))
		time.Sleep(330 * time.Minute)
		require.NoError(t, q.Shutdown(t.Context()))
	})
	return minutes
}

func TestRepeatingJobKeepsItsPeriod(t *testing.T) {
	for name, test := range map[string]struct {
		job    func(context.Context) error
		logged string
	}{
		"fails":           {func(context.Context) error { return errors.New("boom") }, "boom"},
		"fails for good":  {func(context.Context) error { return delayqueue.Permanent(errors.New("boom")) }, "boom"},
		"panics":          {func(context.Context) error { panic("a bug") }, "a bug"},
		"times out":       {func(ctx context.Context) error { <-ctx.Done(); return ctx.Err() }, "deadline exceeded"},
		"takes 7 minutes": {job: func(context.Context) error { time.Sleep(7 * time.Minute); return nil }},
	} {
		t.Run(name, func(t *testing.T) {
			log := queuetest.CaptureDefaultLog(t)
			starts := hourlyJobStarts(t, func(ctx context.Context, _ *delayqueue.DelayQueue[time.Time], _ int) error {
				return test.job(ctx)
			})
			require.Equal(t, []float64{0, 60, 120, 180, 240, 300}, starts)
			if test.logged == "" {
				require.Empty(t, log.String())
			} else {
				require.Contains(t, log.String(), test.logged)
			}
		})
	}
}

func TestRepeatingJobSkipsWhatASlowRunMissed(t *testing.T) {
	starts := hourlyJobStarts(t, func(_ context.Context, _ *delayqueue.DelayQueue[time.Time], before int) error {
		if before == 1 {
			time.Sleep(130 * time.Minute)
		}
		return nil
	})
	require.Equal(t, []float64{0, 60, 240, 300}, starts)
}

func TestRepeatingJobStopsOnCancelDuringARun(t *testing.T) {
	starts := hourlyJobStarts(t, func(_ context.Context, q *delayqueue.DelayQueue[time.Time], before int) error {
		if before == 1 {
			q.Cancel("job")
		}
		return nil
	})
	require.Equal(t, []float64{0, 60}, starts)
}
