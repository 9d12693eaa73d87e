package model

import (
	"cmp"
	"time"
)

// This file has the model of RatePerTopic. It keeps no allowance, but applies the
// promise to a list of all starts: a span of time t holds at most Burst + t/Every.

func (m *model) lacksAllowance(topic string) bool {
	at, hasStarted := m.readyAt[topic]
	return hasStarted && at.After(m.now)
}

// countStart notes a start, and finds the first time at which another would overfill no span.
func (m *model) countStart(it item) {
	if m.every == 0 || it.Topic == "" {
		return
	}
	wasHeld := m.now.Equal(m.readyAt[it.Topic]) && it.DueAt.Before(m.now)
	m.reached.noteIf(wasHeld, "start at the moment the rate allows")
	m.reached.noteIf(wasHeld && it.Attempt > 1, "retry at the moment the rate allows")

	m.starts[it.Topic] = append(m.starts[it.Topic], m.now)
	starts, ready := m.starts[it.Topic], m.now
	for i, from := range starts {
		beyondBurst := len(starts[i:]) + 1 - cmp.Or(m.burst, 1)
		if at := from.Add(time.Duration(beyondBurst) * m.every); at.After(ready) {
			ready = at
		}
	}
	m.readyAt[it.Topic] = ready
}

// moveStarts follows a clock that is set back, so that each start stays as long ago as it was.
func (m *model) moveStarts(by time.Duration) {
	m.reached.noteIf(m.lacksAllowance(busyTopic), "clock set back without allowance")
	for topic, starts := range m.starts {
		for i := range starts {
			starts[i] = starts[i].Add(by)
		}
		m.readyAt[topic] = m.readyAt[topic].Add(by)
	}
}
