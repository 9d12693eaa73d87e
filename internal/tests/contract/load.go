package contract

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/delayqueue/delayqueue"
	"github.com/delayqueue/delayqueue/internal/tests/queuetest"
	"github.com/delayqueue/delayqueue/internal/tests/seeded"
)

var loadTests = []durableTest{
	equalTimesStayInSchedulingOrderAcrossPages,
	thousandsRunAtOnce,
	concurrentWritesGetTheirOwnResults,
	randomWritesHaveTheSameEffectAsInProcess,
}

func equalTimesStayInSchedulingOrderAcrossPages(t *testing.T, newStore storeMaker) {
	w := newWorld(t, newStore)
	q := w.queue(options{Concurrency: 1})
	items := queuetest.Numbered(700, past)
	for i := range 300 {
		items[i].Priority = delayqueue.Priority(i%3 - 1)
	}
	require.NoError(t, q.Restore(w.ctx, items))
	assert.Equal(t, queuetest.IDs(items), queuetest.IDs(w.pending(q)))
	assert.Equal(t, queuetest.IDs(items[:200]), queuetest.IDs(queuetest.Must(q.Upcoming(w.ctx, 200))(t)))

	started := make(chan string, len(items))
	w.run(q, func(_ context.Context, it item) error { started <- it.ID; return nil })
	slices.SortStableFunc(items, func(a, b item) int { return int(b.Priority - a.Priority) })
	for _, it := range items {
		require.Equal(t, it.ID, queuetest.Receive(t, started))
	}
}

func thousandsRunAtOnce(t *testing.T, newStore storeMaker) {
	const n = 4500 // more than Lua can unpack, at two arguments each
	w, release := newWorld(t, newStore), make(chan struct{})
	q := w.queue(options{Concurrency: n, Lease: time.Hour})
	items := queuetest.Numbered(n, past)
	require.NoError(t, q.Restore(w.ctx, items))
	w.run(q, func(context.Context, item) error { <-release; return nil })
	w.awaitStats(q, delayqueue.Stats{Scheduled: n, Running: n})
	running := itemsOf(queuetest.Must(q.Running(w.ctx))(t))
	assert.Equal(t, slices.Sorted(slices.Values(queuetest.IDs(items))), slices.Sorted(slices.Values(queuetest.IDs(running))))
	close(release)
	w.awaitStats(q, delayqueue.Stats{Scheduled: n, Succeeded: n})
}

func concurrentWritesGetTheirOwnResults(t *testing.T, newStore storeMaker) {
	const callers, rounds = 200, 5
	w := newWorld(t, newStore)
	q := w.queue(options{})
	var group sync.WaitGroup
	for i := range callers {
		group.Go(func() {
			id, ctx := fmt.Sprint(i), w.ctx
			if i%2 == 0 {
				ctx = context.Background()
			}
			for range rounds {
				assert.ErrorIs(t, q.Reschedule(ctx, id, 0), delayqueue.ErrNotFound)
				assert.NoError(t, q.Schedule(ctx, id, "", time.Hour))
				assert.ErrorIs(t, q.Schedule(ctx, id, "", 0, delayqueue.IfAbsent()), delayqueue.ErrExists)
				canceled, err := q.Cancel(ctx, id)
				assert.True(t, canceled, "%v", err)
			}
		})
	}
	group.Wait()
	assert.Equal(t, delayqueue.Stats{Scheduled: callers * rounds, Canceled: callers * rounds}, w.stats(q))
}

func randomWritesHaveTheSameEffectAsInProcess(t *testing.T, newStore storeMaker) {
	w := newWorld(t, newStore)
	random := seeded.Rand(t)
	opts := sharedOptions{MaxPending: 25}
	local, stored := startInProcess(t, queuetest.Succeed, opts), w.start(queuetest.Succeed, opts)

	anyItem := func() item {
		return item{
			ID: fmt.Sprint(random.IntN(40)), Value: fmt.Sprint(random.Int()), Priority: delayqueue.Priority(random.IntN(3) - 1),
			DueAt: future.Add(time.Duration(random.IntN(5)) * time.Microsecond),
		}
	}
	for step := range 800 {
		it, batch := anyItem(), []item{anyItem(), anyItem(), anyItem()}
		opt := []delayqueue.ItemOption{{}, high, low, delayqueue.IfAbsent()}[random.IntN(4)]
		choice := random.IntN(100)
		apply := func(q subject) any {
			switch {
			case choice < 45:
				return q.ScheduleAt(it.ID, it.Value, it.DueAt, opt)
			case choice < 60:
				return q.Restore(batch, opt)
			case choice < 75:
				return q.RescheduleAt(it.ID, it.DueAt)
			case choice < 98:
				return q.Cancel(it.ID)
			default:
				return q.Clear()
			}
		}
		require.Equal(t, apply(local), apply(stored), "step %d", step)
		require.Equal(t, queuetest.InUTC(local.Pending()...), queuetest.InUTC(stored.Pending()...), "step %d", step)
		require.Equal(t, local.Stats(), stored.Stats(), "step %d", step)
	}
}
