package inprocess_test

import (
	"math"
	"strconv"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/benbjohnson/clock"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/delayqueue/delayqueue"
)

func TestTimeKeepsEqualInstantsEqualOnTheRealClock(t *testing.T) {
	q, err := delayqueue.NewPull[string](nil)
	require.NoError(t, err)
	defer func() { require.NoError(t, q.Close()) }()

	at := time.Now().Add(time.Hour)
	forms := []time.Time{at, at.Round(0), at.UTC()}
	for i := range 300 {
		require.NoError(t, q.ScheduleAt(strconv.Itoa(i), "", forms[i%len(forms)]))
	}
	for i, it := range q.Pending() {
		require.Equal(t, strconv.Itoa(i), it.ID)
		require.True(t, it.DueAt.Equal(at), "%v is not %v", it.DueAt, at)
	}
}

func TestTimesLongAgoAreKeptAndOrdered(t *testing.T) {
	onBothClocks(t, options{Concurrency: 1}, func(t *testing.T, f *fixture) {
		f.Pause()
		years := []int{1900, 1, 1500, -5000}
		for _, y := range years {
			at := time.Date(y, 2, 3, 4, 5, 6, 7, time.UTC)
			require.NoError(t, f.ScheduleAt(strconv.Itoa(y), "", at))
			assert.True(t, f.get(strconv.Itoa(y)).DueAt.Equal(at), "year %d", y)
		}
		f.advance(90 * year)
		assert.EqualValues(t, int64(math.MaxInt64), f.Stats().Lag)
		f.Resume()
		assert.Equal(t, []string{"-5000", "1", "1500", "1900"}, f.runIDs())
	})
}

func TestTimeBeyondTheQueuesRangeIsNeverEarly(t *testing.T) {
	onMock(t, options{}, func(t *testing.T, f *fixture, _ *clock.Mock) {
		f.advance(250 * year)
		f.schedule("a", 100*year)
		f.advance(50 * year)
		require.NoError(t, f.ScheduleAt("b", "", time.Unix(0, 0)))
		assert.Equal(t, []string{"b"}, f.runIDs())
	})
}

// spyClock is a fake clock that shows how the queue uses it.
type spyClock struct {
	*clock.Mock
	timers, firings atomic.Int64
	beforeArming    func()
	mute            bool // its timers do nothing
}

func newSpyClock() *spyClock { return &spyClock{Mock: clock.NewMock()} }

func (c *spyClock) AfterFunc(d time.Duration, fn func()) *clock.Timer {
	c.timers.Add(1)
	if c.beforeArming != nil {
		c.beforeArming()
	}
	return c.Mock.AfterFunc(d, func() {
		if c.firings.Add(1); !c.mute {
			fn()
		}
	})
}

func onSpyClock(t *testing.T, test func(*testing.T, *fixture, *spyClock)) {
	synctest.Test(t, func(t *testing.T) {
		spy := newSpyClock()
		test(t, newFixture(t, options{Clock: spy}, spy.Add), spy)
	})
}

func TestOneTimerFiresOncePerDeadline(t *testing.T) {
	onSpyClock(t, func(t *testing.T, f *fixture, spy *spyClock) {
		for i := range 100 {
			f.schedule(strconv.Itoa(i), time.Duration(5-i%5)*time.Hour)
		}
		f.advance(24 * time.Hour)
		assert.Len(t, f.runs(), 100)
		assert.EqualValues(t, 1, spy.timers.Load())
		assert.EqualValues(t, 5, spy.firings.Load())
	})
}

func TestTimerSurvivesAJumpWhileItIsArmed(t *testing.T) {
	for _, jump := range []time.Duration{40 * time.Second, time.Minute} {
		onSpyClock(t, func(t *testing.T, f *fixture, spy *spyClock) {
			spy.beforeArming = func() { spy.Add(jump) }
			f.schedule("a", time.Minute)
			f.advance(time.Minute - jump)
			assert.Len(t, f.runs(), 1)
		})
	}
}

func TestWaitIdleReadsTheClockItself(t *testing.T) {
	onSpyClock(t, func(t *testing.T, f *fixture, spy *spyClock) {
		spy.mute = true
		f.schedule("a", time.Minute)
		f.advance(time.Minute)
		require.Empty(t, f.runs())
		require.NoError(t, f.WaitIdle(t.Context()))
		assert.EqualValues(t, 1, f.Stats().Succeeded)
	})
}

func TestItemsBehindAFullTopicCostNoWakeUp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		spy := newSpyClock()
		f := newFixture(t, options{Clock: spy, ConcurrencyPerTopic: 1}, spy.Add)
		finish := f.hold()
		f.schedule("waits", time.Second, delayqueue.WithTopic("t"))
		f.schedule("runs", 0, delayqueue.WithTopic("t"))
		f.schedule("waits too", time.Minute, delayqueue.WithTopic("t"))
		f.advance(time.Hour)
		assert.Zero(t, spy.firings.Load())

		finish(nil)
		assert.Equal(t, []string{"runs", "waits"}, f.runIDs())
	})
}
