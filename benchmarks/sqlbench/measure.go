package main

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/delayqueue/delayqueue/benchmarks/internal/harness"
)

type figures = []harness.Figure

// trial is one round of one contender, on a new database.
type trial struct {
	*bench
	queue
	contender contender
	address   string
}

// measurement takes the figures of one trial.
type measurement func(context.Context, trial) (figures, error)

// compared makes a workload that measures every contender and prints the medians side by side.
func compared(measure measurement) func(context.Context, *bench) error {
	return comparedWith(usualWorkers, measure)
}

func comparedWith(workers int, measure measurement) func(context.Context, *bench) error {
	return func(ctx context.Context, b *bench) error {
		return b.report.Compare("Workload", harness.Names(b.contenders), b.rounds, func(column int) (got figures, err error) {
			c := b.contenders[column]
			err = b.host.with(ctx, func(address string) error {
				q, err := c.open(ctx, address, workers)
				if err != nil {
					return err
				}
				got, err = measure(ctx, trial{b, q, c, address})
				return errors.Join(err, q.close())
			})
			return got, err
		})
	}
}

// repeat calls op with 0, 1, 2 and so on from several goroutines, at most limit
// times, and starts no call after the period. It returns how many it made, and
// their number per second.
func repeat(goroutines, limit int, period time.Duration, op func(n int) error) (calls int, rate float64, err error) {
	var group errgroup.Group
	var next atomic.Int64
	start := time.Now()
	for range goroutines {
		group.Go(func() error {
			for n := int(next.Add(1)) - 1; n < limit; n = int(next.Add(1)) - 1 {
				if err := op(n); err != nil || time.Since(start) > period {
					return err
				}
			}
			return nil
		})
	}
	err = group.Wait()
	calls = min(int(next.Load()), limit)
	return calls, float64(calls) / time.Since(start).Seconds(), err
}

// warmRate is repeat after a warm-up, which opens connections and prepares statements.
func (b *bench) warmRate(goroutines, limit int, op func(n int) error) (float64, error) {
	used, _, err := repeat(goroutines, limit/10, b.period/4, op)
	if err != nil {
		return 0, err
	}
	_, rate, err := repeat(goroutines, limit-used, b.period, func(n int) error { return op(used + n) })
	return rate, err
}

// pace starts op n times, an interval apart, or until ctx ends. Each call has its
// own goroutine, so one that stalls does not hide the wait of those behind it.
func pace(ctx context.Context, n int, interval time.Duration, op func(n int) error) error {
	var group errgroup.Group
	start := time.Now()
	for i := range n {
		group.Go(func() error { return op(i) })
		if harness.Sleep(ctx, time.Until(start.Add(time.Duration(i+1)*interval))) != nil {
			break
		}
	}
	return group.Wait()
}
