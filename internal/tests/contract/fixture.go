package contract

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/delayqueue/delayqueue"
	"github.com/delayqueue/delayqueue/durable"
	"github.com/delayqueue/delayqueue/internal/tests/queuetest"
	"github.com/delayqueue/delayqueue/repeat"
)

// fixtureOptions have the limits that the fixtures were written under. No allowance refills while a test runs.
var fixtureOptions = options{
	Concurrency: 1, ConcurrencyPerTopic: 1,
	RatePerTopic: delayqueue.Rate{Every: 25 * 365 * 24 * time.Hour, Burst: 3},
}

func fixtureTime(seconds time.Duration) time.Time {
	return past.Add(seconds*time.Second + time.Microsecond)
}

// AssertDrainsFormat2 checks everything in a store's fixture of format 2. The fixtures
// all hold the same paused queue, whose consumer has died with a run in each state.
// Users have such data, so never make one anew: a new format gets new files.
func AssertDrainsFormat2(t *testing.T, open func(durable.Options[string]) (Queue, error)) {
	w := &world{T: t, ctx: t.Context(), log: new(queuetest.Log)}
	q := queuetest.Must(open(w.withDefaults(fixtureOptions)))(t)
	t.Cleanup(func() { assert.NoError(t, q.Close()) })

	const failure = "it failed\x00\xff"
	var (
		at, hourly = fixtureTime, repeat.Every(time.Hour)
		berlin     = queuetest.Must(time.LoadLocation("Europe/Berlin"))(t)

		heldBack = item{ID: "held back", Value: "by the rate", DueAt: at(0), Topic: "spent", Attempt: 1}
		dead     = item{ID: "dead", Value: "d", DueAt: at(1), Topic: "mail", Priority: delayqueue.PriorityHigh, Timeout: time.Minute, Attempt: 5}
		deadRun  = item{ID: "dead run", Value: "r", DueAt: at(2), Attempt: 5, Repeat: hourly, PlannedAt: past}
		live     = item{ID: "live", Value: "l", DueAt: at(4), Topic: "full", Attempt: 2, LastError: "earlier"}
		behind   = item{ID: "behind", Value: "b", DueAt: at(5), Topic: "full", Timeout: time.Hour + 1, Attempt: 1}
		amended  = item{ID: "amended", Value: "new", DueAt: at(6), Priority: delayqueue.PriorityLow, Attempt: 1, Repeat: hourly, PlannedAt: past}
		merged   = item{ID: "merged", Value: "successor", DueAt: at(8), Attempt: 1}
		replaced = item{ID: "replaced", Value: "successor", DueAt: at(10), Attempt: 1}
		retry    = item{ID: "retry", Value: "again", DueAt: at(15), Attempt: 2, LastError: failure}
		inHooks  = item{ID: "in hooks", Value: "h", DueAt: at(16), Attempt: 2, LastError: failure}
		first    = item{ID: "z\x00\xff", Value: "first of a tie", DueAt: at(17), Topic: "\xfe", Attempt: 1}
		second   = item{ID: "a", Value: "second of a tie", DueAt: at(17), Topic: "a topic that is longer than forty bytes is hashed", Attempt: 1}
		nightly  = item{
			ID: "nightly", Value: "n", DueAt: at(18), Priority: delayqueue.PriorityHigh, Attempt: 1,
			Repeat:    queuetest.Must(repeat.Cron("30 2 * * *", berlin))(t),
			PlannedAt: time.Date(2019, 12, 31, 1, 30, 0, 0, time.UTC),
		}
		requeued = item{
			ID: "requeued", Value: "m", DueAt: at(19), Priority: delayqueue.PriorityLow, Attempt: 1,
			Repeat:    queuetest.Must(repeat.Monthly(time.Date(2019, 1, 31, 9, 0, 0, 0, berlin), berlin))(t),
			PlannedAt: time.Date(2019, 12, 31, 8, 0, 0, 0, time.UTC), ResumesAt: time.Date(2120, 1, 31, 8, 0, 0, 0, time.UTC),
		}
	)

	assert.True(t, queuetest.Must(q.Paused(w.ctx))(t))
	w.awaitStats(q, delayqueue.Stats{Pending: 10, Running: 6, Scheduled: 23, Canceled: 2, Succeeded: 3, Dead: 2, Failed: 4, Retried: 2})
	assert.Equal(t, []item{heldBack, behind, merged, replaced, retry, inHooks, first, second, nightly, requeued}, queuetest.InUTC(w.pending(q)...))
	assert.Equal(t, []item{second}, queuetest.InUTC(queuetest.Collect(t, q.PendingWhere(w.ctx, delayqueue.Filter{Topic: second.Topic}))...))
	letters := w.dead(q)
	require.Len(t, letters, 2)
	assert.Equal(t, []item{dead, deadRun}, queuetest.InUTC(letters[0].Item, letters[1].Item))
	assert.Equal(t, failure, letters[0].Error)
	assert.Equal(t, letters[:1], queuetest.Collect(t, q.DeadWhere(w.ctx, delayqueue.Filter{Topic: dead.Topic})))

	s := queuetest.NewStage(t)
	w.run(q, s.Handle)
	w.await("the leases are taken back", func() bool { return w.stats(q).Running == 0 })
	require.NoError(t, q.Resume(w.ctx))
	for _, want := range []item{nightly, live, behind, merged, replaced, retry, inHooks, first, second, amended, requeued} {
		call := s.Expect(want.ID)
		assert.Equal(t, []item{want}, queuetest.InUTC(call.Item))
		if want.ID == amended.ID || want.ID == nightly.ID {
			queuetest.Must(q.Cancel(w.ctx, want.ID))(t) // or its next run might fall due during the test
		}
		call.End(nil)
	}
	require.NoError(t, q.Requeue(w.ctx, letters[0].Key))
	s.Expect(dead.ID).End(nil)

	w.awaitStats(q, delayqueue.Stats{Pending: 2, Scheduled: 25, Replaced: 2, Canceled: 3, Succeeded: 15, Dead: 3, Failed: 4, Retried: 2})
	requeued.DueAt, requeued.PlannedAt, requeued.ResumesAt = requeued.ResumesAt, requeued.ResumesAt, time.Time{}
	assert.Equal(t, []item{heldBack, requeued}, queuetest.InUTC(w.pending(q)...))
	lost := w.dead(q)[1].Item
	assert.Equal(t, []string{merged.ID, "old"}, []string{lost.ID, lost.Value}, "a merged run that did not succeed is dead")
}
