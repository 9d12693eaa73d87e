package browser_test

import (
	"context"
	"testing"

	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"

	"github.com/delayqueue/delayqueue"
	"github.com/delayqueue/delayqueue/dashboard"
	"github.com/delayqueue/delayqueue/durable"
	"github.com/delayqueue/delayqueue/internal/tests/pgtest"
	"github.com/delayqueue/delayqueue/internal/tests/queuetest"
	"github.com/delayqueue/delayqueue/internal/tests/redistest"
	"github.com/delayqueue/delayqueue/pgqueue"
	"github.com/delayqueue/delayqueue/redisqueue"
	"github.com/delayqueue/delayqueue/sqlitequeue"
)

type options = durable.Options[string]

// storedQueue is a queue in one of the stores.
type storedQueue struct {
	*durable.Queue[string]
	refuseWrites func()
}

// A store opens empty queues, each under a name of its own.
type store func(t *testing.T, name string, opts options) storedQueue

func startSQLite(*testing.T) store {
	return func(t *testing.T, name string, opts options) storedQueue {
		db := openDatabase(t)
		db.SetMaxOpenConns(1)
		q := queuetest.Must(sqlitequeue.Open(t.Context(), db, name, &opts))(t)
		return storedQueue{q.Queue, func() { queuetest.NewDatabase(t, db).Exec(`PRAGMA max_page_count = 1`) }}
	}
}

func startPostgres(t *testing.T) store {
	url := pgtest.Start(t).URL()
	return func(t *testing.T, name string, opts options) storedQueue {
		config := queuetest.Must(pgxpool.ParseConfig(url))(t)
		config.MaxConns = 1
		pool := queuetest.Must(pgxpool.NewWithConfig(context.Background(), config))(t)
		t.Cleanup(pool.Close)
		q := queuetest.Must(pgqueue.Open(t.Context(), pool, name, &opts))(t)
		return storedQueue{q.Queue, func() { queuetest.Must(pool.Exec(t.Context(), `SET default_transaction_read_only = on`))(t) }}
	}
}

func startRedis(t *testing.T) store {
	server := redistest.Start(t)
	return func(t *testing.T, name string, opts options) storedQueue {
		client := redis.NewClient(&redis.Options{Addr: server.Addr()})
		t.Cleanup(func() {
			assert.NoError(t, client.ConfigSet(context.Background(), "maxmemory", "0").Err())
			assert.NoError(t, client.Close())
		})
		q := queuetest.Must(redisqueue.New(client, name, &redisqueue.Options[string]{
			Retry: opts.Retry, RatePerTopic: opts.RatePerTopic, Logger: opts.Logger,
		}))(t)
		return storedQueue{q.Queue, func() { assert.NoError(t, client.ConfigSet(t.Context(), "maxmemory", "1").Err()) }}
	}
}

type (
	opener    = func(options) storedQueue
	storeTest = func(*testing.T, opener)
)

func TestOnEachStore(t *testing.T) {
	for name, start := range map[string]func(*testing.T) store{"SQLite": startSQLite, "PostgreSQL": startPostgres, "Redis": startRedis} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			open := start(t)
			for name, test := range storeTests {
				t.Run(name, func(t *testing.T) {
					test(t, func(opts options) storedQueue {
						opts.Logger = quiet
						return open(t, name, opts)
					})
				})
			}
		})
	}
}

func TestInMemory(t *testing.T) {
	q := queuetest.Must(delayqueue.New(queuetest.Succeed, nil))(t)
	t.Cleanup(func() { assert.NoError(t, q.Close()) })
	pagesAndCancelsWhatMatches(newAPI(t, dashboard.Watch("orders", q.Client())), q.Client().Restore)
}
