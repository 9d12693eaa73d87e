package delayqueue

import (
	"cmp"

	"github.com/delayqueue/delayqueue/internal/backlog"
	"github.com/delayqueue/delayqueue/internal/rules"
	"github.com/delayqueue/delayqueue/internal/table"
	"github.com/delayqueue/delayqueue/repeat"
)

// Repeat makes value due at each of the rule's times, from the first one after now. Such a
// series is one item that comes back: when a run succeeds or is dead, the item is pending again
// for the rule's first time after both its PlannedAt and now. So runs never overlap, and after
// a delay there is one late run. [repeat.Monthly] skips no time.
//
// If the id has a series with an equal rule, that keeps its place, also while it is overdue,
// retrying or running. Repeat then only changes its value and options, so a service can call it
// at every start. Anything else under the id is replaced, as by [DelayQueue.Schedule].
//
// Every way to cancel ends the series, also during a run, and so does Schedule. Repeat refuses
// what Schedule does. The zero rule and a period under a millisecond give [ErrInvalidDelay].
func (q *DelayQueue[T]) Repeat(id string, value T, rule repeat.Rule, opts ...ItemOption) error {
	settings, err := rules.Resolve(opts)
	if err := cmp.Or(err, rules.CheckID(id), rules.CheckRule(rule)); err != nil {
		return err
	}
	item := backlog.Item{Key: table.KeyOf(id), Traits: settings.Traits}

	q.mu.Lock()
	defer q.mu.Unlock()
	first := rule.Next(q.time.timeOf(deadline{Instant: q.time.sync()}))
	now, err := q.beginWriteLocked(when{at: &first}, &item.Due)
	if err != nil {
		return err
	}
	item.Series = &table.Series{Rule: rule, PlannedAt: q.time.timeOf(item.Due)}
	if settings.IfAbsent || !q.amendLocked(&item, &value) {
		if err := q.admitLocked(&item, &value, settings.IfAbsent, q.opts.MaxPending); err != nil {
			return err
		}
	}
	q.dispatchAfterWriteLocked(now)
	return nil
}

// amendLocked gives the series under item's id the value and options of item, and reports true.
// It reports false if the id has no series with that rule.
func (q *DelayQueue[T]) amendLocked(item *backlog.Item, value *T) bool {
	slot, a := q.pending.Find(item.Key), q.attempts.find(item.Key)
	var old backlog.Item
	if slot != table.None {
		q.pending.Read(slot, &old)
	} else if a.hasLiveSeries() {
		old = a.stored
	}
	if old.Series == nil || old.Series.Rule != item.Series.Rule {
		return false
	}
	old.Topic, old.Priority, old.Timeout = item.Topic, item.Priority, item.Timeout
	if slot != table.None {
		q.pushLocked(&old, value, slot, a)
	} else {
		a.amend(old.Traits, *value)
	}
	return true
}

// hasLiveSeries reports whether a, which may be nil, is the run of a series that goes on.
func (a *attempt[T]) hasLiveSeries() bool {
	return a.isRunning() && a.ended == notEnded && a.stored.Repeats()
}

// amend gives the item of a running series another value, topic, priority and timeout to come back with.
func (a *attempt[T]) amend(by rules.Traits, value T) {
	by.Attempt = a.stored.Attempt
	a.stored.Traits, a.amended = by, &value
}

// nextValue returns the value that the attempt's item comes back with.
func (a *attempt[T]) nextValue() *T { return cmp.Or(a.amended, &a.item.Value) }

// comingBack returns the item of a running series as it has been amended.
func (a *attempt[T]) comingBack(calendar calendar) (item Item[T]) {
	item.fill(&a.stored, a.nextValue(), calendar)
	return item
}

func (i *Item[T]) plan() rules.Plan {
	return rules.Plan{Rule: &i.Repeat, DueAt: &i.DueAt, PlannedAt: &i.PlannedAt, ResumesAt: &i.ResumesAt, Attempt: &i.Attempt, LastError: &i.LastError}
}

// planNextLocked makes the item of a series pending for its next time. The argument a is the
// attempt that has just ended it, or nil.
func (q *DelayQueue[T]) planNextLocked(item *backlog.Item, value *T, a *attempt[T]) {
	ran := item.Series
	next, skips := rules.Following(ran.Rule, ran.PlannedAt, ran.ResumesAt, q.time.timeOf(deadline{Instant: q.time.sync()}))
	if skips {
		if write := q.skipLog.Add(item.Key.ID, ran.PlannedAt, next); write != nil {
			go write(orDefault(q.opts.Logger)) // the log may be slow, or call the queue
		}
	}
	item.Place, item.Attempt, item.LastError = backlog.Place{Due: q.time.deadlineOf(next)}, 1, nil
	item.Series = &table.Series{Rule: ran.Rule, PlannedAt: q.time.timeOf(item.Due)}
	q.counts.Scheduled++
	q.pushLocked(item, value, table.None, a)
}

// series returns the part of i that the heap keeps only for some items, or nil.
func (i *Item[T]) series(calendar calendar) *table.Series {
	if i.PlannedAt.IsZero() && i.Repeat.IsZero() {
		return nil
	}
	s := &table.Series{Rule: i.Repeat, PlannedAt: i.PlannedAt}
	if i.PlannedAt.IsZero() {
		s.PlannedAt = i.DueAt
	}
	if s.PlannedAt = calendar.timeOf(calendar.deadlineOf(s.PlannedAt)); !i.ResumesAt.IsZero() {
		s.ResumesAt = calendar.timeOf(calendar.deadlineOf(i.ResumesAt))
	}
	return s
}
