package inprocess_test

import (
	"context"
	"runtime"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/delayqueue/delayqueue"
)

// editing returns a function for Update that stores the old item after edit.
func editing(edit func(*item)) func(item, bool, bool) (item, bool) {
	return func(old item, _, _ bool) (item, bool) {
		edit(&old)
		return old, true
	}
}

func TestUpdateChangesAPendingItemInPlace(t *testing.T) {
	onBothClocks(t, options{MaxPending: 3}, func(t *testing.T, f *fixture) {
		for _, id := range []string{"a", "b", "c"} {
			f.schedule(id, time.Minute)
		}
		want := item{ID: "a", Value: "new", DueAt: f.get("a").DueAt, Topic: "t", Priority: delayqueue.PriorityLow, Timeout: time.Second, Attempt: 3}
		require.NoError(t, f.Update("a", editing(func(it *item) { *it = want; it.ID, it.DueAt = "", it.DueAt.UTC() })))
		assert.Equal(t, want, f.Pending()[0], "an equal time keeps its place")

		require.NoError(t, f.Update("c", editing(func(it *item) { it.DueAt = it.DueAt.Add(-time.Second) })))
		assert.Equal(t, stats{Pending: 3, Scheduled: 3}, f.Stats())
		f.advance(59 * time.Second)
		assert.Equal(t, []string{"c"}, f.runIDs())
	})
}

func TestUpdateOfAnAbsentIDSchedules(t *testing.T) {
	onBothClocks(t, options{MaxPending: 1, Retry: retrying(2)}, func(t *testing.T, f *fixture) {
		add := func(id string, wantRunning bool) error {
			return f.Update(id, func(old item, found, running bool) (item, bool) {
				assert.Equal(t, item{ID: id}, old)
				assert.False(t, found)
				assert.Equal(t, wantRunning, running)
				return item{DueAt: f.clock.Now().Add(time.Hour)}, true
			})
		}
		finish := f.hold()
		f.schedule("running", 0)
		require.NoError(t, add("new", false))
		require.ErrorIs(t, add("too many", false), delayqueue.ErrFull)
		require.NoError(t, add("running", true))

		finish(errBoom)
		assert.Equal(t, 1, f.get("running").Attempt, "the successor, not a retry")
		assert.Equal(t, stats{Pending: 2, Scheduled: 3, Replaced: 1, Failed: 1}, f.Stats())
		f.advance(time.Hour)
		assert.ElementsMatch(t, []string{"running", "new", "running"}, f.runIDs())
	})
}

func TestUpdateThatFailsChangesNothing(t *testing.T) {
	onBothClocks(t, options{}, func(t *testing.T, f *fixture) {
		f.schedule("a", time.Minute)
		pending, before := f.Pending(), f.Stats()
		for _, id := range []string{"a", "absent"} {
			for want, edit := range map[string]func(*item){
				`the id "other"`: func(it *item) { it.ID = "other" },
				"zero time":      func(it *item) { it.DueAt = time.Time{} },
				"100 years":      func(it *item) { it.DueAt = it.DueAt.Add(101 * year) },
				"priority":       func(it *item) { it.Priority = 2 },
				"timeout":        func(it *item) { it.Timeout = -1 },
				"Attempt":        func(it *item) { it.Attempt = -1 },
			} {
				err := f.Update(id, editing(func(it *item) { it.Value, it.DueAt = "changed", f.clock.Now(); edit(it) }))
				assert.ErrorContains(t, err, want)
			}
			assert.ErrorContains(t, f.Update(id, nil), "nil")
			assert.NoError(t, f.Update(id, func(item, bool, bool) (item, bool) { return item{ID: "ignored"}, false }))
			assert.PanicsWithValue(t, "oops", func() { _ = f.Update(id, editing(func(*item) { panic("oops") })) })
		}
		notCalled := editing(func(*item) { t.Error("the function was called") })
		assert.ErrorIs(t, f.Update("", notCalled), delayqueue.ErrInvalidID)
		require.NoError(t, f.Close())
		assert.ErrorIs(t, f.Update("a", notCalled), delayqueue.ErrClosed)

		assert.Equal(t, pending, f.Pending())
		assert.Equal(t, before, f.Stats())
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
