package main

import (
	"context"
	"strconv"
	"strings"
	"time"

	"github.com/delayqueue/delayqueue"
	"github.com/delayqueue/delayqueue/benchmarks/internal/harness"
	"github.com/delayqueue/delayqueue/redisqueue"
)

const fillBatch = 1000

var value = strings.Repeat("v", 100)

func idOf(i int) string { return "order-" + strconv.Itoa(10_000_000+i) }

// contender is redisqueue or the baseline.
type contender interface {
	schedule(ctx context.Context, id string, at time.Time) error

	// fill stores items 0 to n-1 by the quickest way, a microsecond apart.
	fill(ctx context.Context, n int, from time.Time) error

	// consume passes on the due time of each item, until ctx ends.
	consume(ctx context.Context, handle func(due time.Time)) error
}

// queue is redisqueue with its default codec.
type queue struct{ *redisqueue.Queue[string] }

func (q queue) schedule(ctx context.Context, id string, at time.Time) error {
	return q.ScheduleAt(ctx, id, value, at)
}

func (q queue) fill(ctx context.Context, n int, from time.Time) error {
	return inBatches(n, from, func(items []delayqueue.Item[string]) error { return q.Restore(ctx, items) })
}

func (q queue) consume(ctx context.Context, handle func(time.Time)) error {
	return q.Run(ctx, func(_ context.Context, item delayqueue.Item[string]) error {
		handle(item.DueAt)
		return nil
	})
}

func inBatches(n int, from time.Time, store func([]delayqueue.Item[string]) error) error {
	for first := 0; first < n; first += fillBatch {
		items := make([]delayqueue.Item[string], min(fillBatch, n-first))
		for i := range items {
			items[i] = delayqueue.Item[string]{ID: idOf(first + i), Value: value, DueAt: from.Add(time.Duration(first+i) * time.Microsecond)}
		}
		if err := store(items); err != nil {
			return err
		}
	}
	return nil
}

// consumeWhile runs a consumer until work returns.
func consumeWhile(ctx context.Context, c contender, handle func(time.Time), work func(context.Context) error) error {
	return harness.While(ctx, func(ctx context.Context) error { return c.consume(ctx, handle) }, work)
}
