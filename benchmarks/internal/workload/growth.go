package workload

import (
	"runtime/debug"
	"time"

	"github.com/delayqueue/delayqueue/benchmarks/internal/contender"
	"github.com/delayqueue/delayqueue/benchmarks/internal/harness"
)

// scale takes one queue through every phase, as a large one is slow to fill.
func scale(r *Round, n int) error {
	b, scheduling := fillBacklog(r, n)
	defer b.queue.Close()
	b.recordTime("schedule", scheduling)
	b.weigh()
	b.recordTime("override", b.override(n/4))
	b.recordTime("churn", b.churn(n/4))
	b.recordTime("cancel", b.cancelAll())
	return nil
}

// pass cuts a series of calls into 1000 parts, and holds the longest call of each.
type pass [1000]time.Duration

// stalls fills and empties two large queues in turn, and times every call.
func stalls(r *Round) error {
	n, rng := growthFactor*r.Items, newRand()
	ids, delays := makeIDs(0, n), r.kind.draw(rng, n)
	cancelOrder := shuffled(rng, ids)
	defer debug.SetGCPercent(debug.SetGCPercent(-1))
	var schedules, cancels [2]pass
	for i := range schedules {
		debug.FreeOSMemory() // both queues pay for their page faults
		q := contender.OpenDelayQueue(backlogConfig())
		schedules[i] = timeCalls(n, func(i int) { q.Schedule(ids[i], int64(i), delays[i]) })
		cancels[i] = timeCalls(n, func(i int) { q.Cancel(cancelOrder[i]) })
		q.Close()
	}
	r.record("longest recurring stall of a schedule", longestRecurring(schedules), harness.Nanoseconds)
	r.record("longest recurring stall of a cancel", longestRecurring(cancels), harness.Nanoseconds)
	return nil
}

func timeCalls(n int, call func(i int)) (longest pass) {
	start := time.Now()
	var before time.Duration
	for part := range longest {
		for i := part * n / len(longest); i < (part+1)*n/len(longest); i++ {
			call(i)
			after := time.Since(start)
			longest[part] = max(longest[part], after-before)
			before = after
		}
	}
	return longest
}

// longestRecurring returns the longest stall that comes in the same part of both
// passes. The queue's own stalls do that, and the machine's noise seldom does. It compares
// parts and not single calls, because another hash seed makes a queue grow at other calls.
func longestRecurring(passes [2]pass) float64 {
	var longest time.Duration
	for part := range passes[0] {
		longest = max(longest, min(passes[0][part], passes[1][part]))
	}
	return float64(longest)
}
