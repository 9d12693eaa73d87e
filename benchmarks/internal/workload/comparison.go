package workload

import (
	"fmt"
	"runtime"
	"slices"

	"github.com/delayqueue/delayqueue/benchmarks/internal/contender"
)

const (
	heldMemory Metric = "held"
	gcTime     Metric = "gc"
)

// smallShare divides the number of items to give the size of a small queue.
const smallShare = 100

// MinItems is the fewest items with which every workload has work to do.
const MinItems = 10 * smallShare

// Comparison returns the workloads that all contenders run.
func Comparison() []Workload {
	return slices.Concat(
		forEachDelay("fill", 0, fill),
		forEachDelay("steady", contender.Override|contender.Cancel, steady),
		forEachDelay("small", contender.Cancel, smallChurn),
		forEachDelay("options", contender.ItemOptions, churnWithOptions),
		forEachDelay("gc", 0, collect),
		forEachDelay("burst", 0, burst),
		forEachDelay("lateness", 0, lateness),
	)
}

func forEachDelay(family string, features contender.Feature, run func(Env, delayKind) (Figures, error)) []Workload {
	var variants []Workload
	for _, kind := range delayKinds {
		variants = append(variants, Workload{
			Name:  variant(family, kind),
			Suits: needs(features),
			Run:   func(env Env) (Figures, error) { return run(env, kind) },
		})
	}
	return variants
}

// Row is one line of the comparison: the same figure for each contender.
type Row struct {
	Label    string
	Workload string
	Metric   Metric
	Unit     Unit
	Needs    contender.Feature // a contender that lacks them has no figure
}

// ComparisonRows returns the rows that the workloads of [Comparison] fill.
func ComparisonRows(items int) []Row {
	const both = contender.Override | contender.Cancel
	large, small := abbreviate(items), abbreviate(items/smallShare)
	var rows []Row
	for _, row := range []Row{
		{"schedule", "fill", scheduleTime, Nanoseconds, 0},
		{"override", "steady", overrideTime, Nanoseconds, both},
		{"cancel", "fill", cancelTime, Nanoseconds, contender.Cancel},
		{"churn at " + large, "steady", churnTime, Nanoseconds, both},
		{"churn at " + small, "small", churnTime, Nanoseconds, contender.Cancel},
		{fmt.Sprintf("churn from %d goroutines", parallelWriters), "steady", parallelTime, Nanoseconds, both},
		{"bytes per item", "fill", bytesPerItem, Bytes, 0},
		{"held after canceling all", "fill", heldMemory, Bytes, contender.Cancel},
		{"allocs per churn at " + large, "steady", churnAllocs, Count, both},
		{"allocs per churn at " + small, "small", churnAllocs, Count, contender.Cancel},
		{"allocs with options at " + small, "options", churnAllocs, Count, contender.ItemOptions},
		{"burst of " + large + " within 100 ms", "burst", burstTime, Nanoseconds, 0},
		{"extra memory in the burst", "burst", burstMemory, Bytes, 0},
		{"held after delivering all", "burst", heldMemory, Bytes, 0},
		{"full GC cycle", "gc", gcTime, Nanoseconds, 0},
		{"p99 lateness at 10k a second", "lateness", p99Lateness, Nanoseconds, 0},
		{"early deliveries of " + small, "lateness", earlyCount, Count, 0},
	} {
		for _, kind := range delayKinds {
			rows = append(rows, Row{row.Label + ", " + string(kind), variant(row.Workload, kind), row.Metric, row.Unit, row.Needs})
		}
	}
	return rows
}

func variant(family string, kind delayKind) string { return family + "/" + string(kind) }

// fill takes a queue from empty to full and back.
func fill(env Env, kind delayKind) (Figures, error) {
	b := fillBacklog(env.Contender.Open, kind, env.Items)
	defer b.queue.Close()
	b.weigh()
	if env.Contender.Has(contender.Cancel) {
		b.cancelAll()
		b.figures[heldMemory] = memoryHeld(b.base)
	}
	runtime.KeepAlive(b.pending)
	return b.figures, nil
}

// steady changes a full queue without changing its size.
func steady(env Env, kind delayKind) (Figures, error) {
	b := fillBacklog(env.Contender.Open, kind, env.Items)
	defer b.queue.Close()
	b.override(env.Items / 5)
	b.churn(env.Items / 5)
	b.churnInParallel(env.Items / 5)
	return b.figures, nil
}

// smallChurn churns a queue that fits in the CPU's caches.
func smallChurn(env Env, kind delayKind) (Figures, error) {
	n := env.Items / smallShare
	b := fillBacklog(env.Contender.Open, kind, n)
	defer b.queue.Close()
	b.churn(3 * n) // to warm up; its figures are overwritten
	b.churn(15 * n)
	return b.figures, nil
}

func churnWithOptions(env Env, kind delayKind) (Figures, error) {
	open := env.Contender.Open
	env.Contender.Open = func(c contender.Config) contender.Queue {
		c.ItemOptions = true
		return open(c)
	}
	return smallChurn(env, kind)
}

// collect times the garbage collector on a heap that holds only the full queue.
func collect(env Env, kind delayKind) (Figures, error) {
	q := fillBacklog(env.Contender.Open, kind, env.Items).queue
	defer q.Close()
	runtime.GC() // frees the harness's ids
	var cycles [3]float64
	for i := range cycles {
		cycles[i] = timePerOp(gcTime, 1, runtime.GC)
	}
	slices.Sort(cycles[:])
	return Figures{gcTime: cycles[len(cycles)/2]}, nil
}
