package pgstore

import (
	"errors"
	"fmt"
	"strings"

	"github.com/jackc/puddle/v2"

	"github.com/delayqueue/delayqueue/internal/store"
)

// cause is what an SQLSTATE means for a queue.
type cause struct {
	kind   store.FailureKind
	advice string
}

var (
	unknownFormat   = cause{store.Fatal, "unknown storage format; upgrade pgqueue"}
	missingSchema   = cause{store.Fatal, "the queue's tables are missing or have an older format"}
	missingRight    = cause{store.Denied, "the role lacks a right; grant it"}
	missingDatabase = cause{store.Misdirected, "the database is not there; check its name"}
	badLogin        = cause{store.Denied, "the server refuses the login; check the role and its password"}

	causes = map[string]cause{
		"3F000": missingSchema, "42P01": missingSchema, "42703": missingSchema,
		"28000": badLogin, "28P01": badLogin,
		"42501":  missingRight,
		readOnly: {store.Misdirected, "the server or the transaction is read-only; write to the primary"},
		"3D000":  missingDatabase,
	}

	// poolerCauses go by PgBouncer's wording, because it has one code for all its errors.
	poolerCauses = map[string]cause{"authentication failed": badLogin, "no such user": badLogin, "no such database": missingDatabase}
)

const (
	failedCast       = "22P02"
	uniqueViolation  = "23505"
	deadlock         = "40P01"
	poolerError      = "08P01"
	readOnly         = "25006"
	lockNotAvailable = "55P03"
	queryCanceled    = "57014"
)

// sqlState returns the code of the server's error, from any driver, or nothing.
func sqlState(err error) string {
	var server interface{ SQLState() string }
	if errors.As(err, &server) {
		return server.SQLState()
	}
	return ""
}

// explain wraps an error, and marks those that waiting may not mend.
func explain(err error) error {
	switch {
	case err == nil, errors.As(err, new(store.Failure)):
		return err
	case errors.Is(err, puddle.ErrClosedPool):
		return cause{store.Fatal, "the pool is closed; close it after the queue"}.wrap(err)
	}
	if sqlState(err) == failedCast && strings.Contains(err.Error(), "need storage format") {
		return unknownFormat.wrap(err)
	}
	if known, ok := causes[sqlState(err)]; ok {
		return known.wrap(err)
	}
	for text, known := range poolerCauses {
		if sqlState(err) == poolerError && strings.Contains(err.Error(), text) {
			return known.wrap(err)
		}
	}
	return fmt.Errorf("pgqueue: %w", err)
}

// isContention reports whether the server has rolled a call back because another transaction
// was in its way.
func isContention(err error) bool {
	switch sqlState(err) {
	case lockNotAvailable, deadlock, uniqueViolation:
		return true
	case queryCanceled: // how a lock timeout shows if it fires just as the lock is granted
		return !strings.Contains(err.Error(), "statement timeout")
	}
	return false
}

func (c cause) wrap(err error) error {
	return store.Failure{Kind: c.kind, Err: fmt.Errorf("pgqueue: %s: %w", c.advice, err)}
}
