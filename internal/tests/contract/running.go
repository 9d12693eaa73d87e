package contract

import (
	"context"
	"fmt"
	"runtime"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/delayqueue/delayqueue"
	"github.com/delayqueue/delayqueue/internal/tests/queuetest"
)

var runningTests = []sharedTest{
	aSuccessorWaitsForTheRunAndItsHooks,
	anIDIsAbsentOnceItsOutcomeIsRecorded,
	cancelingOrReplacingARunEndsItsRetries,
	retriesAndSnoozesKeepTheItem,
	aRetryCompetesByPriority,
	crashesCostNoWorker,
	aTimeoutEndsTheContextButNotTheAttempt,
	aHandlerMayUseItsQueue,
}

func aSuccessorWaitsForTheRunAndItsHooks(t *testing.T, start starter) {
	s, onError, onDead := queuetest.NewStage(t), queuetest.NewStage(t), queuetest.NewStage(t)
	q := start(t, s.Handle, sharedOptions{Concurrency: 2, Retry: queuetest.RetryAtOnce(1), OnError: onError.Hook, OnDead: onDead.Hook})
	othersGoAhead := func(id string) {
		require.NoError(t, q.Schedule(id, "", 0, low))
		s.Expect(id).End(nil)
	}

	require.NoError(t, q.Schedule("a", "first", 0))
	first := s.Expect("a")
	require.NoError(t, q.ScheduleAt("a", "second", past, high))
	othersGoAhead("during the run")
	assert.Equal(t, []string{"a"}, queuetest.IDs(q.Pending()))
	assert.InDelta(t, time.Since(past), q.Stats().Lag, float64(queuetest.Patience), "a due successor counts as waiting")

	first.End(queuetest.ErrFailed)
	hook := onError.Expect("a")
	q.awaitStats(delayqueue.Stats{Scheduled: 3, Pending: 1, Succeeded: 1, Dead: 1, Failed: 1})
	assert.Empty(t, onDead.Calls)
	othersGoAhead("during OnError")
	hook.End(nil)
	hook = onDead.Expect("a")
	othersGoAhead("during OnDead")
	hook.End(nil)

	assert.Equal(t, "second", s.Expect("a").Value)
}

func anIDIsAbsentOnceItsOutcomeIsRecorded(t *testing.T, start starter) {
	s, onDead := queuetest.NewStage(t), queuetest.NewStage(t)
	q := start(t, s.Handle, sharedOptions{Retry: queuetest.RetryAtOnce(1), OnDead: onDead.Hook})
	require.NoError(t, q.Schedule("a", "first", 0))
	s.Expect("a").End(queuetest.ErrFailed)
	hook := onDead.Expect("a")
	require.NoError(t, q.Schedule("a", "second", 0, delayqueue.IfAbsent()))
	require.NoError(t, q.Schedule("other", "", 0, low))
	s.Expect("other")
	hook.End(nil)
	assert.Equal(t, "second", s.Expect("a").Value)
}

func cancelingOrReplacingARunEndsItsRetries(t *testing.T, start starter) {
	var (
		cancel   = func(_ *testing.T, q subject) { q.Cancel("a") }
		clearAll = func(_ *testing.T, q subject) { q.Clear() }
		replace  = func(t *testing.T, q subject) { require.NoError(t, q.ScheduleAt("a", "", future)) }
	)
	type steps = []func(*testing.T, subject)
	for name, test := range map[string]struct {
		steps  steps
		result error
		want   delayqueue.Stats
	}{
		"cancel, failure":   {steps{cancel}, queuetest.ErrFailed, delayqueue.Stats{Scheduled: 1, Canceled: 1, Failed: 1}},
		"cancel, snooze":    {steps{cancel}, delayqueue.Snooze(0), delayqueue.Stats{Scheduled: 1, Canceled: 1}},
		"cancel, success":   {steps{cancel}, nil, delayqueue.Stats{Scheduled: 1, Succeeded: 1}},
		"cancel, permanent": {steps{cancel}, delayqueue.Permanent(queuetest.ErrFailed), delayqueue.Stats{Scheduled: 1, Dead: 1, Failed: 1}},
		"clear":             {steps{clearAll}, queuetest.ErrFailed, delayqueue.Stats{Scheduled: 1, Canceled: 1, Failed: 1}},
		"replace":           {steps{replace}, queuetest.ErrFailed, delayqueue.Stats{Scheduled: 2, Pending: 1, Replaced: 1, Failed: 1}},
		"replace, cancel":   {steps{replace, cancel}, queuetest.ErrFailed, delayqueue.Stats{Scheduled: 2, Replaced: 1, Canceled: 1, Failed: 1}},
		"replace, clear":    {steps{replace, clearAll}, queuetest.ErrFailed, delayqueue.Stats{Scheduled: 2, Replaced: 1, Canceled: 1, Failed: 1}},
		"clear, replace":    {steps{clearAll, replace}, queuetest.ErrFailed, delayqueue.Stats{Scheduled: 2, Pending: 1, Canceled: 1, Failed: 1}},
	} {
		inParallel(t, name, func(t *testing.T) {
			s := queuetest.NewStage(t)
			q := start(t, s.Handle, sharedOptions{Retry: queuetest.RetryAtOnce(5)})
			require.NoError(t, q.Schedule("a", "", 0))
			running := s.Expect("a")
			for _, step := range test.steps {
				step(t, q)
			}
			require.NoError(t, running.Ctx.Err())
			running.End(test.result)
			q.awaitStats(test.want)
		})
	}
}

func retriesAndSnoozesKeepTheItem(t *testing.T, start starter) {
	s, events := queuetest.NewStage(t), make(chan string, 10)
	note := func(hook string) func(item, error) {
		return func(it item, err error) { events <- fmt.Sprint(hook, " ", it.Attempt, " ", err) }
	}
	q := start(t, s.Handle, sharedOptions{Retry: queuetest.RetryAtOnce(3), OnError: note("error"), OnDead: note("dead")})
	q.Clear() // an earlier Clear must not end the retries of a later item
	require.NoError(t, q.Schedule("a", "v", 0, high, delayqueue.WithTopic("t"), delayqueue.WithTimeout(time.Hour)))
	next := func(attempt int) *queuetest.Call {
		c := s.Expect("a")
		want := item{ID: "a", Value: "v", DueAt: c.DueAt, Topic: "t", Priority: delayqueue.PriorityHigh, Timeout: time.Hour, Attempt: attempt}
		if attempt > 1 {
			want.LastError = queuetest.ErrFailed.Error()
		}
		require.Equal(t, want, c.Item)
		return c
	}

	next(1).End(delayqueue.Snooze(0))
	c := next(1)
	require.NoError(t, q.LastError())
	c.End(queuetest.ErrFailed)
	next(2).End(delayqueue.RetryAfter(queuetest.ErrFailed, time.Hour))
	q.awaitStats(delayqueue.Stats{Scheduled: 1, Pending: 1, Failed: 2, Retried: 2})
	waiting, _ := q.Get("a")
	assert.Equal(t, 3, waiting.Attempt)
	assert.WithinDuration(t, time.Now().Add(time.Hour), waiting.DueAt, queuetest.Patience)

	require.NoError(t, q.Reschedule("a", 0))
	next(3).End(queuetest.ErrFailed)
	for _, want := range []string{"error 1 it failed", "error 2 it failed", "error 3 it failed", "dead 3 it failed"} {
		assert.Equal(t, want, queuetest.Receive(t, events))
	}
	require.NoError(t, q.Schedule("b", "", 0))
	s.Expect("b").End(nil)
	q.awaitStats(delayqueue.Stats{Scheduled: 2, Succeeded: 1, Dead: 1, Failed: 3, Retried: 2})
	assert.Equal(t, &delayqueue.HandlerError{ID: "a", Attempt: 3, Err: queuetest.ErrFailed}, q.LastError())
}

func aRetryCompetesByPriority(t *testing.T, start starter) {
	s := queuetest.NewStage(t)
	q := start(t, s.Handle, sharedOptions{Concurrency: 1, Retry: queuetest.RetryAtOnce(2)})
	require.NoError(t, q.Restore([]item{{ID: "urgent", DueAt: past, Priority: delayqueue.PriorityHigh}, {ID: "usual", DueAt: past}}))
	s.Expect("urgent").End(delayqueue.Snooze(0))
	s.Expect("urgent").End(queuetest.ErrFailed)
	s.Expect("urgent").End(nil)
	s.Expect("usual")
}

func crashesCostNoWorker(t *testing.T, start starter) {
	for name, crash := range map[string]func(){"panic": func() { panic("boom") }, "Goexit": runtime.Goexit} {
		inParallel(t, name+" in the handler", func(t *testing.T) {
			dead := make(chan error, 1)
			q := start(t, func(_ context.Context, it item) error {
				if it.ID == "bad" {
					crash()
				}
				return nil
			}, sharedOptions{Concurrency: 1, Retry: queuetest.RetryAtOnce(1), OnDead: func(_ item, err error) { dead <- err }})
			require.NoError(t, q.Restore([]item{{ID: "bad", DueAt: past}, {ID: "good", DueAt: past}}))

			var panicked *delayqueue.PanicError
			require.ErrorAs(t, queuetest.Receive(t, dead), &panicked)
			assert.Contains(t, string(panicked.Stack), "contract/running.go")
			assert.ErrorAs(t, q.LastError(), &panicked)
			q.awaitStats(delayqueue.Stats{Scheduled: 2, Succeeded: 1, Dead: 1, Failed: 1})
		})
		inParallel(t, name+" in the hooks and the backoff", func(t *testing.T) {
			s := queuetest.NewStage(t)
			q := start(t, s.Handle, sharedOptions{
				Concurrency: 1,
				Retry:       delayqueue.RetryPolicy{MaxAttempts: 2, Backoff: func(int) time.Duration { crash(); return 0 }},
				OnError:     func(item, error) { crash() },
				OnDead:      func(item, error) { crash() },
			})
			require.NoError(t, q.Schedule("bad", "", 0))
			s.Expect("bad").End(queuetest.ErrFailed)
			s.Expect("bad").End(queuetest.ErrFailed)
			require.NoError(t, q.Schedule("good", "", 0))
			s.Expect("good").End(nil)

			q.awaitStats(delayqueue.Stats{Scheduled: 2, Succeeded: 1, Dead: 1, Failed: 2, Retried: 1})
			assert.ErrorIs(t, q.LastError(), queuetest.ErrFailed)
			assert.ErrorAs(t, q.LastError(), new(*delayqueue.PanicError))
		})
	}
}

func aTimeoutEndsTheContextButNotTheAttempt(t *testing.T, start starter) {
	s := queuetest.NewStage(t)
	q := start(t, s.Handle, sharedOptions{Timeout: 5 * time.Millisecond, Retry: queuetest.RetryAtOnce(2)})
	require.NoError(t, q.Schedule("own timeout", "", 0, delayqueue.WithTimeout(time.Hour)))
	patient := s.Expect("own timeout")
	require.NoError(t, q.Schedule("slow", "", 0))
	slow := s.Expect("slow")

	queuetest.Receive(t, slow.Ctx.Done())
	assert.ErrorIs(t, slow.Ctx.Err(), context.DeadlineExceeded)
	assert.NoError(t, patient.Ctx.Err())
	q.awaitStats(delayqueue.Stats{Scheduled: 2, Running: 2, Overrun: 1})

	slow.End(nil)
	q.awaitStats(delayqueue.Stats{Scheduled: 2, Running: 1, Succeeded: 1})
}

func aHandlerMayUseItsQueue(t *testing.T, start starter) {
	self, closed := make(chan subject, 1), make(chan error, 1)
	q := start(t, func(_ context.Context, it item) error {
		q := <-self
		self <- q
		if it.Value == "xxx" {
			closed <- q.Close()
			return nil
		}
		return q.Schedule(it.ID, it.Value+"x", 0)
	}, sharedOptions{})
	self <- q
	require.NoError(t, q.Schedule("chain", "", 0))
	require.NoError(t, queuetest.Receive(t, closed))
	q.awaitStats(delayqueue.Stats{Scheduled: 4, Succeeded: 3, Pending: 1})
}
