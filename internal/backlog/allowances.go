package backlog

import (
	"time"

	"github.com/delayqueue/delayqueue/internal/rules"
	"github.com/delayqueue/delayqueue/internal/table"
)

// allowances is what the topics have spent under RatePerTopic. It is kept apart from the
// topics, so that it outlasts their items.
type allowances struct {
	every, slack time.Duration

	// spent has an item for each allowance that is not full, with the topic's name as its id.
	// The item is due when the topic may start again or, if it may already, when the allowance is full.
	spent *Backlog

	// readyAt is the time from which each of those topics may start. The allowance is full a
	// slack later, but that time may be too far ahead for an Instant.
	readyAt table.Values[Instant]

	// now is the clock of all the times above. It follows only the forward moves of the queue's
	// clock, so setting that back neither holds a topic up nor gives it more starts.
	now  Instant
	seen Instant // the queue's clock at the latest refill
}

func newAllowances(limits rules.Limits) *allowances {
	a := &allowances{every: limits.Every, slack: limits.Slack()}
	a.spent = New(&a.readyAt, rules.Limits{})
	return a
}

// holds reports whether a topic has no start left.
func (a *allowances) holds(topic table.Key) bool {
	slot := a.spent.Find(topic)
	return slot != table.None && *a.readyAt.At(slot) > a.now
}

// spend counts a start at the time of the latest refill, and reports whether it was the topic's last.
func (a *allowances) spend(topic table.Key) (held bool) {
	slot, readyAt := a.spent.Find(topic), a.now-Instant(a.slack)
	if slot != table.None {
		readyAt = *a.readyAt.At(slot)
	}
	readyAt = readyAt.Add(a.every)
	item := Item{Key: topic, Place: Place{Due: Deadline{Instant: readyAt}}, Traits: rules.Traits{Attempt: 1}}
	if held = readyAt > a.now; !held {
		item.Due.Instant = readyAt.Add(a.slack)
	}
	*a.readyAt.At(a.spent.Put(&item, slot, false)) = readyAt
	return held
}

// refill brings the allowances up to now on the queue's clock, and forgets those that are full.
// It calls release for at least the topics that have earned a start after having none. It
// returns when it next has work to do, which is after now, or Never.
func (a *allowances) refill(now Instant, release func(topic table.Key)) Instant {
	if a.spent.Len() == 0 {
		a.now, a.seen = 0, now
		return Never
	}
	if now > a.seen {
		a.now = a.now.Add(time.Duration(now - a.seen))
	}
	a.seen = now
	for slot := a.spent.NextDue(a.now); slot != table.None; slot = a.spent.NextDue(a.now) {
		release(a.spent.items.At(slot).Key())
		if fullAt := a.readyAt.At(slot).Add(a.slack); fullAt > a.now {
			a.spent.Move(slot, Deadline{Instant: fullAt})
		} else {
			a.spent.Remove(slot)
		}
	}
	if next := a.spent.Oldest(); next != Never {
		return now.Add(time.Duration(next - a.now))
	}
	return Never
}
