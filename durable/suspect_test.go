package durable_test

import (
	"context"
	"fmt"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/delayqueue/delayqueue"
	"github.com/delayqueue/delayqueue/internal/tests/queuetest"
)

func TestOnlyTheItemThatCrashesItsProcessDies(t *testing.T) {
	for _, maxLost := range []int{2, 5} {
		for _, culprit := range []string{"16", "8", "1"} {
			t.Run(fmt.Sprint(maxLost, " ", culprit), func(t *testing.T) {
				inWorld(t, func(w *world) {
					w.load(16)
					for range maxLost + 1 {
						p := w.process(options{MaxLostLeases: maxLost})
						crashed := make(chan struct{})
						p.run(func(_ context.Context, it item) error {
							if it.ID == culprit {
								p.link.route(failWith(errDown))
								close(crashed)
							}
							time.Sleep(time.Second)
							return nil
						})
						select {
						case <-crashed:
						case <-time.After(5 * lease):
						}
					}
					assert.Equal(w, delayqueue.Stats{Scheduled: 16, Succeeded: 15, Dead: 1}, w.stats())
					letter := queuetest.Collect(w.T, w.process(options{}).Dead(w.ctx))[0]
					assert.Equal(w, culprit, letter.Item.ID)
					assert.Contains(w, letter.Error, fmt.Sprint("testqueue: the item lost its lease ", maxLost, " times"))
				})
			})
		}
	}
}

// loseLeases has a consumer claim what is due and vanish.
func (w *world) loseLeases() {
	p := w.process(options{})
	p.run(workFor(time.Hour, new(tally)))
	p.link.route(failWith(errDown))
	sleep(lease)
}

func TestOtherItemsPassThoseThatWaitOnTheirLastLease(t *testing.T) {
	inWorld(t, func(w *world) {
		s := queuetest.NewStage(w.T)
		w.load(3)
		w.loseLeases()
		p := w.process(options{MaxLostLeases: 2})
		p.run(s.Handle)
		first := s.Expect("3")
		require.NoError(w, p.Schedule(w.ctx, "later", "", 0))
		s.Expect("later").End(nil)

		var calls atomic.Int64
		p.link.route(only("Exchange", func(c storeCall) error { calls.Add(1); return direct(c) }))
		sleep(time.Second)
		assert.Empty(w, s.Calls)
		assert.InDelta(w, 10, calls.Load(), 2, "it looks again soon, but does not spin")

		ended := time.Now()
		first.End(nil)
		s.Expect("2").End(queuetest.ErrFailed)
		s.Expect("1")
		assert.Zero(w, time.Since(ended))
	})
}

func TestTheNextSuspectWaitsUntilTheOutcomeOfTheLastIsStored(t *testing.T) {
	inWorld(t, func(w *world) {
		s := queuetest.NewStage(w.T)
		w.load(2)
		w.loseLeases()
		p := w.process(options{MaxLostLeases: 2})
		p.run(s.Handle)
		p.link.route(func(c storeCall) error {
			assert.False(w, len(c.request.Outcomes) > 0 && c.request.SuspectsWanted > 0)
			return direct(c)
		})
		s.Expect("2").End(nil)
		s.Expect("1")
	})
}

func TestItemsOnTheirFirstLeaseAreNoSuspects(t *testing.T) {
	inWorld(t, func(w *world) {
		w.load(3)
		w.process(options{MaxLostLeases: 1}).run(queuetest.NewStage(w.T).Handle)
		assert.Equal(w, 3, w.stats().Running)
	})
}
