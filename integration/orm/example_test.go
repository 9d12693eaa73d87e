package orm_test

import (
	"context"
	"fmt"
	"log"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/jackc/pgx/v5/stdlib"
	"github.com/jmoiron/sqlx"
	"gorm.io/driver/postgres"
	"gorm.io/gorm"

	"github.com/delayqueue/delayqueue/durable"
	"github.com/delayqueue/delayqueue/pgqueue"
)

type Order struct {
	ID     int
	Status string
}

func Example_sqlx() {
	ctx := context.Background()
	pool, q := openShop(ctx)
	defer pool.Close()
	db := sqlx.NewDb(stdlib.OpenDBFromPool(pool), "pgx")

	place := func(order Order) error {
		tx, err := db.BeginTxx(ctx, nil)
		if err != nil {
			return err
		}
		defer tx.Rollback() //nolint:errcheck // it fails after a commit
		if _, err := tx.NamedExecContext(ctx, `INSERT INTO orders VALUES (:id, :status)`, order); err != nil {
			return err
		}
		if err := q.Tx(tx).Schedule(ctx, fmt.Sprint("close:", order.ID), order.ID, 30*time.Minute); err != nil {
			return err
		}
		return tx.Commit()
	}

	check(place(Order{ID: 41, Status: "unpaid"}))
	timer, _, err := q.Get(ctx, "close:41")
	fmt.Println(timer.Value, err)
	// Output: 41 <nil>
}

func Example_gorm() {
	ctx := context.Background()
	pool, q := openShop(ctx)
	defer pool.Close()
	db, err := gorm.Open(postgres.New(postgres.Config{Conn: stdlib.OpenDBFromPool(pool)}))
	check(err)

	order := Order{ID: 41, Status: "unpaid"}
	err = db.WithContext(ctx).Transaction(func(tx *gorm.DB) error {
		if err := tx.Create(&order).Error; err != nil {
			return err
		}
		timers := q.Tx(tx.Statement.ConnPool.(durable.SQLTx))
		return timers.Schedule(ctx, fmt.Sprint("close:", order.ID), order.ID, 30*time.Minute)
	})
	check(err)

	timer, _, err := q.Get(ctx, "close:41")
	fmt.Println(timer.Value, err)
	// Output: 41 <nil>
}

// openShop returns an empty queue and table of orders, on the tests' own server.
func openShop(ctx context.Context) (*pgxpool.Pool, *pgqueue.Queue[int]) {
	role, err := site.NewOwner(ctx)
	check(err)
	pool, err := pgxpool.New(ctx, site.DirectURL(role))
	check(err)
	_, err = pool.Exec(ctx, `CREATE TABLE orders (id integer PRIMARY KEY, status text NOT NULL)`)
	check(err)
	q, err := pgqueue.Open[int](ctx, pool, "orders", nil)
	check(err)
	return pool, q
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
