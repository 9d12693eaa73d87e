package redisqueue_test

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/delayqueue/delayqueue"
)

var errFailed = errors.New("it failed")

func retryAtOnce(attempts int) delayqueue.RetryPolicy {
	return delayqueue.RetryPolicy{MaxAttempts: attempts, Backoff: delayqueue.StepBackoff()}
}

// hookOn lets a test play a hook, as it plays a handler.
func hookOn(s *stage) func(item, error) {
	return func(it item, err error) {
		it.Value = err.Error()
		_ = s.handle(context.Background(), it)
	}
}

func TestContractASuccessorWaitsForTheRunAndItsHooks(t *testing.T) {
	onBoth(t, func(t *testing.T, start starter) {
		s, onError, onDead := newStage(t), newStage(t), newStage(t)
		q := start(s.handle, sharedOptions{Concurrency: 2, OnError: hookOn(onError), OnDead: hookOn(onDead)})
		othersGoAhead := func(id string) {
			require.NoError(t, q.Schedule(id, "", 0, low))
			s.expect(id).end(nil)
		}

		require.NoError(t, q.Schedule("a", "first", 0))
		first := s.expect("a")
		require.NoError(t, q.ScheduleAt("a", "second", past, high))
		othersGoAhead("during the run")
		assert.Equal(t, []string{"a"}, idsOf(q.Pending()))
		assert.InDelta(t, time.Since(past), q.Stats().Lag, float64(patience), "a due successor counts as waiting")

		first.end(errFailed)
		hook := onError.expect("a")
		settles(t, q, delayqueue.Stats{Scheduled: 3, Pending: 1, Succeeded: 1, Dead: 1, Failed: 1})
		assert.Empty(t, onDead.calls)
		othersGoAhead("during OnError")
		hook.end(nil)
		hook = onDead.expect("a")
		othersGoAhead("during OnDead")
		hook.end(nil)

		assert.Equal(t, "second", s.expect("a").Value)
	})
}

func TestContractAnIDIsAbsentOnceItsOutcomeIsRecorded(t *testing.T) {
	onBoth(t, func(t *testing.T, start starter) {
		s, onDead := newStage(t), newStage(t)
		q := start(s.handle, sharedOptions{OnDead: hookOn(onDead)})
		require.NoError(t, q.Schedule("a", "first", 0))
		s.expect("a").end(errFailed)
		hook := onDead.expect("a")
		require.NoError(t, q.Schedule("a", "second", 0, delayqueue.IfAbsent()))
		require.NoError(t, q.Schedule("other", "", 0, low))
		s.expect("other")
		hook.end(nil)
		assert.Equal(t, "second", s.expect("a").Value)
	})
}

func TestContractEndedRetries(t *testing.T) {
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
		"cancel, failure":   {steps{cancel}, errFailed, delayqueue.Stats{Scheduled: 1, Canceled: 1, Failed: 1}},
		"cancel, snooze":    {steps{cancel}, delayqueue.Snooze(0), delayqueue.Stats{Scheduled: 1, Canceled: 1}},
		"cancel, success":   {steps{cancel}, nil, delayqueue.Stats{Scheduled: 1, Succeeded: 1}},
		"cancel, permanent": {steps{cancel}, delayqueue.Permanent(errFailed), delayqueue.Stats{Scheduled: 1, Dead: 1, Failed: 1}},
		"clear":             {steps{clearAll}, errFailed, delayqueue.Stats{Scheduled: 1, Canceled: 1, Failed: 1}},
		"replace":           {steps{replace}, errFailed, delayqueue.Stats{Scheduled: 2, Pending: 1, Replaced: 1, Failed: 1}},
		"replace, cancel":   {steps{replace, cancel}, errFailed, delayqueue.Stats{Scheduled: 2, Replaced: 1, Canceled: 1, Failed: 1}},
		"replace, clear":    {steps{replace, clearAll}, errFailed, delayqueue.Stats{Scheduled: 2, Replaced: 1, Canceled: 1, Failed: 1}},
		"clear, replace":    {steps{clearAll, replace}, errFailed, delayqueue.Stats{Scheduled: 2, Pending: 1, Canceled: 1, Failed: 1}},
	} {
		t.Run(name, func(t *testing.T) {
			onBoth(t, func(t *testing.T, start starter) {
				s := newStage(t)
				q := start(s.handle, sharedOptions{Retry: retryAtOnce(5)})
				require.NoError(t, q.Schedule("a", "", 0))
				running := s.expect("a")
				for _, step := range test.steps {
					step(t, q)
				}
				require.NoError(t, running.ctx.Err())
				running.end(test.result)
				settles(t, q, test.want)
			})
		})
	}
}

func TestContractRetriesAndSnoozesKeepTheItem(t *testing.T) {
	onBoth(t, func(t *testing.T, start starter) {
		s, events := newStage(t), make(chan string, 10)
		note := func(hook string) func(item, error) {
			return func(it item, err error) { events <- fmt.Sprint(hook, " ", it.Attempt, " ", err) }
		}
		q := start(s.handle, sharedOptions{Retry: retryAtOnce(3), OnError: note("error"), OnDead: note("dead")})
		q.Clear() // an earlier Clear must not end the retries of a later item
		require.NoError(t, q.Schedule("a", "v", 0, high, delayqueue.WithTopic("t"), delayqueue.WithTimeout(time.Hour)))
		next := func(attempt int) *call {
			c := s.expect("a")
			require.Equal(t, item{ID: "a", Value: "v", DueAt: c.DueAt, Topic: "t", Priority: delayqueue.PriorityHigh, Timeout: time.Hour, Attempt: attempt}, c.item)
			return c
		}

		next(1).end(delayqueue.Snooze(0))
		c := next(1)
		require.NoError(t, q.LastError())
		c.end(errFailed)
		next(2).end(delayqueue.RetryAfter(errFailed, time.Hour))
		settles(t, q, delayqueue.Stats{Scheduled: 1, Pending: 1, Failed: 2, Retried: 2})
		waiting, _ := q.Get("a")
		assert.Equal(t, 3, waiting.Attempt)
		assert.WithinDuration(t, time.Now().Add(time.Hour), waiting.DueAt, patience)

		require.NoError(t, q.Reschedule("a", 0))
		next(3).end(errFailed)
		for _, want := range []string{"error 1 it failed", "error 2 it failed", "error 3 it failed", "dead 3 it failed"} {
			assert.Equal(t, want, receive(t, events))
		}
		require.NoError(t, q.Schedule("b", "", 0))
		s.expect("b").end(nil)
		settles(t, q, delayqueue.Stats{Scheduled: 2, Succeeded: 1, Dead: 1, Failed: 3, Retried: 2})
		assert.Equal(t, &delayqueue.HandlerError{ID: "a", Attempt: 3, Err: errFailed}, q.LastError())
	})
}

func TestContractARetryCompetesByPriority(t *testing.T) {
	onBoth(t, func(t *testing.T, start starter) {
		s := newStage(t)
		q := start(s.handle, sharedOptions{Concurrency: 1, Retry: retryAtOnce(2)})
		require.NoError(t, q.Restore([]item{{ID: "urgent", DueAt: past, Priority: delayqueue.PriorityHigh}, {ID: "usual", DueAt: past}}))
		s.expect("urgent").end(delayqueue.Snooze(0))
		s.expect("urgent").end(errFailed)
		s.expect("urgent").end(nil)
		s.expect("usual")
	})
}

func TestContractCrashesCostNoWorker(t *testing.T) {
	for name, crash := range map[string]func(){"panic": func() { panic("boom") }, "Goexit": runtime.Goexit} {
		t.Run(name+" in the handler", func(t *testing.T) {
			onBoth(t, func(t *testing.T, start starter) {
				dead := make(chan error, 1)
				q := start(func(_ context.Context, it item) error {
					if it.ID == "bad" {
						crash()
					}
					return nil
				}, sharedOptions{Concurrency: 1, OnDead: func(_ item, err error) { dead <- err }})
				require.NoError(t, q.Restore([]item{{ID: "bad", DueAt: past}, {ID: "good", DueAt: past}}))

				var panicked *delayqueue.PanicError
				require.ErrorAs(t, receive(t, dead), &panicked)
				assert.Contains(t, string(panicked.Stack), "contract_running_test.go")
				assert.ErrorAs(t, q.LastError(), &panicked)
				settles(t, q, delayqueue.Stats{Scheduled: 2, Succeeded: 1, Dead: 1, Failed: 1})
			})
		})
		t.Run(name+" in the hooks and the backoff", func(t *testing.T) {
			onBoth(t, func(t *testing.T, start starter) {
				s := newStage(t)
				q := start(s.handle, sharedOptions{
					Concurrency: 1,
					Retry:       delayqueue.RetryPolicy{MaxAttempts: 2, Backoff: func(int) time.Duration { crash(); return 0 }},
					OnError:     func(item, error) { crash() },
					OnDead:      func(item, error) { crash() },
				})
				require.NoError(t, q.Schedule("bad", "", 0))
				s.expect("bad").end(errFailed)
				s.expect("bad").end(errFailed)
				require.NoError(t, q.Schedule("good", "", 0))
				s.expect("good").end(nil)

				settles(t, q, delayqueue.Stats{Scheduled: 2, Succeeded: 1, Dead: 1, Failed: 2, Retried: 1})
				assert.ErrorIs(t, q.LastError(), errFailed)
				assert.ErrorAs(t, q.LastError(), new(*delayqueue.PanicError))
			})
		})
	}
}

func TestContractTimeout(t *testing.T) {
	onBoth(t, func(t *testing.T, start starter) {
		s := newStage(t)
		q := start(s.handle, sharedOptions{Timeout: 5 * time.Millisecond, Retry: retryAtOnce(2)})
		require.NoError(t, q.Schedule("own timeout", "", 0, delayqueue.WithTimeout(time.Hour)))
		patient := s.expect("own timeout")
		require.NoError(t, q.Schedule("slow", "", 0))
		slow := s.expect("slow")

		receive(t, slow.ctx.Done())
		assert.ErrorIs(t, slow.ctx.Err(), context.DeadlineExceeded)
		assert.NoError(t, patient.ctx.Err())
		settles(t, q, delayqueue.Stats{Scheduled: 2, Running: 2, Overrun: 1})

		slow.end(nil)
		settles(t, q, delayqueue.Stats{Scheduled: 2, Running: 1, Succeeded: 1})
	})
}

func TestContractAHandlerMayUseItsQueue(t *testing.T) {
	onBoth(t, func(t *testing.T, start starter) {
		self, closed := make(chan subject, 1), make(chan error, 1)
		q := start(func(_ context.Context, it item) error {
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
		require.NoError(t, receive(t, closed))
		settles(t, q, delayqueue.Stats{Scheduled: 4, Succeeded: 3, Pending: 1})
	})
}
