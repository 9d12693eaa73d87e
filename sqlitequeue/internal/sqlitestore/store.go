// Package sqlitestore keeps a durable queue in the tables of schema.sql.
//
// SQLite has one writer at a time. Every change begins by taking that lock, in
// [Store.begin], so the code that follows reads and writes as if it were alone.
package sqlitestore

import (
	"context"
	"database/sql"
	"sync"
	"time"

	"github.com/delayqueue/delayqueue/internal/store"
)

// Store is a [store.Store] on one queue's rows.
type Store struct {
	// These never change.
	db       *sql.DB
	prepared map[string]*sql.Stmt
	settings store.Settings
	name     string
	queue    int64         // the name's number in the tables
	patience time.Duration // for a connection; as long as SQLite waits for its lock
	risks    []string      // for Run to warn of

	// turn is held for each of the Store's own transactions. SQLite would make
	// them wait too, but by sleeping and trying again.
	turn        chan struct{}
	latestBatch uint64 // turn guards it
	pace        pace

	// lending is held while a transaction of the user's runs the prepared statements.
	lending sync.Mutex

	// working keeps the goroutines that share a transaction of the user's from changing an
	// id between another's read and write. It is taken after the write lock.
	working sync.Mutex

	mu        sync.Mutex
	listeners map[*consumer]func(wait time.Duration)
}

// now reads the queue's clock.
func (s *Store) now() time.Time {
	if s.settings.Clock != nil {
		return s.settings.Clock.Now()
	}
	return time.Now()
}

// Now implements [store.Store].
func (s *Store) Now(context.Context) (time.Time, error) { return s.now(), nil }

// inTransaction commits what work does, which is at most so many operations, under the write
// lock. It commits nothing once ctx has ended.
func (s *Store) inTransaction(ctx context.Context, operations int, work func(*change)) error {
	wait, stopWaiting := context.WithTimeoutCause(ctx, s.patience, errWaitedInVain)
	defer stopWaiting()
	select {
	case s.turn <- struct{}{}:
		defer func() { <-s.turn }()
	case <-wait.Done():
		return s.explain(context.Cause(wait))
	}
	defer s.pace.noteWork(time.Now())

	conn, err := s.db.Conn(wait)
	if err != nil {
		return s.explain(causeOf(wait, err))
	}
	defer conn.Close() //nolint:errcheck // it only goes back to the pool

	// An interrupted COMMIT would leave its result unknown.
	steady := context.WithoutCancel(ctx)
	tx, err := conn.BeginTx(steady, nil)
	if err != nil {
		return s.explain(err)
	}
	defer tx.Rollback() //nolint:errcheck // a failure has been reported, or the commit came first

	c := s.begin(steady, &preparedTx{Tx: tx, prepared: s.prepared}, operations)
	work(c)
	c.finish()
	if c.fail(ctx.Err()); c.err == nil {
		c.fail(tx.Commit())
	}
	if c.err == nil {
		s.announce(c.soonest)
	}
	return s.explain(c.err)
}

// causeOf returns why ctx ended if err is that end, and otherwise err.
func causeOf(ctx context.Context, err error) error {
	if err != nil && ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return err
}
