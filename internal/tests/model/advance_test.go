package model

import (
	"context"
	"regexp"
	"slices"

	"github.com/delayqueue/delayqueue"
)

// This file has the model of Advance and its steps. Handlers are held, so an
// Advance stays blocked over many steps, and every other call can meet it.

func (m *model) isAdvancing() bool { return m.waiting[inAdvance] > 0 }

// continueAdvance lets a blocked Advance go on until an item starts or it is done.
func (m *model) continueAdvance() {
	for m.isAdvancing() && len(m.runs) == 0 && !m.draining && !m.closed {
		if m.now.Equal(m.advanceTo) {
			m.reached.note("Advance done")
			m.reached.noteIf(m.paused && len(m.due()) > 0, "Advance done while paused")
			m.wake(inAdvance, 1, nil)
			return
		}
		at, first := m.nextStop(m.advanceTo)
		m.now = m.advanceTo
		if !m.paused && first != nil {
			m.now = at
			m.reached.noteIf(at.After(first.DueAt), "Advance stops for a rate")
			m.reached.note("Advance stops at a deadline")
			m.reached.noteIf(m.now.Equal(m.advanceTo), "Advance waits after its last move")
			m.reached.noteIf(first.Attempt > 1, "Advance stops at a retry")
		}
		m.startAll()
	}
}

// advance begins an Advance, which later steps let go on by ending its attempts.
func (w *world) advance() {
	m := w.model
	// A WaitIdle would race with Advance for each idle moment, and Advance would
	// move to a jittered retry before jitteredWait could make it predictable.
	if m.pull || m.isAdvancing() || m.waiting[inWaitIdle] > 0 || !m.hasBackoff {
		w.moveClock()
		return
	}
	by := pick(w.dice, w.someWayAhead(), w.someWayAhead(), w.dice.ticks(30), w.dice.ticks(2)-1)
	givenUp := !m.draining && w.dice.oneIn(15)
	w.log("Advance(%v) begins, its context ended: %t", by, givenUp)
	if f := (faults{}).when(by < 0, delayqueue.ErrInvalidDelay).when(w.mock == nil, errNoMock); len(f) > 0 {
		w.compareRefusal(f.when(m.draining || m.closed, delayqueue.ErrClosed), w.subject.push.Advance(w.t.Context(), by))
		return
	}
	m.advanceTo, w.subject.advanceBy = m.now.Add(by), by
	m.block(inAdvance)
	if givenUp && !m.closed {
		m.reached.note("Advance with an ended context")
		m.wake(inAdvance, 1, context.Canceled)
	}
	w.subject.block(inAdvance, givenUp)
}

var goodIDs = regexp.MustCompile(`\bid\d+\b`)

// giveUpAdvance ends the context of Advance, whose error must say what held it up.
func (w *world) giveUpAdvance() {
	w.log("the context of Advance ends")
	w.model.giveUp(inAdvance)
	w.subject.giveUp(inAdvance, 0)
	w.subject.rest()
	named := goodIDs.FindAllString(w.subject.advanceError(), -1)
	for _, r := range w.model.runs {
		if r.running() && goodIDs.MatchString(r.ID) {
			same(w, true, slices.Contains(named, r.ID), "whether the error of Advance names "+r.ID)
		}
	}
	for _, id := range named {
		same(w, true, w.model.runOf(id) != nil, "whether "+id+", which the error of Advance names, has a worker")
	}
}
