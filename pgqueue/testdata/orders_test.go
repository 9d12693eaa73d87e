// This file tests the order example after ../orders_test.go has adapted it to PostgreSQL.
package main

import (
	"database/sql"
	"io"
	"os"
	"testing"
	"time"

	"github.com/benbjohnson/clock"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/jackc/pgx/v5/stdlib"
	"github.com/stretchr/testify/require"
)

func TestTheProgramRuns(t *testing.T) {
	require.NoError(t, run(t.Context(), os.Getenv("ORDERS_URL"), time.Second))
}

// While one transaction holds the order's row, a step that waits for that row must
// not hold the timer. Otherwise the two deadlock when the first goes on to the timer.
func TestEachStepLocksTheOrderBeforeItsTimer(t *testing.T) {
	ctx := t.Context()
	pool, err := pgxpool.New(ctx, os.Getenv("ORDERS_URL"))
	require.NoError(t, err)
	mock := clock.NewMock()
	s, err := openShop(ctx, pool, stdlib.OpenDBFromPool(pool), mock, io.Discard)
	require.NoError(t, err)
	go func() { _ = s.timers.Run(ctx, s.closeOrder) }()

	for name, step := range map[string]func(order int) error{
		"pay":    func(order int) error { return s.pay(ctx, order) },
		"extend": func(order int) error { return s.extend(ctx, order, 24*time.Hour) },
		"close":  func(int) error { return s.timers.Advance(ctx, time.Minute) },
	} {
		order, err := s.place(ctx, time.Minute)
		require.NoError(t, err)
		ended := make(chan error, 1)
		require.NoError(t, s.inTx(ctx, func(tx *sql.Tx) error {
			var backend int
			require.NoError(t, tx.QueryRowContext(ctx, `SELECT pg_backend_pid() FROM orders WHERE id = $1 FOR UPDATE`, order).Scan(&backend))
			go func() { ended <- step(order) }()
			require.Eventually(t, func() (waits bool) {
				err := pool.QueryRow(ctx, `SELECT EXISTS (SELECT FROM pg_stat_activity WHERE $1 = ANY (pg_blocking_pids(pid)))`, backend).Scan(&waits)
				return err == nil && waits
			}, time.Minute, time.Millisecond)

			_, err := tx.ExecContext(ctx, `SET LOCAL lock_timeout = '500ms'`) // shorter than the search for deadlocks
			require.NoError(t, err)
			return s.timers.Tx(tx).Schedule(ctx, closeID(order), order, time.Hour)
		}), name)
		require.NoError(t, <-ended, name)
	}
}
