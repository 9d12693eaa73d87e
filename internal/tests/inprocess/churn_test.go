package inprocess_test

import (
	"context"
	"errors"
	"flag"
	"math/rand/v2"
	"runtime"
	"slices"
	"strconv"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/delayqueue/delayqueue"
	"github.com/delayqueue/delayqueue/internal/tests/seeded"
)

// This file checks that a busy queue leaks neither memory nor goroutines.

var realTime = flag.Duration("churn", 0, "churn this long on the real clock, not 20s in fake time")

const (
	tick          = 10 * time.Millisecond
	ordersPerTick = 100
	samples       = 10
	concurrency   = 16

	// An order is canceled when it is this many orders old, if it is still
	// there. That is how the items that are due in an hour leave.
	lifetime = 20_000

	// heapSlack allows for the ebb and flow of pending items. Ten minutes make
	// six million items, so a leak of one byte each is far beyond it.
	heapSlack = 512 << 10
)

type outcome int

const (
	succeed outcome = iota
	failOnce
	failAlways
	snoozeOnce
	timeOut
	panicking
	goexit
	outcomes
)

type job struct {
	outcome outcome
	snoozed bool
	_       [100]byte
}

func handle(ctx context.Context, item delayqueue.Item[*job]) error {
	switch job := item.Value; {
	case job.outcome == failAlways, job.outcome == failOnce && item.Attempt == 1:
		return errors.New("failed")
	case job.outcome == snoozeOnce && !job.snoozed:
		job.snoozed = true
		return delayqueue.Snooze(tick)
	case job.outcome == timeOut:
		<-ctx.Done()
		return ctx.Err()
	case job.outcome == panicking:
		panic("panicked")
	case job.outcome == goexit:
		runtime.Goexit()
	}
	return nil
}

// traffic never uses an id again once it is old, so that anything kept per id adds up.
type traffic struct {
	t      *testing.T
	q      *delayqueue.DelayQueue[*job]
	random *rand.Rand
	next   int
}

func (tr *traffic) delay() time.Duration {
	if tr.random.IntN(4) == 0 {
		return time.Hour
	}
	return time.Duration(tr.random.Int64N(int64(time.Second)))
}

func (tr *traffic) schedule(id string) {
	value := &job{}
	if tr.random.IntN(20) == 0 {
		value.outcome = outcome(tr.random.IntN(int(outcomes)))
	}
	require.NoError(tr.t, tr.q.Schedule(id, value, tr.delay(),
		delayqueue.WithTopic("topic "+id), delayqueue.WithPriority(delayqueue.Priority(tr.random.IntN(3)-1))))
}

func (tr *traffic) step() {
	tr.next++
	tr.schedule(strconv.Itoa(tr.next))
	tr.q.Cancel(strconv.Itoa(tr.next - lifetime))
	switch recent := strconv.Itoa(tr.next - tr.random.IntN(lifetime/4)); tr.random.IntN(6) {
	case 0:
		tr.schedule(recent)
	case 1:
		tr.q.Cancel(recent)
	case 2:
		if err := tr.q.Reschedule(recent, tr.delay()); err != nil {
			require.ErrorIs(tr.t, err, delayqueue.ErrNotFound)
		}
	}
}

func TestChurn(t *testing.T) {
	if *realTime > 0 {
		churn(t, *realTime)
	} else {
		synctest.Test(t, func(t *testing.T) { churn(t, 20*time.Second) })
	}
}

func churn(t *testing.T, length time.Duration) {
	goroutinesBefore := runtime.NumGoroutine()
	q, err := delayqueue.New(handle, &delayqueue.Options[*job]{
		Concurrency: concurrency,
		Timeout:     tick,
		Retry:       delayqueue.RetryPolicy{MaxAttempts: 3, Backoff: delayqueue.StepBackoff(tick)},
		OnDead:      func(delayqueue.Item[*job], error) {},
	})
	require.NoError(t, err)
	defer func() { assert.NoError(t, q.Shutdown(t.Context())) }()

	tr := &traffic{t: t, q: q, random: seeded.Rand(t), next: lifetime}
	ticker := time.NewTicker(tick)
	defer ticker.Stop()
	var heaps []int
	for sample := 1; sample <= samples; sample++ {
		for range length / samples / tick {
			<-ticker.C
			for range ordersPerTick {
				tr.step()
			}
		}
		heap, goroutines, stats := liveHeap(), runtime.NumGoroutine(), q.Stats()
		t.Logf("%6v: heap %5d KiB, %2d goroutines, %5d pending, %8d scheduled",
			length/samples*time.Duration(sample), heap>>10, goroutines, stats.Pending, stats.Scheduled)
		heaps = append(heaps, heap)
		// A worker may be on its way out while its replacement has started.
		assert.LessOrEqual(t, goroutines, goroutinesBefore+1+2*concurrency)
		assert.Equal(t, stats.Scheduled,
			uint64(stats.Pending+stats.Running)+stats.Succeeded+stats.Replaced+stats.Canceled+stats.Dead)
	}

	// The first two samples are the warm-up. Minima ignore a passing backlog.
	assert.LessOrEqual(t, slices.Min(heaps[samples-2:]), slices.Min(heaps[2:4])+heapSlack, "the heap grows")
	stats := q.Stats()
	t.Logf("%+v", stats)
	for _, total := range []uint64{stats.Succeeded, stats.Replaced, stats.Canceled, stats.Dead, stats.Retried} {
		assert.NotZero(t, total, "the traffic missed a way for an item to end: %+v", stats)
	}
}
