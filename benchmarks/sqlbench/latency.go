package main

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/delayqueue/delayqueue/benchmarks/internal/harness"
)

const (
	orderInterval = time.Second / 100

	// patience is how long a delivery may be missing before the run fails.
	patience = time.Minute
)

// latenessDirect writes items that are due at once. Their lateness is the time of
// the commit, the consumer's wake-up and the claim.
func latenessDirect(ctx context.Context, t trial) (figures, error) {
	return t.lateness(ctx, "due at once", func(n int) error { return produce(ctx, t.schedule, n, t.rate, 0) })
}

func latenessInOrders(ctx context.Context, t trial) (figures, error) {
	return t.lateness(ctx, "due at once, in an order", func(n int) error { return produce(ctx, t.scheduleWithOrder, n, t.rate, 0) })
}

func latenessFromChild(ctx context.Context, t trial) (figures, error) {
	return t.lateness(ctx, "due at once, from another process", func(n int) error {
		_, err := t.inChildren(ctx, 1, task{Role: producer, Contender: t.contender.name, Address: t.address, Items: n, Rate: t.rate})
		return err
	})
}

// latenessOfTimers writes items well ahead, as most users do.
func latenessOfTimers(ctx context.Context, t trial) (figures, error) {
	return t.lateness(ctx, fmt.Sprint("due after ", t.lead), func(n int) error { return produce(ctx, t.schedule, n, t.rate, t.lead) })
}

func produce(ctx context.Context, schedule func(context.Context, item) error, n, rate int, delay time.Duration) error {
	return pace(ctx, n, time.Second/time.Duration(rate), func(n int) error { return schedule(ctx, itemIn(n, delay)) })
}

// lateness consumes what write schedules. It leaves out the first fifth of the
// deliveries, as a warm-up.
func (t trial) lateness(ctx context.Context, label string, write func(n int) error) (figures, error) {
	type delivery struct {
		value string
		at    time.Time
	}
	measured := max(int(t.period.Seconds()*float64(t.rate)), 1)
	n := measured + measured/4
	deliveries := make(chan delivery, 3*n) // with room for the burst and for repeats
	var late []time.Duration
	err := consumeWhile(ctx, t, func(value string) { deliveries <- delivery{value, time.Now()} }, func(ctx context.Context) error {
		ctx, cancel := context.WithTimeout(ctx, t.lead+t.period+patience)
		defer cancel()
		// A burst comes first. It opens the pool's connections, as in a service that has run for a while.
		burst, _, err := repeat(manyCallers, min(n, 2*manyCallers), patience, func(i int) error {
			return t.scheduleWithOrder(ctx, itemIn(n+i, 0))
		})
		for ; burst > 0 && err == nil; burst-- {
			_, err = harness.Receive(ctx, deliveries)
		}
		if err != nil {
			return err
		}
		if err := write(n); err != nil {
			return err
		}
		for len(late) < n {
			d, err := harness.Receive(ctx, deliveries)
			if err != nil {
				return fmt.Errorf("%d of %d items came: %w", len(late), n, err)
			}
			due, err := dueOf(d.value)
			if err != nil {
				return err
			}
			late = append(late, d.at.Sub(due))
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	late = late[n-measured:]
	return figures{
		harness.Time("Median lateness, "+label, harness.Percentile(late, 50)),
		harness.Time("p99 lateness, "+label, harness.Percentile(late, 99)),
	}, nil
}

// ordersDuringDrain times the application's own writes, which use a second pool.
func ordersDuringDrain(ctx context.Context, t trial) (figures, error) {
	application, err := t.contender.open(ctx, t.address, usualWorkers)
	if err != nil {
		return nil, err
	}
	var mu sync.Mutex
	var waits []time.Duration
	_, err = t.drainRate(ctx, func(draining context.Context) error {
		return pace(draining, int(t.period/orderInterval), orderInterval, func(int) error {
			start := time.Now()
			err := application.placeOrder(ctx)
			mu.Lock()
			defer mu.Unlock()
			waits = append(waits, time.Since(start))
			return err
		})
	})
	if err := errors.Join(err, application.close()); err != nil {
		return nil, err
	}
	return figures{harness.Time("p99 time of an order during a drain", harness.Percentile(waits, 99))}, nil
}
