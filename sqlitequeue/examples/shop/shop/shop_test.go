package shop_test

import (
	"database/sql"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	_ "modernc.org/sqlite"

	"github.com/delayqueue/delayqueue/sqlitequeue"
	"github.com/delayqueue/delayqueue/sqlitequeue/examples/shop/shop"
	"github.com/delayqueue/delayqueue/sqlitequeue/examples/shop/shoptest"
)

func TestOnSQLite(t *testing.T) {
	shoptest.Run(t, func(t *testing.T) shop.Store {
		db, err := sql.Open("sqlite", sqlitequeue.DSN(filepath.Join(t.TempDir(), "shop.db")))
		require.NoError(t, err)
		t.Cleanup(func() { assert.NoError(t, db.Close()) })
		db.SetMaxOpenConns(1)
		return shop.SQLite(db)
	})
}
