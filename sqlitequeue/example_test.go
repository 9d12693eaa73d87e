package sqlitequeue_test

import (
	"context"
	"database/sql"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/benbjohnson/clock"

	"github.com/delayqueue/delayqueue"
	"github.com/delayqueue/delayqueue/durable"
	"github.com/delayqueue/delayqueue/sqlitequeue"
)

func check(err error) {
	if err != nil {
		panic(err)
	}
}

func Example() {
	ctx := context.Background()
	folder, err := os.MkdirTemp("", "shop")
	check(err)
	defer func() { check(os.RemoveAll(folder)) }()
	path := filepath.Join(folder, "shop.db")

	db, err := sql.Open("sqlite", sqlitequeue.DSN(path))
	check(err)
	db.SetMaxOpenConns(1) // your transactions then wait for their turn in the pool
	defer func() { check(db.Close()) }()
	_, err = db.Exec(`CREATE TABLE orders (id INTEGER PRIMARY KEY, status TEXT)`)
	check(err)

	q, err := sqlitequeue.Open(ctx, db, "unpaid-orders", &durable.Options[int]{Clock: clock.NewMock()})
	check(err)
	defer func() { check(q.Close()) }()

	// The order and its timer are stored together, or not at all.
	tx, err := db.BeginTx(ctx, nil)
	check(err)
	_, err = tx.ExecContext(ctx, `INSERT INTO orders VALUES (41, 'unpaid')`)
	check(err)
	check(q.Tx(tx).Schedule(ctx, "close:41", 41, 30*time.Minute))
	check(tx.Commit())

	go func() {
		check(q.Run(ctx, func(ctx context.Context, item delayqueue.Item[int]) error {
			_, err := db.ExecContext(ctx, `UPDATE orders SET status = 'closed' WHERE id = ? AND status = 'unpaid'`, item.Value)
			return err
		}))
	}()
	check(q.Advance(ctx, 30*time.Minute))

	var status string
	check(db.QueryRow(`SELECT status FROM orders`).Scan(&status))
	fmt.Println(status)
	// Output: closed
}

func ExampleDSN() {
	fmt.Println(sqlitequeue.DSN("data/my shop.db"))
	// Output: file:data/my%20shop.db?_pragma=busy_timeout(5000)&_pragma=journal_mode(WAL)&_pragma=synchronous(FULL)&_pragma=fullfsync(1)&_txlock=immediate
}
