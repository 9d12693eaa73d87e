package store

import "github.com/delayqueue/delayqueue/internal/rules"

// MaxTopics is the most topics that one exchange surveys, lets start again, or forgets.
const MaxTopics = 1024

// Limits are [rules.Limits] in microseconds.
//
// A topic that has used up its allowance rests until it has earned one more start. A store keeps
// that time too, and a topic that does not rest may always start once. So consumers with another
// rate soon take over, however far ahead the old one had put the refill.
type Limits struct {
	Concurrency  int
	Every, Slack int64
}

// LimitsOf rounds up, so that nothing is early.
func LimitsOf(l rules.Limits) Limits {
	return Limits{l.Concurrency, Micros(l.Every), int64(l.Burst-1) * Micros(l.Every)}
}

// Any reports whether there is a limit.
func (l Limits) Any() bool { return l != Limits{} }
