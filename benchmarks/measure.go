package main

import (
	"fmt"
	"io"
	"log"
	"time"

	"github.com/delayqueue/delayqueue/benchmarks/internal/report"
	"github.com/delayqueue/delayqueue/benchmarks/internal/workload"
)

const (
	minLead     = 50 * time.Millisecond
	maxAttempts = 10
)

// measure runs every round of the plan, one job at a time.
func measure(p plan, progress io.Writer) (report.Results, error) {
	logger := log.New(progress, "", 0)
	results, loads := report.Results{}, loadTimes{}
	start := time.Now()
	for round := range p.rounds {
		jobs := p.jobs(round)
		for i, j := range jobs {
			jobStart := time.Now()
			figures, err := loads.run(j)
			if err != nil {
				return nil, fmt.Errorf("%s on %s: %w", j.Workload, j.Contender, err)
			}
			results.Add(j.Workload, j.Contender, figures)
			logger.Printf("round %d/%d  %2d/%d  %-24s %-12s %5.1fs",
				round+1, p.rounds, i+1, len(jobs), j.Workload, j.Contender, time.Since(jobStart).Seconds())
		}
	}
	logger.Printf("done in %v", time.Since(start).Round(time.Second))
	return results, nil
}

// loadTimes remembers how long each contender last took to load each
// workload. One lead long enough for the slowest would leave the rest idle for
// most of a run.
type loadTimes map[[2]string]time.Duration

// run spawns j until its lead has been long enough.
func (l loadTimes) run(j job) (workload.Figures, error) {
	key := [2]string{j.Workload, j.Contender}
	j.Lead = minLead + l[key]*4/3
	for range maxAttempts {
		result, err := j.spawn()
		if err != nil {
			return nil, err
		}
		if result.ShortLead == nil {
			l[key] = time.Duration(result.Figures[workload.LoadTime])
			return result.Figures, nil
		}
		// The estimate comes from the first items, which load the fastest.
		j.Lead = minLead + 2*result.ShortLead.Needed
	}
	return nil, fmt.Errorf("loading outlasted its lead %d times", maxAttempts)
}
