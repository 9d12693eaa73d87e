// Package pgstore keeps a queue in PostgreSQL.
//
// The rules are in the functions of pgqueue/schema.sql. Each round trip commits by itself,
// so a process that freezes holds no lock.
package pgstore

import (
	"context"
	"crypto/rand"
	"strings"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/delayqueue/delayqueue/internal/store"
)

// Config says where a queue is.
type Config struct {
	Pool   *pgxpool.Pool
	Schema string // holds the queue's tables
	Queue  string

	// Listen, if not nil, is for the connection that listens.
	Listen *pgx.ConnConfig

	commitsEarly bool // synchronous_commit was off when Prepare ran
}

// Store is one process's access to one queue.
type Store struct {
	Config
	settings store.Settings
	sql      statements

	sender        string        // a random name by which the server recognizes this Store's batches
	answered      atomic.Uint64 // the number of the latest batch that is known to have ended
	clearWait     atomic.Pointer[clearWait]
	reconnectedAt atomic.Int64 // in Unix seconds
	folding       atomic.Bool
	isStrict      atomic.Bool // the pool's default isolation level is above read committed
}

var _ store.Store = (*Store)(nil)

// New returns the store of a queue on whose config [Config.Prepare] has been called.
func New(config Config, settings store.Settings) *Store {
	s := &Store{Config: config, settings: settings, sql: statementsIn(config.Schema), sender: rand.Text()}
	s.clearWait.Store(new(clearWait))
	return s
}

// statements holds the SQL with the schema in every name, because a caller's search path
// may not lead there.
type statements struct {
	write, complete, apply, clear, exchange, claims, extend, listen, fold, trim string
	get, newest, pending, letters, running, state                               string
}

func statementsIn(schema string) statements {
	in := strings.NewReplacer("@", pgx.Identifier{schema}.Sanitize()+".delayqueue_").Replace
	return statements{
		write: in(writeSQL), complete: in(completeSQL), apply: in(applySQL), clear: in(clearSQL),
		exchange: in(exchangeSQL), claims: in(claimsSQL), extend: in(extendSQL), listen: in(listenSQL), fold: in(foldSQL), trim: in(trimSQL),
		get: in(getSQL), newest: in(newestSQL), pending: in(pendingSQL), letters: in(lettersSQL),
		running: in(runningSQL), state: in(stateSQL),
	}
}

// readCommitted overrides a pool's stricter default for one transaction. Unlike SET
// TRANSACTION it needs no BEGIN, which an error would leave open.
const readCommitted = "SET transaction_isolation = 'read committed'"

// query runs one statement in a transaction of its own, and calls scan for each
// row. Only a nil error says that the transaction has committed.
func query(ctx context.Context, pool *pgxpool.Pool, sql string, args []any, scan func(pgx.Row) error) error {
	var batch pgx.Batch
	batch.Queue(readCommitted)
	batch.Queue(sql, args...).Query(func(rows pgx.Rows) error { return scanEach(rows, scan) })
	return explain(pool.SendBatch(ctx, &batch).Close())
}

// takeTurn is query for the functions that refuse any level but read committed. It sets the
// level only after one has refused the pool's default, which on most pools saves a
// statement.
func (s *Store) takeTurn(ctx context.Context, sql string, args []any, scan func(pgx.Row) error) (err error) {
	defer func() { s.reconnectIfReadOnly(err) }()
	if !s.isStrict.Load() {
		rows, _ := s.Pool.Query(ctx, sql, args...) // rows has the error
		defer rows.Close()
		if err := scanEach(rows, scan); sqlState(err) != notReadCommitted {
			return explain(err)
		}
		s.isStrict.Store(true)
	}
	return query(ctx, s.Pool, sql, args, scan)
}

// reconnectIfReadOnly drops the pool's connections, at most once a second, if err says that
// the server is read-only. In a failover the database's address can lead to a standby for a
// moment, and the pool would keep its connections to that for an hour.
func (s *Store) reconnectIfReadOnly(err error) {
	if sqlState(err) != readOnly {
		return
	}
	if now := time.Now().Unix(); s.reconnectedAt.Swap(now) != now {
		s.Pool.Reset()
	}
}

// rows is what those of pgx and of database/sql have in common.
type rows interface {
	pgx.Row
	Next() bool
	Err() error
}

func scanEach(r rows, scan func(pgx.Row) error) error {
	for r.Next() {
		if err := scan(r); err != nil {
			return err
		}
	}
	return r.Err()
}

// into scans a row into these destinations.
func into(destinations ...any) func(pgx.Row) error {
	return func(row pgx.Row) error { return row.Scan(destinations...) }
}

// instant is a reading of the queue's clock for one call.
type instant struct {
	micros *int64        // nil if the server reads its own
	rest   time.Duration // the fraction of a microsecond that micros drops
}

func (s *Store) now() instant {
	if s.settings.Clock == nil {
		return instant{}
	}
	now := s.settings.Clock.Now()
	micros := now.UnixMicro()
	return instant{&micros, now.Sub(time.UnixMicro(micros))}
}

// wait converts a delay to microseconds, rounded up so that nothing starts early.
func (i instant) wait(d time.Duration) int64 { return store.Micros(d + i.rest) }

// timeOrZero reads a time that may be null.
func timeOrZero(micros *int64) time.Time {
	if micros == nil {
		return time.Time{}
	}
	return time.UnixMicro(*micros)
}
