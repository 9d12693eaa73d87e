package pgqueue_test

import (
	"context"
	"fmt"
	"log"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/delayqueue/delayqueue"
	"github.com/delayqueue/delayqueue/pgqueue"
)

// An order and its timer commit together, and so do its closing and the end of the timer.
func ExampleQueue_PgxTx() {
	ctx := context.Background()
	pool, err := pgxpool.New(ctx, shopURL())
	check(err)
	defer pool.Close()
	timers, err := pgqueue.Open[int](ctx, pool, "unpaid-orders", nil)
	check(err)
	defer timers.Close() //nolint:errcheck // it returns nil

	check(pgx.BeginFunc(ctx, pool, func(tx pgx.Tx) error {
		if _, err := tx.Exec(ctx, `INSERT INTO orders VALUES (41, 'unpaid')`); err != nil {
			return err
		}
		return timers.PgxTx(tx).Schedule(ctx, "close:41", 41, 0)
	}))

	closeOrder := func(ctx context.Context, item delayqueue.Item[int]) error {
		return pgx.BeginFunc(ctx, pool, func(tx pgx.Tx) error {
			if _, err := tx.Exec(ctx, `UPDATE orders SET status = 'closed' WHERE id = $1 AND status = 'unpaid'`, item.Value); err != nil {
				return err
			}
			return timers.PgxTx(tx).Complete(ctx) // the queue comes last, so that no two transactions deadlock
		})
	}
	go func() { check(timers.Run(ctx, closeOrder)) }()
	check(timers.WaitIdle(ctx))

	var status string
	check(pool.QueryRow(ctx, `SELECT status FROM orders WHERE id = 41`).Scan(&status))
	fmt.Println(status)
	// Output: closed
}

func check(err error) {
	if err != nil {
		log.Panic(err)
	}
}

// shopURL leads to a new schema with a table of orders, on the tests' server.
func shopURL() string {
	ctx := context.Background()
	role, err := site.NewOwner(ctx)
	check(err)
	check(site.Admin(ctx, "SET ROLE "+role+"; CREATE TABLE orders (id integer PRIMARY KEY, status text NOT NULL)"))
	return site.PoolURL(role)
}
