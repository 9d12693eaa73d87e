package inprocess_test

import (
	"context"
	"strconv"
	"testing"
	"testing/synctest"
	"time"

	"github.com/benbjohnson/clock"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/delayqueue/delayqueue"
	"github.com/delayqueue/delayqueue/repeat"
)

var (
	inTopic     = delayqueue.WithTopic("t")
	onceAMinute = rate{Every: time.Minute}
)

// timeStarts has the handler return what outcome does. Its result lists the starts so far, each as id@time.
func (f *fixture) timeStarts(outcome handler) func() []string {
	var starts []item
	begin := f.clock.Now()
	f.outcome = func(ctx context.Context, it item) error {
		f.record(&starts, item{ID: it.ID + "@" + f.clock.Since(begin).String()})
		return outcome(ctx, it)
	}
	return func() []string { return idsOf(f.seen(&starts)) }
}

func (f *fixture) scheduleInTopic(ids ...string) {
	for _, id := range ids {
		f.schedule(id, 0, inTopic)
	}
}

func TestARateAllowsItsBurstAndThenOneStartForEachPeriod(t *testing.T) {
	onBothClocks(t, options{RatePerTopic: rate{Every: time.Minute, Burst: 2}}, func(t *testing.T, f *fixture) {
		starts := f.timeStarts(returning(nil))
		f.scheduleInTopic("a", "b", "c", "d")
		f.advance(time.Hour) // which saves up no more than the burst
		f.scheduleInTopic("e", "f", "g")
		f.advance(150 * time.Second)
		f.scheduleInTopic("h", "i")
		f.advance(time.Hour)
		assert.Equal(t, []string{
			"a@0s", "b@0s", "c@1m0s", "d@2m0s", "e@1h0m0s", "f@1h0m0s", "g@1h1m0s", "h@1h2m30s", "i@1h3m0s",
		}, starts())
	})
}

func TestRetriesSnoozesAndSeriesCountAgainstARate(t *testing.T) {
	for name, result := range map[string]error{"retry": delayqueue.RetryAfter(errBoom, 0), "snooze": delayqueue.Snooze(0), "series": nil} {
		opts, _ := loggingTo(options{RatePerTopic: onceAMinute})
		onSystemClock(t, opts, func(t *testing.T, f *fixture) {
			starts := f.timeStarts(returning(result))
			require.NoError(t, f.Repeat("a", "", repeat.Every(time.Second), inTopic))
			f.advance(3 * time.Minute)
			assert.Equal(t, []string{"a@1s", "a@1m1s", "a@2m1s"}, starts(), name)
		})
	}
}

func TestAnItemThatARateHoldsStaysPendingAndHoldsUpNoOther(t *testing.T) {
	onBothClocks(t, options{Concurrency: 1, RatePerTopic: onceAMinute}, func(t *testing.T, f *fixture) {
		starts := f.timeStarts(returning(nil))
		f.scheduleInTopic("a", "b", "c")
		before := f.get("b")
		f.advance(10 * time.Second)
		f.schedule("urgent", 0, inTopic, high)
		f.schedule("other", 0, delayqueue.WithTopic("u"))
		f.schedule("free", 0)
		f.schedule("free too", 0)
		require.NoError(t, f.WaitIdle(t.Context()))
		assert.Equal(t, before, f.get("b"))
		assert.Equal(t, []string{"b", "c", "urgent"}, idsOf(f.Upcoming(5)))
		assert.Equal(t, stats{Pending: 3, Lag: 10 * time.Second, Scheduled: 7, Succeeded: 4}, f.Stats())

		f.advance(time.Hour)
		assert.Equal(t, []string{"a@0s", "other@10s", "free@10s", "free too@10s", "urgent@1m0s", "b@2m0s", "c@3m0s"}, starts())
	})
}

func TestAnItemWaitsForBothLimitsOfItsTopic(t *testing.T) {
	onBothClocks(t, options{ConcurrencyPerTopic: 1, RatePerTopic: onceAMinute}, func(t *testing.T, f *fixture) {
		finish := f.hold()
		starts := f.timeStarts(f.outcome)
		f.scheduleInTopic("a", "b", "c")
		f.advance(5 * time.Minute)
		finish(nil)
		finish(nil)
		f.advance(time.Hour)
		assert.Equal(t, []string{"a@0s", "b@5m0s", "c@6m0s"}, starts())
	})
}

func TestRemovingItemsGivesNoAllowanceBackAndTakesNone(t *testing.T) {
	for name, remove := range map[string]func(*fixture){
		"Cancel":     func(f *fixture) { f.Cancel("b") },
		"CancelFunc": func(f *fixture) { f.CancelFunc(func(item) bool { return true }) },
		"Clear":      func(f *fixture) { f.Clear() },
	} {
		onBothClocks(t, options{RatePerTopic: onceAMinute}, func(t *testing.T, f *fixture) {
			finish := f.hold()
			starts := f.timeStarts(f.outcome)
			f.scheduleInTopic("a", "b")
			remove(f)
			finish(nil)
			f.schedule("other", 0, delayqueue.WithTopic("u"))
			finish(nil) // the queue keeps only the topic that became empty last
			f.scheduleInTopic("c")
			f.advance(time.Hour)
			assert.Equal(t, []string{"a@0s", "other@0s", "c@1m0s"}, starts(), name)
		})
	}
}

func TestARateCostsOneWakeUpForEachStart(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		spy := newSpyClock()
		f := newFixture(t, options{Clock: spy, RatePerTopic: onceAMinute}, spy.Add)
		for i := range 10 {
			f.schedule(strconv.Itoa(i), time.Duration(i)*time.Second, inTopic)
		}
		f.advance(24 * time.Hour)
		assert.Len(t, f.runs(), 10)
		assert.EqualValues(t, 1, spy.timers.Load())
		assert.EqualValues(t, 10, spy.firings.Load(), "nine starts, and then the topic is forgotten")
	})
}

func TestAdvanceStopsWhenARateAllowsAStart(t *testing.T) {
	onMock(t, options{RatePerTopic: onceAMinute}, func(t *testing.T, f *fixture, _ *clock.Mock) {
		starts := f.timeStarts(returning(nil))
		f.scheduleInTopic("a", "b", "c", "d")
		require.NoError(t, f.Advance(t.Context(), 2*time.Minute))
		assert.Equal(t, []string{"a@0s", "b@1m0s", "c@2m0s"}, starts())
	})
}

func TestAnAllowanceGrowsWhilePausedAndShutdownDoesNotWaitForIt(t *testing.T) {
	onBothClocks(t, options{Concurrency: 1, RatePerTopic: rate{Every: time.Minute, Burst: 2}}, func(t *testing.T, f *fixture) {
		starts := f.timeStarts(returning(nil))
		f.scheduleInTopic("a", "b", "c", "d", "e")
		f.Pause()
		f.advance(time.Hour)
		f.Resume()
		synctest.Wait()
		require.NoError(t, f.Shutdown(t.Context()))
		assert.Equal(t, []string{"a@0s", "b@0s", "c@1h0m0s", "d@1h0m0s"}, starts())
		assert.Equal(t, []string{"e"}, idsOf(f.Pending()))
	})
}

func TestOnlyBusyWorkersMakeAStallUnderARate(t *testing.T) {
	opts, log := loggingTo(options{Concurrency: 1, RatePerTopic: rate{Every: time.Hour}})
	onSystemClock(t, opts, func(t *testing.T, f *fixture) {
		finish := f.hold()
		f.scheduleInTopic("ends", "hangs", "waits")
		finish(nil)
		f.advance(time.Hour)
		assert.Empty(t, log.String())
		f.advance(time.Minute)
		assert.Contains(t, log.String(), "id=hangs running_for=1m0s")
	})
}

func TestTheLongestRateHoldsAtTheEndOfTheClocksRange(t *testing.T) {
	onMock(t, options{RatePerTopic: rate{Every: 50 * year, Burst: 2}}, func(t *testing.T, f *fixture, _ *clock.Mock) {
		for i := range 20 {
			f.scheduleInTopic(strconv.Itoa(i))
		}
		f.advance(250 * year)
		assert.Len(t, f.runs(), 2+5)
	})
}
