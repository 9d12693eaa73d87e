package main

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/riverqueue/river/riverdriver/riverpgxv5"

	"github.com/delayqueue/delayqueue/benchmarks/internal/harness"
	"github.com/delayqueue/delayqueue/durable"
	"github.com/delayqueue/delayqueue/internal/tests/pgtest"
	"github.com/delayqueue/delayqueue/pgqueue"
)

var postgres = database{
	name: "postgres",
	start: func() (host, error) {
		server, err := pgtest.Launch("fsync=on", "max_connections=200")
		return postgresHost{server}, err
	},
	ourName: "pgqueue",
	openOurs: func(ctx context.Context, url string, opts *durable.Options[string]) (*ours, error) {
		return onPostgres(ctx, url, func(p postgresPool) (*ours, error) {
			q, err := pgqueue.Open(ctx, p.pool, queueName, opts)
			if err != nil {
				return nil, err
			}
			return newOurs(p, q.Queue, q.PgxTx), nil
		})
	},
	peers: []contender{{"river", func(ctx context.Context, url string, workers int) (queue, error) {
		return onPostgres(ctx, url, func(p postgresPool) (queue, error) { return openRiver(ctx, p, riverpgxv5.New(p.pool), workers) })
	}}},
	workloads: slices.Concat(commonWorkloads, []workload{{"wide-drain", comparedWith(manyWorkers, wideDrain)}, {"idle", idle}}),
	onRequest: []workload{
		{"churn", func(ctx context.Context, b *bench) error { return steadyChurn(ctx, b, false) }},
		{"churn-held", func(ctx context.Context, b *bench) error { return steadyChurn(ctx, b, true) }},
	},
}

// onPostgres opens a queue on a new pool, which the queue then owns.
func onPostgres[Q any](ctx context.Context, url string, open func(postgresPool) (Q, error)) (q Q, err error) {
	pool, err := pgxpool.New(ctx, fmt.Sprint(url, "&pool_max_conns=", manyCallers))
	if err != nil {
		return q, err
	}
	if q, err = open(postgresPool{pool}); err != nil {
		pool.Close()
	}
	return q, err
}

// connected passes work a connection of its own.
func connected(ctx context.Context, url string, work func(*pgx.Conn) error) error {
	conn, err := pgx.Connect(ctx, url)
	if err != nil {
		return err
	}
	return errors.Join(work(conn), conn.Close(ctx))
}

func execute(ctx context.Context, url, statement string) error {
	return connected(ctx, url, func(conn *pgx.Conn) error {
		_, err := conn.Exec(ctx, statement)
		return err
	})
}

type postgresHost struct{ server *pgtest.Server }

func (h postgresHost) stop() error { return h.server.Stop() }

func (h postgresHost) version(context.Context) (string, error) {
	return h.server.Query(`SELECT format('PostgreSQL %s, synchronous_commit %s',
		current_setting('server_version'), current_setting('synchronous_commit'))`)
}

func (h postgresHost) with(ctx context.Context, work func(string) error) error {
	name, err := h.server.NewDatabase()
	if err != nil {
		return err
	}
	url := h.server.URLFor(pgtest.Superuser, name)
	if err = execute(ctx, url, `CREATE TABLE orders (id bigserial PRIMARY KEY, details text NOT NULL)`); err == nil {
		err = work(url)
	}
	return errors.Join(err, execute(ctx, h.server.URL(), "DROP DATABASE "+name+" WITH (FORCE)"))
}

type postgresPool struct{ pool *pgxpool.Pool }

func (p postgresPool) close() error {
	p.pool.Close()
	return nil
}

func (p postgresPool) bytes(ctx context.Context) (n float64, err error) {
	err = p.pool.QueryRow(ctx, `SELECT sum(pg_total_relation_size(relid)) FROM pg_stat_user_tables`).Scan(&n)
	return n, err
}

func (p postgresPool) placeOrder(ctx context.Context) error {
	return p.placeOrderAnd(ctx, func(pgx.Tx) error { return nil })
}

func (p postgresPool) placeOrderAnd(ctx context.Context, more func(pgx.Tx) error) error {
	return pgx.BeginFunc(ctx, p.pool, func(tx pgx.Tx) error {
		if _, err := tx.Exec(ctx, `INSERT INTO orders (details) VALUES ($1)`, padding); err != nil {
			return err
		}
		return more(tx)
	})
}

var loggedStatement = regexp.MustCompile(`LOG:  (statement:|execute) `)

// idle counts in the server's log what a consumer sends while nothing is due.
func idle(ctx context.Context, b *bench) error {
	const polls = 5
	server := b.host.(postgresHost).server
	logged := func() int { return len(loggedStatement.FindAllStringIndex(server.Log(), -1)) }
	return b.report.Compare("Workload", []string{b.db.ourName}, 1, func(int) (got figures, err error) {
		err = b.host.with(ctx, func(url string) error {
			q, err := b.db.openOurs(ctx, url+"&log_statement=all", &durable.Options[string]{PollInterval: b.period})
			if err != nil {
				return err
			}
			return errors.Join(fill(ctx, q, 0, 100, farOff), consumeWhile(ctx, q, func(string) {}, func(ctx context.Context) error {
				if err := errors.Join(q.WaitIdle(ctx), harness.Sleep(ctx, b.period*3/2)); err != nil {
					return err
				}
				before := logged()
				err := harness.Sleep(ctx, polls*b.period)
				got = figures{harness.Count.Figure("Statements of an idle consumer per PollInterval", float64(logged()-before)/polls)}
				return err
			}), q.close())
		})
		return got, err
	})
}
