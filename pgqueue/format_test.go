package pgqueue_test

import (
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/delayqueue/delayqueue"
	"github.com/delayqueue/delayqueue/internal/tests/pgtest"
	"github.com/delayqueue/delayqueue/internal/tests/queuetest"
	"github.com/delayqueue/delayqueue/pgqueue"
)

func pastPlus(seconds time.Duration) time.Time {
	return past.Add(seconds*time.Second + time.Microsecond)
}

// fixtureItems are those that start, in this order, once the leases are taken back.
var fixtureItems = []item{
	{ID: "high", Value: "h", DueAt: pastPlus(20), Topic: "mail", Priority: delayqueue.PriorityHigh, Timeout: time.Hour + 1, Attempt: 1},
	{ID: "live", Value: "l", DueAt: pastPlus(1), Timeout: time.Minute, Attempt: 2},
	{ID: "replaced", Value: "successor", DueAt: pastPlus(2), Attempt: 1},
	{ID: "z\x00\xff", Value: "first of a tie", DueAt: pastPlus(3), Topic: "\xfe", Attempt: 1},
	{ID: "a", Value: "second of a tie", DueAt: pastPlus(3), Attempt: 1},
	{ID: "settled", Value: "retry", DueAt: pastPlus(61), Attempt: 2},
	{ID: "low", Value: "w", DueAt: pastPlus(0), Priority: delayqueue.PriorityLow, Attempt: 1},
}

// The fixture is a pg_dump of a paused queue whose consumer has died, with a run in
// each state, beside another queue. Users have such databases, functions included,
// so never make it anew: a new format gets a new file.
func TestFormat1OpensAndDrains(t *testing.T) {
	w := newWorld(t)
	url := site.URLFor(pgtest.Superuser, queuetest.Must(site.NewDatabase())(t))
	queuetest.Must(newPool(t, url).Exec(w.ctx, string(queuetest.Must(os.ReadFile("testdata/format1.sql"))(t))))(t)
	open := func(name string) *queue {
		opts := &options{Concurrency: 1, MaxLostLeases: 2, OnDead: func(item, error) {}}
		return queuetest.Must(pgqueue.Open(w.ctx, newPool(t, url), name, opts, pgqueue.WithSchema("shop")))(t)
	}
	q := open("test")

	w.awaitStats(q, delayqueue.Stats{Scheduled: 14, Pending: 7, Running: 5, Overrun: 1, Succeeded: 1, Dead: 1, Failed: 2, Retried: 1})
	letter := queuetest.Must(q.RecentDead(w.ctx, 1))(t)[0]
	assert.Equal(t, "it failed\x00\xff", letter.Error)
	assert.Equal(t, pastPlus(60), letter.At.UTC())

	s := w.run(q)
	w.awaitStats(q, delayqueue.Stats{Scheduled: 14, Pending: 9, Succeeded: 1, Replaced: 1, Canceled: 2, Dead: 1, Failed: 2, Retried: 1})
	require.NoError(t, q.Resume(w.ctx))
	for _, want := range fixtureItems {
		call := s.Expect(want.ID)
		assert.Equal(t, []item{want}, queuetest.InUTC(call.Item))
		call.End(nil)
	}
	require.NoError(t, q.Requeue(w.ctx, letter.Key))
	s.Expect("dead").End(nil)
	require.NoError(t, q.Reschedule(w.ctx, "distant", 0))
	s.Expect("distant").End(nil)
	w.awaitStats(q, delayqueue.Stats{Scheduled: 15, Succeeded: 10, Replaced: 1, Canceled: 2, Dead: 2, Failed: 2, Retried: 1})
	assert.Equal(t, "lost once", queuetest.Must(q.RecentDead(w.ctx, 1))(t)[0].Item.ID)

	assert.Equal(t, "of another queue", w.run(open("other")).Expect("a").Value)
}
