package inprocess_test

import (
	"context"
	"log/slog"
	"runtime"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/benbjohnson/clock"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/delayqueue/delayqueue"
	"github.com/delayqueue/delayqueue/internal/tests/queuetest"
)

func TestConcurrencyIsReachedAndNotExceeded(t *testing.T) {
	onBothClocks(t, options{}, func(t *testing.T, f *fixture) {
		finish := f.hold()
		for i := range 20 {
			f.schedule(strconv.Itoa(i), time.Second)
		}
		f.advance(time.Minute)
		assert.Equal(t, stats{Pending: 4, Running: 16, Lag: 59 * time.Second, Scheduled: 20}, f.Stats())
		finish(nil)
		assert.Len(t, f.runs(), 17)
	})
}

var crashes = map[string]func(){
	"panic":     func() { panic("oops") },
	"nil panic": func() { panic(nil) },
	"Goexit":    runtime.Goexit,
}

func TestFailuresStayContained(t *testing.T) {
	for name, crash := range crashes {
		t.Run(name, func(t *testing.T) {
			onBothClocks(t, options{Concurrency: 1, Retry: retrying(1)}, func(t *testing.T, f *fixture) {
				f.outcome = func(_ context.Context, it item) error {
					if it.ID == "bad" {
						crash()
					}
					return nil
				}
				require.NoError(t, f.LastError())
				f.schedule("bad", time.Second)
				f.schedule("good", time.Second)
				f.advance(time.Second)
				assert.Equal(t, stats{Scheduled: 2, Succeeded: 1, Dead: 1, Failed: 1}, f.Stats())

				var failure *delayqueue.HandlerError
				require.ErrorAs(t, f.LastError(), &failure)
				assert.Equal(t, "bad", failure.ID)
				assert.Equal(t, 1, failure.Attempt)
				var panicked *delayqueue.PanicError
				require.ErrorAs(t, failure, &panicked)
				assert.Contains(t, strings.ToLower(failure.Error()), map[string]string{"panic": "oops", "nil panic": "nil", "Goexit": "goexit"}[name])
				assert.Contains(t, string(panicked.Stack), "TestFailuresStayContained")
			})
		})
	}
}

func TestCrashingHooksLoseNothing(t *testing.T) {
	for name, crash := range crashes {
		t.Run(name, func(t *testing.T) {
			logged := queuetest.CaptureDefaultLog(t)
			hook := func(item, error) { crash() }
			opts := options{Concurrency: 1, OnError: hook, OnDead: hook, Retry: delayqueue.RetryPolicy{
				MaxAttempts: 2,
				Backoff:     func(int) time.Duration { crash(); return 0 },
			}}
			onBothClocks(t, opts, func(t *testing.T, f *fixture) {
				f.outcome = returning(errBoom)
				f.schedule("a", 0)
				assert.Len(t, f.runs(), 1, "the default backoff stands in")
				f.advance(time.Second)
				assert.Equal(t, stats{Scheduled: 1, Dead: 1, Failed: 2, Retried: 1}, f.Stats())
				assert.Equal(t, []string{"a"}, f.deadIDs())

				var panicked *delayqueue.PanicError
				assert.ErrorAs(t, f.LastError(), &panicked)
				assert.ErrorIs(t, f.LastError(), errBoom)
			})
			for _, hook := range []string{"Backoff", "OnError", "OnDead"} {
				assert.Contains(t, logged.String(), "hook="+hook)
			}
		})
	}
}

func TestDefaultOnDeadLogsOneLineWithoutTheValue(t *testing.T) {
	logged := queuetest.CaptureDefaultLog(t)
	q, err := delayqueue.New(returning(delayqueue.Permanent(errBoom)), nil)
	require.NoError(t, err)
	require.NoError(t, q.Schedule("order\n7", "secret", 0))
	require.NoError(t, q.WaitIdle(t.Context()))
	require.NoError(t, q.Close())

	assert.Regexp(t, `^.* level=ERROR .* id="order\\n7" .* error=boom\n$`, logged.String())
	assert.NotContains(t, logged.String(), "secret")
}

func TestDefaultOnDeadLogsWhereAHandlerPanicked(t *testing.T) {
	var logged strings.Builder
	unused := queuetest.CaptureDefaultLog(t)
	q, err := delayqueue.New(func(context.Context, item) error { panic("a bug") }, &options{
		Logger:  slog.New(slog.NewTextHandler(&logged, nil)),
		OnError: func(item, error) { panic("a bug in a hook") },
		Retry:   retrying(1),
	})
	require.NoError(t, err)
	require.NoError(t, q.Schedule("a", "", 0))
	require.NoError(t, q.WaitIdle(t.Context()))
	require.NoError(t, q.Close())

	assert.Regexp(t, `^.*hook=OnError.*\n.*error="delayqueue: panic: a bug" stack=".*LogsWhereAHandlerPanicked.*worker_test.go.*\n$`, logged.String())
	assert.Empty(t, unused.String())
}

func TestDefaultLoggerIsTheOneAtTheTimeOfTheLine(t *testing.T) {
	q, err := delayqueue.New(returning(errBoom), nil)
	require.NoError(t, err)
	logged := queuetest.CaptureDefaultLog(t)
	require.NoError(t, q.Schedule("a", "", 0))
	require.NoError(t, q.WaitIdle(t.Context()))
	require.NoError(t, q.Close())
	assert.Contains(t, logged.String(), "boom")
}

type panickingWriter struct{}

func (panickingWriter) Write([]byte) (int, error) { panic("the log is broken") }

func TestBrokenLoggerIsContained(t *testing.T) {
	queuetest.CaptureDefaultLog(t)
	slog.SetDefault(slog.New(slog.NewTextHandler(panickingWriter{}, nil)))
	q, err := delayqueue.New(returning(errBoom), &options{Retry: delayqueue.RetryPolicy{MaxAttempts: 3, Backoff: delayqueue.StepBackoff()}})
	require.NoError(t, err)
	require.NoError(t, q.Schedule("a", "", 0))
	require.NoError(t, q.WaitIdle(t.Context()))
	require.NoError(t, q.Close())
	assert.ErrorContains(t, q.LastError(), "the log is broken")
}

func TestUserCodeMayCallBackIntoTheQueue(t *testing.T) {
	var queue *fixture
	callBack := func(id string) {
		queue.Pause()
		assert.NoError(t, queue.Schedule(id, id, time.Minute))
		assert.NoError(t, queue.Reschedule(id, time.Hour))
		assert.Len(t, queue.Pending(), queue.Stats().Pending)
		assert.False(t, queue.Cancel("unknown"))
		queue.Resume()
	}
	opts := options{
		Retry:   delayqueue.RetryPolicy{MaxAttempts: 2, Backoff: func(int) time.Duration { callBack("backoff"); return 0 }},
		OnError: func(item, error) { callBack("error") },
		OnDead: func(it item, _ error) {
			assert.NoError(t, queue.Schedule(it.ID, "revived", time.Hour, delayqueue.IfAbsent()), "a dead id is free")
		},
	}
	onBothClocks(t, opts, func(t *testing.T, f *fixture) {
		queue = f
		f.outcome = func(context.Context, item) error { callBack("handler"); return errBoom }
		f.schedule("a", 0)
		assert.ElementsMatch(t, []string{"handler", "backoff", "error", "a"}, idsOf(f.Pending()))
	})
}

func TestTimeoutEndsTheContextAndIsRetried(t *testing.T) {
	onBothClocks(t, options{Timeout: time.Hour, Retry: retrying(2)}, func(t *testing.T, f *fixture) {
		f.outcome = func(ctx context.Context, it item) error {
			derived, cancel := context.WithCancel(ctx)
			defer cancel()
			return untilContextEnds(derived, it)
		}
		f.schedule("default", 0)
		f.schedule("own", 0, delayqueue.WithTimeout(time.Second))

		f.advance(time.Second - 1)
		require.NoError(t, f.LastError())
		f.advance(1)
		assert.ErrorIs(t, f.LastError(), context.DeadlineExceeded)
		assert.Equal(t, 2, f.get("own").Attempt)

		require.True(t, f.Cancel("own"))
		f.Pause()
		f.advance(time.Hour - time.Second)
		assert.Equal(t, 2, f.get("default").Attempt, "Pause does not stop a timeout")
	})
}

func TestTimeoutShowsADeadlineOnlyOnTheSystemClock(t *testing.T) {
	onBothClocks(t, options{Timeout: time.Second}, func(t *testing.T, f *fixture) {
		contexts := make(chan context.Context, 1)
		f.outcome = func(ctx context.Context, _ item) error { contexts <- ctx; return nil }
		f.schedule("a", 0)

		ctx := <-contexts
		deadline, ok := ctx.Deadline()
		if _, mock := f.clock.(*clock.Mock); mock {
			assert.False(t, ok)
		} else {
			assert.Equal(t, time.Second, time.Until(deadline))
		}
		assert.ErrorIs(t, ctx.Err(), context.Canceled, "its timer is released with the attempt")
	})
}

func TestGoroutinesDoNotGrowWithItems(t *testing.T) {
	goroutinesInBubble := func() int {
		synctest.Wait()
		stacks := make([]byte, 1<<20)
		return strings.Count(string(stacks[:runtime.Stack(stacks, true)]), "synctest bubble")
	}
	synctest.Test(t, func(t *testing.T) {
		before := goroutinesInBubble()
		f := newFixture(t, options{Concurrency: 3}, time.Sleep)
		f.outcome = func(context.Context, item) error { time.Sleep(time.Second); return nil }
		for i := range 1000 {
			f.schedule(strconv.Itoa(i), time.Minute)
		}
		assert.Equal(t, before+1, goroutinesInBubble())
		f.advance(time.Minute)
		assert.Equal(t, before+4, goroutinesInBubble())
		require.NoError(t, f.Shutdown(t.Context()))
		assert.Equal(t, before, goroutinesInBubble())
	})
}

func TestByTopic(t *testing.T) {
	onBothClocks(t, options{Retry: retrying(2)}, func(t *testing.T, f *fixture) {
		handlers := map[string]handler{"": returning(nil), "failing": returning(errBoom), "nil": nil}
		f.outcome = delayqueue.ByTopic(handlers)
		clear(handlers)

		f.schedule("plain", 0)
		require.NoError(t, f.LastError())
		f.schedule("failing", 0, delayqueue.WithTopic("failing"))
		assert.ErrorIs(t, f.LastError(), errBoom)
		for _, topic := range []string{"nil", "unknown"} {
			f.schedule(topic, 0, delayqueue.WithTopic(topic))
			assert.ErrorIs(t, f.LastError(), delayqueue.ErrUnknownTopic)
			assert.ErrorContains(t, f.LastError(), `topic "`+topic+`"`)
			assert.Equal(t, 2, f.get(topic).Attempt)
		}
	})
}
