// This program uses the sqlitequeue module from outside the checkout.
package main

import (
	"context"
	"database/sql"
	"fmt"
	"log"
	"time"

	_ "modernc.org/sqlite"

	"github.com/delayqueue/delayqueue"
	"github.com/delayqueue/delayqueue/sqlitequeue"
)

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func main() {
	ctx, stop := context.WithTimeout(context.Background(), time.Minute)
	defer stop()

	db, err := sql.Open("sqlite", sqlitequeue.DSN("shop.db"))
	check(err)
	q, err := sqlitequeue.Open[int](ctx, db, "orders", nil)
	check(err)
	tx, err := db.BeginTx(ctx, nil)
	check(err)
	check(q.Tx(tx).Schedule(ctx, "close:41", 41, 10*time.Millisecond))
	check(tx.Commit())
	check(q.Run(ctx, func(_ context.Context, item delayqueue.Item[int]) error {
		fmt.Println("closed order", item.Value)
		stop()
		return nil
	}))
}
