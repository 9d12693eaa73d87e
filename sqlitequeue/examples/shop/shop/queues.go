package shop

import (
	"context"
	"database/sql"
	"errors"

	"github.com/delayqueue/delayqueue"
	"github.com/delayqueue/delayqueue/durable"
	"github.com/delayqueue/delayqueue/sqlitequeue"
)

// Store is all that differs between databases. A function value cannot be generic,
// so it has an Opener for each type of value.
type Store struct {
	DB        *sql.DB
	Orders    Opener[Order]
	Webhooks  Opener[Webhook]
	Addresses Opener[string]
	Accounts  Opener[int]
	Digests   Opener[Digest]
}

// Opener opens a queue in the Store's database.
type Opener[T any] func(ctx context.Context, name string, opts *durable.Options[T]) (*Queue[T], error)

// Queue is a queue in either database. Open sets its Handler, which may be wrapped before Run.
type Queue[T any] struct {
	*durable.Queue[T]
	Tx      func(durable.SQLTx) *durable.Tx[T]
	Handler delayqueue.Handler[T]
}

// SQLite is the Store for a database that was opened with [sqlitequeue.DSN].
func SQLite(db *sql.DB) Store {
	return Store{db, inSQLite[Order](db), inSQLite[Webhook](db), inSQLite[string](db), inSQLite[int](db), inSQLite[Digest](db)}
}

func inSQLite[T any](db *sql.DB) Opener[T] {
	return func(ctx context.Context, name string, opts *durable.Options[T]) (*Queue[T], error) {
		q, err := sqlitequeue.Open(ctx, db, name, opts)
		if err != nil {
			return nil, err
		}
		return &Queue[T]{Queue: q.Queue, Tx: q.Tx}, nil
	}
}

func open[T any](ctx context.Context, s *Shop, into **Queue[T], opener Opener[T], name string, handler delayqueue.Handler[T], opts durable.Options[T]) error {
	opts.Clock = s.clock
	q, err := opener(ctx, name, &opts)
	if err != nil {
		return err
	}
	q.Handler = handler
	*into, s.queues = q, append(s.queues, q)
	return nil
}

// anyQueue is a Queue of any type of value.
type anyQueue interface {
	run(context.Context) error
	in(*sql.Tx) canceler
	DeleteDeadWhere(context.Context, delayqueue.Filter) (int, error)
	WaitIdle(context.Context) error
	Close() error
}

type canceler interface {
	CancelWhere(context.Context, delayqueue.Filter) (int, error)
}

func (q *Queue[T]) run(ctx context.Context) error { return q.Run(ctx, q.Handler) }
func (q *Queue[T]) in(tx *sql.Tx) canceler        { return q.Tx(tx) }

// Run works off all queues, until ctx ends or one of them fails.
func (s *Shop) Run(ctx context.Context) (err error) {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	results := make(chan error)
	for _, q := range s.queues {
		go func() { results <- q.run(ctx) }()
	}
	for range s.queues {
		err = errors.Join(err, <-results)
		stop()
	}
	return err
}

// WaitIdle waits for each queue to be running and idle. From then on, Advance on any of them drives all.
func (s *Shop) WaitIdle(ctx context.Context) (err error) {
	for _, q := range s.queues {
		err = errors.Join(err, q.WaitIdle(ctx))
	}
	return err
}

// Close closes the queues, and leaves the database open.
func (s *Shop) Close() (err error) {
	for _, q := range s.queues {
		err = errors.Join(err, q.Close())
	}
	return err
}
