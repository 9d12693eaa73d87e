package workload

import (
	"runtime"
	"runtime/metrics"
	"time"
)

func timeOf(work func()) time.Duration {
	start := time.Now()
	work()
	return time.Since(start)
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
	return heapInUse() + readBytes("/memory/classes/heap/stacks:bytes")
}

func heapInUse() float64 { return readBytes("/memory/classes/heap/objects:bytes") }

func readBytes(name string) float64 {
	samples := []metrics.Sample{{Name: name}}
	metrics.Read(samples)
	return float64(samples[0].Value.Uint64())
}

// liveMemory is memoryInUse without the garbage.
func liveMemory() float64 {
	runtime.GC()
	return memoryInUse()
}

// releaseMemory frees all that can be freed. The pause lets the runtime drop stopped
// timers and ended goroutines, and it takes two collections to empty a sync.Pool.
func releaseMemory() {
	time.Sleep(10 * time.Millisecond)
	runtime.GC()
	runtime.GC()
}

// memoryHeld returns what is still held above base.
func memoryHeld(base float64) float64 {
	releaseMemory()
	return max(0, memoryInUse()-base)
}
