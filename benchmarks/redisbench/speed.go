package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/delayqueue/delayqueue/benchmarks/internal/harness"
)

func scheduleFrom(goroutines, n int) measurement {
	return func(ctx context.Context, c contender) (figures, error) {
		var group sync.WaitGroup
		errs := make([]error, goroutines)
		start := time.Now()
		for g := range goroutines {
			group.Go(func() {
				for i := g; i < n && errs[g] == nil; i += goroutines {
					errs[g] = c.schedule(ctx, idOf(i), time.Now().Add(time.Hour))
				}
			})
		}
		group.Wait()
		return rateSince(start, fmt.Sprint("Schedule from ", goroutines), n), errors.Join(errs...)
	}
}

func drain(label string, n int) measurement {
	return func(ctx context.Context, c contender) (figures, error) {
		if err := c.fill(ctx, n, time.Now().Add(-time.Hour)); err != nil {
			return nil, err
		}
		start := time.Now()
		err := consumeCount(ctx, c, n)
		return rateSince(start, label, n), err
	}
}

func rateSince(start time.Time, label string, n int) figures {
	return figures{harness.PerSecond.Figure(label, float64(n)/time.Since(start).Seconds())}
}

// consumeCount returns once n items are handled and their outcomes recorded.
func consumeCount(ctx context.Context, c contender, n int) error {
	var handled atomic.Int64
	all := make(chan struct{})
	return consumeWhile(ctx, c, func(time.Time) {
		if handled.Add(1) == int64(n) {
			close(all)
		}
	}, func(ctx context.Context) error {
		_, err := harness.Receive(ctx, all)
		return err
	})
}

// lateness schedules an item every millisecond, each a little ahead, while a consumer runs.
func (b *bench) lateness(ctx context.Context, c contender) (figures, error) {
	const lead = 200 * time.Millisecond
	seen := make(chan time.Duration, b.paced)
	var late []time.Duration
	err := consumeWhile(ctx, c, func(due time.Time) { seen <- time.Since(due) }, func(ctx context.Context) error {
		start := time.Now()
		for i := range b.paced {
			at := start.Add(time.Duration(i) * time.Millisecond)
			time.Sleep(time.Until(at))
			if err := c.schedule(ctx, idOf(i), at.Add(lead)); err != nil {
				return err
			}
		}
		for range b.paced {
			d, err := harness.Receive(ctx, seen)
			if err != nil {
				return err
			}
			late = append(late, d)
		}
		if earliest := slices.Min(late); earliest < 0 {
			return fmt.Errorf("an item ran %v early", -earliest)
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	return figures{harness.Time("p99 lateness at 1,000 items a second", harness.Percentile(late, 99))}, nil
}
