package ncruces_test

import (
	"testing"

	_ "github.com/ncruces/go-sqlite3/driver"

	"github.com/delayqueue/delayqueue/integration/sqlite"
	"github.com/delayqueue/delayqueue/sqlitequeue"
)

func TestDriver(t *testing.T) { sqlite.Run(t, sqlitequeue.DSN) }
