// Package workload defines what is measured on the in-process queues. Each workload
// expects a process to itself, in which it runs round after round.
package workload

import (
	"errors"
	"fmt"
	"time"

	"github.com/delayqueue/delayqueue/benchmarks/internal/contender"
	"github.com/delayqueue/delayqueue/benchmarks/internal/harness"
)

const (
	smallShare   = 100 // a small queue has the number of items divided by this
	growthFactor = 10  // a large queue has the number of items multiplied by this
	tinySize     = 100 // a tiny queue has this size, whatever the number of items

	// MinItems is the fewest items with which every workload has work to do.
	MinItems = 10 * smallShare
)

// Workload is one script that yields several figures.
type Workload struct {
	Name   string            // a family and a kind of delay, as in "fill/random"
	Rounds int               // how many timed rounds it gets by default
	Needs  contender.Feature // it does not run on a contender that lacks these
	Cold   bool              // it has no warm-up, and so no memory figures
	kind   delayKind
	script func(*Round) error
}

func (w Workload) String() string { return w.Name }

// Run runs one round, and fills in its results.
func (w Workload) Run(r *Round) error {
	r.kind = w.kind
	return w.script(r)
}

// Comparison returns the workloads that all contenders run.
func Comparison() []Workload {
	const writes = contender.Override | contender.Cancel
	return withEachDelay(
		Workload{Name: "fill", Rounds: 3, script: fill},
		Workload{Name: "replaced", Rounds: 3, Needs: writes, script: replaced},
		Workload{Name: "steady", Rounds: 3, Needs: writes, script: steady},
		Workload{Name: "small", Rounds: 9, Needs: writes, script: func(r *Round) error { return everyWrite(r, r.Items/smallShare) }},
		Workload{Name: "tiny", Rounds: 9, Needs: writes, script: func(r *Round) error { return everyWrite(r, tinySize) }},
		Workload{Name: "one", Rounds: 1, script: oneItem},
		Workload{Name: "gc", Rounds: 1, script: collect},
		Workload{Name: "burst", Rounds: 3, script: burst},
		Workload{Name: "smallburst", Rounds: 9, Needs: contender.ExactTime, script: func(r *Round) error { return repeatedBursts(r, r.Items/smallShare) }},
		Workload{Name: "tinyburst", Rounds: 9, Needs: contender.ExactTime, script: func(r *Round) error { return repeatedBursts(r, tinySize) }},
		Workload{Name: "lateness", Rounds: 1, script: lateness},
		Workload{Name: "writers", Rounds: 3, Needs: contender.Cancel, script: latenessBesideWriters},
	)
}

// Growth returns the workloads that show how delayqueue's costs grow with its size.
func Growth() []Workload {
	return withEachDelay(
		Workload{Name: "1x/scale", Rounds: 1, script: func(r *Round) error { return scale(r, r.Items) }},
		Workload{Name: "10x/scale", Rounds: 1, script: func(r *Round) error { return scale(r, growthFactor*r.Items) }},
		Workload{Name: "stall", Rounds: 1, Cold: true, script: stalls},
		Workload{Name: "small/reads", Rounds: 1, script: func(r *Round) error { return reads(r, r.Items/smallShare) }},
		Workload{Name: "10x/reads", Rounds: 1, script: func(r *Round) error { return reads(r, growthFactor*r.Items) }},
		Workload{Name: "pending", Rounds: 1, script: snapshot},
	)
}

func withEachDelay(families ...Workload) (variants []Workload) {
	for _, family := range families {
		for _, kind := range []delayKind{fixed, random} {
			w := family
			w.Name, w.kind = family.Name+"/"+string(kind), kind
			variants = append(variants, w)
		}
	}
	return variants
}

// Round is one run of a workload on a contender.
type Round struct {
	Contender contender.Contender
	Items     int
	Lead      time.Duration // the time allowed for loading, before the first item falls due
	kind      delayKind

	// The workload sets these.
	Figures  []harness.Figure
	LoadTime time.Duration // how much lead was needed; only an estimate after ErrShortLead
}

// ErrShortLead means that items would have fallen due during loading. The round
// may be repeated with a longer lead.
var ErrShortLead = errors.New("loading took longer than its lead")

func (r *Round) record(label string, value float64, unit harness.Unit) {
	r.Figures = append(r.Figures, unit.Figure(label+", "+string(r.kind), value))
}

// abbreviate writes a round number of items the short way, as in 10k or 1M.
func abbreviate(n int) string {
	switch {
	case n%1e6 == 0:
		return fmt.Sprint(n/1e6, "M")
	case n%1e3 == 0:
		return fmt.Sprint(n/1e3, "k")
	}
	return fmt.Sprint(n)
}
