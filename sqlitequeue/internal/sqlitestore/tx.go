package sqlitestore

import (
	"context"
	"database/sql"
	"errors"
	"time"

	"github.com/delayqueue/delayqueue/durable"
	"github.com/delayqueue/delayqueue/internal/record"
	"github.com/delayqueue/delayqueue/internal/store"
)

var (
	errNilTx      = errors.New("sqlitequeue: the transaction is nil; pass the one that BeginTx returned")
	errRolledBack = errors.New("sqlitequeue: SQLite has rolled the transaction back after an earlier error; call Rollback and start over")
)

// userTx is a [store.Tx].
type userTx struct {
	*Store
	tx durable.SQLTx
}

// Tx returns the queue as tx sees it.
func (s *Store) Tx(tx durable.SQLTx) store.Tx {
	if plain, ok := tx.(*sql.Tx); ok && plain == nil {
		tx = nil // a nil *sql.Tx, which a failed BeginTx returns
	}
	return userTx{s, tx}
}

// inChange is inTransaction for a transaction that somebody else ends.
func (u userTx) inChange(ctx context.Context, operations int, work func(*change)) error {
	if u.tx == nil {
		return errNilTx
	}
	if err := u.checkIsOpen(ctx); err != nil {
		return err
	}
	var c *change
	// Goroutines that share a transaction must not share a prepared statement.
	if tx, isPlain := u.tx.(*sql.Tx); isPlain && u.lending.TryLock() {
		defer u.lending.Unlock()
		c = u.begin(ctx, &preparedTx{Tx: tx, prepared: u.prepared}, operations)
	}
	if c == nil || isOfAnotherPool(c.err) {
		c = u.begin(ctx, u.tx, operations)
	}
	// With the lock taken nothing waits any more, and stopping halfway would
	// leave the transaction with a part of the change.
	c.ctx = context.WithoutCancel(ctx)
	if c.err == nil {
		u.working.Lock()
		defer u.working.Unlock()
	}
	work(c)
	if c.finish(); c.err != nil {
		return u.explainInTx(c.err)
	}
	// database/sql has no hook for the commit, so the consumer is woken now. That is not too
	// early: it begins by taking the write lock, and so waits for this transaction to end.
	u.announce(c.soonest)
	return nil
}

// checkIsOpen fails if SQLite has rolled the transaction back by itself, as it may on a
// full disk. database/sql does not notice that, and each later statement would commit alone.
func (u userTx) checkIsOpen(ctx context.Context) error {
	steady := context.WithoutCancel(ctx) // an interrupt could itself end the transaction
	if _, err := u.tx.ExecContext(steady, `BEGIN`); says(err, "within a transaction") {
		return nil
	} else if err != nil {
		return u.explainInTx(err)
	}
	_, err := u.tx.ExecContext(steady, `ROLLBACK`)
	return errors.Join(errRolledBack, err)
}

// Write implements [store.Tx].
func (u userTx) Write(ctx context.Context, w store.Write) (result store.Result, err error) {
	err = u.inChange(ctx, 1, func(c *change) { result = c.apply(&w) })
	return result, err
}

// Get implements [store.Tx].
func (u userTx) Get(ctx context.Context, id string) (it store.Item, found bool, err error) {
	if u.tx == nil {
		return it, false, errNilTx
	}
	found, err = queryIn(ctx, u.tx, intoItem(&it), selectPending, u.queue, []byte(id))
	return it, found, u.explainInTx(err)
}

// Hold implements [store.Tx].
func (u userTx) Hold(ctx context.Context, id string) (seen store.Snapshot, err error) {
	err = u.inChange(ctx, 0, func(c *change) { c.query(intoSnapshot(&seen), selectSnapshot, c.queue, []byte(id)) })
	return seen, err
}

// Complete implements [store.Tx].
func (u userTx) Complete(ctx context.Context, lease store.Lease, next time.Time) (completion store.Completion, err error) {
	err = u.inChange(ctx, 1, func(c *change) {
		op := record.Op{Kind: record.Complete, Number: 1, InSeries: !next.IsZero()}
		completion = c.perform(&operation{Op: op, id: []byte(lease.ID), token: lease.Token, due: store.UnixMicros(next)}).OfComplete()
	})
	return completion, err
}
