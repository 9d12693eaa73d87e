package store

import (
	"context"
	"time"

	"github.com/delayqueue/delayqueue/internal/rules"
)

// OldestMicros is some 146,000 years ago. Earlier times are stored as this.
const OldestMicros = -1 << 62

// Micros rounds up, so that nothing is early. d is within 0..rules.MaxWait.
func Micros(d time.Duration) int64 { return (d + time.Microsecond - 1).Microseconds() }

// UnixMicros rounds up, so that nothing is early.
func UnixMicros(t time.Time) int64 {
	if t.Before(time.UnixMicro(OldestMicros)) {
		return OldestMicros
	}
	return t.Add(time.Microsecond - 1).UnixMicro()
}

// MaxReconnectWait is the longest that [ReconnectWait] gives.
const MaxReconnectWait = time.Second

// ReconnectWait is how long to wait after so many failed calls in a row.
func ReconnectWait(failures int) time.Duration {
	return rules.Doubling(10*time.Millisecond, MaxReconnectWait, failures)
}

// Sleep waits for d of real time, and reports false if ctx ends first.
func Sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-ctx.Done():
		return false
	}
}

// NullMicros is [UnixMicros] for a column that is null for the zero time.
func NullMicros(t time.Time) *int64 {
	if t.IsZero() {
		return nil
	}
	micros := UnixMicros(t)
	return &micros
}

// TimeOrZero undoes [NullMicros].
func TimeOrZero(micros *int64) time.Time {
	if micros == nil {
		return time.Time{}
	}
	return time.UnixMicro(*micros)
}
