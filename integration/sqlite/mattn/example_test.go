package mattn_test

import (
	"context"
	"database/sql"
	"fmt"
	"log"
	"net/url"
	"os"
	"path/filepath"
	"time"

	_ "github.com/mattn/go-sqlite3"

	"github.com/delayqueue/delayqueue/sqlitequeue"
)

// dsn has the settings of sqlitequeue.DSN, under the names that this driver knows.
func dsn(path string) string {
	return "file:" + url.PathEscape(path) + "?_journal_mode=WAL&_synchronous=FULL&_busy_timeout=5000&_txlock=immediate"
}

func Example() {
	ctx := context.Background()
	folder, err := os.MkdirTemp("", "shop")
	check(err)
	defer func() { check(os.RemoveAll(folder)) }()
	path := filepath.Join(folder, "shop.db")

	db, err := sql.Open("sqlite3", dsn(path))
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
