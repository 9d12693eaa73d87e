package ncruces_test

import (
	"context"
	"database/sql"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"time"

	_ "github.com/ncruces/go-sqlite3/driver"

	"github.com/delayqueue/delayqueue/sqlitequeue"
)

func Example() {
	ctx := context.Background()
	folder, err := os.MkdirTemp("", "shop")
	check(err)
	defer func() { check(os.RemoveAll(folder)) }()
	path := filepath.Join(folder, "shop.db")

	db, err := sql.Open("sqlite3", sqlitequeue.DSN(path))
	check(err)
	defer func() { check(db.Close()) }()
	q, err := sqlitequeue.Open[int](ctx, db, "orders", nil)
	check(err)

	check(q.Schedule(ctx, "close:41", 41, 30*time.Minute))
	fmt.Println(q.Len(ctx))
	// Output: 1 <nil>
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
