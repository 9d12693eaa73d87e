package pgstore

import (
	"errors"
	"fmt"

	"github.com/jackc/puddle/v2"

	"github.com/delayqueue/delayqueue/internal/store"
)

// cause is what an SQLSTATE means for a queue.
type cause struct {
	kind   store.FailureKind
	advice string
}

var (
	unknownFormat = cause{store.Fatal, "unknown storage format; upgrade pgqueue"}
	missingSchema = cause{store.Fatal, "the queue's tables or functions are not there; check the database, and call Open to create them"}
	missingRight  = cause{store.Denied, "the role lacks a right; grant it"}
	badLogin      = cause{store.Denied, "the server refuses the login; check the role and its password"}

	causes = map[string]cause{
		"DQ001": unknownFormat, // raised by delayqueue_require
		"3F000": missingSchema, "42P01": missingSchema, "42883": missingSchema,
		"28000": badLogin, "28P01": badLogin,
		"42501": missingRight,
		"25006": {store.Misdirected, "the server or the transaction is read-only; write to the primary"},
		"3D000": {store.Misdirected, "the database is not there; check its name"},
	}
)

// notReadCommitted is raised by delayqueue_take_turn.
const notReadCommitted = "DQ002"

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
	if known, ok := causes[sqlState(err)]; ok {
		return known.wrap(err)
	}
	return fmt.Errorf("pgqueue: %w", err)
}

// gaveUpWaiting reports a lock timeout that the functions could not catch. One that
// fires just as the lock is granted can arrive as a canceled statement. For a Clear,
// that more likely means the statement_timeout, which another try would meet again.
func gaveUpWaiting(err error, kind store.WriteKind) bool {
	const lockNotAvailable, queryCanceled = "55P03", "57014"
	return sqlState(err) == lockNotAvailable || sqlState(err) == queryCanceled && kind != store.Clear
}

func (c cause) wrap(err error) error {
	return store.Failure{Kind: c.kind, Err: fmt.Errorf("pgqueue: %s: %w", c.advice, err)}
}
