package rules

import (
	"cmp"
	"fmt"
	"time"
)

// Limits are what each topic of a queue may use. A zero Concurrency or Every means no such limit.
//
// A topic's allowance is kept as one time: when it will be full again. Each start moves that time
// on by Every, from now at the earliest. The topic may start while the time is at most [Limits.Slack] ahead.
type Limits struct {
	Concurrency int
	Every       time.Duration
	Burst       int // at least 1
}

// NewLimits takes the options ConcurrencyPerTopic and RatePerTopic.
func NewLimits(concurrency int, every time.Duration, burst int) Limits {
	return Limits{concurrency, every, cmp.Or(burst, 1)}
}

// Check refuses limits that are out of range.
func (l Limits) Check() error {
	if l.Every > 0 && l.Every <= MaxWait && time.Duration(l.Burst) > MaxWait/l.Every {
		return fmt.Errorf("%w: Options.RatePerTopic takes over 100 years to save up its Burst of %d; use less", ErrInvalidDelay, l.Burst)
	}
	return cmp.Or(
		CheckCount("Options.ConcurrencyPerTopic", l.Concurrency),
		CheckWait("Options.RatePerTopic.Every", l.Every),
		CheckCount("Options.RatePerTopic.Burst", l.Burst),
	)
}

// Any reports whether there is a limit.
func (l Limits) Any() bool { return l.Concurrency > 0 || l.Every > 0 }

// Slack is how long an allowance that has one start left takes to fill.
func (l Limits) Slack() time.Duration { return time.Duration(l.Burst-1) * l.Every }
