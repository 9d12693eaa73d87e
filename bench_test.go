package delayqueue_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"runtime"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/delayqueue/delayqueue"
	"github.com/delayqueue/delayqueue/repeat"
)

const benchItems = 1_000_000

// benchIDs has twice as many ids as a queue holds, for churn.
var benchIDs = sync.OnceValue(func() []string {
	ids := make([]string, 2*benchItems)
	for i := range ids {
		ids[i] = "order:" + strconv.Itoa(i)
	}
	return ids
})

// delays gives the delay of the i-th item.
type delays func(i int) time.Duration

func fixedDelay(int) time.Duration  { return 30 * time.Minute }
func randomDelay(int) time.Duration { return 30*time.Minute + rand.N(time.Hour) }

func withEachDelay(b *testing.B, bench func(*testing.B, delays)) {
	b.Run("fixed", func(b *testing.B) { bench(b, fixedDelay) })
	b.Run("random", func(b *testing.B) { bench(b, randomDelay) })
}

type benchQueue struct {
	*delayqueue.DelayQueue[int64]
	b   *testing.B
	ids []string
}

func newBenchQueue(b *testing.B) benchQueue {
	q, err := delayqueue.New(func(context.Context, delayqueue.Item[int64]) error { return nil }, nil)
	require.NoError(b, err)
	b.Cleanup(func() { require.NoError(b, q.Close()) })
	b.ReportAllocs()
	return benchQueue{q, b, benchIDs()}
}

func (q benchQueue) schedule(i int, delay time.Duration, opts ...delayqueue.ItemOption) {
	if err := q.Schedule(q.ids[i], int64(i), delay, opts...); err != nil {
		q.b.Fatal(err)
	}
}

func (q benchQueue) cancel(i int) {
	if !q.Cancel(q.ids[i]) {
		q.b.Fatalf("%s was not pending", q.ids[i])
	}
}

func (q benchQueue) fill(n int, delay delays) {
	for i := range n {
		q.schedule(i, delay(i))
	}
}

// inRounds splits b.N operations into rounds of up to benchItems, each after an
// untimed setup on an empty queue.
func (q benchQueue) inRounds(setup, round func(n int)) {
	q.b.ResetTimer()
	for left := q.b.N; left > 0; left -= benchItems {
		q.b.StopTimer()
		q.Clear()
		setup(min(left, benchItems))
		runtime.GC()
		q.b.StartTimer()
		round(min(left, benchItems))
	}
}

// BenchmarkSchedule fills an empty queue, so its bytes include all growth.
func BenchmarkSchedule(b *testing.B) {
	bench := func(b *testing.B, delay delays) {
		q := newBenchQueue(b)
		q.inRounds(func(int) {}, func(n int) { q.fill(n, delay) })
	}
	withEachDelay(b, bench)
	b.Run("descending", func(b *testing.B) {
		bench(b, func(i int) time.Duration { return time.Hour - time.Duration(i)*time.Millisecond })
	})
	b.Run("two-delays", func(b *testing.B) {
		bench(b, func(i int) time.Duration { return time.Duration(1+i%2) * time.Hour })
	})
}

func BenchmarkOverride(b *testing.B) {
	withEachDelay(b, func(b *testing.B, delay delays) {
		q := newBenchQueue(b)
		q.fill(benchItems, delay)
		for b.Loop() {
			i := rand.N(benchItems)
			q.schedule(i, delay(i))
		}
	})
}

func BenchmarkCancel(b *testing.B) {
	withEachDelay(b, func(b *testing.B, delay delays) {
		q, shuffled := newBenchQueue(b), rand.Perm(benchItems)
		q.inRounds(func(int) { q.fill(benchItems, delay) }, func(n int) {
			for _, i := range shuffled[:n] {
				q.cancel(i)
			}
		})
	})
}

// BenchmarkChurn schedules one id and cancels a random other, at a steady size.
func BenchmarkChurn(b *testing.B) {
	for _, size := range []int{10_000, benchItems} {
		b.Run(fmt.Sprint(size), func(b *testing.B) {
			withEachDelay(b, func(b *testing.B, delay delays) {
				q := newBenchQueue(b)
				q.fill(size, delay)
				pending, absent := rand.Perm(size), size
				for b.Loop() {
					victim := &pending[rand.N(size)]
					q.schedule(absent, delay(absent))
					q.cancel(*victim)
					*victim, absent = absent, *victim
				}
			})
		})
	}
}

func BenchmarkScheduleCancelWithOptions(b *testing.B) {
	q := newBenchQueue(b)
	q.fill(1000, fixedDelay)
	for b.Loop() {
		q.schedule(1000, time.Hour, delayqueue.WithTopic("close"), delayqueue.WithTimeout(time.Second),
			delayqueue.WithPriority(delayqueue.PriorityHigh), delayqueue.IfAbsent())
		q.cancel(1000)
	}
}

// overdueItems returns n items that fell due in the order that delay gives.
func overdueItems(n int, delay delays) []delayqueue.Item[int64] {
	items, start := make([]delayqueue.Item[int64], n), time.Now().Add(-2*time.Hour)
	for i := range items {
		items[i] = delayqueue.Item[int64]{ID: benchIDs()[i], Value: int64(i), DueAt: start.Add(delay(i))}
	}
	return items
}

// BenchmarkDeliver drains a queue whose items are all due.
func BenchmarkDeliver(b *testing.B) {
	withEachDelay(b, func(b *testing.B, delay delays) {
		q := newBenchQueue(b)
		q.inRounds(func(n int) {
			q.Pause()
			require.NoError(b, q.Restore(overdueItems(n, delay)))
		}, func(int) {
			q.Resume()
			require.NoError(b, q.WaitIdle(b.Context()))
		})
		require.EqualValues(b, b.N, q.Stats().Succeeded)
	})
}

// BenchmarkClaimBehindFullTopic shows that a claim costs the same however many
// due items wait behind a topic that is at its limit.
func BenchmarkClaimBehindFullTopic(b *testing.B) {
	for _, waiting := range []int{0, benchItems} {
		b.Run(fmt.Sprint(waiting), func(b *testing.B) { benchClaims(b, 10, waiting) })
	}
}

// BenchmarkClaimAmongTopics shows how a claim's cost grows with the number of
// topics that have a due item.
func BenchmarkClaimAmongTopics(b *testing.B) {
	for _, topics := range []int{10, 1000, 100_000} {
		b.Run(fmt.Sprint(topics), func(b *testing.B) { benchClaims(b, topics, 0) })
	}
}

// benchClaims has one worker stuck in a full topic. The other goes round the
// remaining topics, whose items each schedule themselves again. So an operation
// is one claim and one Schedule.
func benchClaims(b *testing.B, topics, waiting int) {
	var q *delayqueue.DelayQueue[int64]
	left, stuck, done := b.N, make(chan struct{}), make(chan struct{})
	q, err := delayqueue.New(func(ctx context.Context, item delayqueue.Item[int64]) error {
		if item.Topic == "full" {
			close(stuck)
		} else if left--; left > 0 {
			return q.Schedule(item.ID, 0, 0, delayqueue.WithTopic(item.Topic))
		} else {
			close(done)
		}
		<-ctx.Done()
		return nil
	}, &delayqueue.Options[int64]{Concurrency: 2, ConcurrencyPerTopic: 1})
	require.NoError(b, err)
	b.Cleanup(func() { require.NoError(b, q.Close()) })

	require.NoError(b, q.Restore(overdueItems(1+waiting, fixedDelay), delayqueue.WithTopic("full")))
	<-stuck
	q.Pause()
	for _, id := range benchIDs()[1+waiting:][:topics] {
		require.NoError(b, q.Schedule(id, 0, 0, delayqueue.WithTopic(id)))
	}
	runtime.GC()
	b.ReportAllocs()
	b.ResetTimer()
	q.Resume()
	<-done
	b.StopTimer()
	require.Equal(b, waiting+topics-1, q.Len())
}

// BenchmarkLimitsPerTopic drains 10 due items of each of 10,000 topics. It reports the time under
// each limit as a multiple of the time without one. The rate lets all ten start. The figure
// behind-held is what 100,000 earlier items of a topic without allowance multiply the rate's time by.
func BenchmarkLimitsPerTopic(b *testing.B) {
	const topics, each, held = 10_000, 10, 100_000
	items := overdueItems(held+each+topics*each, fixedDelay)
	for i := range items {
		items[i].Topic = "held"
		if i >= held+each {
			items[i].Topic = benchIDs()[i%topics]
		}
	}
	drain := func(opts delayqueue.Options[int64], waiting int) float64 {
		q, err := delayqueue.New(func(context.Context, delayqueue.Item[int64]) error { return nil }, &opts)
		require.NoError(b, err)
		defer func() { require.NoError(b, q.Close()) }()
		require.NoError(b, q.Restore(items[:each+waiting]))
		require.NoError(b, q.WaitIdle(b.Context()))
		q.Pause()
		require.NoError(b, q.Restore(items[held+each:]))
		runtime.GC()

		start := time.Now()
		q.Resume()
		require.NoError(b, q.WaitIdle(b.Context()))
		took := time.Since(start)
		require.Equal(b, waiting, q.Len())
		return float64(took)
	}

	rate := delayqueue.Rate{Every: time.Hour, Burst: each}
	var free, byConcurrency, byRate, byBoth, behindHeld float64
	for b.Loop() {
		free += drain(delayqueue.Options[int64]{}, 0)
		byConcurrency += drain(delayqueue.Options[int64]{ConcurrencyPerTopic: 1}, 0)
		byRate += drain(delayqueue.Options[int64]{RatePerTopic: rate}, 0)
		byBoth += drain(delayqueue.Options[int64]{ConcurrencyPerTopic: 1, RatePerTopic: rate}, 0)
		behindHeld += drain(delayqueue.Options[int64]{RatePerTopic: rate}, held)
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(free/float64(b.N*topics*each), "ns/free-item")
	b.ReportMetric(byConcurrency/free, "concurrency/free")
	b.ReportMetric(byRate/free, "rate/free")
	b.ReportMetric(byBoth/free, "both/free")
	b.ReportMetric(behindHeld/byRate, "behind-held/rate")
}

// BenchmarkRestore is per item, to compare with BenchmarkSchedule.
func BenchmarkRestore(b *testing.B) {
	withEachDelay(b, func(b *testing.B, delay delays) {
		q, items := newBenchQueue(b), overdueItems(min(b.N, benchItems), delay)
		q.Pause()
		q.inRounds(func(int) {}, func(n int) { require.NoError(b, q.Restore(items[:n])) })
	})
}

// BenchmarkRun compares single items with monthly series, each of which has its own anchor.
func BenchmarkRun(b *testing.B) {
	for _, kind := range []string{"single", "series"} {
		b.Run(kind, func(b *testing.B) {
			q, bytes := newBenchQueue(b), 0.0
			q.inRounds(func(n int) {
				items := overdueItems(n, fixedDelay)
				for i := 0; i < n && kind == "series"; i++ {
					items[i].Repeat, _ = repeat.Monthly(items[i].DueAt, time.UTC) // both are valid
				}
				q.Pause()
				before := heapBytes()
				require.NoError(b, q.Restore(items))
				bytes = (heapBytes() - before) / float64(n)
				runtime.KeepAlive(items)
			}, func(int) {
				q.Resume()
				require.NoError(b, q.WaitIdle(b.Context()))
			})
			require.EqualValues(b, b.N, q.Stats().Succeeded)
			b.ReportMetric(bytes, "B/item")
		})
	}
}

func heapBytes() float64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return float64(stats.HeapAlloc)
}
