package sqlitestore

import (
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
const format = `1`

//go:embed schema.sql
var schema string

const (
	openPatience  = 5 * time.Second // until the busy timeout has been read
	leastPatience = time.Second     // the floor of Store.patience, which must leave a read time to finish
)

// Open checks the database's settings, and creates the tables and the queue's
// row if they are missing.
func Open(ctx context.Context, db *sql.DB, name string, settings store.Settings) (*Store, error) {
	s := &Store{
		db: db, name: name, settings: settings, patience: openPatience,
		turn: make(chan struct{}, 1), listeners: make(map[*consumer]func(time.Duration)),
	}
	// SQLite does not wait for its lock while processes race to turn on WAL.
	err := s.setUp(ctx)
	for tries, began := 1, time.Now(); isLocked(err) && time.Since(began) < s.patience; tries++ {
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
	if err := s.findQueue(ctx, conn); !errors.Is(err, errNoQueue) {
		return err
	}
	return s.createQueue(ctx, conn)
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
	found, err := queryIn(ctx, db, into(new(string)), `SELECT name FROM sqlite_schema WHERE name = 'delayqueue_format'`)
	if found {
		if err := checkFormat(ctx, db); err != nil {
			return err
		}
		found, err = queryIn(ctx, db, into(&s.queue), `SELECT queue FROM delayqueue_queues WHERE name = ?`, s.name)
	}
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

	if _, err := tx.ExecContext(ctx, schema); err != nil {
		return err
	}
	if _, err := tx.ExecContext(ctx, `INSERT INTO delayqueue_queues (name) VALUES (?) ON CONFLICT DO NOTHING`, s.name); err != nil {
		return err
	}
	// A newer version may have made its tables since the first look.
	if err := s.findQueue(ctx, tx); err != nil {
		return err
	}
	return tx.Commit()
}

func checkFormat(ctx context.Context, db runner) error {
	var version string
	switch found, err := queryIn(ctx, db, into(&version), `SELECT version FROM delayqueue_format`); {
	case err != nil, version == format:
		return err
	case !found: // the tables come from a dump without rows
		return errNoQueue
	}
	return fmt.Errorf("the tables have format %s, but %w", version, errUnknownFormat)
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
