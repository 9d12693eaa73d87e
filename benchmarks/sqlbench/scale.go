package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strconv"

	"github.com/delayqueue/delayqueue/benchmarks/internal/harness"
	"github.com/delayqueue/delayqueue/durable"
)

// backlog is a queue of ours that holds the items 0 to len(order)-1.
type backlog struct {
	*ours
	address string
	order   []int
}

func (q backlog) String() string { return strconv.Itoa(len(q.order)) }

// scale compares a large queue with one of a tenth the size. It compares the
// time to start also with an empty queue's.
func scale(ctx context.Context, b *bench) error {
	return b.withBacklogs(ctx, []int{0, b.backlog / 10, b.backlog}, nil, func(queues []backlog) error {
		compare := func(queues []backlog, measure func(context.Context, backlog) (figures, error)) error {
			return b.report.Compare("Pending items", harness.Names(queues), b.rounds, func(i int) (figures, error) { return measure(ctx, queues[i]) })
		}
		if err := compare(queues, b.start); err != nil {
			return err
		}
		return compare(queues[1:], b.operations)
	})
}

// withBacklogs adds a queue of each size to those that are open, and passes them all to work.
func (b *bench) withBacklogs(ctx context.Context, sizes []int, open []backlog, work func([]backlog) error) error {
	if len(sizes) == 0 {
		return work(open)
	}
	return b.withOurs(ctx, func(q *ours, address string) error {
		if err := fill(ctx, q, 0, sizes[0], farOff); err != nil {
			return err
		}
		return b.withBacklogs(ctx, sizes[1:], append(open, backlog{q, address, shuffled(sizes[0])}), work)
	})
}

// start has a new process open the queue and deliver one item.
func (b *bench) start(ctx context.Context, q backlog) (figures, error) {
	if err := q.schedule(ctx, itemIn(len(q.order), 0)); err != nil {
		return nil, err
	}
	results, err := b.inChildren(ctx, 1, task{Role: starter, Address: q.address})
	if err != nil {
		return nil, err
	}
	return figures{harness.Time("Open and the first delivery", results[0].Ended.Sub(results[0].Began))}, nil
}

// operations leaves the queue as large as it was. It picks ids at random, and
// others in each call, so that a cache helps only as far as it would in use.
func (b *bench) operations(ctx context.Context, q backlog) (figures, error) {
	var got figures
	var errs []error
	n := min(b.items/10, len(q.order))
	measure := func(name string, goroutines int, ids []int, op func(id int) error) {
		_, rate, err := repeat(goroutines, len(ids), patience, func(i int) error { return op(ids[i]) })
		got, errs = append(got, rateFrom(goroutines, name, rate)), append(errs, err)
	}
	// pick takes ids from the front of the order, and moves them to its end.
	pick := func(n int) []int {
		ids := slices.Clone(q.order[:n])
		copy(q.order[copy(q.order, q.order[n:]):], ids)
		return ids
	}
	schedule := func(id int) error { return q.schedule(ctx, itemIn(id, farOff)) }
	for _, load := range []struct{ goroutines, calls int }{{1, (n + 3) / 4}, {manyCallers, n}} {
		canceled := pick(load.calls)
		measure("Cancel", load.goroutines, canceled, func(id int) error { return q.cancel(ctx, id) })
		measure("Schedule", load.goroutines, canceled, schedule)
		measure("Override", load.goroutines, pick(load.calls), schedule)
		measure("Reschedule", load.goroutines, pick(load.calls), func(id int) error { return q.Reschedule(ctx, idOf(id), farOff) })
	}
	measure("Get", 1, pick(n), func(id int) error { return q.get(ctx, id) })
	measure("Len", 1, pick(n), func(int) error {
		pending, err := q.Len(ctx)
		if err == nil && pending != len(q.order) {
			err = fmt.Errorf("%d items are pending and not %d", pending, len(q.order))
		}
		return err
	})
	measure("Stats", 1, pick(n), func(int) error {
		_, err := q.Stats(ctx)
		return err
	})

	fillErr := fill(ctx, q, len(q.order), 2*n, -farOff)
	drained, err := q.drainAll(ctx)
	return append(got, drainFigure(drained)), errors.Join(append(errs, fillErr, err)...)
}

func drainFigure(r result) harness.Figure {
	return harness.PerSecond.Figure("Drain", float64(r.Handled)/r.Ended.Sub(r.Began).Seconds())
}

// processes drains one queue from several processes, of 16 workers each.
func processes(ctx context.Context, b *bench) error {
	counts := []int{1, 4, 16}
	return b.report.Compare("Consumer processes", []string{"1", "4", "16"}, b.rounds, func(i int) (figures, error) {
		var results []result
		if err := b.withOurs(ctx, func(q *ours, address string) (err error) {
			if err = fill(ctx, q, 0, b.items, -farOff); err == nil {
				results, err = b.inChildren(ctx, counts[i], task{Role: consumer, Address: address})
			}
			return err
		}); err != nil {
			return nil, err
		}
		all := results[0]
		for _, r := range results[1:] {
			all.Handled += r.Handled
			if r.Began.Before(all.Began) {
				all.Began = r.Began
			}
			if r.Ended.After(all.Ended) {
				all.Ended = r.Ended
			}
		}
		if all.Handled != b.items {
			return nil, fmt.Errorf("%d items ran and not %d", all.Handled, b.items)
		}
		return figures{drainFigure(all)}, nil
	})
}

func series(ctx context.Context, b *bench) error {
	return b.report.Compare(fmt.Sprint(b.backlog, " due"), harness.SeriesColumns, 1, func(column int) (got figures, err error) {
		err = b.withOurs(ctx, func(q *ours, _ string) (err error) {
			got, err = harness.Series(ctx, q.Queue, column, b.backlog, b.period, q.bytes)
			return err
		})
		return got, err
	})
}

func cancelWhere(ctx context.Context, b *bench) error {
	sizes, columns := harness.WhereSizes(b.backlog)
	return b.report.Compare("Pending items", columns, 1, func(column int) (got figures, err error) {
		err = b.withOurs(ctx, func(q *ours, _ string) (err error) {
			got, err = harness.CancelWhere(ctx, q.Queue, sizes[column])
			return err
		})
		return got, err
	})
}

func fullTopic(ctx context.Context, b *bench) error {
	return harness.FullTopic(ctx, b.report, b.backlog, b.withLimits(ctx))
}

func manyTopics(ctx context.Context, b *bench) error {
	return harness.ManyTopics(ctx, b.report, b.backlog, 10*b.period, b.withLimits(ctx))
}

func dashboardViews(ctx context.Context, b *bench) error {
	return harness.Dashboard(ctx, b.report, b.backlog, b.withLimits(ctx))
}

func (b *bench) withLimits(ctx context.Context) harness.WithQueue {
	return func(limits harness.Limits, work func(q, plain *durable.Queue[string]) error) error {
		return b.withOurs(ctx, func(plain *ours, address string) error {
			q, err := b.db.openOurs(ctx, address, &durable.Options[string]{ConcurrencyPerTopic: limits.Concurrency, RatePerTopic: limits.Rate, Logger: slog.New(slog.DiscardHandler)})
			if err != nil {
				return err
			}
			return errors.Join(work(q.Queue, plain.Queue), q.close())
		})
	}
}
