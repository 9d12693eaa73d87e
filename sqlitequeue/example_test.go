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
	"github.com/delayqueue/delayqueue/repeat"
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

// A nightly job, and a monthly renewal that bills exactly once.
func Example_repeat() {
	ctx, clk := context.Background(), clock.NewMock()
	berlin, err := time.LoadLocation("Europe/Berlin")
	check(err)
	clk.Set(time.Date(2026, 1, 31, 12, 0, 0, 0, berlin))
	folder, err := os.MkdirTemp("", "shop")
	check(err)
	defer func() { check(os.RemoveAll(folder)) }()
	db, err := sql.Open("sqlite", sqlitequeue.DSN(filepath.Join(folder, "shop.db")))
	check(err)
	db.SetMaxOpenConns(1)
	defer func() { check(db.Close()) }()
	_, err = db.Exec(`CREATE TABLE invoices (customer INTEGER, day TEXT)`)
	check(err)
	q, err := sqlitequeue.Open(ctx, db, "calendar", &durable.Options[int]{Clock: clk})
	check(err)
	defer func() { check(q.Close()) }()

	const job, customer = 0, 7
	nightly, err := repeat.Cron("30 2 * * *", berlin)
	check(err)
	check(q.Repeat(ctx, "reconcile", job, nightly))
	monthly, err := repeat.Monthly(clk.Now(), berlin)
	check(err)
	check(q.Repeat(ctx, "renew:7", customer, monthly, delayqueue.WithTopic("renewals")))

	renew := func(ctx context.Context, item delayqueue.Item[int]) error {
		tx, err := db.BeginTx(ctx, nil)
		if err != nil {
			return err
		}
		defer tx.Rollback() //nolint:errcheck // it does nothing after a commit
		if _, err := tx.ExecContext(ctx, `INSERT INTO invoices VALUES (?, ?)`, item.Value, item.PlannedAt.UTC().Format(time.DateOnly)); err != nil {
			return err
		}
		if err := q.Tx(tx).Complete(ctx); err != nil {
			return err
		}
		return tx.Commit()
	}
	nights := 0
	handler := delayqueue.ByTopic(map[string]delayqueue.Handler[int]{
		"":         func(context.Context, delayqueue.Item[int]) error { nights++; return nil },
		"renewals": renew,
	})
	go func() { check(q.Run(ctx, handler)) }()
	check(q.Advance(ctx, 60*24*time.Hour))

	var days string
	check(db.QueryRow(`SELECT group_concat(day, ' and ') FROM invoices`).Scan(&days))
	fmt.Println(nights, "nights; billed on", days)
	// Output: 60 nights; billed on 2026-02-28 and 2026-03-31
}
