package main

import (
	"context"
	"errors"
	"math"

	"github.com/delayqueue/delayqueue/benchmarks/internal/harness"
	"github.com/delayqueue/delayqueue/durable"
)

// This file has the workloads that write ids which exist already. The peers have no such call.

const oneIDWriters = 8

// ofOurs makes a workload that measures only our queue, on a new database in each round.
func ofOurs(measure func(ctx context.Context, b *bench, q *ours, address string) (figures, error)) func(context.Context, *bench) error {
	return func(ctx context.Context, b *bench) error {
		return b.report.Compare("Workload", []string{b.db.ourName}, b.rounds, func(int) (got figures, err error) {
			err = b.withOurs(ctx, func(q *ours, address string) (err error) {
				got, err = measure(ctx, b, q, address)
				return err
			})
			return got, err
		})
	}
}

// override replaces pending items in random order, and then cancels some in orders.
func override(ctx context.Context, b *bench, q *ours, _ string) (got figures, err error) {
	if err := fill(ctx, q, 0, b.items, farOff); err != nil {
		return nil, err
	}
	order := shuffled(b.items)
	add := func(operation string, goroutines, limit int, op func(n int) error) {
		rate, rateErr := b.warmRate(goroutines, limit, func(n int) error { return op(order[n%b.items]) })
		got, err = append(got, rateFrom(goroutines, operation, rate)), errors.Join(err, rateErr)
	}
	for _, goroutines := range []int{1, manyCallers} {
		add("Override", goroutines, math.MaxInt, func(n int) error { return q.schedule(ctx, itemIn(n, farOff)) })
	}
	add("Orders that override", 1, math.MaxInt, func(n int) error { return q.scheduleWithOrder(ctx, itemIn(n, farOff)) })
	add("Orders that cancel", 1, b.items, func(n int) error {
		return q.inOrder(ctx, func(tx *durable.Tx[string]) error {
			found, err := tx.Cancel(ctx, idOf(n))
			return mustExist(n, found, err)
		})
	})
	return got, err
}

// oneID has eight writers schedule the same id: through one queue, through a queue and a
// pool each, as processes would, and in orders.
func oneID(ctx context.Context, b *bench, q *ours, address string) (got figures, err error) {
	add := func(label string, op func(item) error) {
		rate, rateErr := b.warmRate(oneIDWriters, math.MaxInt, func(int) error { return op(itemIn(0, farOff)) })
		got, err = append(got, harness.PerSecond.Figure(label, rate)), errors.Join(err, rateErr)
	}
	free := make(chan *ours, oneIDWriters)
	for range oneIDWriters {
		other, openErr := b.db.openOurs(ctx, address, nil)
		if openErr != nil {
			return nil, openErr
		}
		defer func() { err = errors.Join(err, other.close()) }()
		free <- other
	}
	add("One id from 8 goroutines", func(it item) error { return q.schedule(ctx, it) })
	add("One id from 8 pools", func(it item) error {
		own := <-free
		defer func() { free <- own }()
		return own.schedule(ctx, it)
	})
	add("One id from 8 orders", func(it item) error { return q.scheduleWithOrder(ctx, it) })
	return got, err
}
