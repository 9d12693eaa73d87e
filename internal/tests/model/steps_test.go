package model

import (
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/delayqueue/delayqueue"
	"github.com/delayqueue/delayqueue/internal/rules"
)

// Each method in this file is a step: it does one thing to the queue and to the
// model, and compares what that returns.

// someID favors the ids on which an operation has most to do.
func (w *world) someID() string {
	m := w.model
	switch n := w.dice.IntN(4); {
	case n == 0 && len(m.runs) > 0:
		return pick(w.dice, m.runs...).ID
	case n == 1 && len(m.pending) > 0:
		return pick(w.dice, m.pending...).ID
	}
	return w.dice.id()
}

func (w *world) pendingID() string {
	if len(w.model.pending) == 0 || w.dice.oneIn(4) {
		return w.someID()
	}
	return pick(w.dice, w.model.pending...).ID
}

func (w *world) schedule() {
	id, value := w.someID(), w.dice.unique()
	opts, o := w.dice.options(true)
	w.touched = id
	if w.dice.oneIn(2) {
		delay := w.dice.delay()
		w.log("Schedule(%.20q, %d, %v, %+v)", id, value, delay, o)
		w.compareRefusal(w.model.schedule(id, value, w.model.after(delay), o), w.subject.Schedule(id, value, delay, opts...))
		return
	}
	at := w.dice.time(w.model.now)
	w.log("ScheduleAt(%.20q, %d, %v, %+v)", id, value, at, o)
	w.compareRefusal(w.model.schedule(id, value, at, o), w.subject.ScheduleAt(id, value, at, opts...))
}

func (w *world) add() {
	value, delay := w.dice.unique(), w.dice.delay()
	opts, o := w.dice.options(true)
	id, err := w.subject.Add(value, delay, opts...)
	w.log("Add(%d, %v, %+v) = %q", value, delay, o, id)
	if err != nil {
		same(w, "", id, "the id of a refused Add")
		id = "unused"
	}
	same(w, false, w.added[id], "whether Add gave this id before")
	w.added[id] = err == nil
	w.touched = id
	w.compareRefusal(w.model.schedule(id, value, w.model.after(delay), o), err)
}

func (w *world) restoreFew()  { w.restore(w.dice.items(w.dice.IntN(5), w.model.now)) }
func (w *world) restoreMany() { w.restore(w.dice.items(w.dice.IntN(700), w.model.now)) }

// restoreBacklog gives one topic many items that are due.
func (w *world) restoreBacklog() { w.restoreDue(300, func() string { return busyTopic }) }

// restoreBurst makes several topics compete for the workers.
func (w *world) restoreBurst() { w.restoreDue(12, w.dice.topic) }

func (w *world) restoreDue(n int, topic func() string) {
	items := make([]item, n)
	for i := range items {
		items[i] = item{ID: w.dice.goodID(), Value: w.dice.unique(), DueAt: w.model.now.Add(-w.dice.ticks(20)), Topic: topic()}
	}
	w.restore(items)
}

func (w *world) restore(items []item) {
	n := len(items)
	opts, o := w.dice.options(false)
	w.log("Restore(%d items, beginning %v, %+v)", n, items[:min(n, 5)], o)
	w.compareRefusal(w.model.restore(items, o), w.subject.Restore(items, opts...))
}

func (w *world) reschedule() {
	id := w.pendingID()
	w.touched = id
	if w.dice.oneIn(2) {
		delay := w.dice.delay()
		w.log("Reschedule(%.20q, %v)", id, delay)
		w.compareRefusal(w.model.reschedule(id, w.model.after(delay)), w.subject.Reschedule(id, delay))
		return
	}
	at := w.dice.time(w.model.now)
	w.log("RescheduleAt(%.20q, %v)", id, at)
	w.compareRefusal(w.model.reschedule(id, at), w.subject.RescheduleAt(id, at))
}

func (w *world) cancelAny()     { w.cancel(w.someID()) }
func (w *world) cancelPending() { w.cancel(w.pendingID()) }

func (w *world) cancel(id string) {
	w.touched = id
	w.log("Cancel(%.20q)", id)
	same(w, w.model.cancel(id), w.subject.Cancel(id), "Cancel")
}

func (w *world) clear() {
	w.log("Clear()")
	same(w, w.model.clear(), w.subject.Clear(), "Clear")
}

func (w *world) pause() {
	w.log("Pause()")
	w.model.paused = true
	w.subject.Pause()
}

func (w *world) resume() {
	w.log("Resume()")
	w.model.paused = false
	w.subject.Resume()
}

func (w *world) someWayAhead() time.Duration {
	m := w.model
	if next := len(m.due()); next < len(m.pending) && w.dice.oneIn(2) {
		// To the next due time or just short of it.
		return min(m.pending[next].DueAt.Sub(m.now), time.Minute) - pick[time.Duration](w.dice, 0, 0, 1)
	}
	return pick(w.dice, 1, tick-1, tick, tick, 2*tick, 10*tick)
}

func (w *world) moveClock() {
	m := w.model
	if m.isAdvancing() {
		w.release(pick(w.dice, m.runs...)) // only one goroutine may move a mock
		return
	}
	by := w.someWayAhead()
	if w.mock != nil && w.dice.oneIn(6) {
		w.reached.note("clock set back")
		by = -by
	}
	to := m.now.Add(by)
	w.log("the clock moves by %v to %v", by, to)
	m.moveClock(to)
	switch {
	case w.mock == nil:
		time.Sleep(by) // the bubble's clock: no real time passes
	case by < 0 && m.every > 0:
		// A queue knows a step only as the difference between two of its looks at the clock.
		w.showClock()
		w.mock.Set(to)
		w.showClock()
	default:
		w.mock.Set(to)
	}
}

// showClock has the queue look at the clock, by a call that changes nothing.
func (w *world) showClock() {
	if w.model.paused {
		w.subject.Pause()
	} else {
		w.subject.Resume()
	}
}

// consume moves the queue's work on by one step.
func (w *world) consume() {
	switch {
	case w.model.pull && w.dice.oneIn(2):
		w.poll()
	case w.model.pull && w.model.waiting[inTake] < 4:
		w.block(inTake)
	case len(w.model.runs) > 0:
		w.release(pick(w.dice, w.model.runs...))
	default:
		w.moveClock()
	}
}

func (w *world) poll() {
	w.log("Poll()")
	want, wantOK := w.model.poll()
	got, ok := w.subject.pull.Poll()
	same(w, wantOK, ok, "whether Poll took an item")
	same(w, want, inUTC(got), "Poll")
}

func (w *world) release(r *run) {
	w.touched = r.ID
	switch r.stage {
	case inHandler:
		answer, o := w.dice.result()
		w.log("the handler of %.20q ends: %+v", r.ID, o)
		same(w, o.snooze, delayqueue.IsSnooze(answer.err), "IsSnooze")
		same(w, o.permanent, delayqueue.IsPermanent(answer.err), "IsPermanent")
		if crash := rules.Contain(answer.crashIfTold); crash != nil {
			r.errorText = (*delayqueue.PanicError)(crash).Error()
		} else if answer.err != nil {
			r.errorText = answer.err.Error()
		}
		w.model.handlerReturned(r, o)
		w.subject.release(r.ID, answer, r.stage == inBackoff)
		if r.stage == inBackoff && !w.model.hasBackoff {
			w.model.backoffReturned(r, w.jitteredWait(r), "")
		}
	case inBackoff:
		var answer reply
		if !w.model.isAdvancing() { // a crash brings in the default backoff's jitter
			answer = w.dice.crashSometimes()
		}
		answer.wait = w.dice.wait()
		w.log("the Backoff of %.20q ends: %+v", r.ID, answer)
		w.subject.release(r.ID, answer, false)
		if answer.crash() != "" {
			w.reached.note("crash in Backoff")
			answer.wait = w.jitteredWait(r)
		}
		w.model.backoffReturned(r, answer.wait, answer.crash())
	default:
		answer := w.dice.crashSometimes()
		w.log("the %s of %.20q ends: %+v", r.stage, r.ID, answer)
		w.subject.release(r.ID, answer, false)
		w.model.hookReturned(r, answer.crash())
	}
}

// jitteredWait checks the wait that the default backoff chose for r. The model
// cannot predict it, so the test then moves the item to a time that it can:
// else the jitter would steer the later steps, and a seed would not repeat.
func (w *world) jitteredWait(r *run) time.Duration {
	if r.interrupted || r.endedAs != nil {
		return 0
	}
	synctest.Wait()
	least, most := defaultBackoff(r.Attempt)
	retry, _ := w.subject.Get(r.ID)
	require.WithinRange(w.t, retry.DueAt, w.model.now.Add(least), w.model.now.Add(most), "the default backoff")
	if w.subject.Reschedule(r.ID, most) != nil {
		return retry.DueAt.Sub(w.model.now) // this run's end let Shutdown close the queue
	}
	return most
}

func (w *world) await() {
	switch {
	case w.model.pull:
		w.block(inTake)
	case w.model.isAdvancing():
		w.consume()
	default:
		w.block(inWaitIdle)
	}
}

func (w *world) block(call kind) {
	w.log("%s begins", call)
	w.model.block(call)
	w.subject.block(call, false)
}

// giveUp ends the context of a blocked call, or makes one whose context has ended.
func (w *world) giveUp() {
	call := pick(w.dice, inWaitIdle, inShutdown)
	if w.model.pull {
		call = inTake
	}
	switch n := w.model.waiting[call]; {
	case w.model.isAdvancing() && w.dice.oneIn(2):
		w.giveUpAdvance()
	case n > 0:
		nth := w.dice.IntN(n)
		w.log("the context of %s number %d ends", call, nth)
		w.model.giveUp(call)
		w.subject.giveUp(call, nth)
	case call == inTake && !w.model.closed:
		w.log("Take with a context that has ended")
		w.model.block(call)
		w.model.giveUp(call)
		w.subject.block(call, true)
	default:
		w.consume()
	}
}

func (w *world) stop() {
	switch {
	case w.model.pull || w.dice.oneIn(3):
		w.log("Close()")
		w.model.close()
		same(w, nil, w.subject.Close(), "Close")
	case w.dice.oneIn(4):
		w.log("Shutdown with a context that has ended")
		w.model.block(inShutdown)
		if len(w.model.runs) > 0 {
			w.model.giveUp(inShutdown)
		}
		w.subject.block(inShutdown, true)
	default:
		w.block(inShutdown)
	}
}

// handOver moves the items of a closed queue to a new one with other options.
func (w *world) handOver() {
	for len(w.model.runs) > 0 {
		w.release(w.model.runs[0])
		w.compare()
	}
	want, got := w.model.upcoming(len(w.model.pending)), w.subject.Pending()
	w.openQueue()
	w.log("Restore(the %d items of the closed queue)", len(want))
	w.reached.note("handover")
	w.compareRefusal(w.model.restore(want, itemOptions{}), w.subject.Restore(got))
}
