// This program uses the pgqueue module from outside the checkout. It finds its
// server in the environment variable POSTGRES_URL.
package main

import (
	"context"
	"fmt"
	"log"
	"os"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/delayqueue/delayqueue"
	"github.com/delayqueue/delayqueue/pgqueue"
)

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func main() {
	ctx, stop := context.WithTimeout(context.Background(), time.Minute)
	defer stop()

	address := os.Getenv("POSTGRES_URL")
	if address == "" {
		log.Fatal("POSTGRES_URL is not set")
	}
	pool, err := pgxpool.New(ctx, address)
	check(err)
	q, err := pgqueue.Open[int](ctx, pool, "orders", nil)
	check(err)
	check(pgx.BeginFunc(ctx, pool, func(tx pgx.Tx) error {
		return q.PgxTx(tx).Schedule(ctx, "close:41", 41, 10*time.Millisecond)
	}))
	check(q.Run(ctx, func(_ context.Context, item delayqueue.Item[int]) error {
		fmt.Println("closed order", item.Value)
		stop()
		return nil
	}))
}
