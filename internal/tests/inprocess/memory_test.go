package inprocess_test

import (
	"context"
	"fmt"
	"runtime"
	"strconv"
	"testing"
	"testing/synctest"
	"time"
	"unsafe"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/delayqueue/delayqueue"
)

func liveHeap() int {
	var stats runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return int(stats.HeapAlloc)
}

func bytesAllocated(work func()) uint64 {
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	work()
	runtime.ReadMemStats(&after)
	return after.TotalAlloc - before.TotalAlloc
}

func newPullQueue[T any](t *testing.T) *delayqueue.PullQueue[T] {
	q, err := delayqueue.NewPull[T](nil)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, q.Close()) })
	return q
}

func TestAQueueOfOneItemIsSmall(t *testing.T) {
	queues := make([]*delayqueue.DelayQueue[int], 500)
	before := liveHeap()
	for i := range queues {
		var err error
		queues[i], err = delayqueue.New(func(context.Context, delayqueue.Item[int]) error { return nil }, nil)
		require.NoError(t, err)
		require.NoError(t, queues[i].Schedule("a", 1, time.Hour))
	}
	assert.Less(t, (liveHeap()-before)/len(queues), 4000)
	for _, q := range queues {
		require.NoError(t, q.Close())
	}
}

func TestMemoryFollowsLargeValues(t *testing.T) {
	type large [64 << 10]byte
	q, before := newPullQueue[large](t), liveHeap()
	require.NoError(t, q.Schedule("first", large{}, time.Hour))
	assert.Less(t, liveHeap()-before, 2*len(large{}))

	for i := range 400 {
		require.NoError(t, q.Schedule(strconv.Itoa(i), large{}, time.Hour))
	}
	for i := range 400 {
		if i%20 != 0 {
			q.Cancel(strconv.Itoa(i))
		}
	}
	assert.Less(t, liveHeap()-before, 10<<20, "a few linger, in 26 MB")
	q.CancelFunc(func(delayqueue.Item[large]) bool { return true })
	assert.Less(t, liveHeap()-before, 4<<20)
}

func TestTopicsWithoutItemsTakeNoMemory(t *testing.T) {
	const topics = 50_000
	q, err := delayqueue.New(returning(nil), &options{ConcurrencyPerTopic: 1})
	require.NoError(t, err)
	defer func() { require.NoError(t, q.Close()) }()

	before := liveHeap()
	q.Pause()
	for i := range topics {
		require.NoError(t, q.Schedule(strconv.Itoa(i), "", 0, delayqueue.WithTopic(strconv.Itoa(i))))
	}
	for i := range topics / 2 {
		q.Cancel(strconv.Itoa(2 * i))
	}
	q.Resume()
	require.NoError(t, q.WaitIdle(t.Context()))
	assert.Less(t, liveHeap()-before, 5<<20, "all of them would take 20 MB")
}

func TestAnIdleQueueForgetsFullAllowances(t *testing.T) {
	const topics = 100_000
	for name, goIdle := range map[string]func(*delayqueue.DelayQueue[string]){
		"an item is far ahead": func(*delayqueue.DelayQueue[string]) {},
		"Cancel":               func(q *delayqueue.DelayQueue[string]) { q.Cancel("far") },
		"Clear":                func(q *delayqueue.DelayQueue[string]) { q.Clear() },
	} {
		synctest.Test(t, func(t *testing.T) {
			q, err := delayqueue.New(returning(nil), &options{RatePerTopic: rate{Every: time.Minute, Burst: 2}})
			require.NoError(t, err)
			defer func() { require.NoError(t, q.Close()) }()

			before := liveHeap()
			require.NoError(t, q.Schedule("far", "", year))
			for i := range topics {
				require.NoError(t, q.Schedule(strconv.Itoa(i), "", 0, delayqueue.WithTopic(strconv.Itoa(i))))
			}
			synctest.Wait()
			goIdle(q)
			require.Greater(t, liveHeap()-before, 7<<20, name)
			time.Sleep(time.Minute) // on the bubble's clock
			synctest.Wait()
			assert.Less(t, liveHeap()-before, 5<<20, "%s: only the spare chunks of the tables are left", name)
		})
	}
}

func TestATopicsMemoryFollowsItsItems(t *testing.T) {
	const topics, each = 100, 2100
	q, err := delayqueue.New(returning(nil), &options{ConcurrencyPerTopic: 1})
	require.NoError(t, err)
	defer func() { require.NoError(t, q.Close()) }()

	before := liveHeap()
	for topic := range topics {
		for i := range each - topic {
			require.NoError(t, q.Schedule(strconv.Itoa(topic*each+i), "", year-time.Duration(i)*time.Hour, delayqueue.WithTopic(strconv.Itoa(topic))))
		}
		for i := 1; i < each-topic; i++ {
			q.Cancel(strconv.Itoa(topic*each + i))
		}
	}
	assert.Less(t, liveHeap()-before, 1<<20)
}

func TestCancelFuncCopiesNoSnapshot(t *testing.T) {
	const n = 20_000
	q := newPullQueue[int](t)
	for i := range n {
		require.NoError(t, q.Schedule(strconv.Itoa(i), i, time.Hour))
	}
	assert.Less(t, bytesAllocated(func() {
		assert.Equal(t, n/2, q.CancelFunc(func(it delayqueue.Item[int]) bool { return it.Value%2 == 0 }))
	}), uint64(n))
}

// reusedString returns text as some web frameworks do: in a buffer that they
// overwrite once the request has ended.
func reusedString(text string) (s string, overwrite func()) {
	buffer := []byte(text)
	return unsafe.String(&buffer[0], len(buffer)), func() { copy(buffer, "overwritten by the next request") }
}

func TestOverwrittenIDsAndTopicsOfPendingItemsHarmNoOther(t *testing.T) {
	for _, limit := range []int{0, 1} {
		onSystemClock(t, options{ConcurrencyPerTopic: limit}, func(t *testing.T, f *fixture) {
			const n, canceled = 6000, 5900
			for i := range n {
				require.NoError(t, f.Schedule(fmt.Sprint("sound ", i), "", time.Minute, delayqueue.WithTopic(fmt.Sprint("t", i%7))))
				if i%20 == 0 {
					id, overwriteID := reusedString(fmt.Sprint("id ", i))
					topic, overwriteTopic := reusedString(fmt.Sprint("t", i%9))
					require.NoError(t, f.Schedule(id, "", time.Minute, delayqueue.WithTopic(topic)))
					overwriteID()
					overwriteTopic()
				}
			}
			for i := range canceled { // which compacts the rest
				require.True(t, f.Cancel(fmt.Sprint("sound ", i)))
			}
			f.advance(time.Minute)
			assert.Equal(t, stats{Scheduled: n + n/20, Canceled: canceled, Succeeded: n + n/20 - canceled}, f.Stats())
		})
	}
}

func TestAnIDOverwrittenWhileItRunsHarmsNoOther(t *testing.T) {
	onSystemClock(t, options{Retry: retrying(2)}, func(t *testing.T, f *fixture) {
		finish := f.hold()
		retried, overwriteRetried := reusedString("retried")
		replaced, overwriteReplaced := reusedString("replaced")
		f.schedule(retried, 0)
		f.schedule(replaced, 0)
		f.schedule("replaced", time.Minute)
		overwriteRetried()
		overwriteReplaced()
		finish(errBoom)
		finish(errBoom)

		f.advance(time.Minute)
		require.Len(t, f.runs(), 4)
		finish(nil)
		finish(nil)
		assert.Equal(t, stats{Scheduled: 3, Replaced: 1, Succeeded: 2, Failed: 2, Retried: 1}, f.Stats())
		ended, cancel := context.WithCancel(t.Context())
		cancel()
		assert.NoError(t, f.Shutdown(ended), "no attempt is left behind")
	})
}

func TestASuccessorWhoseIDIsOverwrittenStillRuns(t *testing.T) {
	onSystemClock(t, options{}, func(t *testing.T, f *fixture) {
		finish := f.hold()
		f.schedule("a", 0)
		reused, overwrite := reusedString("a")
		f.schedule(reused, 0)
		overwrite()
		f.schedule("a", time.Hour)
		finish(nil)
		assert.Equal(t, []string{"a", "o"}, f.runIDs())
	})
}
