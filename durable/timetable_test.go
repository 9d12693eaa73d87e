package durable_test

import (
	"context"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/delayqueue/delayqueue/internal/tests/queuetest"
)

func TestAnOutageIsProbedAboutOnceASecond(t *testing.T) {
	inWorld(t, func(w *world) {
		var calls tally
		p := w.process(options{})
		p.link.route(only("Exchange", func(c storeCall) error { calls.add(c.method); return errDown }))
		p.run(queuetest.Succeed)
		sleep(time.Minute)
		assert.InDelta(w, 60, calls.len(), 10)
	})
}

func TestAnExchangeMayTakeLongerThanAShortLease(t *testing.T) {
	inWorld(t, func(w *world) {
		var starts tally
		w.load(1)
		p := w.process(options{Lease: time.Second})
		p.link.route(only("Exchange", slow(1500*time.Millisecond)))
		p.run(workFor(0, &starts))
		sleep(10 * time.Second)
		assert.Equal(w, 1, starts.len())
	})
}

// The holder of a lease may have been stalled too, and may be about to report.
func TestACallThatStalledButDidNotFailIsAnOutageToo(t *testing.T) {
	inWorld(t, func(w *world) {
		w.load(1)
		crashed := w.process(options{})
		crashed.run(workFor(time.Hour, new(tally)))
		crashed.link.route(failWith(errDown))
		sleep(lease / 2)

		var stalled atomic.Bool
		s, p := queuetest.NewStage(w.T), w.process(options{})
		p.link.route(func(c storeCall) error {
			if !stalled.Swap(true) {
				time.Sleep(lease * 3 / 4)
			}
			return direct(c)
		})
		p.run(s.Handle)
		s.Expect("1")
		assert.Equal(w, lease/2+lease*3/4+2*time.Second, w.elapsed())
	})
}

func TestWaitIdleCoversAClaimThatHadToBeHandedBack(t *testing.T) {
	inWorld(t, func(w *world) {
		var starts tally
		var delayed atomic.Bool
		p := w.process(options{})
		p.run(workFor(0, &starts))
		p.link.route(func(c storeCall) error {
			if c.method == "Extend" {
				return errDown
			}
			if c.method == "Exchange" && !delayed.Swap(true) {
				assert.NoError(w, w.process(options{}).Schedule(context.Background(), "a", "", 0))
				return slow(lease / 2)(c)
			}
			return direct(c)
		})
		require.NoError(w, p.WaitIdle(w.ctx))
		assert.Equal(w, 1, starts.len())
	})
}

func TestEachCauseOfAnOutageIsLoggedOnce(t *testing.T) {
	inWorld(t, func(w *world) {
		calls, p := 0, w.process(options{})
		p.link.route(only("Exchange", func(storeCall) error {
			calls++
			return fmt.Errorf([]string{"port %d is closed", "server %d is read-only"}[calls%2], calls)
		}))
		p.run(queuetest.Succeed)
		sleep(time.Minute)
		assert.Equal(w, 1, strings.Count(w.log.String(), "is closed"))
		assert.Equal(w, 1, strings.Count(w.log.String(), "is read-only"))
	})
}
