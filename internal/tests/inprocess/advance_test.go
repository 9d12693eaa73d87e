package inprocess_test

import (
	"context"
	"fmt"
	"math"
	"testing"
	"time"

	"github.com/benbjohnson/clock"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/delayqueue/delayqueue"
)

func TestAdvanceRunsAllThatFallsDueOnTheWay(t *testing.T) {
	onMock(t, options{Timeout: 10 * time.Second, Retry: retrying(2)}, func(t *testing.T, f *fixture, mock *clock.Mock) {
		start := mock.Now()
		var calls []string
		f.outcome = func(ctx context.Context, it item) error {
			time.Sleep(5 * time.Millisecond) // longer than the mock pauses after a timer
			calls = append(calls, fmt.Sprint(it.ID, " at ", mock.Since(start), " ", ctx.Err()))
			switch len(calls) {
			case 1:
				return errBoom
			case 2:
				return delayqueue.Snooze(time.Minute)
			}
			return f.Schedule(it.ID+"+", "", time.Minute)
		}
		f.schedule("a", 30*time.Minute)
		require.NoError(t, f.Advance(t.Context(), 33*time.Minute))
		assert.Equal(t, []string{"a at 30m0s <nil>", "a at 31m0s <nil>", "a at 32m0s <nil>", "a+ at 33m0s <nil>"}, calls)

		require.NoError(t, f.Advance(t.Context(), time.Minute-1))
		assert.Len(t, calls, 4)
		assert.Equal(t, 34*time.Minute-1, mock.Since(start))
	})
}

func TestAdvanceNamesTheHandlersThatBlockIt(t *testing.T) {
	onMock(t, options{Timeout: time.Second}, func(t *testing.T, f *fixture, mock *clock.Mock) {
		start := mock.Now()
		f.outcome = untilContextEnds
		f.schedule("b", time.Minute)
		f.schedule("a\n", time.Minute)
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()

		err := f.Advance(ctx, time.Hour)
		assert.ErrorIs(t, err, context.DeadlineExceeded)
		assert.ErrorContains(t, err, `["a\n" "b"]`)
		assert.Equal(t, time.Minute, mock.Since(start))
	})
}

func TestAdvanceRefusesWithoutMovingTheClock(t *testing.T) {
	onSystemClock(t, options{}, func(t *testing.T, f *fixture) {
		assert.ErrorContains(t, f.Advance(t.Context(), time.Second), "*clock.Mock")
	})
	onMock(t, options{}, func(t *testing.T, f *fixture, mock *clock.Mock) {
		start := mock.Now()
		assert.ErrorContains(t, f.Advance(t.Context(), -1), "negative")
		assert.ErrorContains(t, f.Advance(t.Context(), math.MaxInt64), "250 years")

		ended, cancel := context.WithCancel(t.Context())
		cancel()
		assert.ErrorIs(t, f.Advance(ended, time.Second), context.Canceled)

		require.NoError(t, f.Close())
		assert.ErrorIs(t, f.Advance(t.Context(), time.Second), delayqueue.ErrClosed)
		assert.Zero(t, mock.Since(start))
	})
}
