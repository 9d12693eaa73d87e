package workload

import (
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"github.com/delayqueue/delayqueue/benchmarks/internal/contender"
	"github.com/delayqueue/delayqueue/benchmarks/internal/harness"
)

const (
	latenessSpacing = time.Second / 10_000
	parallelWriters = 8

	// A wheel with a finer tick misses ticks, and falls further and further behind.
	latenessPrecision = 5 * time.Millisecond

	// A writer times one churn in this many. The number is prime, so the samples
	// do not always meet the work that a queue does at every power of two.
	sampleEvery = 31

	// farOff is the value of an item that is not meant to fall due. It is no valid
	// index, so delivering it fails the run.
	farOff = -1
)

// pacedQueue is a queue with items that fall due at a pace that every contender
// can keep. It notes how late each one is.
type pacedQueue struct {
	contender.Queue
	window    *window
	span      time.Duration
	delivered *tally
	late      []time.Duration
}

func openPaced(r *Round, n int) *pacedQueue {
	span := time.Duration(n) * latenessSpacing
	q := &pacedQueue{window: newWindow(r.kind, n, span), span: span, delivered: newTally(n), late: make([]time.Duration, n)}
	q.Queue = r.Contender.Open(contender.Config{Precision: latenessPrecision, Deliver: func(value int64) {
		q.late[value] = time.Since(q.window.opens) - q.window.offsets[value]
		q.delivered.add(value)
	}})
	return q
}

// p99 returns the p99 lateness, once all items are delivered. It sorts q.late.
func (q *pacedQueue) p99() (float64, error) {
	if _, err := q.delivered.wait(); err != nil {
		return 0, err
	}
	return float64(max(0, harness.Percentile(q.late, 99))), nil
}

// over reports whether the writers may stop: all items are delivered, or the
// queue is a whole window behind.
func (q *pacedQueue) over() bool {
	return q.delivered.count.Load() >= q.delivered.want || time.Since(q.window.opens) > 2*q.span
}

// lateness delivers a hundredth of the items from an otherwise idle queue.
func lateness(r *Round) error {
	q := openPaced(r, r.Items/smallShare)
	defer q.Close()
	if err := q.window.load(q.Queue, r); err != nil {
		return err
	}
	p99, err := q.p99()
	if err != nil {
		return err
	}
	early, _ := slices.BinarySearch(q.late, 0)
	r.record("p99 lateness", p99, harness.Nanoseconds)
	r.record("early deliveries of "+abbreviate(len(q.late)), float64(early), harness.Count)
	return nil
}

// latenessBesideWriters is lateness while writers churn as many far-off items
// without a rest.
func latenessBesideWriters(r *Round) error {
	n := r.Items / smallShare
	q := openPaced(r, n)
	defer q.Close()
	pending, spare := makeIDs(n, n), makeIDs(2*n, n)
	writers := make([]*writer, parallelWriters)
	for i := range writers {
		from, to := i*n/len(writers), (i+1)*n/len(writers)
		writers[i] = newWriter(i, r.kind, pending[from:to], spare[from:to])
		writers[i].fill(q.Queue)
	}
	if err := q.window.load(q.Queue, r); err != nil {
		return err
	}

	time.Sleep(time.Until(q.window.opens))
	elapsed := timeOf(func() {
		var running sync.WaitGroup
		for _, w := range writers {
			running.Go(func() { w.churnUntil(q.Queue, q.over) })
		}
		running.Wait()
		q.Settle()
	})
	p99, err := q.p99()
	var churns int
	var calls []time.Duration
	for _, w := range writers {
		churns += w.churns
		calls = append(calls, w.calls...)
	}
	r.record("p99 lateness beside 8 writers", p99, harness.Nanoseconds)
	r.record("the writers' churns", float64(churns)/elapsed.Seconds(), harness.PerSecond)
	r.record("the writers' p99 call", float64(harness.Percentile(calls, 99)), harness.Nanoseconds)
	return err
}

// writer churns ids of its own. It picks them as it goes, since the number of
// churns is not known beforehand.
type writer struct {
	seed           uint64
	pending, spare []string
	delays         []time.Duration
	churns         int
	calls          []time.Duration // how long each sampled Schedule and Cancel took
}

func newWriter(number int, kind delayKind, pending, spare []string) *writer {
	seed := uint64(number)
	return &writer{seed: seed, pending: pending, spare: spare, delays: kind.draw(rand.New(rand.NewPCG(seed, 1)), 4096)}
}

func (w *writer) fill(q contender.Queue) {
	for i, id := range w.pending {
		q.Schedule(id, farOff, w.delays[i%len(w.delays)])
	}
}

func (w *writer) churnUntil(q contender.Queue, over func() bool) {
	rng := rand.New(rand.NewPCG(w.seed, 2))
	for i := 0; ; i++ {
		in, out := &w.spare[i%len(w.spare)], &w.pending[rng.IntN(len(w.pending))]
		add, remove, delay := *in, *out, w.delays[i%len(w.delays)]
		*in, *out = remove, add
		if i%sampleEvery != 0 {
			q.Schedule(add, farOff, delay)
			q.Cancel(remove)
			continue
		}
		start := time.Now()
		q.Schedule(add, farOff, delay)
		scheduled := time.Since(start)
		q.Cancel(remove)
		w.calls = append(w.calls, scheduled, time.Since(start)-scheduled)
		if over() {
			w.churns = i + 1
			return
		}
	}
}
