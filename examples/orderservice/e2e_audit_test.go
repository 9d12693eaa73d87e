package main

import (
	"cmp"
	"maps"
	"net/http"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// audit compares what the customers were told, what the database holds and
// when the handlers started.
func audit(f *fleet, customers []*customer) {
	t := f.t
	assert.Zero(t, f.count(`forbidden`), "a settled order changed, or a reminder was recorded twice")
	starts, writeFailed := f.handlerStarts(), map[string]bool{}
	tally := map[string]int{}
	for _, p := range f.all {
		tally["handler starts"] += len(p.logged("task started"))
		for _, e := range slices.Concat(p.logged("task not moved"), p.logged("task not canceled")) {
			writeFailed[e.Order] = true
			tally["failed queue writes"]++
		}
	}
	byID := map[string]*customer{}
	for _, c := range customers {
		byID[c.placed.ID] = c
	}

	for _, o := range allOrders(t, f.db) {
		c, known := byID[o.ID]
		if !known {
			c = &customer{placed: o}
			tally["stored, answer lost"]++
		}
		delete(byID, o.ID)
		tally[o.Status]++
		if !o.RemindedAt.IsZero() {
			tally["reminded"]++
		}
		if c.action != "" {
			tally[c.action+" "+cmp.Or(http.StatusText(c.answer.status), "unanswered")]++
		}
		auditOutcome(t, c, o)
		auditStarts(f, c, writeFailed[o.ID], starts[taskID(topicClose, o.ID)], o.Status == "closed",
			func(o order) time.Time { return o.Deadline })
		auditStarts(f, c, writeFailed[o.ID], starts[taskID(topicRemind, o.ID)], !o.RemindedAt.IsZero(),
			func(o order) time.Time { return o.RemindAt })
	}
	assert.Empty(t, slices.Collect(maps.Keys(byID)), "acknowledged orders are not in the database")
	for _, kind := range slices.Sorted(maps.Keys(tally)) {
		t.Logf("%8d %s", tally[kind], kind)
	}
	for _, kind := range []string{"closed", "reminded", "pay OK", "extend OK"} {
		assert.NotZero(t, tally[kind], "the traffic had no case of: %s", kind)
	}
}

func auditOutcome(t *testing.T, c *customer, o order) {
	switch o.Status {
	case "closed":
		require.False(t, o.SettledAt.Before(o.Deadline), "closed early: %+v", o)
	case statusPaid:
		require.Equal(t, "pay", c.action, "paid by nobody: %+v", o)
	default:
		require.Greater(t, time.Until(o.Deadline), distant/2, "left open: %+v", o)
		require.NotZero(t, o.RemindedAt, "never reminded: %+v", o)
	}
	if !o.RemindedAt.IsZero() {
		require.WithinRange(t, o.RemindedAt, o.RemindAt, o.Deadline, "reminded at the wrong time: %+v", o)
	}

	switch {
	case uncertain(c.answer):
		require.False(t, o.Deadline.Before(c.placed.Deadline), "the deadline came forward: %+v", o)
	case c.answer.status != http.StatusOK:
		require.Equal(t, http.StatusConflict, c.answer.status, c.answer.body)
		require.Equal(t, "closed", o.Status, "%s was refused: %+v", c.action, o)
		require.Equal(t, c.placed.Deadline, o.Deadline)
	case c.action == "pay":
		require.Equal(t, statusPaid, o.Status, "an acknowledged payment was lost: %+v", o)
	default:
		require.Equal(t, c.answer.order.Deadline, o.Deadline, "an acknowledged extension was lost: %+v", o)
		require.True(t, o.Deadline.After(c.placed.Deadline), "an extension moved nothing: %+v", o)
	}
}

// auditStarts holds the queue itself to account for one task, since the
// conditional UPDATE hides a handler that starts early or after a Cancel.
func auditStarts(f *fleet, c *customer, writeFailed bool, starts []time.Time, tookEffect bool, dueAt func(order) time.Time) {
	t, id, due := f.t, c.placed.ID, dueAt(c.placed)
	if tookEffect {
		require.NotEmpty(t, starts, "order %s changed without a handler", id)
	}
	if c.answer.status == http.StatusOK && c.answered.Before(due) && !writeFailed {
		if c.action == "extend" {
			due = dueAt(c.answer.order)
		} else if reloaded := c.answeredBy.logged("reloaded"); f.redis != nil || len(reloaded) > 0 && reloaded[0].Time.Before(c.sent) {
			// During a reload a paid order may get its tasks back.
			require.Empty(t, starts, "a task of order %s started after it was canceled", id)
		}
	}
	for _, start := range starts {
		require.False(t, start.Before(due), "a task of order %s started %v early", id, due.Sub(start))
	}
}
