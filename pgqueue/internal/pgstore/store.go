// Package pgstore keeps a queue in PostgreSQL, in the tables of pgqueue/migrations.
//
// Outside a user's transaction, a call is a few statements that are sent together and commit
// by themselves. So a process that freezes holds no lock. turns.go has the one exception.
package pgstore

import (
	"context"
	"crypto/rand"
	"fmt"
	"hash/fnv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/delayqueue/delayqueue/internal/store"
)

const (
	largestMessage = 16 << 10 // the most bytes that are sure to fit a socket's buffers
	perOperation   = 100      // about how many a write or an outcome takes, beside its texts
)

// Config says where a queue is.
type Config struct {
	Pool   *pgxpool.Pool
	Schema string // holds the queue's tables
	Queue  string

	// Listen, if not nil, is for the connection that listens.
	Listen *pgx.ConnConfig

	// WithoutMigration keeps Prepare from creating or changing anything.
	WithoutMigration bool

	commitsEarly bool // synchronous_commit was off when Prepare ran
}

// Store is one process's access to one queue.
type Store struct {
	Config
	settings store.Settings
	channel  string // where writes announce due times
	ownArgs  args   // the parameters that never change
	writes   sender
	turns    *turns

	renderMu sync.Mutex
	rendered map[statement]rendered

	answered      atomic.Uint64 // the number of the latest batch that is known to have ended
	reconnectedAt atomic.Int64  // in Unix seconds
	folding       atomic.Bool

	// These choose the short cuts for writes that bring an item, and for those that change one.
	schedules, changes habit

	// largeSince is nil while delayqueue_items is known to be small. Otherwise it is a comment
	// that makes a statement differ from those that were planned before the table grew.
	largeSince atomic.Pointer[string]
}

var _ store.Store = (*Store)(nil)

// New returns the store of a queue on whose config [Config.Prepare] has been called.
func New(config Config, settings store.Settings) *Store {
	// Each exchange shares the gate, and Pause and Clear take it alone. Users' transactions never do.
	gate := lockKey("gate", config.Schema, config.Queue)
	s := &Store{
		Config: config, settings: settings, channel: fmt.Sprintf("delayqueue_%x", uint64(gate)),
		writes: newSender(), rendered: make(map[statement]rendered),
	}
	s.ownArgs = args{
		"queue": s.Queue, "channel": s.channel, "true": true, "gate": gate, "sequence_lock": lockKey("sequence", s.Schema),
		"fold_lock": lockKey("fold", s.Schema, s.Queue), "trim_lock": lockKey("trim", s.Schema, s.Queue),
		"max_pending": settings.MaxPending, "max_dead": settings.MaxDead, "poll": store.Micros(settings.PollInterval),
		"lease": store.Micros(settings.Lease), "default_timeout": store.Micros(settings.Timeout),
		"max_bytes": store.MaxBytes, "most_trimmed": store.MaxTrimmed, "largest_reply": largestMessage,
		"topic_slots": settings.Limits.Concurrency, "every": settings.Limits.Every, "slack": settings.Limits.Slack, "most_topics": store.MaxTopics,
	}
	s.turns = newTurns(s)
	s.changes.expected, s.changes.latest = onlyPending, onlyPending
	return s
}

// lockKey returns the key of an advisory lock.
func lockKey(parts ...string) int64 {
	hash := fnv.New64a()
	_, _ = hash.Write([]byte("delayqueue\x00" + strings.Join(parts, "\x00")))
	return int64(hash.Sum64())
}

// sender is a source of numbered calls, which the server takes one at a time and in order.
type sender struct {
	name string // random, as a counter in the database could repeat after a failover
	lock int64
}

func newSender() sender {
	name := rand.Text()
	return sender{name, lockKey(name)}
}

// call is statements that run in one transaction and one round trip. They share their args.
type call struct {
	store *Store
	batch pgx.Batch
	args  args
}

// readCommitted overrides a pool's stricter default for one transaction. Unlike SET
// TRANSACTION it needs no BEGIN, which an error would leave open.
const readCommitted = "SET transaction_isolation = 'read committed'"

func (s *Store) newCall(given args, begin variant) *call {
	c := &call{store: s, args: given}
	c.batch.Queue(readCommitted)
	return c.add(statement{"begin", begin}, nil)
}

// numberedCall returns a call that waits for the sender's others. It is not admitted if the
// server has a receipt of the sender from refusedFrom on.
func (s *Store) numberedCall(from sender, number, refusedFrom uint64, given args, begin variant) *call {
	given["sender"], given["sender_lock"], given["number"], given["refused_from"] = from.name, from.lock, number, refusedFrom
	begin.Numbered = true
	return s.newCall(given, begin)
}

// admit adds the check of a numbered call. The statements of usual.sql have their own.
func (c *call) admit(draws bool) *call { return c.add(statement{"admit", variant{Draws: draws}}, nil) }

// add appends a statement. Unless scan is nil, it is called for each row.
func (c *call) add(st statement, scan func(pgx.Row) error) *call {
	text, values := c.store.bind(st, c.args)
	if queued := c.batch.Queue(text, values...); scan != nil {
		queued.Query(func(rows pgx.Rows) error { return scanEach(rows, scan) })
	}
	return c
}

// send makes the call. Only a nil error says that its transaction has committed.
func (c *call) send(ctx context.Context) error {
	err := c.sendOn(ctx, c.store.Pool)
	c.store.reconnectIfReadOnly(err)
	return err
}

func (c *call) sendOn(ctx context.Context, pool *pgxpool.Pool) error {
	return explain(pool.SendBatch(ctx, &c.batch).Close())
}

// query makes a call of one statement.
func (s *Store) query(ctx context.Context, name string, given args, scan func(pgx.Row) error) error {
	return s.newCall(given, variant{}).add(statement{name: name}, scan).sendOn(ctx, s.Pool)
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

// newSidePool returns a pool like the user's that handlers cannot fill. It connects on demand.
func (s *Store) newSidePool(maxConns int32) (*pgxpool.Pool, error) {
	config := s.Pool.Config()
	config.MaxConns, config.MinConns, config.MinIdleConns = maxConns, 0, 0
	pool, err := pgxpool.NewWithConfig(context.Background(), config)
	return pool, explain(err)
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

// timeOf returns a write's due time, or its wait.
func (i instant) timeOf(w *store.Write) (micros int64, fromNow bool) {
	if w.Item.DueAt.IsZero() {
		return i.wait(w.Delay), true
	}
	return store.UnixMicros(w.Item.DueAt), false
}
