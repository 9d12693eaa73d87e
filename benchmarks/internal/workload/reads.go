package workload

import (
	"fmt"
	"runtime"
	"runtime/debug"
	"sync/atomic"
	"time"

	"github.com/delayqueue/delayqueue/benchmarks/internal/contender"
	"github.com/delayqueue/delayqueue/benchmarks/internal/harness"
)

// reads times each call that only looks at a queue of n items.
func reads(r *Round, n int) error {
	q, ids := filledDelayQueue(r.kind, n)
	defer q.Close()
	runtime.GC()
	for _, read := range []struct {
		name    string
		isRight func(i int) bool
	}{
		{"Len", func(int) bool { return q.API.Len() == n }},
		{"Stats", func(int) bool { return q.API.Stats().Pending == n }},
		{"Upcoming of 10", func(int) bool { return len(q.API.Upcoming(10)) == 10 }},
		// Ten ids stay in the CPU's caches, so only more work can make this slower.
		{"Get of the same 10 ids", func(i int) bool {
			_, found := q.API.Get(ids[i%10])
			return found
		}},
	} {
		// The time is fixed and not the count, in case a read does scan the queue.
		// The clock is read after every 100 calls.
		budget, calls, start := time.Duration(r.Items)*100*time.Nanosecond, 0, time.Now()
		for ; calls%100 != 0 || calls == 0 || time.Since(start) < budget; calls++ {
			if !read.isRight(calls) {
				return fmt.Errorf("%s gave a wrong answer with %d items pending", read.name, n)
			}
		}
		r.record(read.name+", "+abbreviate(n), float64(time.Since(start))/float64(calls), harness.Nanoseconds)
	}
	return nil
}

// snapshot calls Pending while a writer notes the longest of its own calls.
func snapshot(r *Round) error {
	q, ids := filledDelayQueue(r.kind, r.Items)
	defer q.Close()
	defer debug.SetGCPercent(debug.SetGCPercent(-1))

	var stop atomic.Bool
	writing, blocked := make(chan struct{}), make(chan time.Duration)
	go func() {
		var longest time.Duration
		close(writing)
		for !stop.Load() {
			longest = max(longest, timeOf(func() { q.Schedule(ids[0], 0, time.Hour) }))
		}
		blocked <- longest
	}()
	<-writing
	var got int
	took := timeOf(func() { got = len(q.API.Pending()) })
	stop.Store(true)
	r.record("Pending, "+abbreviate(r.Items), float64(took), harness.Nanoseconds)
	r.record("longest schedule during Pending", float64(<-blocked), harness.Nanoseconds)
	if got != r.Items {
		return fmt.Errorf("the snapshot has %d of %d items", got, r.Items)
	}
	return nil
}

func filledDelayQueue(kind delayKind, n int) (*contender.DelayQueue, []string) {
	q, ids := contender.OpenDelayQueue(backlogConfig()), makeIDs(0, n)
	scheduleAll(q, ids, kind.draw(newRand(), n))
	return q, ids
}
