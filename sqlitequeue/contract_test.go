package sqlitequeue_test

import (
	"context"
	"database/sql"
	"testing"

	_ "modernc.org/sqlite"

	"github.com/delayqueue/delayqueue/durable"
	"github.com/delayqueue/delayqueue/internal/store"
	"github.com/delayqueue/delayqueue/internal/tests/contract"
	"github.com/delayqueue/delayqueue/internal/tests/queuetest"
	"github.com/delayqueue/delayqueue/internal/tests/sqlitetest"
	"github.com/delayqueue/delayqueue/sqlitequeue"
	"github.com/delayqueue/delayqueue/sqlitequeue/internal/sqlitestore"
)

var (
	modernc       = sqlitetest.Driver{Name: "sqlite", DSN: sqlitequeue.DSN, Open: openSQL}
	oneConnection = sqlitetest.Driver{Name: "sqlite", DSN: sqlitequeue.DSN, Open: openSQL, Connections: 1}
)

func openSQL(ctx context.Context, db *sql.DB, name string, opts *durable.Options[string]) (contract.SQLQueue, error) {
	q, err := sqlitequeue.Open(ctx, db, name, opts)
	if err != nil {
		return contract.SQLQueue{}, err
	}
	return contract.SQLQueue{Queue: q.Queue, Begin: contract.BeginSQL(db, q.Tx)}, nil
}

// One connection is the harder case. The module integration runs the whole suite on unlimited pools.
func TestContractOnOneConnection(t *testing.T) {
	t.Parallel()
	oneConnection.RunContract(t)
	contract.RunRaw(t, func(t *testing.T) contract.RawStore {
		f := oneConnection.NewFile(t)
		return contract.RawStore{Store: contract.StoreOf(f), OpenRaw: func(settings store.Settings) store.Store {
			return queuetest.Must(sqlitestore.Open(t.Context(), f.Pool(""), sqlitetest.Name, settings))(t)
		}}
	})
}

func TestTransactionsOnAnUnlimitedPool(t *testing.T) {
	t.Parallel()
	contract.RunTx(t, func(t *testing.T) contract.SQLStore { return modernc.NewFile(t) })
}
