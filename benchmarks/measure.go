package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"time"

	"github.com/delayqueue/delayqueue/benchmarks/internal/contender"
	"github.com/delayqueue/delayqueue/benchmarks/internal/harness"
	"github.com/delayqueue/delayqueue/benchmarks/internal/workload"
)

const (
	minLead     = 50 * time.Millisecond
	maxAttempts = 10
)

// measure warms up a process for each contender, and then lets them take turns at the timed rounds.
func measure(ctx context.Context, p plan, w workload.Workload) (table *harness.Table, err error) {
	table = &harness.Table{Title: "Workload", Columns: harness.Names(p.contenders)}
	runners := make([]*runner, len(p.contenders))
	for column, c := range p.contenders {
		if !c.Has(w.Needs) {
			continue
		}
		runners[column] = &runner{job: job{Workload: w.Name, Contender: c.Name, Items: p.items, Lead: minLead}}
		defer func() { err = errors.Join(err, runners[column].stop()) }()
		if w.Cold {
			continue
		}
		figures, err := runners[column].round(ctx, true)
		if err != nil {
			return nil, fmt.Errorf("warming up %s: %w", c.Name, err)
		}
		table.Add(column, figures...)
	}
	return table, table.TakeTurns(cmp.Or(p.rounds, w.Rounds), func(column int) ([]harness.Figure, error) {
		if runners[column] == nil {
			return nil, nil
		}
		return runners[column].round(ctx, false)
	})
}

// runner runs the rounds of one workload on one contender. It has a child process to
// itself, so that no other contender's heap, timers or goroutines can affect it.
type runner struct {
	job   job
	child *harness.Child[job, outcome] // started on first use
}

// round repeats a round until its lead has been long enough. The lead follows this
// contender's last load time, so a fast contender does not wait as long as a slow one.
func (r *runner) round(ctx context.Context, warmUp bool) (_ []harness.Figure, err error) {
	for range maxAttempts {
		if r.child == nil {
			if r.child, err = harness.StartChild[job, outcome](ctx); err != nil {
				return nil, err
			}
		}
		result, err := r.child.Ask(r.job)
		if err != nil {
			return nil, err
		}
		if !result.ShortLead {
			r.job.Lead = minLead + result.LoadTime*4/3
			return validFigures(result.Figures, warmUp), nil
		}
		// The estimate comes from the first items, which load the fastest.
		r.job.Lead = minLead + 2*result.LoadTime
		// The warm-up gives the memory figures, so it needs an unused process.
		if warmUp {
			if err := r.stop(); err != nil {
				return nil, err
			}
		}
	}
	return nil, fmt.Errorf("%w, %d times", workload.ErrShortLead, maxAttempts)
}

// validFigures keeps only the memory figures of a warm-up, and only the others of a
// timed round. The runtime never frees the records of ended goroutines or the room
// for timers, so after the warm-up a contender would seem to need less memory than it does.
func validFigures(figures []harness.Figure, warmUp bool) []harness.Figure {
	return slices.DeleteFunc(figures, func(f harness.Figure) bool { return (f.Unit == harness.Bytes) != warmUp })
}

func (r *runner) stop() error {
	if r.child == nil {
		return nil
	}
	err := r.child.Stop()
	r.child = nil
	return err
}

// job asks a child process for one round.
type job struct {
	Workload, Contender string
	Items               int
	Lead                time.Duration
}

// outcome is the child's answer.
type outcome struct {
	Figures   []harness.Figure
	LoadTime  time.Duration
	ShortLead bool
}

// run is the child's side of a round.
func (j job) run() (outcome, error) {
	c, contenderErr := harness.Find("contender", j.Contender, contender.All())
	w, workloadErr := harness.Find("workload", j.Workload, append(workload.Comparison(), workload.Growth()...))
	if err := errors.Join(contenderErr, workloadErr); err != nil {
		return outcome{}, err
	}
	// This frees the closed queue now, and not during another contender's turn.
	defer runtime.GC()
	round := &workload.Round{Contender: c, Items: j.Items, Lead: j.Lead}
	err := w.Run(round)
	if errors.Is(err, workload.ErrShortLead) {
		return outcome{LoadTime: round.LoadTime, ShortLead: true}, nil
	}
	return outcome{Figures: round.Figures, LoadTime: round.LoadTime}, err
}
