package main

import (
	"context"
	"database/sql"
	"errors"
	"os"
	"path/filepath"

	"github.com/riverqueue/river/riverdriver/riversqlite"
	_ "modernc.org/sqlite" // the driver of every contender

	"github.com/delayqueue/delayqueue/durable"
	"github.com/delayqueue/delayqueue/sqlitequeue"
)

var sqlite = database{
	name:    "sqlite",
	start:   func() (host, error) { return sqliteHost{}, nil },
	ourName: "sqlitequeue",
	openOurs: func(ctx context.Context, path string, opts *durable.Options[string]) (*ours, error) {
		return onSQLite(path, func(p sqlitePool) (*ours, error) {
			q, err := sqlitequeue.Open(ctx, p.db, queueName, opts)
			if err != nil {
				return nil, err
			}
			return newOurs(p, q.Queue, func(tx *sql.Tx) *durable.Tx[string] { return q.Tx(tx) }), nil
		})
	},
	peers: []contender{
		sqlitePeer("river", func(ctx context.Context, p sqlitePool, workers int) (queue, error) {
			return openRiver(ctx, p, riversqlite.New(p.db), workers)
		}),
		sqlitePeer("goqite", openGoqite),
		sqlitePeer("poll", openPollLoop),
	},
	workloads: commonWorkloads,
}

func sqlitePeer(name string, open func(context.Context, sqlitePool, int) (queue, error)) contender {
	return contender{name, func(ctx context.Context, path string, workers int) (queue, error) {
		return onSQLite(path, func(p sqlitePool) (queue, error) { return open(ctx, p, workers) })
	}}
}

// onSQLite opens a queue on a pool of one connection, which the queue then owns.
func onSQLite[Q any](path string, open func(sqlitePool) (Q, error)) (q Q, err error) {
	db, err := sql.Open("sqlite", sqlitequeue.DSN(path))
	if err != nil {
		return q, err
	}
	db.SetMaxOpenConns(1)
	if q, err = open(sqlitePool{db}); err != nil {
		err = errors.Join(err, db.Close())
	}
	return q, err
}

type sqliteHost struct{}

func (sqliteHost) stop() error { return nil }

func (h sqliteHost) version(ctx context.Context) (version string, err error) {
	err = h.with(ctx, func(path string) error {
		return withSQLite(path, func(db *sql.DB) error {
			return db.QueryRowContext(ctx, `
				SELECT format('SQLite %s, journal_mode %s, synchronous %d', sqlite_version(), journal_mode, synchronous)
				FROM pragma_journal_mode, pragma_synchronous`).Scan(&version)
		})
	})
	return version, err
}

func (sqliteHost) with(ctx context.Context, work func(string) error) error {
	folder, err := os.MkdirTemp("", "sqlbench-")
	if err != nil {
		return err
	}
	path := filepath.Join(folder, "bench.db")
	if err = withSQLite(path, func(db *sql.DB) error {
		_, err := db.ExecContext(ctx, `CREATE TABLE orders (id INTEGER PRIMARY KEY, details TEXT NOT NULL)`)
		return err
	}); err == nil {
		err = work(path)
	}
	return errors.Join(err, os.RemoveAll(folder))
}

// withSQLite passes work a connection of its own.
func withSQLite(path string, work func(*sql.DB) error) error {
	db, err := sql.Open("sqlite", sqlitequeue.DSN(path))
	if err != nil {
		return err
	}
	return errors.Join(work(db), db.Close())
}

type sqlitePool struct{ db *sql.DB }

func (p sqlitePool) close() error { return p.db.Close() }

func (p sqlitePool) bytes(ctx context.Context) (n float64, err error) {
	err = p.db.QueryRowContext(ctx, `
		SELECT (page_count - freelist_count) * page_size
		FROM pragma_page_count, pragma_freelist_count, pragma_page_size`).Scan(&n)
	return n, err
}

func (p sqlitePool) placeOrder(ctx context.Context) error {
	return p.placeOrderAnd(ctx, func(*sql.Tx) error { return nil })
}

func (p sqlitePool) placeOrderAnd(ctx context.Context, more func(*sql.Tx) error) error {
	return p.transact(ctx, func(tx *sql.Tx) error {
		if _, err := tx.ExecContext(ctx, `INSERT INTO orders (details) VALUES (?)`, padding); err != nil {
			return err
		}
		return more(tx)
	})
}

func (p sqlitePool) transact(ctx context.Context, work func(*sql.Tx) error) error {
	tx, err := p.db.BeginTx(ctx, nil)
	if err != nil {
		return err
	}
	if err := work(tx); err != nil {
		return errors.Join(err, tx.Rollback())
	}
	return tx.Commit()
}
