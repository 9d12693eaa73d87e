package main

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/benbjohnson/clock"

	"github.com/delayqueue/delayqueue"
	"github.com/delayqueue/delayqueue/durable"
	"github.com/delayqueue/delayqueue/sqlitequeue"
)

var errTooLate = errors.New("the order is no longer open")

// shop closes each order that is not paid by its deadline.
//
// Each transaction writes the order's row first and its timer second. On PostgreSQL,
// two transactions that took them in opposite orders could deadlock.
type shop struct {
	db     *sql.DB
	timers *sqlitequeue.Queue[int]
	clock  clock.Clock
	out    io.Writer
}

func openShop(ctx context.Context, db *sql.DB, clk clock.Clock, out io.Writer) (*shop, error) {
	timers, err := sqlitequeue.Open(ctx, db, "unpaid-orders", &durable.Options[int]{Clock: clk})
	if err != nil {
		return nil, err
	}
	_, err = db.ExecContext(ctx, `CREATE TABLE IF NOT EXISTS orders (
		id       INTEGER PRIMARY KEY,
		status   TEXT NOT NULL,
		deadline BIGINT NOT NULL -- in Unix microseconds
	)`)
	return &shop{db, timers, clk, out}, err
}

func closeID(order int) string { return fmt.Sprint("close:", order) }

func (s *shop) place(ctx context.Context, payWithin time.Duration) (order int, err error) {
	deadline := s.clock.Now().Add(payWithin)
	err = s.inTx(ctx, func(tx *sql.Tx) error {
		row := tx.QueryRowContext(ctx, `INSERT INTO orders (status, deadline) VALUES ('unpaid', $1) RETURNING id`, deadline.UnixMicro())
		if err := row.Scan(&order); err != nil {
			return err
		}
		return s.timers.Tx(tx).ScheduleAt(ctx, closeID(order), order, deadline)
	})
	return order, err
}

func (s *shop) pay(ctx context.Context, order int) error {
	return s.inTx(ctx, func(tx *sql.Tx) error {
		if err := s.changeIfOpen(ctx, tx, order, `status = $3`, "paid"); err != nil {
			return err
		}
		_, err := s.timers.Tx(tx).Cancel(ctx, closeID(order))
		return err
	})
}

func (s *shop) extend(ctx context.Context, order int, payWithin time.Duration) error {
	deadline := s.clock.Now().Add(payWithin)
	return s.inTx(ctx, func(tx *sql.Tx) error {
		if err := s.changeIfOpen(ctx, tx, order, `deadline = $3`, deadline.UnixMicro()); err != nil {
			return err
		}
		return s.timers.Tx(tx).ScheduleAt(ctx, closeID(order), order, deadline)
	})
}

// changeIfOpen goes by the order's deadline. A pending timer would prove nothing,
// since it is also pending while a closing that failed waits for its retry.
func (s *shop) changeIfOpen(ctx context.Context, tx *sql.Tx, order int, assignment string, value any) error {
	err := tx.QueryRowContext(ctx, `UPDATE orders SET `+assignment+` WHERE id = $1 AND status = 'unpaid' AND deadline > $2 RETURNING id`,
		order, s.clock.Now().UnixMicro(), value).Scan(&order)
	if errors.Is(err, sql.ErrNoRows) {
		return errTooLate
	}
	return err
}

// closeOrder is the handler.
func (s *shop) closeOrder(ctx context.Context, item delayqueue.Item[int]) error {
	var deadline int64
	err := s.inTx(ctx, func(tx *sql.Tx) error {
		row := tx.QueryRowContext(ctx, `UPDATE orders SET status = 'closed' WHERE id = $1 AND status = 'unpaid' RETURNING deadline`, item.Value)
		if err := row.Scan(&deadline); err != nil {
			return err
		}
		if at := time.UnixMicro(deadline); at.After(item.DueAt) {
			return delayqueue.Snooze(s.clock.Until(at)) // the timer was early; this rolls the closing back
		}
		return s.timers.Tx(tx).Complete(ctx)
	})
	switch {
	case errors.Is(err, sql.ErrNoRows):
		return nil // the order was paid at the last moment
	case err == nil:
		_, _ = fmt.Fprintln(s.out, "closed order", item.Value)
	}
	return err
}

func (s *shop) inTx(ctx context.Context, work func(*sql.Tx) error) error {
	tx, err := s.db.BeginTx(ctx, nil)
	if err != nil {
		return err
	}
	defer tx.Rollback() //nolint:errcheck // it does nothing after the commit
	if err := work(tx); err != nil {
		return err
	}
	return tx.Commit()
}
