package main

import (
	"context"
	"database/sql"
	"io"
	"path/filepath"
	"testing"
	"time"

	"github.com/benbjohnson/clock"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/delayqueue/delayqueue"
	"github.com/delayqueue/delayqueue/sqlitequeue"
)

func openTestShop(t *testing.T) *shop {
	db, err := sql.Open("sqlite", sqlitequeue.DSN(filepath.Join(t.TempDir(), "shop.db")))
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, db.Close()) })
	s, err := openShop(t.Context(), db, clock.NewMock(), io.Discard)
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, s.timers.Close()) })
	return s
}

func statuses(t *testing.T, db *sql.DB) (all string) {
	require.NoError(t, db.QueryRow(`SELECT group_concat(status, ' ' ORDER BY id) FROM orders`).Scan(&all))
	return all
}

func TestAnUnpaidOrderClosesAfterThirtyMinutes(t *testing.T) {
	ctx, s := t.Context(), openTestShop(t)
	go func() { assert.NoError(t, s.timers.Run(ctx, s.closeOrder)) }()
	require.NoError(t, goShopping(ctx, s, 30*time.Minute))      // pays the first order and extends the second
	require.NoError(t, s.timers.Reschedule(ctx, closeID(3), 0)) // a timer that is early must not close its order, or get lost

	require.NoError(t, s.timers.Advance(ctx, 30*time.Minute-time.Second))
	assert.Equal(t, "paid unpaid unpaid", statuses(t, s.db))
	require.NoError(t, s.timers.Advance(ctx, time.Second))
	assert.Equal(t, "paid unpaid closed", statuses(t, s.db))
	require.NoError(t, s.timers.Advance(ctx, 30*time.Minute))
	assert.Equal(t, "paid closed closed", statuses(t, s.db))
}

func TestAPaymentIsTooLateWhileTheClosingIsRetried(t *testing.T) {
	ctx, s := t.Context(), openTestShop(t)
	outageEnds := s.clock.Now().Add(2 * time.Hour)
	go func() {
		assert.NoError(t, s.timers.Run(ctx, func(ctx context.Context, item delayqueue.Item[int]) error {
			if s.clock.Now().Before(outageEnds) {
				return io.ErrUnexpectedEOF
			}
			return s.closeOrder(ctx, item)
		}))
	}()
	order, err := s.place(ctx, 30*time.Minute)
	require.NoError(t, err)

	require.NoError(t, s.timers.Advance(ctx, 90*time.Minute))
	assert.ErrorIs(t, s.pay(ctx, order), errTooLate)
	assert.ErrorIs(t, s.extend(ctx, order, time.Hour), errTooLate)
	require.NoError(t, s.timers.Advance(ctx, 2*time.Hour))
	assert.Equal(t, "closed", statuses(t, s.db))
}
