package contract

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/delayqueue/delayqueue"
	"github.com/delayqueue/delayqueue/internal/tests/queuetest"
	"github.com/delayqueue/delayqueue/internal/tests/seeded"
)

var processTests = []durableTest{
	aPauseHoldsForEveryProcess,
	runningListsTheAttemptsOfEveryProcess,
	busyConsumersKeepTheBooksAndLeaveNothingBehind,
}

func aPauseHoldsForEveryProcess(t *testing.T, newStore storeMaker) {
	w, s := newWorld(t, newStore), queuetest.NewStage(t)
	pauser, consumer, q := w.queue(options{}), w.queue(options{}), w.queue(options{})
	require.NoError(t, pauser.Pause(w.ctx))
	require.NoError(t, pauser.Close())
	assert.True(t, queuetest.Must(q.Paused(w.ctx))(t))

	w.run(consumer, s.Handle)
	require.NoError(t, q.Schedule(w.ctx, "a", "", 0))
	w.waitIdle(consumer)
	assert.Equal(t, 1, w.stats(q).Pending)
	require.NoError(t, q.Resume(w.ctx))
	assert.False(t, queuetest.Must(consumer.Paused(w.ctx))(t))
	s.Expect("a")
}

func runningListsTheAttemptsOfEveryProcess(t *testing.T, newStore storeMaker) {
	w, s := newWorld(t, newStore), queuetest.NewStage(t)
	q := w.queue(options{})
	for _, id := range []string{"z", "a"} {
		w.run(w.queue(options{Concurrency: 1}), s.Handle)
		require.NoError(t, q.Schedule(w.ctx, id, "", 0))
		s.Expect(id)
	}
	assert.Equal(t, []string{"z", "a"}, queuetest.IDs(itemsOf(queuetest.Must(q.Running(w.ctx))(t))))
}

func busyConsumersKeepTheBooksAndLeaveNothingBehind(t *testing.T, newStore storeMaker) {
	w := newWorld(t, newStore)
	q, seed := w.queue(options{}), seeded.Rand(t).Uint64()
	var active sync.Map
	var succeeded, dead atomic.Uint64
	exclusive := func(id string) {
		_, overlaps := active.LoadOrStore(id, true)
		assert.False(t, overlaps, "two runs of %s", id)
		assert.NoError(t, errorOf(q.Len(w.ctx))) // takes a while
		active.Delete(id)
	}
	var stops []func()
	for range 3 {
		consumer := w.queue(options{
			Concurrency: 4, Lease: time.Hour, Timeout: time.Hour, Retry: queuetest.RetryAtOnce(2),
			OnError: func(it item, _ error) { exclusive(it.ID) },
			OnDead:  func(item, error) { dead.Add(1) },
		})
		stops = append(stops, w.run(consumer, func(_ context.Context, it item) error {
			if exclusive(it.ID); len(it.Value) >= it.Attempt {
				return queuetest.ErrFailed
			}
			succeeded.Add(1)
			return nil
		}))
	}

	var producers sync.WaitGroup
	for p := range uint64(8) {
		producers.Go(func() {
			random := rand.New(rand.NewPCG(seed, p))
			for range 250 {
				var err error
				switch id, choice := fmt.Sprint(random.IntN(20)), random.IntN(100); {
				case choice < 75:
					err = q.Schedule(w.ctx, id, "xx"[:random.IntN(3)], 0, delayqueue.WithPriority(delayqueue.Priority(choice%3-1)))
				case choice < 85:
					err = q.Reschedule(w.ctx, id, time.Millisecond)
				case choice < 99:
					_, err = q.Cancel(w.ctx, id)
				default:
					_, err = q.Clear(w.ctx)
				}
				assert.True(t, err == nil || errors.Is(err, delayqueue.ErrNotFound), "%v", err)
				s, err := q.Stats(w.ctx)
				assert.NoError(t, err)
				assert.Equal(t, s.Scheduled, uint64(s.Pending+s.Running)+s.Succeeded+s.Replaced+s.Canceled+s.Dead)
			}
		})
	}
	producers.Wait()

	w.await("the queue is empty", func() bool { s := w.stats(q); return s.Pending+s.Running == 0 })
	for _, stop := range stops {
		stop() // which waits for the last hooks
	}
	stats := w.stats(q)
	assert.Equal(t, succeeded.Load(), stats.Succeeded)
	assert.Equal(t, dead.Load(), stats.Dead)
	assert.Len(t, w.dead(q), int(stats.Dead))
	w.assertNothingIsLeftBehind(q)
}
