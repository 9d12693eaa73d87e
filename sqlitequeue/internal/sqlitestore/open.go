package sqlitestore

import (
	"cmp"
	"context"
	"database/sql"
	_ "embed"
	"errors"
	"fmt"
	"runtime"
	"time"

	"github.com/delayqueue/delayqueue/internal/store"
)

// format is the version of the tables in schema.sql.
const format = `2`

//go:embed schema.sql
var schema string

//go:embed upgrade.sql
var upgrade string

const (
	openPatience  = 5 * time.Second // until the busy timeout has been read
	leastPatience = time.Second     // the floor of Store.patience, which must leave a read time to finish

	// upgradePatience is how long Open waits for another process that is upgrading the tables.
	upgradePatience = 10 * time.Minute
)

// Open checks the database's settings. It creates the tables and the queue's row if they
// are missing, and upgrades tables of an older format.
func Open(ctx context.Context, db *sql.DB, name string, settings store.Settings) (*Store, error) {
	s := &Store{
		db: db, name: name, settings: settings, patience: openPatience,
		turn: make(chan struct{}, 1), listeners: make(map[*consumer]func(time.Duration)),
	}
	// SQLite does not wait for its lock while processes race to turn on WAL.
	err := s.setUp(ctx)
	for tries, began := 1, time.Now(); isLocked(err); tries++ {
		if waited := time.Since(began); waited > upgradePatience || waited > s.patience && !errors.Is(err, errUpgrading) {
			break
		}
		store.Sleep(ctx, store.ReconnectWait(tries))
		err = s.setUp(ctx)
	}
	if err == nil {
		err = s.prepare(ctx)
	}
	if err != nil {
		return nil, s.explain(err)
	}
	return s, nil
}

func (s *Store) setUp(ctx context.Context) error {
	wait, stopWaiting := context.WithTimeoutCause(ctx, s.patience, errWaitedInVain)
	defer stopWaiting()
	conn, err := s.db.Conn(wait)
	if err != nil {
		return causeOf(wait, err)
	}
	defer conn.Close() //nolint:errcheck // it only goes back to the pool

	if err := s.checkSettings(ctx, conn); err != nil {
		return err
	}
	// Reading first spares an existing queue the wait for the write lock.
	switch err = s.findQueue(ctx, conn); {
	case errors.Is(err, errNoQueue):
		return s.createQueue(ctx, conn)
	case errors.Is(err, errOldFormat):
		if err = s.createQueue(ctx, conn); err != nil {
			return fmt.Errorf("%w: %w", errUpgrading, err)
		}
	}
	return err
}

const advice = `open it with sql.Open(driver, sqlitequeue.DSN(path)), or on mattn/go-sqlite3 with ` +
	`"file:PATH?_journal_mode=WAL&_synchronous=FULL&_busy_timeout=5000&_txlock=immediate"`

func (s *Store) checkSettings(ctx context.Context, conn *sql.Conn) error {
	var journal, file, version string
	var busyMillis, synchronous int64
	err := conn.QueryRowContext(ctx, `
		SELECT journal_mode, timeout, synchronous, file, sqlite_version()
		FROM pragma_journal_mode, pragma_busy_timeout, pragma_synchronous, pragma_database_list WHERE name = 'main'`,
	).Scan(&journal, &busyMillis, &synchronous, &file, &version)
	switch {
	case err != nil:
		return err
	case file == "":
		return errors.New("the database is in memory, where it ends with a connection; use a file, in tests under t.TempDir(), and " + advice)
	case journal != "wal":
		return fmt.Errorf("the database's journal mode is %q, in which readers and writers block each other; %s", journal, advice)
	case busyMillis <= 0:
		return errors.New("the database has no busy timeout, so a write fails whenever another is under way; " + advice)
	}
	s.patience = max(time.Duration(busyMillis)*time.Millisecond, leastPatience)
	s.risks = risksOf(version, synchronous)
	return nil
}

// risksOf names the ways in which a database that works can still lose data.
func risksOf(version string, synchronous int64) (risks []string) {
	const synchronousFull = 2
	if synchronous < synchronousFull {
		risks = append(risks, "a power cut can undo the latest writes, as PRAGMA synchronous is below FULL")
	}
	// This is SQLite's "WAL-reset bug". Its fix was also brought to two older branches.
	var minor, patch int
	_, err := fmt.Sscanf(version, "3.%d.%d", &minor, &patch)
	if fixedIn, isFixed := map[int]int{44: 6, 50: 7, 51: 3}[minor]; err == nil && minor <= 51 && (!isFixed || patch < fixedIn) {
		risks = append(risks, "SQLite "+version+" can corrupt a file that several connections write; upgrade to a driver with 3.51.3 or later")
	}
	return risks
}

// findQueue gives errNoQueue if the tables or the queue's row are missing.
func (s *Store) findQueue(ctx context.Context, db runner) error {
	err := checkFormat(ctx, db)
	if errors.Is(err, errUnknownFormat) {
		// Outside a transaction, another process's upgrade can commit between the check's two reads.
		err = checkFormat(ctx, db)
	}
	if err != nil {
		return err
	}
	found, err := queryIn(ctx, db, into(&s.queue), `SELECT queue FROM delayqueue_queues WHERE name = ?`, s.name)
	if err == nil && !found {
		return errNoQueue
	}
	return err
}

func (s *Store) createQueue(ctx context.Context, conn *sql.Conn) error {
	tx, err := conn.BeginTx(ctx, nil)
	if err != nil {
		return err
	}
	defer tx.Rollback() //nolint:errcheck // a failure has been reported, or the commit came first

	// Another process may have created or upgraded the tables since the first look.
	script := schema
	switch err := checkFormat(ctx, tx); {
	case errors.Is(err, errOldFormat):
		script = upgrade + schema
	case err != nil && !errors.Is(err, errNoQueue):
		return err
	}
	if _, err := tx.ExecContext(ctx, script); err != nil {
		return err
	}
	if _, err := tx.ExecContext(ctx, `INSERT INTO delayqueue_queues (name) VALUES (?) ON CONFLICT DO NOTHING`, s.name); err != nil {
		return err
	}
	if err := s.findQueue(ctx, tx); err != nil {
		return err
	}
	return tx.Commit()
}

// checkFormat gives errNoQueue if the tables are missing, or come from a dump without rows.
func checkFormat(ctx context.Context, db runner) error {
	var columns int
	var byDefault sql.NullString
	_, err := queryIn(ctx, db, into(&columns, &byDefault),
		`SELECT count(*), max(dflt_value) FILTER (WHERE name = 'oldest_reader') FROM pragma_table_info('delayqueue_format')`)
	if err != nil || columns == 0 {
		return cmp.Or(err, errNoQueue)
	}

	// Format 1 had no oldest reader.
	statement, known := `SELECT version FROM delayqueue_format`, "1"
	if byDefault.Valid {
		statement, known = `SELECT oldest_reader FROM delayqueue_format`, format
	}
	needed := cmp.Or(byDefault.String, known)
	switch found, err := queryIn(ctx, db, into(&needed), statement); {
	case err != nil:
		return err
	case needed != known:
		return fmt.Errorf("the tables need format %s, but %w", needed, errUnknownFormat)
	case known != format:
		return errOldFormat
	case !found:
		return errNoQueue
	}
	return nil
}

// prepare prepares the frequent statements. The garbage collector closes them, since a
// closed queue can still be read.
func (s *Store) prepare(ctx context.Context) error {
	s.prepared = make(map[string]*sql.Stmt, len(frequent))
	runtime.AddCleanup(s, func(prepared map[string]*sql.Stmt) {
		go func() { // Close can block, and cleanups must not
			for _, stmt := range prepared {
				_ = stmt.Close()
			}
		}()
	}, s.prepared)

	for _, statement := range frequent {
		stmt, err := s.db.PrepareContext(ctx, statement)
		if err != nil {
			return err
		}
		s.prepared[statement] = stmt
	}
	return nil
}
