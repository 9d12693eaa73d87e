package model

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/delayqueue/delayqueue"
)

// run is an attempt, from its start to the end of its hooks.
type run struct {
	entry
	returnsAs   item // what is pending again after it
	merged      bool // an Update has made its successor, so it is dead unless it succeeds
	stage       kind // the user function that it is in
	startedAt   time.Time
	deadline    time.Time // zero without a timeout
	ctxErr      error
	endedAs     *uint64 // once its retries are ended, the total that counts it
	wasCanceled bool    // by Cancel, even if it had been replaced before
	interrupted bool    // by Close
	dead        bool
	cause       string // of its failure
	errorText   string // likewise, in full
	crashes     string // of its backoff and hooks
}

// running reports whether the outcome is still to be recorded.
func (r *run) running() bool {
	return !r.interrupted && (r.stage == inHandler || r.stage == inBackoff)
}

func (r *run) isPastDeadline(now time.Time) bool {
	return !r.deadline.IsZero() && !now.Before(r.deadline)
}

func (r *run) endRetries(total *uint64) { r.endedAs, r.merged = cmp.Or(r.endedAs, total), false }

// countAsEnded counts a run that would have come back, had its retries not been ended.
func (m *model) countAsEnded(r *run) {
	if r.dead = r.merged; r.dead {
		m.reached.note("a merged run is dead")
		m.totals.Dead++
	} else {
		*r.endedAs++
	}
}

// failedAttempt is what LastError should describe.
type failedAttempt struct {
	id      string
	attempt int
	causes  string
}

func (m *model) runOf(id string) *run {
	for _, r := range m.runs {
		if r.ID == id {
			return r
		}
	}
	return nil
}

func (m *model) isRunning(id string) bool {
	r := m.runOf(id)
	return r != nil && r.running()
}

// running is what Running should list.
func (m *model) running() []runningItem {
	var list []runningItem
	for _, r := range m.runs {
		if r.running() {
			list = append(list, runningItem{Item: r.item, StartedAt: r.startedAt})
		}
	}
	return list
}

// fullTopics returns the topics that hold as many workers as they may.
func (m *model) fullTopics() (full []string) {
	if m.perTopic == 0 {
		return nil
	}
	for i, r := range m.runs {
		workers := 0
		for _, other := range m.runs[i:] {
			if other.Topic == r.Topic {
				workers++
			}
		}
		if r.Topic != "" && workers == m.perTopic {
			full = append(full, r.Topic)
		}
	}
	return full
}

func (m *model) waitsForTopic(it item) bool {
	return !it.DueAt.After(m.now) && slices.Contains(m.fullTopics(), it.Topic)
}

func (m *model) isStopped() bool { return m.paused || m.draining || m.closed }

func (m *model) hasFreeConsumer() bool {
	if m.pull {
		return m.waiting[inTake] > 0
	}
	return len(m.runs) < cmp.Or(m.concurrency, 16)
}

// claim removes the item that starts next, if any may.
func (m *model) claim() *entry {
	if m.isStopped() {
		return nil
	}
	var best *entry
	full, passed, held := m.fullTopics(), 0, 0
	for _, e := range m.due() {
		switch {
		case best != nil && e.Priority <= best.Priority:
		case slices.Contains(full, e.Topic):
			passed++
			m.reached.noteIf(m.every > 0 && !m.lacksAllowance(e.Topic), "topic is full although its rate allows")
		case m.lacksAllowance(e.Topic):
			held++
			m.reached.noteIf(m.perTopic == 0, "rate alone holds an item")
			m.reached.noteIf(m.perTopic > 0, "rate holds an item of a topic with room")
		case m.runOf(e.ID) == nil:
			best = e
		}
	}
	if best != nil {
		m.remove(best.ID)
		m.countStart(best.item)
		m.reached.noteIf(held > 0, "start past a topic without allowance")
		m.reached.noteIf(passed > 0, "start past a full topic")
		m.reached.noteIf(passed > 100, "start past a topic's long backlog")
		m.reached.noteIf(len(full) > 2, "start beside several full topics")
	}
	return best
}

func (m *model) poll() (item, bool) {
	e := m.claim()
	if e == nil {
		return item{}, false
	}
	m.totals.Succeeded++
	m.planNext(e.item)
	return e.item, true
}

func (m *model) startNext() bool {
	if m.pull {
		it, ok := m.poll()
		if ok {
			m.reached.note("taken")
			m.waiting[inTake]--
			m.events = append(m.events, event{kind: inTake, item: it})
		}
		return ok
	}
	e := m.claim()
	if e == nil {
		return false
	}
	r := &run{entry: *e, returnsAs: e.item, stage: inHandler, startedAt: m.now}
	if timeout := cmp.Or(e.Timeout, m.timeout); timeout > 0 {
		r.deadline = m.now.Add(timeout)
	}
	m.runs = append(m.runs, r)
	m.events = append(m.events, event{kind: inHandler, item: r.item})
	return true
}

func (m *model) startAll() {
	for m.hasFreeConsumer() {
		if !m.startNext() {
			break
		}
	}
}

// settle does all that the queue does by itself before the next step.
func (m *model) settle() {
	m.startAll()
	m.continueAdvance()
	for _, r := range m.runs {
		if r.ctxErr == nil && r.isPastDeadline(m.now) {
			m.reached.note("timeout")
			r.ctxErr = context.DeadlineExceeded
		}
	}
	if m.draining && len(m.runs) == 0 {
		m.closed = true
	}
	if m.closed {
		m.wake(inTake, m.waiting[inTake], delayqueue.ErrClosed)
		m.wake(inWaitIdle, m.waiting[inWaitIdle], delayqueue.ErrClosed)
		m.reached.noteIf(m.isAdvancing(), "Advance meets a stop")
		m.wake(inAdvance, m.waiting[inAdvance], delayqueue.ErrClosed)
	}
	if len(m.runs) == 0 {
		m.wake(inWaitIdle, m.waiting[inWaitIdle], nil)
		m.wake(inShutdown, m.waiting[inShutdown], nil)
	}
}

// wake makes n blocked calls return err.
func (m *model) wake(call kind, n int, err error) {
	for range n {
		m.waiting[call]--
		m.events = append(m.events, returned(call, err))
	}
}

// block begins a call of Take, WaitIdle, Advance or Shutdown.
func (m *model) block(call kind) {
	m.waiting[call]++
	m.draining = m.draining || call == inShutdown
}

// giveUp ends the context of one blocked call.
func (m *model) giveUp(call kind) {
	m.reached.note("gave up " + string(call))
	m.wake(call, 1, context.Canceled)
	if call == inShutdown {
		m.close()
	}
}

// nextStop returns the first time after now at which an item is both due and allowed by its
// topic's rate, and that item. The item is nil if there is none by the end.
func (m *model) nextStop(end time.Time) (at time.Time, first *entry) {
	at = end
	for _, e := range m.pending {
		if e.DueAt.After(at) {
			break
		}
		ready := e.DueAt
		if m.lacksAllowance(e.Topic) && m.readyAt[e.Topic].After(ready) {
			ready = m.readyAt[e.Topic]
		}
		if ready.After(m.now) && (ready.Before(at) || first == nil && ready.Equal(at)) {
			at, first = ready, e
		}
	}
	return at, first
}

// moveClock stops wherever an item may start on the way, as the clock's timers do.
func (m *model) moveClock(to time.Time) {
	for m.hasFreeConsumer() && !m.isStopped() {
		at, first := m.nextStop(to)
		if first == nil {
			break
		}
		m.now = at
		m.settle()
	}
	if to.Before(m.now) {
		m.moveStarts(to.Sub(m.now))
	}
	m.now = to
}

func (m *model) close() {
	m.closed = true
	for _, r := range m.runs {
		m.reached.note("Close during " + string(r.stage))
		if !r.running() {
			continue
		}
		r.interrupted = true
		r.ctxErr = cmp.Or(r.ctxErr, context.Canceled)
		if r.endedAs != nil {
			m.countAsEnded(r)
		} else {
			m.insert(&entry{r.returnsAs, r.place})
		}
	}
}

func (m *model) handlerReturned(r *run, o outcome) {
	r.cause = o.cause
	switch {
	case r.interrupted:
		m.finishUnfailed(r)
	case o.cause == "" && !o.snooze:
		m.totals.Succeeded++
		m.planAfter(r)
		m.finish(r)
	case o.snooze:
		m.reached.note("snooze")
		m.runAgain(r, r.Attempt, o.wait)
		m.finishUnfailed(r)
	case o.permanent || r.Attempt >= cmp.Or(m.maxAttempts, 20):
		m.reached.note("dead")
		r.dead = true
		m.totals.Dead++
		m.planAfter(r)
		m.recordFailure(r)
	case o.retryAfter || r.endedAs != nil:
		m.retry(r, o.wait)
	default:
		r.stage = inBackoff
		if m.hasBackoff {
			m.events = append(m.events, event{kind: inBackoff, item: item{ID: r.ID, Attempt: r.Attempt}})
		}
	}
}

// finishUnfailed ends a run for which OnError is not called.
func (m *model) finishUnfailed(r *run) {
	if r.dead {
		r.stage, r.cause = inOnError, ""
		m.hookReturned(r, "")
	} else {
		m.finish(r)
	}
}

func (m *model) backoffReturned(r *run, wait time.Duration, crash string) {
	if r.interrupted {
		m.finishUnfailed(r)
		return
	}
	if crash != "" {
		m.logLine(r)
	}
	r.crashes += crash
	m.retry(r, wait)
}

func (m *model) retry(r *run, wait time.Duration) {
	if m.runAgain(r, r.Attempt+1, wait) {
		m.reached.note("retry")
		m.totals.Retried++
	}
	m.recordFailure(r)
}

func (m *model) runAgain(r *run, attempt int, wait time.Duration) bool {
	if r.endedAs != nil {
		m.countAsEnded(r)
		return false
	}
	it := r.returnsAs
	if attempt > r.Attempt {
		it.Attempt, it.LastError = it.Attempt+1, r.errorText
	}
	it.DueAt = m.now.Add(min(max(wait, 0), century))
	m.insertAsNewest(it)
	return true
}

func (m *model) recordFailure(r *run) {
	m.totals.Failed++
	m.lastError = failedAttempt{r.ID, r.Attempt, r.cause + r.crashes}
	r.stage = inOnError
	if m.hasOnError {
		m.events = append(m.events, event{inOnError, r.item, r.cause})
	} else {
		m.hookReturned(r, "")
	}
}

func (m *model) hookReturned(r *run, crash string) {
	if crash != "" {
		m.reached.note("crash in " + string(r.stage))
		m.logLine(r)
		// Like a handler's, this crash sets LastError, even over a later failure.
		r.crashes += crash
		m.lastError = failedAttempt{r.ID, r.Attempt, r.cause + r.crashes}
	}
	if r.stage == inOnError && r.dead {
		if m.hasOnDead {
			r.stage = inOnDead
			m.events = append(m.events, event{inOnDead, r.item, r.cause})
			return
		}
		m.logLine(r)
	}
	m.finish(r)
}

// logLine expects a line about r, for a crash or in place of OnDead.
func (m *model) logLine(r *run) {
	to := inDefaultLog
	if m.hasLogger {
		to = inLogger
	}
	m.reached.note("line in " + string(to))
	m.events = append(m.events, event{kind: to, item: item{ID: r.ID}})
}

func (m *model) finish(r *run) {
	m.reached.noteIf(r.stage == inOnDead && m.waitsForTopic(r.item), "hook held a topic's last slot")
	m.runs = slices.DeleteFunc(m.runs, func(other *run) bool { return other == r })
}

// defaultBackoff returns the bounds of the jittered wait after an attempt.
func defaultBackoff(attempt int) (least, most time.Duration) {
	most = min(time.Second<<min(attempt-1, 20), time.Hour)
	return most - most/4, most
}
