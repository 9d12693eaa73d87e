package sqlitequeue_test

import (
	"testing"

	_ "modernc.org/sqlite"

	"github.com/delayqueue/delayqueue/internal/contract"
	"github.com/delayqueue/delayqueue/sqlitequeue"
	"github.com/delayqueue/delayqueue/sqlitequeue/internal/sqlitetest"
)

var (
	modernc       = sqlitetest.Driver{Name: "sqlite", DSN: sqlitequeue.DSN}
	oneConnection = sqlitetest.Driver{Name: "sqlite", DSN: sqlitequeue.DSN, Connections: 1}
)

// One connection is the harder case. The module drivertest runs the whole suite on unlimited pools.
func TestContractOnOneConnection(t *testing.T) {
	t.Parallel()
	oneConnection.RunContract(t)
}

func TestTransactionsOnAnUnlimitedPool(t *testing.T) {
	t.Parallel()
	contract.RunTx(t, func(t *testing.T) contract.SQLStore { return modernc.NewFile(t) })
}
