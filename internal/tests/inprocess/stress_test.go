package inprocess_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"runtime"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/delayqueue/delayqueue"
)

// These tests run in synctest bubbles. Goroutines that wake at the same tick
// race for real, but how their work overlaps is set by the bubble's clock, so a
// loaded machine reaches the same cases as an idle one.

const (
	stressTick      = time.Millisecond
	stressProducers = 6
	stressWorkers   = 4
	stressWrites    = 2000 // before the queue is stopped
)

func stressTicks(below int) time.Duration { return time.Duration(rand.IntN(below)) * stressTick }

// stressJob is an item's value, and the record of what became of the item.
type stressJob struct {
	canceled atomic.Bool  // Cancel reported true for it
	endings  atomic.Int32 // successes, deaths and takes
}

type stressItem = delayqueue.Item[*stressJob]

func stressCheckSum(t *testing.T, s delayqueue.Stats) {
	t.Helper()
	assert.Equal(t, s.Scheduled, uint64(s.Pending+s.Running)+s.Succeeded+s.Replaced+s.Canceled+s.Dead, "%+v", s)
}

// stressRig surrounds a DelayQueue and counts what it sees from outside.
type stressRig struct {
	t     *testing.T
	queue *delayqueue.DelayQueue[*stressJob]

	busy         sync.Map // the ids that are in a handler or a hook
	enoughWrites chan struct{}
	stoppedAt    atomic.Pointer[time.Time]

	writes, successors, cancels, cancelsOfRunning atomic.Uint64
	successes, failures, panics, goexits          atomic.Uint64
	onErrors, onDeads, busySamples                atomic.Uint64
}

// occupy stands for work on an id, which nothing else may be doing.
func (r *stressRig) occupy(id string) {
	_, overlaps := r.busy.LoadOrStore(id, true)
	assert.False(r.t, overlaps, "%s runs twice at once", id)
	time.Sleep(stressTicks(3))
	r.busy.Delete(id)
}

func (r *stressRig) handle(ctx context.Context, item stressItem) error {
	assert.False(r.t, time.Now().Before(item.DueAt), "%s started early", item.ID)
	if stoppedAt := r.stoppedAt.Load(); stoppedAt != nil {
		assert.False(r.t, time.Now().After(*stoppedAt), "%s started after the queue was stopped", item.ID)
	}
	r.occupy(item.ID)
	if item.Value.canceled.Load() {
		// Cancel is true only for a pending item, and only Close makes a running one pending.
		assert.ErrorIs(r.t, ctx.Err(), context.Canceled, "%s ran in spite of a true Cancel", item.ID)
	}

	outcome := rand.IntN(10)
	if outcome < 4 {
		r.successes.Add(1)
		assert.EqualValues(r.t, 1, item.Value.endings.Add(1), "%s ended twice", item.ID)
		return nil
	}
	r.failures.Add(1)
	switch outcome {
	case 4:
		r.panics.Add(1)
		panic("the handler broke")
	case 5:
		r.goexits.Add(1)
		runtime.Goexit()
	}
	return errors.New("the handler failed")
}

func (r *stressRig) onError(item stressItem, _ error) {
	r.onErrors.Add(1)
	r.occupy(item.ID)
}

func (r *stressRig) onDead(item stressItem, _ error) {
	r.onDeads.Add(1)
	assert.EqualValues(r.t, 1, item.Value.endings.Add(1), "%s ended twice", item.ID)
	r.occupy(item.ID)
}

// produce writes until the queue closes. On the ids that are its own it knows
// which job a Cancel removes; the others it shares with all producers.
func (r *stressRig) produce(producer int) {
	latest := map[string]*stressJob{}
	for {
		time.Sleep(stressTicks(4))
		id, isOwn := fmt.Sprint("shared-", rand.IntN(2)), rand.IntN(4) > 0
		if isOwn {
			id = fmt.Sprint(producer, "-", rand.IntN(3))
		}
		_, isBusy := r.busy.Load(id)
		if rand.IntN(4) == 0 {
			if r.queue.Cancel(id) {
				r.cancels.Add(1)
				if isOwn {
					latest[id].canceled.Store(true)
				}
			} else if isBusy {
				r.cancelsOfRunning.Add(1)
			}
			continue
		}

		latest[id] = new(stressJob)
		priority := delayqueue.WithPriority(delayqueue.Priority(rand.IntN(3) - 1))
		if err := r.queue.Schedule(id, latest[id], stressTicks(3), priority); err != nil {
			assert.ErrorIs(r.t, err, delayqueue.ErrClosed)
			return
		}
		if isBusy {
			r.successors.Add(1)
		}
		if r.writes.Add(1) == stressWrites {
			close(r.enoughWrites)
		}
	}
}

func (r *stressRig) pauseNowAndThen(ctx context.Context) {
	for ctx.Err() == nil {
		time.Sleep(stressTicks(30))
		r.queue.Pause()
		time.Sleep(stressTicks(4))
		r.queue.Resume()
	}
}

func (r *stressRig) sampleStats(ctx context.Context) {
	for ctx.Err() == nil {
		time.Sleep(stressTicks(2))
		stats := r.queue.Stats()
		stressCheckSum(r.t, stats)
		assert.LessOrEqual(r.t, stats.Running, stressWorkers)
		if stats.Running > 0 && stats.Pending > 0 {
			r.busySamples.Add(1)
		}
	}
}

// checkBooks compares the stopped queue's totals with the rig's own.
func (r *stressRig) checkBooks(mayIgnore uint64) {
	t, stats := r.t, r.queue.Stats()
	stressCheckSum(t, stats)
	assert.Zero(t, stats.Running)
	assert.Len(t, r.queue.Pending(), stats.Pending)
	assert.Equal(t, r.writes.Load(), stats.Scheduled)
	assert.Equal(t, r.onErrors.Load(), stats.Failed)
	assert.Equal(t, r.onDeads.Load(), stats.Dead)
	assert.GreaterOrEqual(t, stats.Canceled, r.cancels.Load())
	assert.LessOrEqual(t, stats.Succeeded, r.successes.Load())
	assert.LessOrEqual(t, stats.Failed, r.failures.Load())
	ignored := r.successes.Load() + r.failures.Load() - stats.Succeeded - stats.Failed
	assert.LessOrEqual(t, ignored, mayIgnore, "results that the queue ignored")

	for name, count := range map[string]uint64{
		"success": stats.Succeeded, "retry": stats.Retried, "death": stats.Dead, "replacement": stats.Replaced,
		"panic": r.panics.Load(), "Goexit": r.goexits.Load(), "successor of a running id": r.successors.Load(),
		"true Cancel": r.cancels.Load(), "Cancel of a running id": r.cancelsOfRunning.Load(),
		"Stats of a busy queue": r.busySamples.Load(),
	} {
		assert.Positive(t, count, "the test saw no %s", name)
	}
}

func TestStressDelayQueue(t *testing.T) {
	t.Run("Shutdown", func(t *testing.T) {
		synctest.Test(t, func(t *testing.T) { stressDelayQueue(t, false) })
	})
	t.Run("Close", func(t *testing.T) {
		synctest.Test(t, func(t *testing.T) { stressDelayQueue(t, true) })
	})
}

func stressDelayQueue(t *testing.T, interrupt bool) {
	r := &stressRig{t: t, enoughWrites: make(chan struct{})}
	var err error
	r.queue, err = delayqueue.New(r.handle, &delayqueue.Options[*stressJob]{
		Concurrency: stressWorkers,
		Retry:       delayqueue.RetryPolicy{MaxAttempts: 2, Backoff: func(int) time.Duration { return stressTicks(3) }},
		OnError:     r.onError,
		OnDead:      r.onDead,
	})
	require.NoError(t, err)

	ctx, stopBystanders := context.WithCancel(t.Context())
	var all sync.WaitGroup
	for producer := range stressProducers {
		all.Go(func() { r.produce(producer) })
	}
	all.Go(func() { r.pauseNowAndThen(ctx) })
	all.Go(func() { r.sampleStats(ctx) })

	<-r.enoughWrites
	now := time.Now()
	r.stoppedAt.Store(&now)
	var mayIgnore uint64
	if interrupt {
		mayIgnore = stressWorkers
		assert.NoError(t, r.queue.Close())
		assert.Zero(t, r.queue.Stats().Running)
	}
	// The deadline is on the bubble's clock. It ends a Shutdown that would hang.
	patience, cancel := context.WithTimeout(ctx, 1000*stressTick)
	defer cancel()
	assert.NoError(t, r.queue.Shutdown(patience))
	for id := range r.busy.Range {
		assert.Fail(t, "a handler or hook outlived Shutdown", "id %v", id)
	}
	stopBystanders()
	all.Wait()
	r.checkBooks(mayIgnore)
}

// stressPullRig surrounds a PullQueue with one taker that always waits and
// several that give up.
type stressPullRig struct {
	t     *testing.T
	queue *delayqueue.PullQueue[*stressJob]

	giveUp [3]atomic.Pointer[context.CancelFunc] // of each impatient taker's latest Take

	patientTakes, impatientTakes, givenUp, cancels atomic.Uint64
}

func (r *stressPullRig) received(item stressItem) {
	item.Value.endings.Add(1)
	// The clock moves only while every goroutine is blocked. So an item is late
	// only if the patient taker slept while it was due.
	assert.Zero(r.t, time.Since(item.DueAt), "%s was early, or its wake-up was lost", item.ID)
}

func (r *stressPullRig) takePatiently() {
	for {
		item, err := r.queue.Take(r.t.Context())
		if err != nil {
			assert.ErrorIs(r.t, err, delayqueue.ErrClosed)
			return
		}
		r.patientTakes.Add(1)
		r.received(item)
	}
}

func (r *stressPullRig) takeImpatiently(taker int) {
	for {
		ctx, cancel := context.WithTimeout(r.t.Context(), stressTicks(12))
		r.giveUp[taker].Store(&cancel)
		item, err := r.queue.Take(ctx)
		switch {
		case err == nil:
			r.impatientTakes.Add(1)
			r.received(item)
		case errors.Is(err, delayqueue.ErrClosed):
			cancel()
			return
		default:
			assert.ErrorIs(r.t, err, ctx.Err())
			r.givenUp.Add(1)
			time.Sleep(stressTick) // a Take made at once would hide a lost wake-up
		}
		cancel()
	}
}

func (r *stressPullRig) produce(producer int, jobs []stressJob) {
	for i := range jobs {
		time.Sleep(stressTicks(8))
		id := fmt.Sprint(producer, "-", i)
		assert.NoError(r.t, r.queue.Schedule(id, &jobs[i], stressTicks(2)))
		if rand.IntN(8) == 0 && r.queue.Cancel(id) {
			r.cancels.Add(1)
			jobs[i].canceled.Store(true)
		}
		// This taker may be the one that Schedule has just woken.
		if giveUp := r.giveUp[rand.IntN(len(r.giveUp))].Load(); giveUp != nil {
			(*giveUp)()
		}
	}
}

func TestStressPullQueue(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		queue, err := delayqueue.NewPull[*stressJob](nil)
		require.NoError(t, err)
		r := &stressPullRig{t: t, queue: queue}

		var takers, producers sync.WaitGroup
		takers.Go(r.takePatiently)
		for taker := range len(r.giveUp) {
			takers.Go(func() { r.takeImpatiently(taker) })
		}
		jobs := make([]stressJob, stressWrites)
		producers.Go(func() { r.produce(0, jobs[:stressWrites/2]) })
		producers.Go(func() { r.produce(1, jobs[stressWrites/2:]) })
		producers.Wait()
		time.Sleep(2 * stressTick) // past the last due time
		assert.NoError(t, queue.Close())
		takers.Wait()

		for i := range jobs {
			takes := 1
			if jobs[i].canceled.Load() {
				takes = 0
			}
			require.EqualValues(t, takes, jobs[i].endings.Load(), "how often job %d was taken", i)
		}
		cancels := r.cancels.Load()
		assert.Equal(t, delayqueue.Stats{Scheduled: stressWrites, Canceled: cancels, Succeeded: stressWrites - cancels}, queue.Stats())
		assert.Positive(t, cancels)
		assert.Positive(t, r.patientTakes.Load())
		assert.Positive(t, r.impatientTakes.Load())
		assert.Positive(t, r.givenUp.Load())
	})
}

func TestConcurrentUpdatesLoseAndDoubleNothing(t *testing.T) {
	const writers, updates, ids = 8, 3000, 3
	var delivered, deliveries, merges atomic.Int64
	q, err := delayqueue.New(func(_ context.Context, it delayqueue.Item[int64]) error {
		delivered.Add(it.Value)
		deliveries.Add(1)
		runtime.Gosched()
		return nil
	}, nil)
	require.NoError(t, err)

	var all sync.WaitGroup
	for range writers {
		all.Go(func() {
			for i := range updates {
				assert.NoError(t, q.Update(strconv.Itoa(i%ids), func(it delayqueue.Item[int64], found, _ bool) (delayqueue.Item[int64], bool) {
					if found {
						merges.Add(1)
					}
					it.Value++
					it.DueAt = time.Unix(1, 0)
					return it, true
				}))
				if i%100 == 0 {
					runtime.Gosched() // lets a worker in, even on one CPU
				}
			}
		})
	}
	all.Wait()
	require.NoError(t, q.WaitIdle(t.Context()))
	require.NoError(t, q.Close())

	assert.EqualValues(t, writers*updates, delivered.Load())
	assert.EqualValues(t, writers*updates, deliveries.Load()+merges.Load())
	assert.Greater(t, deliveries.Load(), int64(ids), "no item was delivered between the updates")
	assert.Positive(t, merges.Load())
}
