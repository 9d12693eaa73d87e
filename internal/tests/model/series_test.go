package model

import (
	"time"

	"github.com/delayqueue/delayqueue"
	"github.com/delayqueue/delayqueue/repeat"
)

// This file has the model of repeating items, and their steps.

var (
	everyMinute, _ = repeat.Cron("* * * * *", time.UTC)
	monthly, _     = repeat.Monthly(time.Date(1900, 1, 31, 0, 0, 0, 0, time.UTC), time.UTC)
)

func isBadRule(rule repeat.Rule) bool {
	return rule == repeat.Every(0) || rule == repeat.Every(century+1)
}

func (d *dice) goodRule() repeat.Rule {
	return pick(d, repeat.Every(2*tick), repeat.Every(2*tick), repeat.Every(2*tick), repeat.Every(5*tick), everyMinute, monthly)
}

// makeRepeat sometimes gives an item a rule, and a planned time that may be some runs back.
func (d *dice) makeRepeat(it *item, now time.Time) {
	if !d.oneIn(8) {
		return
	}
	it.Repeat, it.PlannedAt = d.goodRule(), d.goodTime(now)
	if it.Repeat == monthly {
		it.PlannedAt = now.AddDate(0, -2, 0)
	} else if it.DueAt.Sub(now).Abs() < time.Hour && d.oneIn(2) {
		it.PlannedAt = time.Time{}
	}
}

func (w *world) repeat() {
	id, value, rule := w.someID(), w.dice.unique(), w.dice.goodRule()
	if w.dice.oneIn(20) {
		rule = pick(w.dice, repeat.Rule{}, repeat.Every(0), repeat.Every(century+1))
	}
	opts, o := w.dice.options(true)
	w.touched = id
	w.log("Repeat(%.20q, %d, %v, %+v)", id, value, rule, o)
	w.compareRefusal(w.model.repeat(id, value, rule, o), w.subject.Repeat(id, value, rule, opts...))
}

func (c *viaClient) Repeat(id string, value int, rule repeat.Rule, opts ...delayqueue.ItemOption) error {
	return c.client.Repeat(c.t.Context(), id, value, rule, opts...)
}

// seriesOf returns what a series will next start as, whether it is pending or running, or nil.
func (m *model) seriesOf(id string) *item {
	if e := m.byID[id]; e != nil && !e.Repeat.IsZero() {
		return &e.item
	}
	if r := m.runOf(id); r != nil && r.running() && r.endedAs == nil && !r.Repeat.IsZero() {
		return &r.returnsAs
	}
	return nil
}

// judged returns the item of a run as CancelFunc sees it.
func (r *run) judged() item {
	if r.endedAs == nil {
		return r.returnsAs
	}
	return r.item
}

func (m *model) repeat(id string, value int, rule repeat.Rule, o itemOptions) faults {
	it := withDefaults(item{ID: id, Value: value, DueAt: rule.Next(m.now), Repeat: rule}, o)
	if f := m.refusalsOf(it, o); len(f) > 0 {
		return f
	}
	if series := m.seriesOf(id); series != nil && series.Repeat == rule {
		m.reached.noteIf(m.byID[id] == nil, "Repeat during a run")
		m.reached.noteIf(series.Attempt > 1, "Repeat of a series that retries")
		series.Value, series.Topic, series.Priority, series.Timeout = it.Value, it.Topic, it.Priority, it.Timeout
		return nil
	}
	m.accept(it)
	return nil
}

// following steps through the rule's times.
func (m *model) following(it item) time.Time {
	next := it.Repeat.Next(it.PlannedAt)
	m.reached.noteIf(!next.After(m.now) && it.Repeat == monthly, "a monthly series catches up")
	for !next.After(m.now) && it.Repeat != monthly {
		m.reached.note("a series skips")
		next = it.Repeat.Next(next)
	}
	return next.UTC()
}

// planNext follows the success or death of a run, or a Take.
func (m *model) planNext(it item) {
	if !it.Repeat.IsZero() {
		it.PlannedAt = m.following(it)
		it.DueAt, it.Attempt, it.LastError = it.PlannedAt, 1, ""
		m.totals.Scheduled++
		m.insertAsNewest(it)
	}
}

func (m *model) planAfter(r *run) {
	m.reached.noteIf(r.dead && r.endedAs == nil && !r.Repeat.IsZero(), "a series outlives a dead run")
	if r.endedAs == nil {
		m.planNext(r.returnsAs)
	}
}

// keepSeries completes what an Update has returned.
func (m *model) keepSeries(id string, next item) item {
	if series := m.seriesOf(id); series != nil && (next.Repeat.IsZero() || next.Repeat == series.Repeat && next.PlannedAt.IsZero()) {
		next.Repeat, next.PlannedAt = series.Repeat, series.PlannedAt
	}
	return next
}

// storeRunning is an Update of a series that runs.
func (m *model) storeRunning(series *item, next item) {
	switch isMoved := !next.DueAt.Equal(series.DueAt); {
	case !next.PlannedAt.Equal(series.PlannedAt):
		m.acceptUpdate(next)
	case isMoved || next.Repeat != series.Repeat:
		m.reached.note("Update moves the next run of a running series")
		if next.PlannedAt, next.Attempt, next.LastError = m.following(next), 1, ""; !isMoved {
			next.DueAt = next.PlannedAt
		}
		m.acceptUpdate(next)
	default:
		m.reached.note("Update amends a running series")
		series.Value, series.Topic, series.Priority, series.Timeout = next.Value, next.Topic, next.Priority, next.Timeout
	}
}
