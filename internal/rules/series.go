package rules

import (
	"fmt"
	"log/slog"
	"strings"
	"sync/atomic"
	"time"

	"github.com/delayqueue/delayqueue/repeat"
)

// CheckRule refuses the zero rule, and a period that is under a millisecond or over MaxWait.
func CheckRule(rule repeat.Rule) error {
	if rule.IsZero() {
		return fmt.Errorf("%w: the rule is the zero Rule; get one from package repeat, or use Schedule", ErrInvalidDelay)
	}
	period, hasPeriod := periodOf(rule)
	if hasPeriod && (period < time.Millisecond || period > MaxWait) {
		return fmt.Errorf("%w: the period is %v; use one from a millisecond to 100 years", ErrInvalidDelay, period)
	}
	return nil
}

// CheckSeries refuses the Repeat, PlannedAt and ResumesAt of an item, if they are set and not valid.
func CheckSeries(rule repeat.Rule, plannedAt, resumesAt, now time.Time) error {
	if !plannedAt.IsZero() {
		if err := CheckTime(plannedAt, now); err != nil {
			return fmt.Errorf("%w (PlannedAt)", err)
		}
	}
	if !resumesAt.IsZero() && (rule.IsZero() || CheckTime(resumesAt, now) != nil) {
		return fmt.Errorf("%w: ResumesAt is %v; leave it zero, or as the queue set it for a series", ErrInvalidDelay, resumesAt)
	}
	if rule.IsZero() {
		return nil
	}
	return CheckRule(rule)
}

func periodOf(rule repeat.Rule) (period time.Duration, hasPeriod bool) {
	start := time.Unix(0, 0)
	period = rule.Next(start).Sub(start)
	return period, rule == repeat.Every(period)
}

// Following returns the planned time of the run that follows one which has ended at now. That
// is the rule's first time after both, except that a monthly rule skips none. After a requeued
// letter it is resumesAt.
func Following(rule repeat.Rule, plannedAt, resumesAt, now time.Time) (next time.Time, skips bool) {
	if !resumesAt.IsZero() {
		return resumesAt, false
	}
	next = rule.Next(plannedAt)
	if next.After(now) || strings.HasPrefix(rule.String(), "monthly") {
		return next, false
	}
	if period, hasPeriod := periodOf(rule); hasPeriod {
		return now.Add(period - now.Sub(plannedAt)%period), true
	}
	return rule.Next(now), true
}

// SkipLog warns that series have skipped times, at most once a minute of real time.
type SkipLog struct {
	quietUntil atomic.Int64 // in Unix seconds
	skips      atomic.Int64 // since the latest line
}

// Add notes that a series goes on at next, which is not the time after plannedAt. It returns
// what writes the line, or nil if it is too soon for one.
func (l *SkipLog) Add(id string, plannedAt, next time.Time) (write func(*slog.Logger)) {
	l.skips.Add(1)
	now, quietUntil := time.Now().Unix(), l.quietUntil.Load()
	if now < quietUntil || !l.quietUntil.CompareAndSwap(quietUntil, now+60) {
		return nil
	}
	runs := l.skips.Swap(0)
	return func(log *slog.Logger) {
		Contain(func() {
			log.Warn("delayqueue: a repeating item skips the times that passed before its run ended",
				"id", id, "planned", plannedAt, "next", next, "runs", runs)
		})
	}
}
