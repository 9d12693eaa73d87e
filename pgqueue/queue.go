package pgqueue

import (
	"cmp"
	"context"
	"embed"
	"errors"
	"io/fs"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/delayqueue/delayqueue/durable"
	"github.com/delayqueue/delayqueue/internal/store"
	"github.com/delayqueue/delayqueue/pgqueue/internal/pgstore"
)

//go:embed migrations
var files embed.FS

// Migrations has the numbered .sql files that create and upgrade the queue's tables. [Open]
// runs them by default, so only teams with migrations of their own need them. Each may be
// run again, and also after Open has run it.
var Migrations fs.FS = builtIn //nolint:revive // the type is there for the reader of the documentation

var builtIn, _ = fs.Sub(files, "migrations") // the name is valid

const maxSchemaLen = 63 // PostgreSQL would cut a longer one short

// Queue is one process's handle on a queue in PostgreSQL. Make one and share it:
// all methods are safe for concurrent use, and concurrent writes share a commit.
//
// A write to an id waits for any open transaction that has written that id. So inside a
// transaction, write through [Queue.Tx] or [Queue.PgxTx], or the call may wait for your own
// commit.
type Queue[T any] struct {
	*durable.Queue[T]
	store *pgstore.Store
}

// Option is a setting of [Open] that only PostgreSQL has. The zero Option changes nothing.
type Option struct {
	apply func(*pgstore.Config) error
}

// WithSchema puts the tables into this schema, which Open creates if it is missing. The
// name is taken as it is, without quotes and with its case. By default Open uses the tables
// that the pool's search path leads to, or creates them in the pool's current schema.
func WithSchema(name string) Option {
	return Option{func(c *pgstore.Config) error {
		c.Schema = name
		return store.CheckName("pgqueue: the schema's name", name, maxSchemaLen)
	}}
}

// WithListenConfig says how [durable.Queue.Run] makes the connection on which it hears of
// new items. Point it at the server itself if the pool goes through a pooler such as
// PgBouncer. Behind a pooler and without this option, Run does not listen, but asks four
// times a second. If the pool's BeforeConnect sets a password for the same role, this
// connection uses it too. The config must come from [pgx.ParseConfig].
func WithListenConfig(config *pgx.ConnConfig) Option {
	return Option{func(c *pgstore.Config) error {
		if config == nil || config.DialFunc == nil { // pgx would panic
			return errors.New("pgqueue: the config of WithListenConfig is nil or handmade; get one from pgx.ParseConfig")
		}
		c.Listen = config.Copy()
		return nil
	}}
}

// WithoutMigration has [Open] check the tables, and create or change nothing. If they are
// missing or older than this release, its error names the files of [Migrations] to run.
func WithoutMigration() Option {
	return Option{func(c *pgstore.Config) error {
		c.WithoutMigration = true
		return nil
	}}
}

// Open returns the queue with this name, which has 1 to 256 bytes of UTF-8 and no
// control characters. opts may be nil.
//
// It creates the tables if they are missing, and upgrades those of an older format, in one
// transaction. Several processes may do so at once. It refuses tables of an unknown format.
// The tables' names start with "delayqueue_", and all queues in a schema share them.
//
// The pool stays the caller's, who closes it after the queue. Run makes further connections
// from the pool's config: one to listen, and one to renew leases. While renewals hang, it
// opens up to three more for them. While users' transactions keep an id locked, the queue opens
// up to four to wait in line for it.
func Open[T any](ctx context.Context, pool *pgxpool.Pool, name string, opts *durable.Options[T], more ...Option) (*Queue[T], error) {
	if pool == nil {
		return nil, errors.New("pgqueue: the pool is nil; get one from pgxpool.New")
	}
	config := pgstore.Config{Pool: pool, Queue: name}
	err := store.CheckName("pgqueue: the queue's name", name, store.MaxNameLen)
	for _, option := range more {
		if option.apply != nil {
			err = cmp.Or(err, option.apply(&config))
		}
	}
	if err != nil {
		return nil, err
	}

	q := new(Queue[T])
	q.Queue, err = durable.New(store.Driver{
		Package:       "pgqueue",
		Queue:         name,
		GathersWrites: true,
		Close:         func() { q.store.Close() },
		Open: func(settings store.Settings) (store.Store, error) {
			if err := config.Prepare(ctx, builtIn); err != nil {
				return nil, err
			}
			q.store = pgstore.New(config, settings)
			return q.store, nil
		},
	}, opts)
	if err != nil {
		return nil, err
	}
	return q, nil
}

// PgxTx returns the queue inside a transaction of pgx, which may come from any
// pool or connection to the same database, at any isolation level.
//
// The transaction holds each id that it writes until it ends. Meanwhile that id
// does not start, and other writes to it wait. A deadlock or serialization
// failure comes back wrapped, so [errors.As] finds the driver's error.
func (q *Queue[T]) PgxTx(tx pgx.Tx) *durable.Tx[T] { return durable.NewTx(q.Queue, q.store.PgxTx(tx)) }

// Tx is [Queue.PgxTx] for a transaction of database/sql, sqlx or GORM.
func (q *Queue[T]) Tx(tx durable.SQLTx) *durable.Tx[T] {
	return durable.NewTx(q.Queue, q.store.SQLTx(tx))
}
