package sqlitestore

import (
	"errors"
	"fmt"
	"strings"

	"github.com/delayqueue/delayqueue/internal/store"
)

var (
	errWaitedInVain     = errors.New("the wait has timed out")
	errUnknownFormat    = errors.New("this version knows only format " + format + "; upgrade sqlitequeue")
	errOldFormat        = errors.New("the tables have an older format; call Open to upgrade them")
	errUpgrading        = errors.New("cannot upgrade the tables to format " + format)
	errChangedMeanwhile = errors.New("two handles wrote one id at the same time, in one transaction; roll back")
	errFull             = errors.New("database or disk is full") // as SQLite says it
	errNoQueue          = errors.New("the database does not have this queue; it was deleted, or belongs to another database")
)

const heldAdvice = "another transaction has held it for too long. Inside a transaction of your own, use Tx"

// explain says what an error from the database, which may be nil, means for the queue.
func (s *Store) explain(err error) error {
	failure := func(kind store.FailureKind, advice string) error {
		return store.Failure{Kind: kind, Err: fmt.Errorf("sqlitequeue: %s: %w", advice, err)}
	}
	switch {
	case err == nil:
		return nil
	case errors.Is(err, errWaitedInVain):
		return fmt.Errorf("sqlitequeue: waited %v for the pool or the write lock; %s: %w", s.patience, heldAdvice, err)
	case isLocked(err):
		return fmt.Errorf("sqlitequeue: cannot get the write lock; the DSN sets no busy timeout, or %s: %w", heldAdvice, err)
	case says(err, "table is locked"):
		return fmt.Errorf("sqlitequeue: connections that share a cache do not wait for each other; take cache=shared out of the DSN: %w", err)
	case isFull(err):
		return fmt.Errorf("sqlitequeue: there is no room; free some on the disk, or raise max_page_count: %w", err)

	case says(err, "readonly database"):
		return failure(store.Denied, "the database is read-only; check the DSN, and the rights to the file and its folder")
	case errors.Is(err, errUnknownFormat), errors.Is(err, errOldFormat), errors.Is(err, errNoQueue):
		return failure(store.Fatal, fmt.Sprintf("queue %q", s.name))
	case says(err, "file is not a database"), says(err, "disk image is malformed"):
		return failure(store.Fatal, "the file is damaged or no SQLite database; check the path, or restore a backup")
	case says(err, "no such table"), says(err, "no such column"):
		return failure(store.Fatal, "the queue's tables are missing or changed; use the database that was passed to Open")
	case says(err, "sql: database is closed"):
		return failure(store.Fatal, "close the database only after the queue")
	}
	return fmt.Errorf("sqlitequeue: %w", err)
}

func (s *Store) explainInTx(err error) error {
	if isLocked(err) {
		return fmt.Errorf("sqlitequeue: cannot get the write lock; roll back and try again, and begin transactions with _txlock=immediate: %w", err)
	}
	return s.explain(err)
}

func isLocked(err error) bool { return says(err, "database is locked") }

func isFull(err error) bool { return says(err, errFull.Error()) }

// isOfAnotherPool is how database/sql refuses a prepared statement, before it runs anything.
func isOfAnotherPool(err error) bool { return says(err, "statement from different database") }

// says goes by SQLite's own wording. Each driver passes that on, but has its own
// type for the code.
func says(err error, text string) bool { return err != nil && strings.Contains(err.Error(), text) }
