package inprocess_test

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/delayqueue/delayqueue"
)

var (
	noisy = delayqueue.WithTopic("noisy")
	quiet = delayqueue.WithTopic("quiet")
)

func TestAFullTopicHoldsUpNoOther(t *testing.T) {
	onBothClocks(t, options{ConcurrencyPerTopic: 1}, func(t *testing.T, f *fixture) {
		f.hold()
		f.schedule("noisy 1", 0, noisy)
		f.schedule("noisy 2", 0, noisy, high)
		waiting := f.get("noisy 2")
		f.schedule("quiet", time.Second, quiet, low)
		f.schedule("exempt 1", 0)
		f.schedule("exempt 2", 0)
		f.advance(time.Second)

		assert.Equal(t, []string{"noisy 1", "exempt 1", "exempt 2", "quiet"}, f.runIDs())
		assert.Equal(t, []item{waiting}, f.Upcoming(5))
		assert.Equal(t, stats{Pending: 1, Running: 4, Lag: time.Second, Scheduled: 5}, f.Stats())
	})
}

func TestItemsBehindAFullTopicKeepTheirOrderAndCanBeChanged(t *testing.T) {
	onBothClocks(t, options{ConcurrencyPerTopic: 1}, func(t *testing.T, f *fixture) {
		finish := f.hold()
		for _, id := range []string{"first", "moved", "canceled", "replaced", "stays"} {
			f.schedule(id, 0, noisy)
		}
		f.schedule("urgent", 0, noisy, high)
		require.NoError(t, f.Reschedule("moved", 0))
		require.True(t, f.Cancel("canceled"))
		f.schedule("replaced", time.Hour, quiet)
		for range 4 {
			finish(nil)
		}
		assert.Equal(t, []string{"first", "urgent", "stays", "moved"}, f.runIDs())
	})
}

func TestATopicIsTakenUntilTheHooksEndEvenAcrossClear(t *testing.T) {
	opts := options{ConcurrencyPerTopic: 1, Retry: retrying(1), OnDead: func(item, error) { time.Sleep(time.Minute) }}
	onSystemClock(t, opts, func(t *testing.T, f *fixture) {
		f.outcome = func(_ context.Context, it item) error { return map[string]error{"fails": errBoom}[it.ID] }
		f.schedule("fails", 0, noisy)
		f.Clear()
		f.schedule("next", 0, noisy)
		f.advance(time.Minute - 1)
		assert.Equal(t, []string{"fails"}, f.runIDs())
		f.advance(1)
		assert.Equal(t, []string{"fails", "next"}, f.runIDs())
	})
}

func TestItemsBehindAFullTopicCostNoWakeUp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		spy := newSpyClock()
		f := newFixture(t, options{Clock: spy, ConcurrencyPerTopic: 1}, spy.Add)
		finish := f.hold()
		f.schedule("waits", time.Second, noisy)
		f.schedule("runs", 0, noisy)
		f.schedule("waits too", time.Minute, noisy)
		f.advance(time.Hour)
		assert.Zero(t, spy.firings.Load())

		finish(nil)
		assert.Equal(t, []string{"runs", "waits"}, f.runIDs())
	})
}
