package mattn_test

import (
	"net/url"
	"testing"

	_ "github.com/mattn/go-sqlite3"

	"github.com/delayqueue/delayqueue/integration/sqlite"
)

// dsn has the settings of sqlitequeue.DSN, under the names that this driver knows.
func dsn(path string) string {
	return "file:" + url.PathEscape(path) + "?_journal_mode=WAL&_synchronous=FULL&_busy_timeout=5000&_txlock=immediate"
}

func TestDriver(t *testing.T) { sqlite.Run(t, dsn) }
