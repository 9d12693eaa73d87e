package workload

import (
	"math/rand/v2"
	"runtime"
	"slices"
	"time"

	"github.com/delayqueue/delayqueue/benchmarks/internal/contender"
	"github.com/delayqueue/delayqueue/benchmarks/internal/harness"
)

// backlogConfig is for a queue whose items are never meant to fall due.
func backlogConfig() contender.Config {
	return contender.Config{
		Precision: time.Second,
		Deliver:   func(int64) { panic("an item was delivered long before it was due") },
	}
}

// backlog takes a queue of far-off items through phases. Each phase makes its input
// and collects the garbage before its clock starts.
type backlog struct {
	round   *Round
	queue   contender.Queue
	rng     *rand.Rand
	pending []string
	spare   []string // ids for churn to add; made on first use
	base    float64  // live memory before the queue, with the pending ids
}

// cost is the mean for one operation of a phase.
type cost struct{ nanoseconds, allocations float64 }

// fillBacklog opens a queue and schedules n items.
func fillBacklog(r *Round, n int) (*backlog, cost) {
	b := &backlog{round: r, rng: newRand(), pending: makeIDs(0, n)}
	b.base = liveMemory()
	delays := b.delays(n)
	b.queue = r.Contender.Open(backlogConfig())
	return b, b.measure(n, func() { scheduleAll(b.queue, b.pending, delays) })
}

func (b *backlog) delays(n int) []time.Duration { return b.round.kind.draw(b.rng, n) }

// measure times work, including what the queue leaves to other goroutines.
func (b *backlog) measure(ops int, work func()) cost {
	var elapsed time.Duration
	allocations := countAllocations(func() {
		start := time.Now()
		work()
		b.queue.Settle()
		elapsed = time.Since(start)
	})
	return cost{float64(elapsed) / float64(ops), allocations / float64(ops)}
}

// record adds the size of the queue to a figure's label.
func (b *backlog) record(label string, value float64, unit harness.Unit) {
	b.round.record(label+", "+abbreviate(len(b.pending)), value, unit)
}

func (b *backlog) recordTime(label string, c cost) {
	b.record(label, c.nanoseconds, harness.Nanoseconds)
}

// weigh records the bytes per item. It must come before any churn, whose spare
// ids would count.
func (b *backlog) weigh() {
	b.record("bytes an item", max(0, liveMemory()-b.base)/float64(len(b.pending)), harness.Bytes)
}

// override schedules random pending ids again.
func (b *backlog) override(ops int) cost {
	ids, delays := picked(b.rng, b.pending, ops), b.delays(ops)
	runtime.GC()
	return b.measure(ops, func() { scheduleAll(b.queue, ids, delays) })
}

// reschedule moves random pending ids.
func (b *backlog) reschedule(ops int) cost {
	ids, delays := picked(b.rng, b.pending, ops), b.delays(ops)
	runtime.GC()
	return b.measure(ops, func() {
		for i, id := range ids {
			b.queue.Reschedule(id, delays[i])
		}
	})
}

// cancelAll empties the queue in random order.
func (b *backlog) cancelAll() cost {
	ids := shuffled(b.rng, b.pending)
	runtime.GC()
	return b.measure(len(ids), func() {
		for _, id := range ids {
			b.queue.Cancel(id)
		}
	})
}

// churn keeps the size steady while it replaces items.
func (b *backlog) churn(ops int) cost {
	plan := b.planChurn(ops)
	runtime.GC()
	return b.measure(ops, func() {
		for i, step := range plan {
			b.queue.Schedule(step.add, int64(i), step.delay)
			b.queue.Cancel(step.remove)
		}
	})
}

// churnInBatches adds up to 25 items and then removes as many, again and again. It is not timed.
func (b *backlog) churnInBatches(ops int) {
	plan := b.planChurn(ops)
	// An id must not be added again in the batch that removes it.
	for batch := range slices.Chunk(plan, min(25, len(b.spare))) {
		for i, step := range batch {
			b.queue.Schedule(step.add, int64(i), step.delay)
		}
		for _, step := range batch {
			b.queue.Cancel(step.remove)
		}
		b.queue.Settle()
	}
}

// churnStep schedules one id and cancels another.
type churnStep struct {
	add, remove string
	delay       time.Duration
}

// planChurn returns steps that each add the id that has been spare the longest, and
// remove a random pending one. It leaves the ids as they will be after the last step.
func (b *backlog) planChurn(ops int) []churnStep {
	if b.spare == nil {
		b.spare = makeIDs(len(b.pending), min(len(b.pending), ops))
	}
	plan := make([]churnStep, ops)
	for i, delay := range b.delays(ops) {
		in, out := &b.spare[i%len(b.spare)], &b.pending[b.rng.IntN(len(b.pending))]
		plan[i] = churnStep{add: *in, remove: *out, delay: delay}
		*in, *out = *out, *in
	}
	return plan
}

func scheduleAll(q contender.Queue, ids []string, delays []time.Duration) {
	for i, id := range ids {
		q.Schedule(id, int64(i), delays[i])
	}
}
