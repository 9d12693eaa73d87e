package harness

import (
	"context"
	"errors"
	"strconv"
	"strings"
	"time"

	"github.com/delayqueue/delayqueue"
	"github.com/delayqueue/delayqueue/durable"
	"github.com/delayqueue/delayqueue/repeat"
)

// SeriesColumns are what [Series] compares.
var SeriesColumns = []string{"single item", "monthly series"}

// Series fills an empty queue with n due items of one of the SeriesColumns. It returns the bytes
// that each takes, and how many run in a second. Each series has an anchor of its own.
func Series(ctx context.Context, q *durable.Queue[string], column, n int, period time.Duration, bytes func(context.Context) (float64, error)) ([]Figure, error) {
	before, err := bytes(ctx)
	start, items := time.Now().Add(-time.Hour), make([]delayqueue.Item[string], 0, 1000)
	for i := 0; i < n && err == nil; i++ {
		item := delayqueue.Item[string]{ID: "order-" + strconv.Itoa(10_000_000+i), Value: strings.Repeat("v", 100), DueAt: start.Add(time.Duration(i) * time.Microsecond)}
		if column == 1 {
			item.Repeat, err = repeat.Monthly(item.DueAt, time.UTC)
		}
		if items = append(items, item); len(items) == cap(items) || i == n-1 {
			items, err = items[:0], errors.Join(err, q.Restore(ctx, items))
		}
	}
	after, afterErr := bytes(ctx)
	if err := errors.Join(err, afterErr); err != nil {
		return nil, err
	}

	rate, err := drainRate(ctx, q, n, period)
	return []Figure{Bytes.Figure("Bytes for each", (after-before)/float64(n)), PerSecond.Figure("Runs", rate)}, err
}
