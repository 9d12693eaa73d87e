package main

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/delayqueue/delayqueue/benchmarks/internal/harness"
)

const (
	queueName = "bench"
	valueSize = 100
	farOff    = time.Hour

	usualWorkers = 16
	manyWorkers  = 1000

	// peerPoll is how often a peer that has such a setting looks for work.
	peerPoll = 10 * time.Millisecond
)

var padding = strings.Repeat("v", valueSize)

type contender struct {
	name string

	// open creates the queue's tables if they are missing.
	open func(ctx context.Context, address string, workers int) (queue, error)
}

// queue is a contender on a pool of its own.
type queue interface {
	pool
	schedule(ctx context.Context, it item) error

	// scheduleWithOrder schedules in the transaction of placeOrder.
	scheduleWithOrder(ctx context.Context, it item) error

	// load stores items by the quickest way. Calls come one at a time.
	load(ctx context.Context, items []item) error

	// cancel deletes the nth item that was loaded.
	cancel(ctx context.Context, n int) error

	// consume passes each due value to handle, on the workers. Once ctx has ended,
	// it stores the outcomes of those that it has passed and returns.
	consume(ctx context.Context, handle func(value string)) error
}

type item struct {
	n   int
	due time.Time
}

func itemIn(n int, delay time.Duration) item { return item{n, time.Now().Add(delay)} }

func idOf(n int) string { return "order-" + strconv.Itoa(10_000_000+n) }

// value starts with the due time, so that lateness is taken in the same way for all.
func (it item) value() string {
	due := strconv.FormatInt(it.due.UnixMicro(), 10)
	return due + padding[len(due):]
}

func dueOf(value string) (time.Time, error) {
	micros, err := strconv.ParseInt(strings.TrimRight(value, padding[:1]), 10, 64)
	return time.UnixMicro(micros), err
}

// fill loads n items, numbered from first and due a microsecond apart.
func fill(ctx context.Context, q queue, first, n int, delay time.Duration) error {
	items, start := make([]item, n), time.Now().Add(delay)
	for i := range items {
		items[i] = item{first + i, start.Add(time.Duration(i) * time.Microsecond)}
	}
	for batch := range slices.Chunk(items, 1000) {
		if err := q.load(ctx, batch); err != nil {
			return fmt.Errorf("loading: %w", err)
		}
	}
	return nil
}

// consumeWhile runs a consumer until work returns.
func consumeWhile(ctx context.Context, q queue, handle func(string), work func(context.Context) error) error {
	return harness.While(ctx, func(ctx context.Context) error { return q.consume(ctx, handle) }, work)
}
