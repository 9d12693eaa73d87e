package dashboard

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/delayqueue/delayqueue"
	"github.com/delayqueue/delayqueue/internal/inspect"
	"github.com/delayqueue/delayqueue/internal/rules"
)

// health names what is wrong with a queue. Where several apply, the first is shown as the queue's.
type health string

const (
	down     health = "down"
	refusing health = "refusing"
	paused   health = "paused"
	overrun  health = "overrun"
	stuck    health = "stuck"
	late     health = "late"
	failing  health = "failing"
	dying    health = "dying"
	limited  health = "limited" // which needs no attention
	healthy  health = "healthy"
)

const (
	lateFrom   = 5 * time.Second  // of lag
	stuckFrom  = rules.StallAfter // for an attempt without a timeout
	failingFor = time.Minute      // after a failed attempt
	dyingFor   = time.Hour        // after an item has died

	// writePatience is how long the check of writes may wait. A busy store may take longer, but not so often in a row.
	writePatience  = time.Second
	mostSlowChecks = 3
)

func (q typed[T]) summarize(ctx context.Context, name string) summary {
	s := summary{Name: name, Health: healthy, LastError: showError(q.queue.LastError()), Reasons: []reason{}}
	stats, err := q.queue.Stats(ctx)
	if err == nil {
		s.Paused, err = q.queue.Paused(ctx)
	}
	if err == nil {
		s.status, err = q.source.Status(ctx)
	}
	if err != nil {
		s.Problem = showError(err)
		s.add(down, "The store does not answer: %s", s.Problem)
		return s
	}
	s.Stats = &statsView{
		Pending: stats.Pending, Running: stats.Running, Overrun: stats.Overrun, Lag: seconds(stats.Lag.Seconds()),
		Scheduled: stats.Scheduled, Replaced: stats.Replaced, Canceled: stats.Canceled, Succeeded: stats.Succeeded,
		Dead: stats.Dead, Failed: stats.Failed, Retried: stats.Retried,
	}
	if s.status.DeadItems == inspect.Letters {
		s.DeadLetters = &s.status.Letters
	}

	q.checkWrites(ctx, &s)
	if s.Paused {
		s.add(paused, "The queue is paused, so no item starts.")
	}
	var running []entry[T]
	if stats.Running > 0 {
		running, _ = q.source.Running(ctx, false) // the queue's page shows an error
	}
	checkAttempts(&s, running)
	heldTopic := q.heldTopic(ctx, &s, stats.Lag, running)
	if stats.Lag >= lateFrom && heldTopic == "" {
		s.add(late, "The oldest due item has waited %v to start.", s.Stats.Lag)
	}
	q.checkFailures(&s, stats)
	checkDeaths(&s)
	if heldTopic != "" {
		s.add(limited, "The lag of %v comes only from the limits on each topic. The oldest item waits in %s.", s.Stats.Lag, showTopic(heldTopic))
	}
	return s
}

func (s *summary) add(h health, format string, args ...any) {
	if s.Reasons = append(s.Reasons, reason{h, fmt.Sprintf(format, args...)}); len(s.Reasons) == 1 {
		s.Health = h
	}
}

func (s *summary) since(t time.Time) seconds { return seconds(max(s.status.Now.Sub(t), 0).Seconds()) }

func (s *summary) isWithin(d time.Duration, t time.Time) bool {
	return !t.IsZero() && s.status.Now.Sub(t) < d
}

func (q typed[T]) checkWrites(ctx context.Context, s *summary) {
	ctx, cancel := context.WithTimeout(ctx, writePatience)
	defer cancel()
	err := q.source.CheckWrites(ctx)
	isSlow := errors.Is(err, context.DeadlineExceeded) || err != nil && ctx.Err() != nil
	if !isSlow {
		q.seen.slowChecks.Store(0)
	}
	switch {
	case isSlow && q.seen.slowChecks.Add(1) >= mostSlowChecks:
		s.add(refusing, "Writes do not get through. Another transaction may hold a lock.")
	case errors.Is(err, delayqueue.ErrFull):
		s.add(refusing, "The queue is full, and refuses new items.")
	case errors.Is(err, delayqueue.ErrClosed):
		s.add(refusing, "The queue has been closed. It takes no new items, and starts none.")
	case err != nil && !isSlow:
		s.add(refusing, "The store refuses writes: %s", showError(err))
	}
}

// troubleOf returns overrun, stuck or nothing.
func troubleOf[T any](attempt entry[T], now time.Time) health {
	switch {
	case !attempt.OverrunsAt.IsZero() && !attempt.OverrunsAt.After(now):
		return overrun
	case attempt.OverrunsAt.IsZero() && !attempt.StartedAt.IsZero() && now.Sub(attempt.StartedAt) >= stuckFrom:
		return stuck
	}
	return ""
}

func checkAttempts[T any](s *summary, running []entry[T]) {
	describe := func(trouble health) string {
		found := slices.DeleteFunc(slices.Clone(running), func(e entry[T]) bool { return troubleOf(e, s.status.Now) != trouble })
		if len(found) == 0 {
			return ""
		}
		text := fmt.Sprintf(" The handler of %s has run for %v.", showID(found[0].Item.ID), s.since(found[0].StartedAt))
		if len(found) > 1 {
			text += fmt.Sprintf(" There are %s in all.", plural(len(found), "such handler"))
		}
		return text
	}
	if s.Stats.Overrun > 0 {
		s.add(overrun, "A handler goes on past its timeout.%s", describe(overrun))
	}
	if text := describe(stuck); text != "" {
		s.add(stuck, "A handler without a timeout may be stuck.%s", text)
	}
}

// heldTopic returns the topic of the oldest item, if the queue is late only because of its limits.
func (q typed[T]) heldTopic(ctx context.Context, s *summary, lag time.Duration, running []entry[T]) string {
	if lag < lateFrom || s.Paused || !s.status.HasLimits || s.status.LagWithinLimits >= lateFrom {
		return ""
	}
	oldest, _, _ := q.source.Pending(ctx, inspect.Query{Size: 1})
	if len(oldest) == 0 || slices.ContainsFunc(running, func(e entry[T]) bool { return e.Item.ID == oldest[0].Item.ID }) {
		return "" // it waits for a run of its own id
	}
	return oldest[0].Item.Topic
}

// checkFailures takes a recent failure for trouble, unless earlier requests show that it is one among many successes.
func (q typed[T]) checkFailures(s *summary, stats delayqueue.Stats) {
	failed, attempts := q.seen.add(sample{s.status.Now, stats.Failed, stats.Failed + stats.Succeeded})
	switch {
	case !s.isWithin(failingFor, s.status.FailedAt), attempts >= 10 && 10*failed < attempts:
	case failed > 1:
		s.add(failing, "%s of the last %s attempts have failed, the latest %v ago.", showCount(failed), showCount(attempts), s.since(s.status.FailedAt))
	default:
		s.add(failing, "An attempt failed %v ago.", s.since(s.status.FailedAt))
	}
}

func checkDeaths(s *summary) {
	switch died := s.status.DiedAt; {
	case !s.isWithin(dyingFor, died):
	case s.DeadLetters != nil:
		s.add(dying, "The queue has %s. The newest item died %v ago.", plural(*s.DeadLetters, "dead letter"), s.since(died))
	default:
		s.add(dying, "An item died %v ago. The queue has given up on %s since its start.", s.since(died), plural(int(s.Stats.Dead), "item"))
	}
}

// history is what earlier requests have seen.
type history struct {
	slowChecks atomic.Int32 // of writes, in a row

	// These samples cover about the last minute.
	mu           sync.Mutex
	older, newer sample
}

type sample struct {
	at               time.Time
	failed, attempts uint64
}

// add returns by how much the totals have grown since an earlier sample, or zeros if there is none that is recent.
func (h *history) add(now sample) (failed, attempts uint64) {
	h.mu.Lock()
	defer h.mu.Unlock()
	switch age := now.at.Sub(h.newer.at); {
	case age > 2*failingFor, now.failed < h.older.failed, now.attempts < h.older.attempts: // the totals may have been lost
		h.older, h.newer = now, now
	case age > failingFor/2:
		h.older, h.newer = h.newer, now
	}
	return now.failed - h.older.failed, now.attempts - h.older.attempts
}
