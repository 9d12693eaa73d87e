package workload

import (
	"context"
	"runtime"
	"runtime/metrics"
	"runtime/pprof"
	"time"
)

// timePerOp returns the nanoseconds that work takes for each of its ops. In a
// CPU profile its samples carry the label phase=metric.
func timePerOp(metric Metric, ops int, work func()) float64 {
	var elapsed time.Duration
	pprof.Do(context.Background(), pprof.Labels("phase", string(metric)), func(context.Context) {
		start := time.Now()
		work()
		elapsed = time.Since(start)
	})
	return float64(elapsed) / float64(ops)
}

// countAllocations returns how many objects the process allocates during work.
func countAllocations(work func()) float64 {
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	work()
	runtime.ReadMemStats(&after)
	return float64(after.Mallocs - before.Mallocs)
}

// memoryInUse returns the bytes in stacks and in heap objects, live or not.
func memoryInUse() float64 {
	samples := []metrics.Sample{
		{Name: "/memory/classes/heap/objects:bytes"},
		{Name: "/memory/classes/heap/stacks:bytes"},
	}
	metrics.Read(samples)
	return float64(samples[0].Value.Uint64() + samples[1].Value.Uint64())
}

// liveMemory is memoryInUse without the garbage.
func liveMemory() float64 {
	runtime.GC()
	return memoryInUse()
}

// memoryHeld returns what an emptied queue still holds above base. The pause
// lets the runtime drop stopped timers and ended goroutines, and it takes two
// collections to empty a sync.Pool.
func memoryHeld(base float64) float64 {
	time.Sleep(10 * time.Millisecond)
	runtime.GC()
	return max(0, liveMemory()-base)
}
