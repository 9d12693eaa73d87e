package main

import (
	"context"
	"errors"
	"os"
	"time"

	"github.com/delayqueue/delayqueue/benchmarks/internal/harness"
	"github.com/delayqueue/delayqueue/durable"
)

// database is SQLite or PostgreSQL, with what can be measured on it.
type database struct {
	name      string
	start     func() (host, error)
	ourName   string
	openOurs  func(ctx context.Context, address string, opts *durable.Options[string]) (*ours, error)
	peers     []contender
	workloads []workload
	onRequest []workload // too long to run by default
}

func (d database) contenders() []contender {
	open := func(ctx context.Context, address string, workers int) (queue, error) {
		return d.openOurs(ctx, address, &durable.Options[string]{Concurrency: workers})
	}
	return append([]contender{{d.ourName, open}}, d.peers...)
}

// host keeps databases: it is a folder or a server.
type host interface {
	version(ctx context.Context) (string, error)

	// with passes work the address of a new database that has only a table of
	// orders, and deletes it afterwards.
	with(ctx context.Context, work func(address string) error) error

	stop() error
}

// pool is an application's connections to its database.
type pool interface {
	// placeOrder commits a transaction that inserts one row.
	placeOrder(ctx context.Context) error

	// bytes returns the size of all tables and indexes.
	bytes(ctx context.Context) (float64, error)

	close() error
}

// txPool is a pool whose transactions have the type Tx.
type txPool[Tx any] interface {
	pool
	placeOrderAnd(ctx context.Context, more func(Tx) error) error
}

// fsyncTime returns the median time to overwrite a page in TMPDIR and flush it.
func fsyncTime() (median time.Duration, err error) {
	file, err := os.CreateTemp("", "sqlbench-")
	if err != nil {
		return 0, err
	}
	defer func() { err = errors.Join(err, file.Close(), os.Remove(file.Name())) }()

	page, times := make([]byte, 4096), make([]time.Duration, 101)
	for i := range times {
		start := time.Now()
		_, err := file.WriteAt(page, 0)
		if err := errors.Join(err, file.Sync()); err != nil {
			return 0, err
		}
		times[i] = time.Since(start)
	}
	return harness.Percentile(times, 50), nil
}
