// Package sqlite tests sqlitequeue on the drivers that its own tests do not use.
// Each driver has a package below this one, since both register the name "sqlite3".
package sqlite

import (
	"bytes"
	"context"
	"database/sql"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/delayqueue/delayqueue"
	"github.com/delayqueue/delayqueue/durable"
	"github.com/delayqueue/delayqueue/internal/tests/contract"
	"github.com/delayqueue/delayqueue/internal/tests/queuetest"
	"github.com/delayqueue/delayqueue/internal/tests/sqlitetest"
	"github.com/delayqueue/delayqueue/sqlitequeue"
)

// Run runs the contract suite on the driver "sqlite3". It also tests what depends on
// the driver: how it reads a DSN, and how it words an error.
func Run(t *testing.T, dsn func(path string) string) {
	d := sqlitetest.Driver{Name: "sqlite3", DSN: dsn, Open: openSQL}
	t.Run("Contract", d.RunContract)

	// These are not parallel, because one of them changes the working directory.
	d.Connections = 1 // so that a PRAGMA holds for the whole pool
	for name, test := range map[string]func(*testing.T, sqlitetest.Driver){
		"TheDSNHasTheAdvisedSettings":       theDSNHasTheAdvisedSettings,
		"APathMayHoldAnyCharacter":          aPathMayHoldAnyCharacter,
		"DefaultsAreRefusedWithTheDSNToUse": defaultsAreRefusedWithTheDSNToUse,
		"DefaultsWorkOnAFileInWALMode":      defaultsWorkOnAFileInWALMode,
		"ALockedFile":                       aLockedFile,
		"AFullFile":                         aFullFile,
		"AReadOnlyFile":                     aReadOnlyFile,
		"AFileThatIsNoDatabase":             aFileThatIsNoDatabase,
	} {
		t.Run(name, func(t *testing.T) { test(t, d) })
	}
}

func openSQL(ctx context.Context, db *sql.DB, name string, opts *durable.Options[string]) (contract.SQLQueue, error) {
	q, err := sqlitequeue.Open(ctx, db, name, opts)
	if err != nil {
		return contract.SQLQueue{}, err
	}
	return contract.SQLQueue{Queue: q.Queue, Begin: contract.BeginSQL(db, q.Tx)}, nil
}

func tryOpen(t *testing.T, db *sql.DB) (*sqlitequeue.Queue[string], error) {
	return sqlitequeue.Open[string](t.Context(), db, sqlitetest.Name, nil)
}

func open(t *testing.T, db *sql.DB) *sqlitequeue.Queue[string] {
	return queuetest.Must(tryOpen(t, db))(t)
}

// assertWorks runs an item that was scheduled directly, and one from a transaction.
func assertWorks(t *testing.T, db *sql.DB) {
	q, s := open(t, db), queuetest.NewStage(t)
	defer queuetest.Run(t, q, s.Handle)()
	require.NoError(t, q.Schedule(t.Context(), "direct", "", 0))
	s.Expect("direct").End(nil)

	tx := queuetest.Must(db.BeginTx(t.Context(), nil))(t)
	require.NoError(t, q.Tx(tx).Schedule(t.Context(), "in a transaction", "", 0))
	require.NoError(t, tx.Commit())
	s.Expect("in a transaction").End(nil)
}

func assertNames(t *testing.T, err error, cause string) {
	t.Helper()
	require.Error(t, err)
	assert.Regexp(t, "^sqlitequeue: .*"+cause, err.Error())
}

func theDSNHasTheAdvisedSettings(t *testing.T, d sqlitetest.Driver) {
	f := d.NewFile(t)
	assert.Equal(t, []string{"wal 2 5000"}, f.Rows(`SELECT * FROM pragma_journal_mode, pragma_synchronous, pragma_busy_timeout`))

	f.Exec(`PRAGMA busy_timeout = 0`)
	tx := queuetest.Must(f.Pool("").BeginTx(t.Context(), nil))(t)
	_, err := f.DB.ExecContext(t.Context(), `CREATE TABLE orders (id)`)
	assert.ErrorContains(t, err, "locked", "a transaction has the write lock from its start")
	require.NoError(t, tx.Rollback())
}

func aPathMayHoldAnyCharacter(t *testing.T, d sqlitetest.Driver) {
	for _, name := range []string{"my shop.db", "shop?mode=ro", "shop#1.db", "100%.db", "a%20b.db", "a&b=c+d.db", "file:shop.db", "商店.db"} {
		for _, isAbsolute := range []bool{false, true} {
			root := t.TempDir()
			t.Chdir(root)
			folder := "in " + name
			require.NoError(t, os.Mkdir(folder, 0o700))
			for _, path := range []string{name, filepath.Join(folder, name)} {
				if isAbsolute {
					path = filepath.Join(root, path)
				}
				assertWorks(t, queuetest.OpenDB(t, d.Name, d.DSN(path)))
				assert.FileExists(t, path)
				assert.FileExists(t, path+"-wal")
			}
		}
	}
}

func defaultsAreRefusedWithTheDSNToUse(t *testing.T, d sqlitetest.Driver) {
	path := filepath.Join(t.TempDir(), "shop.db")
	for dsn, cause := range map[string]string{path: "journal mode", "file:" + path: "journal mode", ":memory:": "in memory"} {
		_, err := tryOpen(t, queuetest.OpenDB(t, d.Name, dsn))
		assertNames(t, err, cause)
		if advised := d.DSN("PATH"); advised == sqlitequeue.DSN("PATH") {
			assert.ErrorContains(t, err, "sqlitequeue.DSN(path)")
		} else {
			assert.ErrorContains(t, err, advised)
		}
	}
	assertWorks(t, queuetest.OpenDB(t, d.Name, d.DSN(path)))
}

// A file keeps its journal mode, and both drivers have a busy timeout by default.
func defaultsWorkOnAFileInWALMode(t *testing.T, d sqlitetest.Driver) {
	f := d.NewFile(t)
	f.Exec(`CREATE TABLE orders (id)`)
	assertWorks(t, queuetest.OpenDB(t, d.Name, f.Path))
}

func aLockedFile(t *testing.T, d sqlitetest.Driver) {
	f := d.NewFile(t)
	f.Exec(`PRAGMA busy_timeout = 20`)
	q := open(t, f.DB)
	holder := queuetest.Must(f.Pool("").BeginTx(t.Context(), nil))(t)
	assertNames(t, q.Schedule(t.Context(), "refused", "", 0), "write lock.*use Tx.*database is locked")
	assert.Zero(t, queuetest.Must(q.Len(t.Context()))(t), "reading needs no lock")

	require.NoError(t, holder.Rollback())
	require.NoError(t, q.Schedule(t.Context(), "accepted", "", time.Hour))
	assert.Equal(t, delayqueue.Stats{Scheduled: 1, Pending: 1}, queuetest.Must(q.Stats(t.Context()))(t))
}

func aFullFile(t *testing.T, d sqlitetest.Driver) {
	f := d.NewFile(t)
	q, large := open(t, f.DB), strings.Repeat("x", 100_000)
	require.NoError(t, q.Schedule(t.Context(), "before", "", time.Hour))
	f.Exec(`PRAGMA max_page_count = 1`) // which means its present size
	assertNames(t, q.Schedule(t.Context(), "refused", large, 0), "no room.*is full")

	tx := queuetest.Must(f.DB.BeginTx(t.Context(), nil))(t)
	assertNames(t, q.Tx(tx).Schedule(t.Context(), "refused", large, 0), "no room.*is full")
	_, _ = tx.ExecContext(t.Context(), `ROLLBACK`) // as SQLite may have done by itself
	assertNames(t, q.Tx(tx).Schedule(t.Context(), "refused", "", 0), "rolled the transaction back")
	_ = tx.Rollback()

	f.Exec(`PRAGMA max_page_count = 1000000`)
	require.NoError(t, q.Schedule(t.Context(), "after", large, time.Hour))
	assert.Equal(t, []string{"before", "after"}, queuetest.IDs(queuetest.Collect(t, q.Pending(t.Context()))))
	assert.Equal(t, delayqueue.Stats{Scheduled: 2, Pending: 2}, queuetest.Must(q.Stats(t.Context()))(t))
}

func aReadOnlyFile(t *testing.T, d sqlitetest.Driver) {
	f := d.NewFile(t)
	require.NoError(t, open(t, f.DB).Schedule(t.Context(), "a", "", 0))
	db := f.Pool("&mode=ro") // a file's mode would not stop root

	q := open(t, db)
	assert.Equal(t, 1, queuetest.Must(q.Len(t.Context()))(t))
	assertNames(t, q.Schedule(t.Context(), "b", "", 0), "is read-only")
	assertNames(t, q.Run(t.Context(), queuetest.Succeed), "is read-only")
	_, err := sqlitequeue.Open[string](t.Context(), db, "new", nil)
	assertNames(t, err, "is read-only")
}

func aFileThatIsNoDatabase(t *testing.T, d sqlitetest.Driver) {
	path, text := filepath.Join(t.TempDir(), "orders.csv"), bytes.Repeat([]byte("41,unpaid\n"), 1000)
	require.NoError(t, os.WriteFile(path, text, 0o600))
	_, err := tryOpen(t, queuetest.OpenDB(t, d.Name, d.DSN(path)))
	assertNames(t, err, "no SQLite database")
	assert.Equal(t, text, queuetest.Must(os.ReadFile(path))(t))
}
