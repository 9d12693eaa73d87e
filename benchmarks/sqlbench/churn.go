package main

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5"
	"golang.org/x/sync/errgroup"

	"github.com/delayqueue/delayqueue/benchmarks/internal/harness"
)

// inTransit is the most items that are due and not yet delivered during churn.
const inTransit = 1000

// steadyChurn runs the queue at full speed with a constant backlog, and reports on
// each tenth of the time. If held, another connection's transaction stays open
// throughout, and two more tenths show what follows its end.
func steadyChurn(ctx context.Context, b *bench, held bool) error {
	return b.withOurs(ctx, func(q *ours, url string) error {
		c := &churner{queue: q, standing: max(b.backlog/10, manyCallers), room: make(chan struct{}, inTransit)}
		if err := fill(ctx, q, 0, c.standing, farOff); err != nil {
			return err
		}
		return c.while(ctx, func(ctx context.Context) error {
			if !held {
				return b.watch(ctx, c, "With no long transaction", 10)
			}
			if err := connected(ctx, url, func(conn *pgx.Conn) error {
				if _, err := conn.Exec(ctx, `BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT pg_current_xact_id()`); err != nil {
					return err
				}
				return b.watch(ctx, c, "Behind a long transaction", 10)
			}); err != nil {
				return err
			}
			return b.watch(ctx, c, "After its end", 2)
		})
	})
}

func (b *bench) watch(ctx context.Context, c *churner, title string, tenths int) error {
	for i := range tenths {
		start, before := time.Now(), c.delivered.Load()
		if err := harness.Sleep(ctx, b.churn/10); err != nil {
			return err
		}
		rate := float64(c.delivered.Load()-before) / time.Since(start).Seconds()
		size, err := c.queue.bytes(ctx)
		if err != nil {
			return err
		}
		table, until := &harness.Table{Title: title, Columns: []string{b.db.ourName}}, time.Duration(i+1)*b.churn/10
		table.Add(0, harness.PerSecond.Figure(fmt.Sprint("Cycles until ", until), rate), harness.Bytes.Figure(fmt.Sprint("Size at ", until), size))
		if err := b.report.Print(table); err != nil {
			return err
		}
	}
	return nil
}

// churner repeats a cycle: it cancels the oldest far-off item, schedules a new
// one, and schedules one that is due and so gets delivered.
type churner struct {
	queue     *ours
	standing  int
	room      chan struct{} // holds one value for each item in transit
	delivered atomic.Int64
}

func (c *churner) while(ctx context.Context, watch func(context.Context) error) error {
	return consumeWhile(ctx, c.queue, func(string) {
		c.delivered.Add(1)
		<-c.room
	}, func(ctx context.Context) error {
		writing, stop := context.WithCancel(ctx)
		writers, writing := errgroup.WithContext(writing)
		for first := range manyCallers {
			writers.Go(func() error { return c.write(writing, first) })
		}
		err := watch(writing)
		stop()
		return errors.Join(err, writers.Wait())
	})
}

// write works on every 50th id, until ctx ends.
func (c *churner) write(ctx context.Context, first int) error {
	// The ids of far-off items count up from 0, and those of due ones from dueIDs.
	const dueIDs = 1_000_000_000
	// This is the size of the backlog, rounded up so that a new id belongs to the same writer.
	ahead := (c.standing - first + manyCallers - 1) / manyCallers * manyCallers
	lasting := context.WithoutCancel(ctx)
	for n := first; ; n += manyCallers {
		select {
		case c.room <- struct{}{}:
		case <-ctx.Done():
			return nil
		}
		if err := errors.Join(
			c.queue.cancel(lasting, n),
			c.queue.schedule(lasting, itemIn(n+ahead, farOff)),
			c.queue.schedule(lasting, itemIn(dueIDs+n, 0)),
		); err != nil {
			return err
		}
	}
}
