package durable

import (
	"cmp"
	"context"
	"sync/atomic"
	"time"

	"github.com/delayqueue/delayqueue"
	"github.com/delayqueue/delayqueue/internal/rules"
	"github.com/delayqueue/delayqueue/internal/store"
	"github.com/delayqueue/delayqueue/repeat"
)

// Repeat makes value due at each of the rule's times, on the queue's clock. It follows the rules
// of [delayqueue.DelayQueue.Repeat], across all processes: each planned time is delivered as one
// item is, and the next is stored in the same step as the outcome of a run.
//
// If the id has a series with an equal rule, that keeps its place and only takes the value and
// options. So call Repeat at every start of every replica, and again after an error that is no refusal.
func (q *Queue[T]) Repeat(ctx context.Context, id string, value T, rule repeat.Rule, opts ...delayqueue.ItemOption) error {
	return q.repeat(ctx, q.writer, id, value, rule, opts, q.askNow)
}

func (q *Queue[T]) askNow(ctx context.Context) (time.Time, error) {
	return call(ctx, q.caller, callTimeout, q.store.Now)
}

// Repeat is [Queue.Repeat] in the transaction.
func (tx *Tx[T]) Repeat(ctx context.Context, id string, value T, rule repeat.Rule, opts ...delayqueue.ItemOption) error {
	return tx.queue.repeat(ctx, tx, id, value, rule, opts, tx.store.Now)
}

func (q *Queue[T]) repeat(
	ctx context.Context, to destination, id string, value T, rule repeat.Rule, opts []delayqueue.ItemOption,
	askStore func(context.Context) (time.Time, error),
) error {
	settings, err := rules.Resolve(opts)
	if err := cmp.Or(err, rules.CheckID(id), rules.CheckRule(rule)); err != nil {
		return err
	}
	w := store.Write{Item: store.Item{ID: id, Rule: rule.String()}}
	if err := cmp.Or(q.fill(&w, value, settings), q.checkIsOpen(ctx)); err != nil {
		return err
	}
	now, err := q.storeNow(ctx, askStore)
	if err != nil {
		return err
	}
	w.Kind, w.Item.DueAt = store.Repeat, rule.Next(now)
	w.Item.PlannedAt = w.Item.DueAt
	if err := rules.CheckTime(w.Item.DueAt, now); err != nil {
		return err
	}
	return to.write(ctx, w)
}

// clockReading is a time that the store's clock showed between two local times.
type clockReading struct{ shown, askedAt, answeredAt time.Time }

// readingLife is how long a clockReading is used, so that many calls of Repeat share one.
const readingLife = time.Second

// storeNow returns the time on the queue's clock, to within a round trip. That is the local
// time, unless the store's clock is known to differ.
func (q *Queue[T]) storeNow(ctx context.Context, askStore func(context.Context) (time.Time, error)) (now time.Time, err error) {
	if q.clock.fake {
		return q.clock.Now(), nil
	}
	r := q.reading.Load()
	if r == nil || time.Since(r.askedAt) > readingLife {
		r = &clockReading{askedAt: time.Now()}
		if r.shown, err = askStore(ctx); err != nil {
			return now, err
		}
		r.answeredAt = time.Now()
		q.reading.Store(r)
	}
	now = time.Now()
	earliest, latest := r.shown.Add(now.Sub(r.answeredAt)), r.shown.Add(now.Sub(r.askedAt)+time.Microsecond)
	if now = now.Round(0); now.Before(earliest) {
		return earliest, nil
	}
	return sooner(now, latest), nil
}

// series is what the run of a repeating item needs to plan the next.
type series struct {
	rule                 repeat.Rule
	plannedAt, resumesAt time.Time
	now                  func() time.Time // reads the queue's clock

	// wasRefused says that Complete has found the series canceled.
	wasRefused atomic.Bool
}

// next returns the planned time that follows the run, or zero if s is nil.
func (s *series) next() (next time.Time, skips bool) {
	if s == nil {
		return time.Time{}, false
	}
	return rules.Following(s.rule, s.plannedAt, s.resumesAt, s.now())
}

// seriesOf returns nil for an item that does not repeat. The queue's clock showed claimedAt
// when the item was claimed.
func (c *consumer[T]) seriesOf(rule repeat.Rule, stored *store.Item, l *lease, claimedAt time.Time) *series {
	if rule.IsZero() {
		return nil
	}
	s := &series{rule: rule, plannedAt: stored.PlannedAt, resumesAt: stored.ResumesAt, now: c.queue.clock.Now}
	if !c.queue.clock.fake {
		s.now = func() time.Time { return claimedAt.Add(time.Since(l.claimedAt)) }
	}
	return s
}

// planNext adds to an outcome what the store needs of a series.
func (c *consumer[T]) planNext(l *lease, o *store.Outcome) {
	if l.series == nil {
		return
	}
	o.AfterRefusal = l.series.wasRefused.Load()
	if o.Kind != store.Succeed && o.Kind != store.Fail && o.Kind != store.Reject {
		return
	}
	var skips bool
	if o.Next, skips = l.series.next(); skips {
		if write := c.skipLog.Add(l.ID, l.series.plannedAt, o.Next); write != nil {
			write(c.log)
		}
	}
}

// unreadableRuleWait is how long an item waits if this process cannot read its rule.
const unreadableRuleWait = time.Minute

// putOff returns the outcome for an item whose rule this process cannot read, as when it lacks
// the zone. Running the item would end the series, so it waits for another process or a new release.
func (c *consumer[T]) putOff(a *attempt[T]) store.Outcome {
	c.log.Error(c.pkg.says("cannot read a repeating item's rule, and puts the item off by a minute"), "id", a.item.ID, "error", a.err)
	return store.Outcome{Kind: store.Snooze, Wait: unreadableRuleWait, Attempt: a.item.Attempt, LastError: a.item.LastError}
}
