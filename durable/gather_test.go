package durable_test

import (
	"context"
	"fmt"
	"runtime"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/delayqueue/delayqueue/internal/tests/queuetest"
)

// onOneThread is inWorld where a goroutine that has woken runs on until it waits,
// so that what shares a call does not depend on the machine.
func onOneThread(t *testing.T, test func(*world)) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1))
	inBubble(t, test)
}

func TestGatheredBatchesAreFull(t *testing.T) {
	onOneThread(t, func(w *world) {
		const callers, rounds = 50, 40
		w.server.gathersWrites = true
		p := w.process(options{})
		p.link.route(slow(time.Second))
		var group sync.WaitGroup
		for i := range callers {
			group.Go(func() {
				for range rounds {
					assert.NoError(w, p.Schedule(w.ctx, fmt.Sprint(i), "", 0))
				}
			})
		}
		group.Wait()
		assert.Less(w, w.elapsed(), rounds*time.Second*3/2, "two groups that take turns need twice the batches")
	})
}

func TestGatheringWaitsForNoCallerThatLeaves(t *testing.T) {
	inWorld(t, func(w *world) {
		w.server.gathersWrites = true
		p := w.process(options{})
		p.link.route(slow(time.Second))
		for range 100 {
			// The second batch takes the next second. Callers leave in it, and just as it ends.
			var group sync.WaitGroup
			for _, patience := range []time.Duration{time.Hour, 1500 * time.Millisecond, 2 * time.Second, time.Hour} {
				ctx, cancel := context.WithTimeout(w.ctx, patience)
				group.Go(func() {
					defer cancel()
					if err := p.Schedule(ctx, "a", "", 0); patience == time.Hour {
						assert.NoError(w, err)
					}
				})
				synctest.Wait()
			}
			group.Wait()
		}
		assert.Equal(w, 200*time.Second, w.elapsed())
	})
}

func TestQuickHandlersShareAnExchange(t *testing.T) {
	onOneThread(t, func(w *world) {
		const workers, rounds = 16, 40
		w.load(workers * rounds)
		p := w.process(options{Concurrency: workers})
		p.link.route(only("Exchange", slow(time.Millisecond)))
		p.run(queuetest.Succeed)
		require.NoError(w, p.WaitIdle(w.ctx))
		assert.Less(w, w.elapsed(), rounds*time.Millisecond*3/2)
	})
}
