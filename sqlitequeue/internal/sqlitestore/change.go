package sqlitestore

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"math"
	"time"

	"github.com/delayqueue/delayqueue/internal/record"
)

// never is a time in microseconds that does not come.
const (
	never    = math.MaxInt64
	neverSQL = `9223372036854775807`
)

// change is work under the write lock. After its first error it runs no more
// statements, so its steps need not check for one.
type change struct {
	*Store
	ctx context.Context
	tx  runner
	err error

	// The queue's row as the change found it.
	paused           bool
	pending, letters int
	hasHeads         bool
	surveyedTo       sql.NullString

	stirred map[string]struct{} // see heads.go
	runs    map[string]int      // how many claims each topic has; nil outside an exchange

	sequence int64         // the last of the reserved numbers that has been used
	reserved int           // how many are left
	counts   record.Totals // what the change adds to the row
	soonest  int64         // the earliest due time that a consumer should hear of
}

// takeLock is a write, so it waits for the lock however the transaction began.
// It matches no row if the tables are no longer what Open found.
const takeLock = `
	UPDATE delayqueue_queues SET sequence = sequence + ?3
	WHERE queue = ?1 AND name = ?2 AND (SELECT oldest_reader FROM delayqueue_format) <= ` + format + `
	RETURNING sequence, paused, pending, letters, has_heads, surveyed_to`

// begin takes the write lock, and reserves sequence numbers for so many operations.
func (s *Store) begin(ctx context.Context, tx runner, operations int) *change {
	reserved := 2 * operations // none takes more, even if its record is not the usual one
	c := &change{Store: s, ctx: ctx, tx: tx, reserved: reserved, soonest: never}
	if !c.query(into(&c.sequence, &c.paused, &c.pending, &c.letters, &c.hasHeads, &c.surveyedTo), takeLock, s.queue, s.name, reserved) && c.err == nil {
		c.err = cmp.Or(checkFormat(ctx, tx), errNoQueue)
	}
	c.sequence -= int64(reserved)
	return c
}

func (c *change) nextSequence() int64 {
	if c.reserved--; c.reserved < 0 {
		c.fail(errors.New("a change has run out of sequence numbers; please report this"))
	}
	c.sequence++
	return c.sequence
}

const addCounts = `
	UPDATE delayqueue_queues SET
		pending = pending + ?, letters = letters + ?,
		scheduled = scheduled + ?, replaced = replaced + ?, canceled = canceled + ?,
		succeeded = succeeded + ?, dead = dead + ?, failed = failed + ?, retried = retried + ?
	WHERE queue = ?`

const noteFailure = `UPDATE delayqueue_queues SET failed_at = ? WHERE queue = ?`

// finish stores what the steps of a change have left to its end.
func (c *change) finish() {
	c.refile()
	if n := c.counts; n != (record.Totals{}) {
		c.exec(addCounts, n.Pending, n.Letters, n.Scheduled, n.Replaced, n.Canceled, n.Succeeded, n.Dead, n.Failed, n.Retried, c.queue)
	}
	if c.counts.Failed > 0 {
		c.exec(noteFailure, c.now().UnixMicro(), c.queue)
	}
}

func (c *change) fail(err error) { c.err = cmp.Or(c.err, err) }

// exec returns the number of rows that the statement changed.
func (c *change) exec(statement string, args ...any) int {
	if c.err != nil {
		return 0
	}
	result, err := c.tx.ExecContext(c.ctx, statement, args...)
	if c.fail(err); err != nil {
		return 0
	}
	n, err := result.RowsAffected()
	c.fail(err)
	return int(n)
}

// changeRow is exec for a row that the change has just read.
func (c *change) changeRow(statement string, args ...any) {
	if c.exec(statement, args...) != 1 {
		c.fail(errChangedMeanwhile)
	}
}

// query reports whether the statement gave a row.
func (c *change) query(read rowFunc, statement string, args ...any) bool {
	if c.err != nil {
		return false
	}
	found, err := queryIn(c.ctx, c.tx, read, statement, args...)
	c.fail(err)
	return found
}

func queryIn(ctx context.Context, tx runner, read rowFunc, statement string, args ...any) (found bool, err error) {
	rows, err := tx.QueryContext(ctx, statement, args...)
	if err != nil {
		return false, err
	}
	return readRows(rows, read)
}

// timeOf returns the zero time for never.
func timeOf(micros int64) time.Time {
	if micros == never {
		return time.Time{}
	}
	return time.UnixMicro(micros)
}
