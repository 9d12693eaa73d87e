package workload

import (
	"math/rand/v2"
	"runtime"
	"time"

	"github.com/delayqueue/delayqueue/benchmarks/internal/contender"
)

const drainTime Metric = "drain"

// order gives the rank of the due time of the i-th of n items, from 0 to 2n.
type order func(rng *rand.Rand, i, n int) int

func ascending(_ *rand.Rand, i, _ int) int   { return i }
func descending(_ *rand.Rand, i, n int) int  { return n - i }
func scattered(rng *rand.Rand, _, n int) int { return rng.IntN(2 * n) }

// alternating closes in from both ends, so each item lands between the last two.
func alternating(_ *rand.Rand, i, n int) int {
	if i%2 == 0 {
		return i
	}
	return 2*n - i
}

// twoDelays gives each item a short or a long delay at random. The difference is
// less than the time spent loading, so the two kinds also fall due interleaved.
func twoDelays(rng *rand.Rand, i, n int) int { return i + rng.IntN(2)*n/2 }

func orderStudy(items int) Study {
	s := Study{Title: "Order of the due times of " + abbreviate(items) + " items", Headings: [2]string{"ascending", "this order"}}
	add := func(name string, rank order) func(Metric) Source {
		return s.add("order/"+name, func(env Env) (Figures, error) { return inOrder(env.Items, rank) })
	}
	reference := add("ascending", ascending)
	for _, o := range []struct {
		name string
		rank order
	}{{"descending", descending}, {"alternating", alternating}, {"two-delays", twoDelays}, {"random", scattered}} {
		queue := add(o.name, o.rank)
		for _, m := range []Metric{scheduleTime, cancelTime, drainTime} {
			s.pair(Nanoseconds, reference(m), queue(m), o.name+": "+string(m))
		}
	}
	return s
}

// inOrder uses exact due times, which the time between calls cannot reorder.
func inOrder(n int, rank order) (Figures, error) {
	rng, ids, offsets := newRand(), makeIDs(0, n), make([]time.Duration, n)
	for i := range offsets {
		offsets[i] = time.Duration(rank(rng, i, n)) * time.Microsecond
	}
	cancelOrder := shuffled(rng, ids)
	load := func(q *contender.DelayQueue, from time.Time) {
		for i, id := range ids {
			q.ScheduleAt(id, int64(i), from.Add(offsets[i]))
		}
	}
	figures := Figures{}
	measure := func(m Metric, work func()) {
		runtime.GC()
		figures[m] = timePerOp(m, n, work)
	}

	future := contender.OpenDelayQueue(backlogConfig())
	defer future.Close()
	measure(scheduleTime, func() { load(future, time.Now().Add(time.Hour)) })
	measure(cancelTime, func() { cancelAll(future, cancelOrder) })

	delivered := newTally(n)
	overdue := contender.OpenDelayQueue(contender.Config{Deliver: delivered.add})
	defer overdue.Close()
	overdue.API.Pause()
	load(overdue, time.Now().Add(-time.Hour))
	var err error
	measure(drainTime, func() {
		overdue.API.Resume()
		_, err = delivered.wait()
	})
	return figures, err
}
