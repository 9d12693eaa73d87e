package inprocess_test

import (
	"context"
	"log/slog"
	"regexp"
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
	"github.com/delayqueue/delayqueue/repeat"
)

func TestByDefaultAnHoursOutageLosesNothing(t *testing.T) {
	const n = 15_000
	queuetest.CaptureDefaultLog(t)
	onMock(t, options{}, func(t *testing.T, f *fixture, mock *clock.Mock) {
		outageEnds := mock.Now().Add(time.Hour)
		f.outcome = func(context.Context, item) error {
			if mock.Now().Before(outageEnds) {
				return errBoom
			}
			return nil
		}
		require.NoError(t, f.Restore(queuetest.Numbered(n, mock.Now())))
		for range 2 * 6 {
			require.NoError(t, f.WaitIdle(t.Context()))
			mock.Add(10 * time.Minute) // Advance would stop at each of the jittered times
		}
		assert.EqualValues(t, n, f.Stats().Succeeded)
		assert.ErrorIs(t, f.LastError(), errBoom)
	})
}

func TestByDefaultAnItemGetsTwentyAttemptsInAboutSevenHours(t *testing.T) {
	queuetest.CaptureDefaultLog(t)
	onSystemClock(t, options{}, func(t *testing.T, f *fixture) {
		f.outcome = returning(errBoom)
		f.schedule("a", 0)
		f.advance(6 * time.Hour)
		assert.Empty(t, f.deadIDs())
		f.advance(3 * time.Hour)
		assert.Equal(t, stats{Scheduled: 1, Dead: 1, Failed: 20, Retried: 19}, f.Stats())
	})
}

// loggingTo returns opts with a logger that writes to the result.
func loggingTo(opts options) (options, *queuetest.Log) {
	log := new(queuetest.Log)
	opts.Logger = slog.New(slog.NewTextHandler(log, nil))
	return opts, log
}

func TestDefaultOnErrorLogsOnceASecondAndCountsEveryFailure(t *testing.T) {
	opts, log := loggingTo(options{Concurrency: 1, Retry: retrying(2)})
	counts := func() []string { return regexp.MustCompile(`failures=\d+ id=\w+`).FindAllString(log.String(), -1) }
	onSystemClock(t, opts, func(t *testing.T, f *fixture) {
		f.outcome = func(_ context.Context, it item) error {
			if it.ID == "50" {
				panic("a bug")
			}
			return errBoom
		}
		for i := range 100 {
			require.NoError(t, f.Schedule(strconv.Itoa(i), "secret", 0))
		}
		f.advance(time.Second - 1)
		assert.Equal(t, []string{"failures=1 id=0"}, counts())
		f.advance(1)
		assert.Equal(t, []string{"failures=1 id=0", "failures=99 id=50"}, counts())
		assert.Regexp(t, `level=WARN .* error="delayqueue: panic: a bug" stack=".*CountsEveryFailure`, log.String())

		f.advance(time.Second)
		f.schedule("after", 0)
		f.schedule("last", 0)
		require.NoError(t, f.Close())
		assert.Equal(t, []string{"failures=1 id=after", "failures=1 id=last"}, counts()[2:])
		assert.NotContains(t, log.String(), "secret")
	})
}

func TestOnlyUnhandledRetriesAreLoggedAsWarnings(t *testing.T) {
	for name, c := range map[string]struct {
		onError func(item, error)
		result  error
	}{
		"OnError is set": {func(item, error) {}, errBoom},
		"a snooze":       {nil, delayqueue.Snooze(time.Hour)},
		"a death":        {nil, delayqueue.Permanent(errBoom)},
	} {
		opts, log := loggingTo(options{OnError: c.onError})
		onSystemClock(t, opts, func(_ *testing.T, f *fixture) {
			f.outcome = returning(c.result)
			f.schedule("a", 0)
		})
		assert.Empty(t, log.String(), name)
	}
}

func TestStalledWorkersAreLoggedOnceWhileItemsAreDue(t *testing.T) {
	opts, log := loggingTo(options{Concurrency: 2})
	onBothClocks(t, opts, func(t *testing.T, f *fixture) {
		before, finish := len(log.String()), f.hold()
		warnings := func() int { return strings.Count(log.String()[before:], "level=WARN") }
		f.schedule("oldest", 0)
		f.advance(time.Hour)
		f.schedule("second", 0)
		f.schedule("waits", 0)
		f.advance(time.Minute - 1)
		assert.Zero(t, warnings())
		f.advance(1)
		assert.Contains(t, log.String()[before:], "id=oldest running_for=1h1m0s")
		f.advance(time.Hour)
		assert.Equal(t, 1, warnings())

		finish(nil)
		f.advance(time.Hour)
		assert.Equal(t, 1, warnings(), "nothing is due")
		f.Pause()
		f.schedule("waits too", 0)
		assert.Equal(t, 1, warnings(), "the queue is paused")
		f.Resume()
		f.advance(0)
		assert.Equal(t, 2, warnings())
	})
}

func TestAStallIsLoggedAlsoIfTheDueItemsWaitForTheirTopic(t *testing.T) {
	opts, log := loggingTo(options{Concurrency: 1, ConcurrencyPerTopic: 1})
	onSystemClock(t, opts, func(t *testing.T, f *fixture) {
		f.hold()
		f.schedule("hangs", 0, delayqueue.WithTopic("t"))
		f.schedule("waits", time.Hour, delayqueue.WithTopic("t"))
		f.advance(time.Hour)
		assert.Contains(t, log.String(), "id=hangs running_for=1h0m0s")
	})
}

// blockedLog is a log whose lines wait until it is closed.
type blockedLog struct {
	slog.Handler
	closed chan struct{}
}

func (l blockedLog) Handle(context.Context, slog.Record) error { <-l.closed; return nil }

func TestABlockedLogHoldsUpNeitherTheTimerNorClose(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		log := blockedLog{slog.Default().Handler(), make(chan struct{})}
		defer close(log.closed)
		f := newFixture(t, options{Concurrency: 2, Retry: retrying(2), Logger: slog.New(log)}, time.Sleep)
		finish := f.hold()
		for _, id := range []string{"a", "b", "behind the stall"} {
			f.schedule(id, 0)
		}
		f.schedule("later", 2*time.Minute)
		f.advance(time.Minute)
		finish(nil)
		finish(nil)
		f.advance(time.Minute)
		assert.Contains(t, f.runIDs(), "later")

		finish(errBoom) // whose line blocks its worker
		finish(errBoom) // whose line waits for the next second
		require.NoError(t, f.Close())
	})
}

func TestSkippedTimesAreLoggedOnceAMinute(t *testing.T) {
	opts, log := loggingTo(options{})
	onSystemClock(t, opts, func(t *testing.T, f *fixture) {
		f.outcome = func(context.Context, item) error { time.Sleep(25 * time.Second); return nil }
		require.NoError(t, f.Repeat("slow", "", repeat.Every(10*time.Second)))
		time.Sleep(2 * time.Minute) // the runs end after 35, 65 and 95 seconds
		synctest.Wait()
		assert.Regexp(t, `^.*skips.*id=slow.*runs=1\n.*skips.*runs=2\n$`, log.String())
		f.Cancel("slow")
		require.NoError(t, f.WaitIdle(t.Context()))
	})
}
