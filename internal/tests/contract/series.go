package contract

import (
	"bytes"
	"encoding/gob"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/delayqueue/delayqueue"
	"github.com/delayqueue/delayqueue/internal/tests/queuetest"
	"github.com/delayqueue/delayqueue/repeat"
)

var seriesTests = []sharedTest{
	theFirstRunIsAtTheRulesNextTime,
	repeatRefusesBadRules,
	anEqualRuleKeepsTheSeriesPlace,
	anEqualRuleAmendsASeriesThatRunsOrRetries,
	anotherRuleOrAScheduleReplacesTheSeries,
	afterADelayThereIsOneLateRunInPhase,
	aMonthlySeriesSkipsNothing,
	onlyDueAtMovesWithinAPlannedTime,
	aDeadRunDoesNotEndItsSeries,
	everyCancelEndsASeries,
	pendingAndRestoreCarryASeriesWhole,
	aRestoredRerunGoesBackToItsSeries,
}

var (
	daily, weekly = repeat.Every(24 * time.Hour), repeat.Every(7 * 24 * time.Hour)

	// overdue is a planned time for which a daily series runs at once, and then not for half a day.
	overdue = time.Now().Add(-60 * time.Hour).Truncate(time.Second)
)

// seriesItem returns the first attempt of a daily series, so many days after overdue.
func seriesItem(id, value string, days time.Duration) item {
	at := overdue.Add(days * 24 * time.Hour).UTC()
	return item{ID: id, Value: value, DueAt: at, Attempt: 1, Repeat: daily, PlannedAt: at}
}

func (s subject) Repeat(id, value string, rule repeat.Rule, opts ...delayqueue.ItemOption) error {
	return s.client.Repeat(s.t.Context(), id, value, rule, opts...)
}

func (s subject) awaitPending(want ...item) {
	s.t.Helper()
	require.EventuallyWithT(s.t, func(t *assert.CollectT) {
		assert.Equal(t, queuetest.InUTC(want...), queuetest.InUTC(s.Pending()...))
	}, queuetest.Patience, queuetest.Tick)
}

// startSeries returns a queue in whose handler the overdue run of the series "a" is.
func startSeries(t *testing.T, start starter, opts sharedOptions) (subject, *queuetest.Stage, *queuetest.Call) {
	s := queuetest.NewStage(t)
	q := start(t, s.Handle, opts)
	require.NoError(t, q.Restore([]item{seriesItem("a", "old", 0)}))
	running := s.Expect("a")
	require.Equal(t, seriesItem("a", "old", 0), queuetest.InUTC(running.Item)[0])
	return q, s, running
}

func theFirstRunIsAtTheRulesNextTime(t *testing.T, start starter) {
	s := queuetest.NewStage(t)
	q := start(t, s.Handle, sharedOptions{})
	yearly := queuetest.Must(repeat.Cron("30 2 29 2 *", queuetest.Must(time.LoadLocation("Europe/Berlin"))(t)))(t)
	require.NoError(t, q.Repeat("cron", "v", yearly, high, delayqueue.WithTopic("t"), delayqueue.WithTimeout(time.Hour)))
	at := yearly.Next(time.Now())
	q.awaitPending(item{ID: "cron", Value: "v", DueAt: at, Topic: "t", Priority: 1, Timeout: time.Hour, Attempt: 1, Repeat: yearly, PlannedAt: at})

	const period = 50 * time.Millisecond
	before := time.Now()
	require.NoError(t, q.Repeat("often", "", repeat.Every(period)))
	after, first := time.Now(), s.Expect("often")
	assert.WithinRange(t, first.PlannedAt, before.Add(period-time.Millisecond), after.Add(period+time.Millisecond))
	first.End(nil)
	second := s.Expect("often")
	assert.False(t, time.Now().Before(second.PlannedAt), "it started early")
	assert.Positive(t, second.PlannedAt.Sub(first.PlannedAt))
	assert.Zero(t, second.PlannedAt.Sub(first.PlannedAt)%period)
	q.awaitStats(delayqueue.Stats{Scheduled: 3, Pending: 1, Running: 1, Succeeded: 1})
}

func repeatRefusesBadRules(t *testing.T, start starter) {
	q := start(t, queuetest.Succeed, sharedOptions{MaxPending: 1})
	require.NoError(t, q.Repeat("a", "kept", daily))
	before := q.Pending()
	tooFar := queuetest.Must(repeat.Monthly(time.Date(2200, 1, 1, 0, 0, 0, 0, time.UTC), time.UTC))(t)
	for _, rule := range []repeat.Rule{{}, repeat.Every(0), repeat.Every(-time.Hour), repeat.Every(time.Millisecond - 1), repeat.Every(1 << 62), tooFar} {
		assert.ErrorIs(t, q.Repeat("a", "", rule), delayqueue.ErrInvalidDelay, rule)
	}
	assert.ErrorIs(t, q.Restore([]item{{ID: "a", DueAt: past, Repeat: repeat.Every(0)}}), delayqueue.ErrInvalidDelay)
	assert.ErrorIs(t, q.Restore([]item{{ID: "a", DueAt: past, Repeat: daily, PlannedAt: future.AddDate(200, 0, 0)}}), delayqueue.ErrInvalidDelay)
	assert.ErrorIs(t, q.Restore([]item{{ID: "a", DueAt: past, Repeat: daily, ResumesAt: future.AddDate(200, 0, 0)}}), delayqueue.ErrInvalidDelay)
	assert.ErrorIs(t, q.Restore([]item{{ID: "a", DueAt: past, ResumesAt: future}}), delayqueue.ErrInvalidDelay)
	assert.ErrorIs(t, q.Repeat("", "", daily), delayqueue.ErrInvalidID)
	assert.ErrorIs(t, q.Repeat("a", "", daily, delayqueue.IfAbsent()), delayqueue.ErrExists)
	assert.ErrorIs(t, q.Repeat("b", "", daily), delayqueue.ErrFull)
	assert.Equal(t, before, q.Pending())
}

func anEqualRuleKeepsTheSeriesPlace(t *testing.T, start starter) {
	s := queuetest.NewStage(t)
	q := start(t, s.Handle, sharedOptions{Concurrency: 1, MaxPending: 2})
	q.Pause()
	first, second := seriesItem("first", "old", 0), seriesItem("second", "", 0)
	first.Topic, first.Priority, first.Attempt = "old", delayqueue.PriorityLow, 3
	require.NoError(t, q.Restore([]item{first, second}))

	require.NoError(t, q.Repeat("first", "new", repeat.Every(24*time.Hour), delayqueue.WithTimeout(time.Hour)))
	first.Value, first.Topic, first.Priority, first.Timeout = "new", "", 0, time.Hour
	q.awaitPending(first, second)
	q.awaitStats(delayqueue.Stats{Scheduled: 2, Pending: 2})
	q.Resume()
	assert.Equal(t, []item{first}, queuetest.InUTC(s.Expect("first").Item))
}

func anEqualRuleAmendsASeriesThatRunsOrRetries(t *testing.T, start starter) {
	q, s, running := startSeries(t, start, sharedOptions{Retry: queuetest.RetryAtOnce(3)})
	require.NoError(t, q.Repeat("a", "during the run", daily, high, delayqueue.WithTopic("t")))
	assert.ErrorIs(t, q.Repeat("a", "", daily, delayqueue.IfAbsent()), delayqueue.ErrExists)
	assert.Equal(t, "old", q.Running()[0].Item.Value)
	assert.Empty(t, q.Pending())
	q.awaitStats(delayqueue.Stats{Scheduled: 1, Running: 1})

	running.End(queuetest.ErrFailed)
	retry := s.Expect("a")
	want := seriesItem("a", "during the run", 0)
	want.DueAt, want.Attempt, want.Topic, want.Priority = retry.DueAt, 2, "t", delayqueue.PriorityHigh
	want.LastError = queuetest.ErrFailed.Error()
	assert.Equal(t, want.PlannedAt, retry.PlannedAt.UTC())
	assert.Equal(t, queuetest.InUTC(want), queuetest.InUTC(retry.Item))

	require.NoError(t, q.Repeat("a", "during the retry", daily))
	retry.End(nil)
	q.awaitPending(seriesItem("a", "during the retry", 3))
	q.awaitStats(delayqueue.Stats{Scheduled: 2, Pending: 1, Succeeded: 1, Failed: 1, Retried: 1})
}

func anotherRuleOrAScheduleReplacesTheSeries(t *testing.T, start starter) {
	q, _, running := startSeries(t, start, sharedOptions{})
	require.NoError(t, q.Repeat("a", "weekly", weekly))
	require.NoError(t, q.Repeat("a", "daily again", daily), "the running series has been replaced, so this is a new one")
	running.End(nil)
	q.awaitStats(delayqueue.Stats{Scheduled: 3, Pending: 1, Replaced: 1, Succeeded: 1})
	got, _ := q.Get("a")
	assert.WithinDuration(t, time.Now().Add(24*time.Hour), got.PlannedAt, time.Hour)

	require.NoError(t, q.ScheduleAt("a", "once", future))
	q.awaitPending(item{ID: "a", Value: "once", DueAt: future, Attempt: 1})
	require.NoError(t, q.Repeat("a", "", daily))
	q.awaitStats(delayqueue.Stats{Scheduled: 5, Pending: 1, Replaced: 3, Succeeded: 1})
}

func afterADelayThereIsOneLateRunInPhase(t *testing.T, start starter) {
	q, s, running := startSeries(t, start, sharedOptions{MaxPending: 1})
	require.NoError(t, q.ScheduleAt("fills the queue", "", future))
	running.End(nil)
	q.awaitPending(seriesItem("a", "old", 3), item{ID: "fills the queue", DueAt: future, Attempt: 1})
	q.awaitStats(delayqueue.Stats{Scheduled: 3, Pending: 2, Succeeded: 1})
	assert.Empty(t, s.Calls)
}

func aMonthlySeriesSkipsNothing(t *testing.T, start starter) {
	s := queuetest.NewStage(t)
	q := start(t, s.Handle, sharedOptions{})
	monthly := queuetest.Must(repeat.Monthly(time.Date(2019, 12, 31, 9, 0, 0, 0, time.UTC), time.UTC))(t)
	require.NoError(t, q.Restore([]item{{ID: "a", DueAt: monthly.Next(time.Time{}), Repeat: monthly}}))
	for _, day := range []string{"2020-01-31", "2020-02-29", "2020-03-31"} {
		running := s.Expect("a")
		assert.Equal(t, day+" 09:00:00", running.PlannedAt.UTC().Format(time.DateTime))
		running.End(nil)
	}
}

func onlyDueAtMovesWithinAPlannedTime(t *testing.T, start starter) {
	retry := delayqueue.RetryPolicy{Backoff: delayqueue.StepBackoff(100 * time.Hour)} // which is past the next planned time
	q, s, running := startSeries(t, start, sharedOptions{Retry: retry})
	for attempt, result := range []error{delayqueue.Snooze(100 * time.Hour), queuetest.ErrFailed} {
		running.End(result)
		queuetest.Await(t, "it is pending again", func() bool { return q.Len() == 1 })
		assert.WithinDuration(t, time.Now().Add(100*time.Hour), q.Pending()[0].DueAt, time.Hour)
		require.NoError(t, q.Reschedule("a", 0))
		running = s.Expect("a")
		assert.Equal(t, attempt+1, running.Attempt)
		assert.WithinDuration(t, overdue, running.PlannedAt, 0)
	}
	running.End(nil)
	q.awaitPending(seriesItem("a", "old", 3))

	require.NoError(t, q.Reschedule("a", 0))
	s.Expect("a").End(nil)
	q.awaitPending(seriesItem("a", "old", 4)) // a time that has run early does not run again
}

func aDeadRunDoesNotEndItsSeries(t *testing.T, start starter) {
	onDead := queuetest.NewStage(t)
	q, _, running := startSeries(t, start, sharedOptions{OnDead: onDead.Hook})
	running.End(delayqueue.Permanent(queuetest.ErrFailed))
	hook := onDead.Expect("a")
	assert.Equal(t, daily, hook.Repeat)
	assert.Equal(t, []item{seriesItem("a", "old", 3)}, queuetest.InUTC(q.Pending()...), "in the same step as the death")
	require.NoError(t, q.Repeat("a", "during the hook", daily))
	hook.End(nil)
	q.awaitPending(seriesItem("a", "during the hook", 3))
	q.awaitStats(delayqueue.Stats{Scheduled: 2, Pending: 1, Dead: 1, Failed: 1})
}

func everyCancelEndsASeries(t *testing.T, start starter) {
	for name, cancel := range map[string]func(subject){"Cancel": func(q subject) { q.Cancel("a") }, "Clear": func(q subject) { q.Clear() }} {
		inParallel(t, name, func(t *testing.T) {
			q, s, running := startSeries(t, start, sharedOptions{})
			require.NoError(t, q.Repeat("a", "amended", daily))
			cancel(q)
			running.End(nil)
			q.awaitStats(delayqueue.Stats{Scheduled: 1, Succeeded: 1})

			require.NoError(t, q.Restore([]item{seriesItem("a", "", 0)}))
			running = s.Expect("a")
			cancel(q)
			require.NoError(t, q.Repeat("a", "a new series", daily))
			running.End(queuetest.ErrFailed)
			q.awaitStats(delayqueue.Stats{Scheduled: 3, Succeeded: 1, Canceled: 1, Failed: 1, Pending: 1})
			assert.WithinDuration(t, time.Now().Add(24*time.Hour), q.Pending()[0].PlannedAt, time.Hour)

			cancel(q)
			q.awaitStats(delayqueue.Stats{Scheduled: 3, Succeeded: 1, Canceled: 2, Failed: 1})
		})
	}
}

func pendingAndRestoreCarryASeriesWhole(t *testing.T, start starter) {
	q, other := start(t, queuetest.Succeed, sharedOptions{}), start(t, queuetest.Succeed, sharedOptions{})
	moved, plain := seriesItem("moved", "v", 0), seriesItem("without a planned time", "", 5)
	moved.DueAt, moved.Attempt, moved.Topic = future, 4, "\xff"
	given := plain
	given.PlannedAt = time.Time{}
	require.NoError(t, q.Restore([]item{moved, given}))

	var file bytes.Buffer
	var snapshot []item
	require.NoError(t, gob.NewEncoder(&file).Encode(q.Pending()))
	require.NoError(t, gob.NewDecoder(&file).Decode(&snapshot))
	require.NoError(t, other.Restore(snapshot))
	assert.ElementsMatch(t, queuetest.InUTC(plain, moved), queuetest.InUTC(other.Pending()...))
}

func aRestoredRerunGoesBackToItsSeries(t *testing.T, start starter) {
	q, rerun, resumed := start(t, queuetest.Succeed, sharedOptions{}), seriesItem("a", "", 0), seriesItem("a", "", 9)
	rerun.ResumesAt = resumed.PlannedAt
	require.NoError(t, q.Restore([]item{rerun}))
	q.awaitPending(resumed)
}
