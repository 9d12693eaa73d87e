package workload

import (
	"fmt"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"github.com/delayqueue/delayqueue/benchmarks/internal/contender"
	"github.com/delayqueue/delayqueue/benchmarks/internal/harness"
)

const (
	burstWindow     = 100 * time.Millisecond
	deliveryTimeout = 2 * time.Minute
)

// tally checks that the values 0 to want-1 are delivered, and notes when the
// last one is.
type tally struct {
	want       int64
	count, sum atomic.Int64
	last       chan time.Time
}

func newTally(want int) *tally {
	return &tally{want: int64(want), last: make(chan time.Time, 1)}
}

func (t *tally) add(value int64) {
	t.sum.Add(value)
	if t.count.Add(1) == t.want {
		t.last <- time.Now()
	}
}

// wait returns the time of the last delivery.
func (t *tally) wait() (time.Time, error) {
	select {
	case last := <-t.last:
		return last, t.check()
	case <-time.After(deliveryTimeout):
		return time.Time{}, fmt.Errorf("%d of %d items were delivered in %v", t.count.Load(), t.want, deliveryTimeout)
	}
}

func (t *tally) check() error {
	if count := t.count.Load(); count != t.want || t.sum.Load() != t.want*(t.want-1)/2 {
		return fmt.Errorf("%d deliveries, but not one of each of the %d items", count, t.want)
	}
	return nil
}

// window is a span of time in which items fall due.
type window struct {
	ids     []string
	offsets []time.Duration // from the opening
	opens   time.Time
}

// newWindow spreads n items over span. With a fixed delay they fall due evenly
// and in the order of loading, otherwise at random.
func newWindow(kind delayKind, n int, span time.Duration) *window {
	w := &window{ids: makeIDs(0, n), offsets: make([]time.Duration, n)}
	rng := newRand()
	for i := range w.offsets {
		if kind == fixed {
			w.offsets[i] = span * time.Duration(i) / time.Duration(n)
		} else {
			w.offsets[i] = time.Duration(rng.Int64N(int64(span)))
		}
	}
	return w
}

// load schedules the items for a window that opens after the lead, and collects the
// garbage of doing so. It sets the round's LoadTime, and returns ErrShortLead if
// that came too close to the opening.
func (w *window) load(q contender.Queue, r *Round) error {
	const margin = 20 * time.Millisecond // a timing wheel delivers up to two ticks early
	start, lead := time.Now(), r.Lead
	w.opens = start.Add(lead)
	for i, id := range w.ids {
		elapsed := time.Since(start)
		if elapsed > lead-margin {
			// Without a lower limit, one pause near the start would give an estimate of minutes.
			share := max(0.01, float64(i)/float64(len(w.ids)))
			r.LoadTime = time.Duration(float64(elapsed) / share)
			return ErrShortLead
		}
		q.Schedule(id, int64(i), lead-elapsed+w.offsets[i])
	}
	q.Settle()
	runtime.GC()
	if r.LoadTime = time.Since(start); r.LoadTime > lead-margin {
		return ErrShortLead
	}
	return nil
}

// peak is the highest memoryInUse that was sampled.
type peak struct {
	mu    sync.Mutex
	bytes float64
}

func (p *peak) sample() float64 {
	bytes := memoryInUse()
	p.mu.Lock()
	defer p.mu.Unlock()
	p.bytes = max(p.bytes, bytes)
	return p.bytes
}

// burst lets every item fall due within burstWindow.
func burst(r *Round) error {
	w, delivered := newWindow(r.kind, r.Items, burstWindow), newTally(r.Items)
	var memory peak
	base := liveMemory()
	q := r.Contender.Open(contender.Config{Precision: burstWindow / 10, Deliver: func(value int64) {
		// The handlers take the samples. A separate goroutine could wait behind a million others, and miss the peak.
		if value%2048 == 0 {
			memory.sample()
		}
		delivered.add(value)
	}})
	defer q.Close()

	if err := w.load(q, r); err != nil {
		return err
	}
	loaded := memoryInUse()
	last, err := delivered.wait()
	if err != nil {
		return err
	}
	r.record(abbreviate(r.Items)+" due within 100 ms", float64(last.Sub(w.opens)), harness.Nanoseconds)
	r.record("extra memory in the burst", max(0, memory.sample()-loaded), harness.Bytes)
	q.Settle()
	r.record("held after delivering all", memoryHeld(base), harness.Bytes)
	runtime.KeepAlive(w)
	return delivered.check()
}

// repeatedBursts sends bursts of n items through one queue, as densely as a
// million fall due in burstWindow, and records the median time for each item.
func repeatedBursts(r *Round, n int) error {
	span := burstWindow * time.Duration(n) / 1e6
	w := newWindow(r.kind, n, span)
	var delivered atomic.Pointer[tally]
	q := r.Contender.Open(contender.Config{Deliver: func(value int64) { delivered.Load().add(value) }})
	defer q.Close()

	var times []time.Duration
	var lead time.Duration
	for want := max(3, r.Items/50/n); len(times) < want; {
		delivered.Store(newTally(n))
		start := time.Now()
		w.opens = start.Add(lead)
		for i, id := range w.ids {
			// To ttlcache, a delay of zero or less would mean never.
			q.Schedule(id, int64(i), max(1, time.Until(w.opens)+w.offsets[i]))
		}
		q.Settle()
		loadTime := time.Since(start)
		// An idle runtime rounds a sleep up to a millisecond, which is longer than a small burst.
		spinUntil(w.opens.Add(span + time.Microsecond))
		last, err := delivered.Load().wait()
		if err != nil {
			return err
		}
		if loadTime < lead {
			times = append(times, last.Sub(w.opens))
		}
		lead = loadTime * 3 / 2
	}
	r.record("delivery, "+abbreviate(n), float64(harness.Percentile(times, 50))/float64(n), harness.Nanoseconds)
	return nil
}

func spinUntil(t time.Time) {
	for time.Until(t) > 0 {
		continue
	}
}
