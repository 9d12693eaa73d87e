package main

import (
	"context"
	"database/sql"
	"errors"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/delayqueue/delayqueue/benchmarks/internal/harness"
)

const (
	pollPause = 100 * time.Millisecond

	pollSchema = `
		CREATE TABLE IF NOT EXISTS timers (id TEXT PRIMARY KEY, due INTEGER NOT NULL, value TEXT NOT NULL);
		CREATE INDEX IF NOT EXISTS timers_due ON timers (due)`
	insertTimer = `INSERT INTO timers VALUES (?, ?, ?)`
	deleteTimer = `DELETE FROM timers WHERE id = ?`
	selectDue   = `SELECT id, value FROM timers WHERE due <= ? ORDER BY due LIMIT 100`
)

// pollLoop is the usual home-made queue. It claims nothing, so it allows only
// one consumer, and a canceled item may still run.
type pollLoop struct {
	sqlitePool
	workers int
}

func openPollLoop(ctx context.Context, p sqlitePool, workers int) (queue, error) {
	_, err := p.db.ExecContext(ctx, pollSchema)
	return pollLoop{p, workers}, err
}

func (q pollLoop) schedule(ctx context.Context, it item) error {
	_, err := q.db.ExecContext(ctx, insertTimer, idOf(it.n), it.due.UnixMicro(), it.value())
	return err
}

func insertTimers(ctx context.Context, tx *sql.Tx, items ...item) error {
	for _, it := range items {
		if _, err := tx.ExecContext(ctx, insertTimer, idOf(it.n), it.due.UnixMicro(), it.value()); err != nil {
			return err
		}
	}
	return nil
}

func (q pollLoop) scheduleWithOrder(ctx context.Context, it item) error {
	return q.placeOrderAnd(ctx, func(tx *sql.Tx) error { return insertTimers(ctx, tx, it) })
}

func (q pollLoop) load(ctx context.Context, items []item) error {
	return q.transact(ctx, func(tx *sql.Tx) error { return insertTimers(ctx, tx, items...) })
}

func (q pollLoop) cancel(ctx context.Context, n int) error {
	_, err := q.db.ExecContext(ctx, deleteTimer, idOf(n))
	return err
}

func (q pollLoop) consume(ctx context.Context, handle func(string)) error {
	lasting := context.WithoutCancel(ctx)
	for ctx.Err() == nil {
		page, err := q.due(lasting)
		if err != nil {
			return err
		}
		var running errgroup.Group
		running.SetLimit(q.workers)
		for _, t := range page {
			running.Go(func() error {
				handle(t.value)
				_, err := q.db.ExecContext(lasting, deleteTimer, t.id)
				return err
			})
		}
		if err := running.Wait(); err != nil {
			return err
		}
		if len(page) == 0 {
			_ = harness.Sleep(ctx, pollPause) // the loop's condition sees the end
		}
	}
	return nil
}

type timer struct{ id, value string }

func (q pollLoop) due(ctx context.Context) (page []timer, err error) {
	rows, err := q.db.QueryContext(ctx, selectDue, time.Now().UnixMicro())
	if err != nil {
		return nil, err
	}
	for err == nil && rows.Next() {
		var t timer
		err = rows.Scan(&t.id, &t.value)
		page = append(page, t)
	}
	return page, errors.Join(err, rows.Err(), rows.Close())
}
