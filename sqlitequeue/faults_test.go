//go:build unix

package sqlitequeue_test

import (
	"context"
	"database/sql"
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/delayqueue/delayqueue/durable"
	"github.com/delayqueue/delayqueue/internal/tests/faulttest"
	"github.com/delayqueue/delayqueue/internal/tests/faulttest/child"
	"github.com/delayqueue/delayqueue/internal/tests/queuetest"
	"github.com/delayqueue/delayqueue/internal/tests/sqlitetest"
)

// The processes have one connection each, so their writers wait in the pool and do not sleep in SQLite.
func TestMain(m *testing.M) {
	child.Main(func(path string, opts *durable.Options[string]) (child.Queue, error) {
		db, err := sql.Open(oneConnection.Name, oneConnection.DSN(path))
		if err != nil {
			return nil, err
		}
		db.SetMaxOpenConns(oneConnection.Connections)
		q, err := openSQL(context.Background(), db, sqlitetest.Name, opts)
		return faulttest.Shop{SQLQueue: q}, err
	})
	os.Exit(m.Run())
}

func newStore(t *testing.T) faulttest.Store {
	file := oneConnection.NewFile(t)
	return faulttest.Store{
		Address: file.Path,
		Backlog: 60, // the driver is very slow under the race detector
		Open: func(string) child.Queue {
			return faulttest.Shop{SQLQueue: queuetest.Must(file.OpenSQL(sqlitetest.Name, durable.Options[string]{}))(t)}
		},
		WhileLocked: func(do func()) {
			tx := queuetest.Must(file.Pool("&_pragma=busy_timeout(60000)").BeginTx(t.Context(), nil))(t)
			do()
			require.NoError(t, tx.Rollback())
		},
	}
}

func TestCommon(t *testing.T) {
	t.Parallel()
	faulttest.Run(t, newStore)
}

func TestOrders(t *testing.T) {
	t.Parallel()
	faulttest.RunOrders(t, newStore)
}

func TestKillsInRandomOrder(t *testing.T) {
	faulttest.SkipUnlessLongRun(t)
	t.Parallel()
	store := newStore(t)
	store.Backlog = faulttest.Backlog
	r := faulttest.Start(t, store, faulttest.AllShort)
	r.StartProducerProcess()
	r.MeetInRandomOrder(r.Kills())
}

func TestAKillInTheMiddleOfAnUpgradeLeavesFormat1Whole(t *testing.T) {
	w := newFormat1(t)
	before := w.structure()
	// Once the upgrade gets here, it writes more than SQLite keeps in memory, and then hangs.
	w.Exec(`CREATE TRIGGER hang AFTER UPDATE ON delayqueue_claims BEGIN
		INSERT INTO orders SELECT 42, hex(zeroblob(4000000));
		SELECT count(*) FROM (WITH RECURSIVE forever (n) AS (SELECT 1 UNION ALL SELECT n FROM forever) SELECT n FROM forever);
	END`)
	faulttest.KillWhileOpening(t, w.Path, func() bool { return queuetest.Must(os.Stat(w.Path+"-wal"))(t).Size() > 1<<20 })
	w.Exec(`DROP TRIGGER hang`)
	assert.Equal(t, before, w.structure())
	w.assertDrains()
}

func TestSeriesOutlastFaults(t *testing.T) {
	t.Parallel()
	faulttest.RunSeries(t, newStore(t), nil)
}

func TestLimitsOutlastFaults(t *testing.T) {
	t.Parallel()
	faulttest.RunLimits(t, newStore(t), nil)
}
