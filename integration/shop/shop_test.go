package shop_test

import (
	"context"
	"testing"

	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/jackc/pgx/v5/stdlib"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/delayqueue/delayqueue/durable"
	"github.com/delayqueue/delayqueue/internal/tests/pgsite"
	"github.com/delayqueue/delayqueue/pgqueue"
	"github.com/delayqueue/delayqueue/sqlitequeue/examples/shop/shop"
	"github.com/delayqueue/delayqueue/sqlitequeue/examples/shop/shoptest"
)

var site pgsite.Site

func TestMain(m *testing.M) { site.Main(m) }

func TestOnPostgreSQL(t *testing.T) {
	shoptest.Run(t, func(t *testing.T) shop.Store {
		pool, err := pgxpool.New(t.Context(), site.PoolURL(site.NewSchema(t).Name))
		require.NoError(t, err)
		t.Cleanup(pool.Close)
		db := stdlib.OpenDBFromPool(pool)
		t.Cleanup(func() { assert.NoError(t, db.Close()) })
		return shop.Store{
			DB:        db,
			Orders:    inPostgreSQL[shop.Order](pool),
			Webhooks:  inPostgreSQL[shop.Webhook](pool),
			Addresses: inPostgreSQL[string](pool),
			Accounts:  inPostgreSQL[int](pool),
			Digests:   inPostgreSQL[shop.Digest](pool),
		}
	})
}

func inPostgreSQL[T any](pool *pgxpool.Pool) shop.Opener[T] {
	return func(ctx context.Context, name string, opts *durable.Options[T]) (*shop.Queue[T], error) {
		q, err := pgqueue.Open(ctx, pool, name, opts)
		if err != nil {
			return nil, err
		}
		return &shop.Queue[T]{Queue: q.Queue, Tx: q.Tx}, nil
	}
}
