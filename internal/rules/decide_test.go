package rules

import (
	"errors"
	"fmt"
	"io"
	"math"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestDecide(t *testing.T) {
	policy := Policy{MaxAttempts: 3, Backoff: func(attempt int) time.Duration { return time.Duration(attempt) * time.Hour }}
	for name, c := range map[string]struct {
		err     error
		attempt int
		want    Decision
	}{
		"success":                   {nil, 3, Decision{Done, 0}},
		"failure":                   {io.EOF, 2, Decision{Retry, 2 * time.Hour}},
		"last failure":              {io.EOF, 3, Decision{Dead, 0}},
		"beyond the last":           {io.EOF, math.MaxInt, Decision{Dead, 0}},
		"permanent":                 {fmt.Errorf("%w", MarkPermanent(io.EOF)), 1, Decision{Dead, 0}},
		"retry after":               {MarkRetryAfter(io.EOF, time.Second), 1, Decision{Retry, time.Second}},
		"retry after, negative":     {MarkRetryAfter(io.EOF, -1), 1, Decision{Retry, 0}},
		"retry after, last":         {MarkRetryAfter(io.EOF, time.Second), 3, Decision{Dead, 0}},
		"snooze on the last":        {MarkSnooze(time.Second), 3, Decision{Snooze, time.Second}},
		"snooze, negative":          {MarkSnooze(-1), 1, Decision{Snooze, 0}},
		"permanent beats the rest":  {MarkRetryAfter(MarkPermanent(MarkSnooze(1)), 1), 1, Decision{Dead, 0}},
		"retry after beats snoozes": {errors.Join(MarkSnooze(1), MarkRetryAfter(io.EOF, 2)), 1, Decision{Retry, 2}},
	} {
		assert.Equal(t, c.want, Decide(c.err, c.attempt, policy), name)
	}
	assert.Equal(t, Retry, Decide(io.EOF, 19, Policy{}).Verdict)
	assert.Equal(t, Dead, Decide(io.EOF, 20, Policy{}).Verdict)
	assert.Equal(t, Dead, Decide(io.EOF, 1, Policy{MaxAttempts: 1}).Verdict)
}

func TestDecideClampsTheBackoff(t *testing.T) {
	for wait, want := range map[time.Duration]time.Duration{-1: 0, math.MaxInt64: MaxWait} {
		policy := Policy{MaxAttempts: 2, Backoff: func(int) time.Duration { return wait }}
		assert.Equal(t, Decision{Retry, want}, Decide(io.EOF, 1, policy))
	}
}

type brokenError struct{ error }

func (brokenError) Unwrap() error { panic("broken") }

func TestDecideContainedSurvivesABrokenError(t *testing.T) {
	decision, crash := DecideContained(brokenError{io.EOF}, 1, Policy{MaxAttempts: 2})
	assert.Equal(t, Retry, decision.Verdict)
	require.NotNil(t, crash)
	assert.Equal(t, "broken", crash.Value)
}
