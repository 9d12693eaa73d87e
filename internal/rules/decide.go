package rules

import (
	"cmp"
	"errors"
	"math/rand/v2"
	"time"
)

// Verdict is what follows an attempt.
type Verdict uint8

// The verdicts. Retry and Dead are failures; Done and Snooze are not.
const (
	Done   Verdict = iota // the item succeeded
	Retry                 // run the next attempt after the wait
	Snooze                // run the same attempt again after the wait
	Dead                  // give up
)

// Decision is a verdict with, for Retry and Snooze, a wait within 0..MaxWait.
type Decision struct {
	Verdict Verdict
	Wait    time.Duration
}

// Failed reports whether the attempt counts as a failure.
func (d Decision) Failed() bool { return d.Verdict == Retry || d.Verdict == Dead }

// DefaultMaxAttempts spans about seven hours under the default backoff.
const DefaultMaxAttempts = 20

// Policy converts from the public RetryPolicy.
type Policy struct {
	MaxAttempts int
	Backoff     func(attempt int) time.Duration
}

// Decide says what follows an attempt that returned err. It keeps no state: the
// only variation comes from the backoff. If err carries several marks,
// Permanent beats RetryAfter, which beats a snooze.
func Decide(err error, attempt int, policy Policy) Decision {
	var (
		permanent *permanentError
		after     *retryAfterError
		snooze    *snoozeError
	)
	switch {
	case err == nil:
		return Decision{Verdict: Done}
	case errors.As(err, &permanent):
		return Decision{Verdict: Dead}
	case !errors.As(err, &after) && errors.As(err, &snooze):
		return Decision{Snooze, ClampWait(snooze.wait)}
	case attempt >= cmp.Or(policy.MaxAttempts, DefaultMaxAttempts):
		return Decision{Verdict: Dead}
	case after != nil:
		return Decision{Retry, ClampWait(after.wait)}
	case policy.Backoff != nil:
		return Decision{Retry, ClampWait(policy.Backoff(attempt))}
	}
	return Decision{Retry, defaultBackoff(attempt)}
}

var errOrdinary = errors.New("an ordinary failure")

// DecideContained is Decide with the user code in it contained: the backoff and
// the methods of err. If that crashes, the attempt is an ordinary failure under
// the default backoff, so the item keeps its retries.
func DecideContained(err error, attempt int, policy Policy) (Decision, *Crash) {
	if err == nil {
		return Decision{Verdict: Done}, nil
	}
	var decision Decision
	crash := Contain(func() { decision = Decide(err, attempt, policy) })
	if crash != nil {
		decision = Decide(errOrdinary, attempt, Policy{MaxAttempts: policy.MaxAttempts})
	}
	return decision, crash
}

// defaultBackoff takes up to a quarter off each wait, so that items which
// failed together do not all come back together.
func defaultBackoff(attempt int) time.Duration {
	wait := Doubling(time.Second, time.Hour, attempt)
	return wait - rand.N(wait/4)
}

// Doubling returns base doubled attempt-1 times, or limit if that is less.
// Negative durations count as zero, and attempts below 1 as the first.
func Doubling(base, limit time.Duration, attempt int) time.Duration {
	base, limit = max(base, 0), max(limit, 0)
	doublings := max(attempt, 1) - 1
	if base > limit>>doublings {
		return limit
	}
	return base << doublings
}
