package delayqueue

import (
	"context"
	"math"
	"time"

	"github.com/benbjohnson/clock"

	"github.com/delayqueue/delayqueue/internal/backlog"
	"github.com/delayqueue/delayqueue/internal/clocks"
)

type (
	// instant is a time on the clock that the queue follows, in nanoseconds since
	// the queue was made.
	instant = backlog.Instant

	// deadline is a due time. A time more than 250 years back does not fit an instant. It is
	// kept as it was given, beside an instant that only serves to sort it, to the second.
	deadline = backlog.Deadline
)

const (
	never = backlog.Never

	// clockRange is how far the clock may get from where it stood at New.
	clockRange = 250 * 365 * 24 * time.Hour

	// horizon is the earliest instant that stands for a time exactly.
	horizon = instant(-clockRange)

	// stepTolerance is how far the wall and monotonic clocks may seem to drift
	// before that counts as a step. They are not read at quite the same moment.
	stepTolerance = time.Millisecond

	// wallClockPoll bounds the sleep under Options.WallClock, as no timer notices a step.
	wallClockPoll = time.Second
)

// after returns the instant that is d after i, or never if that overflows. d is not negative.
func after(i instant, d time.Duration) instant { return i.Add(d) }

// between returns the time from one instant to another, or zero if that is negative.
func between(from, to instant) time.Duration {
	if from >= to {
		return 0
	}
	return time.Duration(min(uint64(to-from), math.MaxInt64))
}

// calendar converts between instants and wall times. While it stays the same,
// the conversion is exact in both directions.
type calendar struct {
	origin time.Time // the wall time of instant 0, with no monotonic reading
}

func (c calendar) timeOf(d deadline) time.Time {
	if d.LongAgo != nil {
		return *d.LongAgo
	}
	return c.origin.Add(time.Duration(d.Instant))
}

func (c calendar) deadlineOf(t time.Time) deadline {
	if i := instant(t.Sub(c.origin)); i >= horizon {
		return deadline{Instant: i}
	}
	const room = uint64(horizon - math.MinInt64)
	seconds, longAgo := uint64(c.origin.Unix()-t.Unix()), t
	return deadline{Instant: horizon - instant(min(seconds, room)), LongAgo: &longAgo}
}

// timeline is the queue's view of its clock. The queue's lock guards it.
type timeline struct {
	calendar
	clock clock.Clock
	start time.Time

	lazilySyncedAt instant

	system      bool          // the clock is the system's, not a fake
	followsWall bool          // Options.WallClock
	maxSleep    time.Duration // the longest that the timer may be armed for

	// read returns the wall time and the monotonic time since start. Tests
	// replace it to make the two drift apart.
	read func() (wall time.Time, elapsed time.Duration)
}

func newTimeline(c clock.Clock, followsWall bool) *timeline {
	if c == nil {
		c = clock.New()
	}
	t := &timeline{
		clock:       c,
		start:       c.Now(),
		system:      clocks.IsSystem(c),
		followsWall: followsWall,
		maxSleep:    math.MaxInt64,
	}
	if _, mock := c.(*clock.Mock); followsWall && !mock {
		t.maxSleep = wallClockPoll
	}
	t.read = func() (time.Time, time.Duration) {
		now := c.Now()
		return now.Round(0), now.Sub(t.start)
	}
	t.origin = t.measureOrigin()
	return t
}

// elapsed returns the monotonic time since the queue was made.
func (t *timeline) elapsed() time.Duration {
	if t.system {
		return time.Since(t.start)
	}
	_, elapsed := t.read()
	return elapsed
}

// now returns the current instant.
func (t *timeline) now() instant {
	if t.system && !t.followsWall {
		return instant(time.Since(t.start)) // half the cost of time.Now
	}
	return t.sync()
}

// sync returns the current instant and brings the calendar up to date with any
// step or suspend. Call it before converting a time.
func (t *timeline) sync() instant {
	wall, elapsed := t.read()
	sinceOrigin := wall.Sub(t.origin)
	if t.followsWall {
		return instant(sinceOrigin)
	}
	if (sinceOrigin - elapsed).Abs() > stepTolerance {
		if origin := t.measureOrigin(); origin.Sub(t.origin).Abs() > stepTolerance {
			t.origin = origin
		}
	}
	return instant(elapsed)
}

// syncLazily is sync for deliveries, which can come so fast that reading both the wall and
// the monotonic clock for each would slow them. It may notice a step of the system clock a
// millisecond late.
func (t *timeline) syncLazily() instant {
	if !t.system || t.followsWall {
		return t.sync() // t.now() reads both clocks here anyway
	}
	now := t.now()
	if between(t.lazilySyncedAt, now) > stepTolerance {
		now = t.sync()
		t.lazilySyncedAt = now
	}
	return now
}

// measureOrigin takes the latest of three estimates, because an interruption
// between reading the wall clock and the monotonic one makes an estimate early.
func (t *timeline) measureOrigin() time.Time {
	var origin time.Time
	for i := range 3 {
		wall, elapsed := t.read()
		if estimate := wall.Add(-elapsed); i == 0 || estimate.After(origin) {
			origin = estimate
		}
	}
	return origin
}

// clockTimer is what the queue uses of a timer.
type clockTimer interface {
	Reset(d time.Duration) bool
	Stop() bool
}

// afterFunc starts a timer on the queue's clock. The queue uses no channel timers: a mock
// sends on them while it holds its own lock, so a full channel would hang it.
func (t *timeline) afterFunc(d time.Duration, fn func()) clockTimer {
	return t.clock.AfterFunc(d, fn)
}

// withTimeout is context.WithTimeout on the queue's clock.
func (t *timeline) withTimeout(parent context.Context, d time.Duration) (context.Context, context.CancelFunc) {
	if t.system {
		return context.WithTimeout(parent, d)
	}
	return clocks.WithFakeTimeout(parent, t.clock, d)
}
