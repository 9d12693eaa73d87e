package contract

import (
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/benbjohnson/clock"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/delayqueue/delayqueue"
	"github.com/delayqueue/delayqueue/durable"
	"github.com/delayqueue/delayqueue/internal/tests/queuetest"
)

var clockTests = []sqlTest{
	advanceRunsRetriesAndSnoozesAtTheirTimes,
	aMockBetweenMicrosecondsMakesNothingEarlyOrMissed,
	advanceRunsAllQueuesOnTheMockInOrder,
	everyTimeThatUsersSeeIsOnTheMock,
	leasesStayOnRealTime,
	byDefaultAnHoursOutageLosesNothing,
}

func mockAt(start time.Time) *clock.Mock {
	mock := clock.NewMock()
	mock.Set(start)
	return mock
}

func (w *sqlWorld) advance(q SQLQueue, d time.Duration) {
	w.Helper()
	ctx, cancel := context.WithTimeout(w.ctx, queuetest.Patience)
	defer cancel()
	require.NoError(w, q.Advance(ctx, d))
}

func drain[V any](from chan V) (values []V) {
	for len(from) > 0 {
		values = append(values, <-from)
	}
	return values
}

func advanceRunsRetriesAndSnoozesAtTheirTimes(t *testing.T, newStore sqlMaker) {
	for name, start := range map[string]time.Time{
		"from the epoch": time.Unix(0, 0), "across the epoch": time.Unix(-30*60, 0), "in the future": future.AddDate(50, 0, 0),
	} {
		inParallel(t, name, func(t *testing.T) {
			w, mock, runs := newSQLWorld(t, newStore), mockAt(start), make(chan string, 100)
			q := w.open(options{Clock: mock, Retry: delayqueue.RetryPolicy{MaxAttempts: 3, Backoff: delayqueue.StepBackoff(time.Minute, time.Hour)}})
			w.run(q, func(ctx context.Context, it item) error {
				assert.WithinDuration(t, mock.Now(), it.DueAt, 0)
				runs <- fmt.Sprint(mock.Since(start), " ", it.ID, " ", it.Attempt)
				switch {
				case it.ID == "fails":
					return queuetest.ErrFailed
				case it.ID == "snoozes" && mock.Since(start) == 0:
					return delayqueue.Snooze(45 * time.Minute)
				case it.ID == "snoozes":
					return q.Transact(ctx, func(tx Transaction) error { return tx.Schedule(ctx, "follows", "", time.Second) })
				}
				return nil
			})
			tx := w.begin(q)
			require.NoError(t, tx.Schedule(w.ctx, "fails", "", 30*time.Minute))
			require.NoError(t, tx.Schedule(w.ctx, "snoozes", "", 0))
			require.NoError(t, tx.Schedule(w.ctx, "beyond", "", 2*time.Hour+time.Microsecond))
			tx.commit()

			w.advance(q, 30*time.Minute-time.Microsecond)
			assert.Equal(t, []string{"0s snoozes 1"}, drain(runs))
			w.advance(q, 90*time.Minute+time.Microsecond)
			assert.Equal(t, []string{"30m0s fails 1", "31m0s fails 2", "45m0s snoozes 1", "45m1s follows 1", "1h31m0s fails 3"}, drain(runs))
			assert.Equal(t, 2*time.Hour, mock.Since(start))
			assert.Equal(t, delayqueue.Stats{Scheduled: 4, Pending: 1, Succeeded: 2, Dead: 1, Failed: 3, Retried: 2}, w.stats(q))
		})
	}
}

func aMockBetweenMicrosecondsMakesNothingEarlyOrMissed(t *testing.T, newStore sqlMaker) {
	const offset, delay, wait = 400 * time.Nanosecond, time.Second + 600, time.Second + 1
	w, mock, runs := newSQLWorld(t, newStore), mockAt(past.Add(offset)), make(chan string, 100)
	q := w.open(options{Clock: mock, Concurrency: 1, Retry: delayqueue.RetryPolicy{MaxAttempts: 2, Backoff: delayqueue.StepBackoff(wait)}})
	w.run(q, func(_ context.Context, it item) error {
		runs <- fmt.Sprint(mock.Since(past), " ", it.ID)
		if it.ID == "fails" {
			return queuetest.ErrFailed
		}
		return nil
	})

	// The offset and the delay make a whole microsecond. To round each would make two.
	require.NoError(t, q.Schedule(w.ctx, "direct", "", delay))
	tx := w.begin(q)
	require.NoError(t, tx.Schedule(w.ctx, "fails", "", delay))
	require.NoError(t, tx.ScheduleAt(w.ctx, "next microsecond", "", past.Add(time.Microsecond)))
	tx.commit()
	w.waitIdle(q)
	assert.Empty(t, drain(runs))

	w.advance(q, delay)
	assert.Equal(t, []string{"1µs next microsecond", "1.000001s direct", "1.000001s fails"}, drain(runs))
	w.advance(q, wait)
	assert.Equal(t, []string{"2.000002s fails"}, drain(runs))

	mock.Add(offset)
	require.NoError(t, q.Schedule(w.ctx, "at once", "", 0))
	w.advance(q, 0)
	assert.Len(t, drain(runs), 1)
}

func advanceRunsAllQueuesOnTheMockInOrder(t *testing.T, newStore sqlMaker) {
	start := past.Add(400 * time.Nanosecond)
	w, mock, runs := newSQLWorld(t, newStore), mockAt(start), make(chan string, 100)
	var queues [3]delayqueue.Scheduler[string]
	passOn := func(from int) handler { // to the queue before, which Advance has waited for already
		return func(ctx context.Context, it item) error {
			runs <- fmt.Sprint(mock.Since(start).Round(time.Second), " in ", from)
			if it.Value == "" {
				return queues[(from+2)%3].ScheduleAt(ctx, "a", "waits", it.DueAt)
			}
			return queues[(from+2)%3].Schedule(ctx, "a", "", time.Minute)
		}
	}
	inProcess := queuetest.Must(delayqueue.New(passOn(0), &sharedOptions{Clock: mock}))(t)
	defer func() { assert.NoError(t, inProcess.Close()) }()
	first, second := w.openNamed("first", options{Clock: mock}), w.openNamed("second", options{Clock: mock})
	w.openNamed("without a Run", options{Clock: mock})
	queues = [...]delayqueue.Scheduler[string]{inProcess.Client(), first, second}
	w.run(first, passOn(1))
	stopSecond := w.run(second, passOn(2))
	w.waitIdle(first)
	w.waitIdle(second)

	require.NoError(t, second.Schedule(w.ctx, "a", "", time.Minute))
	require.NoError(t, inProcess.Advance(w.ctx, 2*time.Minute))
	assert.Equal(t, []string{"1m0s in 2", "1m0s in 1", "2m0s in 0", "2m0s in 2"}, drain(runs))
	stopSecond()
	w.advance(first, time.Hour)
	assert.Equal(t, []string{"3m0s in 1", "3m0s in 0"}, drain(runs))
}

func everyTimeThatUsersSeeIsOnTheMock(t *testing.T, newStore sqlMaker) {
	w, mock, dead := newSQLWorld(t, newStore), mockAt(past), make(chan error, 2)
	q, s := w.consume(options{
		Clock: mock, Concurrency: 1, Timeout: time.Hour, MaxLateness: time.Hour, OnDead: func(_ item, err error) { dead <- err },
	})
	running := w.startItem(q, s, "runs")
	require.NoError(t, q.Schedule(w.ctx, "waits", "", time.Minute))
	assert.WithinDuration(t, past.Add(time.Minute), w.pending(q)[0].DueAt, 0)
	assert.Equal(t, delayqueue.Stats{Scheduled: 2, Pending: 1, Running: 1}, w.stats(q))

	mock.Add(2 * time.Hour)
	assert.Equal(t, delayqueue.Stats{Scheduled: 2, Pending: 1, Running: 1, Overrun: 1, Lag: 119 * time.Minute}, w.stats(q))
	assert.WithinDuration(t, past, queuetest.Must(q.Running(w.ctx))(t)[0].StartedAt, 0)

	running.End(nil)
	assert.ErrorIs(t, queuetest.Receive(t, dead), durable.ErrExpired)
	assert.WithinDuration(t, past.Add(2*time.Hour), w.dead(q)[0].At, 0)
}

func leasesStayOnRealTime(t *testing.T, newStore sqlMaker) {
	w, mock := newSQLWorld(t, newStore), clock.NewMock()
	q, s := w.consume(options{Clock: mock, Lease: time.Hour, PollInterval: quickPoll})
	w.startItem(q, s, "a")
	w.store.ExpireLease("a")
	running := s.Expect("a") // though the mock has not moved

	mock.Set(future.AddDate(50, 0, 0))
	other, otherStage := w.consume(options{Clock: mock})
	w.assertNoCall(s, "a jump of the mock must not end a lease")
	assert.Empty(t, otherStage.Calls)
	assert.Equal(t, delayqueue.Stats{Scheduled: 1, Running: 1}, w.stats(other))
	w.complete(running.Ctx, q)
}

func byDefaultAnHoursOutageLosesNothing(t *testing.T, newStore sqlMaker) {
	const n = 5
	w, mock := newSQLWorld(t, newStore), mockAt(past)
	q := w.open(options{Clock: mock})
	require.NoError(t, q.Restore(w.ctx, queuetest.Numbered(n, past)))
	w.run(q, func(context.Context, item) error {
		if mock.Since(past) < time.Hour {
			return queuetest.ErrFailed
		}
		return nil
	})
	w.advance(q, 2*time.Hour)
	stats := w.stats(q)
	assert.Equal(t, delayqueue.Stats{Scheduled: n, Succeeded: n, Failed: stats.Failed, Retried: stats.Failed}, stats)
	assert.GreaterOrEqual(t, int(stats.Failed), 12*n)
}
