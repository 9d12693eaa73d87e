package sqlitequeue_test

import (
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/delayqueue/delayqueue"
	"github.com/delayqueue/delayqueue/internal/tests/queuetest"
	"github.com/delayqueue/delayqueue/sqlitequeue"
)

func fixtureTime(seconds time.Duration) time.Time {
	return time.Date(2026, 1, 1, 0, 0, 0, 123456000, time.UTC).Add(seconds * time.Second)
}

// stored has the fixture's items that come out again. It also has runs that are
// canceled, replaced, completed, and on their third lease.
var stored = struct{ low, running, successor, first, second, high, retry, distant, dead item }{
	low:       item{ID: "low", Value: "low value", DueAt: fixtureTime(0), Priority: delayqueue.PriorityLow, Attempt: 1},
	running:   item{ID: "running", Value: "running value", DueAt: fixtureTime(3), Timeout: time.Hour, Attempt: 1},
	successor: item{ID: "replaced", Value: "successor", DueAt: fixtureTime(6), Attempt: 1},
	first:     item{ID: "z\x00\xff", Value: "first of a tie", DueAt: fixtureTime(9), Topic: "\xfe", Attempt: 1},
	second:    item{ID: "a", Value: "second of a tie", DueAt: fixtureTime(9), Attempt: 2},
	high:      item{ID: "high", Value: "high value", DueAt: fixtureTime(10), Topic: "mail", Priority: delayqueue.PriorityHigh, Timeout: time.Hour + 1, Attempt: 1},
	retry:     item{ID: "in hooks", Value: "in hooks value", DueAt: fixtureTime(61), Attempt: 2},
	distant:   item{ID: "future", Value: "future value", DueAt: time.Date(2120, 1, 1, 0, 0, 0, 0, time.UTC), Attempt: 1},
	dead:      item{ID: "dead", Value: "dead value", DueAt: fixtureTime(1), Topic: "mail", Priority: delayqueue.PriorityHigh, Timeout: time.Minute, Attempt: 3},
}

// The fixture has a paused queue whose consumer has died, beside another queue
// and a table of the user's. Users have such files, so never make it anew: a new
// format gets a new file.
func TestFormat1OpensAndDrains(t *testing.T) {
	w, s := newWorld(t), queuetest.NewStage(t)
	require.NoError(t, os.WriteFile(w.Path, queuetest.Must(os.ReadFile("testdata/format1.sqlite"))(t), 0o600))
	q := w.queue(w.DB, options{Concurrency: 1, MaxLostLeases: 3})

	w.awaitStats(q, delayqueue.Stats{Pending: 7, Running: 4, Overrun: 1, Scheduled: 13, Succeeded: 1, Dead: 1, Failed: 2, Retried: 1})
	assert.Equal(t,
		[]item{stored.low, stored.successor, stored.first, stored.second, stored.high, stored.retry, stored.distant},
		queuetest.InUTC(queuetest.Collect(t, q.Pending(w.ctx))...))
	assert.Equal(t, fixtureTime(60), queuetest.Must(q.Running(w.ctx))(t)[0].StartedAt.UTC())
	letter := queuetest.Collect(t, q.Dead(w.ctx))[0]
	assert.Equal(t, []item{stored.dead}, queuetest.InUTC(letter.Item))
	assert.Equal(t, "it failed\x00\xff", letter.Error)
	assert.Equal(t, fixtureTime(60), letter.At.UTC())

	w.run(q, s.Handle) // which takes back the leases, and starts nothing
	totals := delayqueue.Stats{Pending: 9, Scheduled: 13, Succeeded: 1, Replaced: 1, Canceled: 1, Dead: 1, Failed: 2, Retried: 1}
	w.awaitStats(q, totals)

	require.NoError(t, q.Resume(w.ctx))
	for _, want := range []item{stored.high, stored.running, stored.successor, stored.first, stored.second, stored.retry, stored.low} {
		call := s.Expect(want.ID)
		assert.Equal(t, []item{want}, queuetest.InUTC(call.Item))
		call.End(nil)
	}
	require.NoError(t, q.Requeue(w.ctx, letter.Key))
	s.Expect("dead").End(nil)
	require.NoError(t, q.Reschedule(w.ctx, "future", 0))
	s.Expect("future").End(nil)
	totals.Pending, totals.Scheduled, totals.Succeeded, totals.Dead = 0, 14, 10, 2
	w.awaitStats(q, totals)
	assert.Equal(t, "lost twice", queuetest.Collect(t, q.Dead(w.ctx))[0].Item.ID)

	other := queuetest.Must(sqlitequeue.Open[string](w.ctx, w.DB, "other", nil))(t)
	w.run(other, s.Handle)
	assert.Equal(t, "of another queue", s.Expect("a").Value)
	assert.Equal(t, []string{"41 unpaid"}, w.Rows(`SELECT * FROM orders`))
}
