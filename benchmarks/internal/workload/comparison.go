package workload

import (
	"runtime"
	"time"

	"github.com/delayqueue/delayqueue/benchmarks/internal/contender"
	"github.com/delayqueue/delayqueue/benchmarks/internal/harness"
)

// fill takes a queue from empty to full and back.
func fill(r *Round) error {
	b, scheduling := fillBacklog(r, r.Items)
	defer b.queue.Close()
	b.recordTime("schedule", scheduling)
	b.weigh()
	if r.Contender.Has(contender.Cancel) {
		b.recordTime("cancel", b.cancelAll())
		r.record("held after canceling all", memoryHeld(b.base), harness.Bytes)
	}
	runtime.KeepAlive(b.pending)
	return nil
}

// replaced empties a full queue whose items no longer lie in memory in the order of their due times.
func replaced(r *Round) error {
	b, _ := fillBacklog(r, r.Items)
	defer b.queue.Close()
	scheduleAll(b.queue, shuffled(b.rng, b.pending), b.delays(r.Items))
	b.queue.Settle()
	b.recordTime("cancel after replacing all", b.cancelAll())
	return nil
}

// steady changes a full queue without changing its size.
func steady(r *Round) error {
	b, _ := fillBacklog(r, r.Items)
	defer b.queue.Close()
	b.recordTime("override", b.override(r.Items/10))
	b.recordTime("churn", b.churn(r.Items/5))
	return nil
}

// everyWrite times each kind of write on a queue of n items, which fits in the
// CPU's caches. It first replaces the items many times, as in a queue that has run for a while.
func everyWrite(r *Round, n int) error {
	ops := r.Items / 25
	b, _ := fillBacklog(r, n)
	defer b.queue.Close()
	b.churn(2 * n)
	b.churnInBatches(ops)

	churn := b.churn(ops)
	b.recordTime("churn", churn)
	b.record("allocations per churn", churn.allocations, harness.Count)
	b.recordTime("override", b.override(ops))
	if r.Contender.Has(contender.Reschedule) {
		reschedule := b.reschedule(ops)
		b.recordTime("reschedule", reschedule)
		b.record("allocations per reschedule", reschedule.allocations, harness.Count)
	}
	return nil
}

// oneItem weighs queues that hold one item each. It takes many, as the runtime
// counts memory in spans that are larger than such a queue.
func oneItem(r *Round) error {
	const n = 200
	ids, delays, queues := makeIDs(0, n), r.kind.draw(newRand(), n), make([]contender.Queue, n)
	runtime.GC()
	base := heapInUse()
	for i := range queues {
		queues[i] = r.Contender.Open(backlogConfig())
		queues[i].Schedule(ids[i], 0, delays[i])
		queues[i].Settle()
	}
	releaseMemory()
	r.record("heap with one item", max(0, heapInUse()-base)/n, harness.Bytes)
	for _, q := range queues {
		q.Close()
	}
	runtime.KeepAlive(ids)
	runtime.KeepAlive(delays)
	return nil
}

// collect times the garbage collector on a heap that holds only the full queue.
func collect(r *Round) error {
	b, _ := fillBacklog(r, r.Items)
	defer b.queue.Close()
	b.pending = nil
	runtime.GC() // frees the list of ids
	cycles := []time.Duration{timeOf(runtime.GC), timeOf(runtime.GC), timeOf(runtime.GC)}
	r.record("a full garbage collection", float64(harness.Percentile(cycles, 50)), harness.Nanoseconds)
	return nil
}
