package main

import (
	"context"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"sync/atomic"
	"time"

	"github.com/delayqueue/delayqueue/benchmarks/internal/harness"
)

const manyCallers = 50

// rateFrom is the figure for an operation that several goroutines repeat.
func rateFrom(goroutines int, operation string, rate float64) harness.Figure {
	return harness.PerSecond.Figure(fmt.Sprint(operation, " from ", goroutines), rate)
}

// shuffled returns 0 to n-1, in the same random order in every run.
func shuffled(n int) []int { return rand.New(rand.NewPCG(1, 2)).Perm(n) }

func scheduleFrom(goroutines int) measurement {
	return func(ctx context.Context, t trial) (figures, error) {
		rate, err := t.warmRate(goroutines, math.MaxInt, func(n int) error { return t.schedule(ctx, itemIn(n, farOff)) })
		return figures{rateFrom(goroutines, "Schedule", rate)}, err
	}
}

func cancelAtRandom(ctx context.Context, t trial) (figures, error) {
	if err := fill(ctx, t, 0, t.items, farOff); err != nil {
		return nil, err
	}
	order := shuffled(t.items)
	rate, err := t.warmRate(manyCallers, t.items, func(n int) error { return t.cancel(ctx, order[n]) })
	return figures{rateFrom(manyCallers, "Cancel at random", rate)}, err
}

func drain(ctx context.Context, t trial) (figures, error) {
	rate, err := t.drainRate(ctx, func(context.Context) error { return nil })
	return figures{harness.PerSecond.Figure("Drain", rate)}, err
}

// wideDrain has five times the items, so that they last for the whole period.
func wideDrain(ctx context.Context, t trial) (figures, error) {
	more := *t.bench
	more.items *= 5
	t.bench = &more
	rate, err := t.drainRate(ctx, func(context.Context) error { return nil })
	return figures{harness.PerSecond.Figure("Drain with 1,000 workers", rate)}, err
}

// drainRate loads due items and consumes them for at most a period. The time
// runs from the first delivery until the last outcome is stored. The function
// beside runs meanwhile, with a context that ends with the drain.
func (t trial) drainRate(ctx context.Context, beside func(context.Context) error) (float64, error) {
	if err := fill(ctx, t, 0, t.items, -farOff); err != nil {
		return 0, err
	}
	var handled atomic.Int64
	var start time.Time
	begun, besideErr := make(chan time.Time, 1), make(chan error, 1)
	draining, finish := context.WithCancel(ctx)
	defer finish()
	err := consumeWhile(ctx, t, func(string) {
		switch handled.Add(1) {
		case 1:
			begun <- time.Now()
		case int64(t.items):
			finish()
		}
	}, func(ctx context.Context) (err error) {
		if start, err = harness.Receive(ctx, begun); err != nil {
			return err
		}
		go func() { besideErr <- beside(draining) }()
		_ = harness.Sleep(draining, t.period) // the last item ends it early
		finish()
		return ctx.Err()
	})
	rate := float64(handled.Load()) / time.Since(start).Seconds()
	if !start.IsZero() {
		err = errors.Join(err, <-besideErr)
	}
	return rate, err
}

// timeAddedToOrder alternates between orders without and with an item, so that
// a change in the disk's speed affects both alike.
func timeAddedToOrder(ctx context.Context, t trial) (figures, error) {
	var bare, both []time.Duration
	_, _, err := repeat(1, math.MaxInt, t.period, func(n int) error {
		start := time.Now()
		bareErr := t.placeOrder(ctx)
		middle := time.Now()
		err := t.scheduleWithOrder(ctx, itemIn(n, farOff))
		bare, both = append(bare, middle.Sub(start)), append(both, time.Since(middle))
		return errors.Join(bareErr, err)
	})
	return figures{harness.Time("Time that an item adds to an order", harness.Percentile(both, 50)-harness.Percentile(bare, 50))}, err
}

func ordersWithItems(ctx context.Context, t trial) (figures, error) {
	rate, err := t.warmRate(usualWorkers, math.MaxInt, func(n int) error { return t.scheduleWithOrder(ctx, itemIn(n, farOff)) })
	return figures{rateFrom(usualWorkers, "Orders with an item", rate)}, err
}

func diskSpace(ctx context.Context, t trial) (figures, error) {
	before, beforeErr := t.bytes(ctx)
	fillErr := fill(ctx, t, 0, t.items, farOff)
	after, err := t.bytes(ctx)
	return figures{harness.Bytes.Figure("Disk space per item", (after-before)/float64(t.items))}, errors.Join(beforeErr, fillErr, err)
}
