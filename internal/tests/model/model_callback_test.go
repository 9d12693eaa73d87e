package model

import (
	"cmp"
	"slices"

	"github.com/delayqueue/delayqueue"
)

// This file has the model of Update and CancelFunc.

// isThinnedOut reports whether a large queue has lost so many of its items that
// its storage has had to move some of the others.
func (m *model) isThinnedOut() bool {
	return m.peak >= largeSize && len(m.pending) > 0 && len(m.pending) < largeSize/8
}

// beforeUpdate returns the refusals that come before the callback.
func (m *model) beforeUpdate(id string) faults {
	m.reached.noteIf(m.closed, "Update on a closed queue")
	return faults{}.when(m.closed, delayqueue.ErrClosed).when(isBadID(id), delayqueue.ErrInvalidID)
}

// store is an Update whose callback has returned next and true.
func (m *model) store(id string, next item) faults {
	next.ID = cmp.Or(next.ID, id)
	next = withDefaults(m.keepSeries(id, next), itemOptions{})
	m.reached.noteIf(next.ID != id && !isBadID(next.ID), "Update gives another id")
	m.reached.noteIf(m.hasNoRoomFor(id), "Update on a full queue")
	f := m.faultsOf(next).
		when(next.ID != id, delayqueue.ErrInvalidID).
		when(m.hasNoRoomFor(id), delayqueue.ErrFull)
	if len(f) > 0 {
		return f
	}

	old := m.byID[id]
	m.noteUpdate(old, next)
	switch {
	case old == nil && m.seriesOf(id) != nil:
		m.storeRunning(m.seriesOf(id), next)
	case old == nil:
		m.acceptUpdate(next)
	case old.DueAt.Equal(next.DueAt):
		old.item = next
	default:
		m.remove(id)
		m.insertAsNewest(next)
	}
	return nil
}

func (m *model) acceptUpdate(next item) {
	r := m.runOf(next.ID)
	merges := r != nil && r.running() && (r.endedAs == nil || r.merged)
	if m.accept(next); merges {
		r.merged = true
	}
}

func (m *model) noteUpdate(old *entry, next item) {
	note, running := m.reached.noteIf, m.isRunning(next.ID)
	note(!running && m.runOf(next.ID) != nil, "Update during hooks")
	if old == nil {
		note(running, "Update of a running id")
		note(!running, "Update adds")
		return
	}
	note(running, "Update of a successor")
	note(m.isThinnedOut(), "Update after compaction")
	note(m.waitsForTopic(old.item) && !m.waitsForTopic(next), "Update out of a full topic")
	note(!m.waitsForTopic(old.item) && m.waitsForTopic(next), "Update into a full topic")

	// A place matters only if a tie was scheduled after old.
	i, _ := slices.BinarySearchFunc(m.pending, &entry{next, old.place + 1}, byDueThenPlace)
	if i < len(m.pending) && m.pending[i].DueAt.Equal(next.DueAt) {
		stays := old.DueAt.Equal(next.DueAt)
		note(!stays, "Update goes behind a tie")
		note(stays && old.Topic != next.Topic, "Update keeps a place in another topic")
		note(stays && old.Priority != next.Priority, "Update keeps a place at another priority")
	}
}

// judged returns the items that CancelFunc must show to its callback.
func (m *model) judged() []item {
	items := m.upcoming(len(m.pending))
	for _, r := range m.running() {
		items = append(items, m.runOf(r.Item.ID).judged())
	}
	return items
}

func (m *model) cancelFunc(match func(item) bool) int {
	note := m.reached.noteIf
	for _, r := range m.runs {
		if !r.running() {
			continue
		}
		if successor := m.byID[r.ID]; successor != nil {
			note(match(r.item) && !match(successor.item), "CancelFunc of an attempt but not its successor")
			note(!match(r.item) && match(successor.item), "CancelFunc of a successor but not its attempt")
		}
		if match(r.judged()) {
			note(r.endedAs == nil, "CancelFunc of an attempt")
			r.endRetries(&m.totals.Canceled)
		}
	}

	before := len(m.pending)
	m.pending = slices.DeleteFunc(m.pending, func(e *entry) bool {
		if !match(e.item) {
			return false
		}
		note(m.waitsForTopic(e.item), "CancelFunc in a full topic")
		delete(m.byID, e.ID)
		return true
	})
	n := before - len(m.pending)
	m.totals.Canceled += uint64(n)
	note(n > 0 && m.closed, "CancelFunc on a closed queue")
	note(before > largeSize/4 && m.isThinnedOut(), "CancelFunc forces compaction")
	return n
}
