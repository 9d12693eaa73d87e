package inprocess_test

import (
	"errors"
	"fmt"
	"log/slog"
	"math"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/delayqueue/delayqueue"
)

func TestHandlersSteerWhatFollows(t *testing.T) {
	const century = 36525 * 24 * time.Hour
	for name, c := range map[string]struct {
		err     error
		attempt int
		wait    time.Duration
	}{
		"RetryAfter":         {delayqueue.RetryAfter(errBoom, time.Hour), 2, time.Hour},
		"RetryAfter clamped": {delayqueue.RetryAfter(errBoom, math.MaxInt64), 2, century},
		"Snooze":             {delayqueue.Snooze(time.Hour), 1, time.Hour},
		"Snooze clamped":     {delayqueue.Snooze(math.MaxInt64), 1, century},
	} {
		t.Run(name, func(t *testing.T) {
			onBothClocks(t, options{Retry: retrying(2)}, func(t *testing.T, f *fixture) {
				f.outcome = returning(fmt.Errorf("wrapped: %w", c.err))
				f.schedule("a", 0)
				want := item{ID: "a", Value: "a", DueAt: f.clock.Now().Add(c.wait), Attempt: c.attempt}
				if c.attempt > 1 {
					want.LastError = "wrapped: boom"
				}
				assert.Equal(t, want, f.get("a"))
				assert.EqualValues(t, c.attempt-1, f.Stats().Failed)
				assert.Equal(t, c.attempt > 1, f.LastError() != nil)
				assert.NoError(t, f.Restore(f.Pending()), "a snapshot can always be restored")
			})
		})
	}
}

func TestMarksKeepNilAndTheCause(t *testing.T) {
	assert.NoError(t, delayqueue.Permanent(nil))
	assert.NoError(t, delayqueue.RetryAfter(nil, time.Second))
	for _, err := range []error{delayqueue.Permanent(errBoom), delayqueue.RetryAfter(errBoom, 0)} {
		assert.ErrorIs(t, err, errBoom)
		assert.EqualError(t, err, "boom")
	}
}

func TestDefaultBackoffIsJitteredUpToAnHour(t *testing.T) {
	onBothClocks(t, options{Retry: delayqueue.RetryPolicy{MaxAttempts: math.MaxInt}}, func(t *testing.T, f *fixture) {
		f.outcome = returning(errBoom)
		for attempt, longest := range map[int]time.Duration{1: time.Second, 4: 8 * time.Second, 10_000: time.Hour} {
			f.Clear()
			for i := range 20 {
				require.NoError(t, f.Restore([]item{{ID: strconv.Itoa(i), DueAt: f.clock.Now(), Attempt: attempt}}))
			}
			require.NoError(t, f.WaitIdle(t.Context()))

			pending := f.Pending()
			first, last := f.clock.Until(pending[0].DueAt), f.clock.Until(pending[19].DueAt)
			assert.GreaterOrEqual(t, first, longest*3/4)
			assert.Less(t, first, last)
			assert.LessOrEqual(t, last, longest)
		}
	})
}

func TestExponentialBackoff(t *testing.T) {
	backoff := delayqueue.ExponentialBackoff(time.Second, time.Minute)
	for attempt, want := range map[int]time.Duration{
		math.MinInt: time.Second, 1: time.Second, 2: 2 * time.Second, 6: 32 * time.Second,
		7: time.Minute, 64: time.Minute, 10_000: time.Minute, math.MaxInt: time.Minute,
	} {
		assert.Equal(t, want, backoff(attempt), "attempt %d", attempt)
	}
	assert.EqualValues(t, int64(math.MaxInt64), delayqueue.ExponentialBackoff(3, math.MaxInt64)(63))
	assert.Equal(t, time.Second, delayqueue.ExponentialBackoff(time.Hour, time.Second)(1))
	assert.Zero(t, delayqueue.ExponentialBackoff(-1, time.Second)(10_000))
}

func TestStepBackoff(t *testing.T) {
	steps := []time.Duration{time.Second, time.Minute}
	backoff := delayqueue.StepBackoff(steps...)
	clear(steps)
	for attempt, want := range map[int]time.Duration{0: time.Second, 1: time.Second, 2: time.Minute, 10_000: time.Minute} {
		assert.Equal(t, want, backoff(attempt), "attempt %d", attempt)
	}
	assert.Zero(t, delayqueue.StepBackoff()(1))
}

type brokenError struct{ inner error }

func (*brokenError) Error() string   { return "broken" }
func (e *brokenError) Unwrap() error { return e.inner }

func TestIsSnoozeAndIsPermanentAgreeWithTheQueue(t *testing.T) {
	snooze, permanent := delayqueue.Snooze(time.Hour), delayqueue.Permanent(errBoom)
	for i, err := range []error{
		nil, errBoom, snooze, permanent, (*brokenError)(nil),
		fmt.Errorf("wrapped: %w", snooze), fmt.Errorf("wrapped: %w", permanent),
		errors.Join(errBoom, snooze), errors.Join(snooze, permanent), errors.Join(snooze, (*brokenError)(nil)),
		delayqueue.Permanent(snooze), delayqueue.RetryAfter(snooze, time.Hour), delayqueue.RetryAfter(permanent, time.Hour),
	} {
		onSystemClock(t, options{Retry: retrying(2), Logger: slog.New(slog.DiscardHandler)}, func(t *testing.T, f *fixture) {
			f.outcome = returning(err)
			f.schedule("a", 0)
			s := f.Stats()
			assert.Equal(t, s.Pending == 1 && s.Failed == 0, delayqueue.IsSnooze(err), "error %d", i)
			assert.Equal(t, s.Dead == 1, delayqueue.IsPermanent(err), "error %d", i)
		})
	}
}
