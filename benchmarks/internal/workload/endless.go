package workload

import (
	"fmt"
	"runtime"
	"slices"
	"time"

	"github.com/delayqueue/delayqueue/benchmarks/internal/contender"
)

const (
	earlyTime   Metric = "early time"
	lateTime    Metric = "late time"
	earlyMemory Metric = "early memory"
	lateMemory  Metric = "late memory"
)

// An endless workload is cut into this many epochs, each of half as many
// operations as there are items.
const epochs = 10

// epoch does ops operations on a backlog and returns the nanoseconds for each.
type epoch func(b *backlog, ops int) float64

func endlessStudy(items int) Study {
	s := Study{
		Title:    fmt.Sprintf("%s operations on %s pending", abbreviate(epochs*(items/2)), abbreviate(items/smallShare)),
		Headings: [2]string{"first tenth", "last tenth"},
	}
	add := func(name, label string, run func(Env) Figures) {
		queue := s.add("endless/"+name, func(env Env) (Figures, error) { return run(env), nil })
		s.pair(Nanoseconds, queue(earlyTime), queue(lateTime), label+": time")
		s.pair(Bytes, queue(earlyMemory), queue(lateMemory), label+": memory")
	}
	for _, kind := range delayKinds {
		add(variant("churn", kind), "churn, "+string(kind), func(env Env) Figures { return endless(env, kind, churnEpoch) })
		add(variant("override", kind), "one id overridden, "+string(kind), func(env Env) Figures { return endless(env, kind, overrideEpoch) })
	}
	add("equal", "churn, equal due times", func(env Env) Figures {
		env.Contender.Open = openSameInstant
		return endless(env, fixed, churnEpoch)
	})
	return s
}

func endless(env Env, kind delayKind, run epoch) Figures {
	b := fillBacklog(env.Contender.Open, kind, env.Items/smallShare)
	defer b.queue.Close()
	var times, memory [epochs]float64
	for i := range epochs {
		times[i] = run(b, env.Items/2)
		memory[i] = max(0, liveMemory()-b.base)
	}
	runtime.KeepAlive(b)
	return Figures{earlyTime: times[0], lateTime: times[epochs-1], earlyMemory: memory[0], lateMemory: memory[epochs-1]}
}

func churnEpoch(b *backlog, ops int) float64 {
	b.churn(ops)
	return b.figures[churnTime]
}

func overrideEpoch(b *backlog, ops int) float64 {
	ids, delays := slices.Repeat(b.pending[:1], ops), b.kind.draw(b.rng, ops)
	runtime.GC()
	return timePerOp(overrideTime, ops, func() { scheduleAll(b.queue, ids, delays) })
}

// sameInstant gives every item one due time, whatever its delay.
type sameInstant struct {
	*contender.DelayQueue
	due time.Time
}

func openSameInstant(c contender.Config) contender.Queue {
	return sameInstant{contender.OpenDelayQueue(c), time.Now().Add(time.Hour)}
}

func (q sameInstant) Schedule(id string, value int64, _ time.Duration) {
	q.ScheduleAt(id, value, q.due)
}
