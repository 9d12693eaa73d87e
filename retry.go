package delayqueue

import (
	"slices"
	"time"

	"github.com/delayqueue/delayqueue/internal/rules"
)

// RetryPolicy says how often and how soon a failed item runs again. While it
// waits the item is pending, with its value, topic, priority and timeout.
type RetryPolicy struct {
	// MaxAttempts counts the first attempt too. Zero means 20, which span about
	// seven hours under the default Backoff. Set it to 1 for no retries.
	MaxAttempts int

	// Backoff returns how long to wait after the given attempt has failed. The queue clamps
	// the wait to 0..100 years. Several workers may call it at once.
	//
	// The default doubles from a second to an hour and takes up to a quarter
	// off at random. It also stands in for a Backoff that panics.
	Backoff func(attempt int) time.Duration
}

// ExponentialBackoff waits base after the first attempt and twice as long after
// each later one, but never longer than limit. It has no jitter and does not
// overflow at any attempt.
func ExponentialBackoff(base, limit time.Duration) func(attempt int) time.Duration {
	return func(attempt int) time.Duration { return rules.Doubling(base, limit, attempt) }
}

// StepBackoff waits delays[0] after the first attempt, delays[1] after the
// second, and so on; the last delay repeats. With no delays it does not wait.
func StepBackoff(delays ...time.Duration) func(attempt int) time.Duration {
	delays = slices.Clone(delays)
	return func(attempt int) time.Duration {
		if len(delays) == 0 {
			return 0
		}
		return delays[min(max(attempt, 1), len(delays))-1]
	}
}

// Permanent marks err as a failure that no retry can mend: the item is dead at
// once. The result may be wrapped further. Permanent(nil) is nil.
func Permanent(err error) error { return rules.MarkPermanent(err) }

// RetryAfter marks err as a failure to be retried after d, clamped to 0..100 years, in
// place of the backoff. The failed attempt counts toward MaxAttempts as usual. The result
// may be wrapped further. RetryAfter(nil, d) is nil.
func RetryAfter(err error, d time.Duration) error { return rules.MarkRetryAfter(err, d) }

// Snooze returns the error by which a handler says "not yet": the item runs again after d,
// clamped to 0..100 years. That is no failure and spends no attempt. The result may be
// wrapped. If the handler's error also contains a [Permanent] or [RetryAfter] error,
// wrapped or joined, the attempt has failed.
func Snooze(d time.Duration) error { return rules.MarkSnooze(d) }

// IsSnooze reports whether the queue reads a handler's err as a [Snooze], and so
// not as a failure. It is for code that wraps a handler. err may be wrapped or
// joined, and a [Permanent] or [RetryAfter] anywhere in it wins over the snooze.
func IsSnooze(err error) bool { return rules.HasSnoozeMark(err) }

// IsPermanent reports whether a handler's err is or wraps a [Permanent] error,
// which makes the item dead whatever attempts it has left.
func IsPermanent(err error) bool { return rules.HasPermanentMark(err) }
