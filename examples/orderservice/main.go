// Command orderservice closes orders that are not paid in time, and records a
// reminder before it does.
//
// SQLite decides what happens to an order; the queue only says when to look.
// Read orders.go and tasks.go first. docs/order-service.md has the routes.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"os"
	"os/signal"
	"syscall"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/delayqueue/delayqueue/dashboard"
)

const (
	// workTimeout bounds the database and queue calls of one request or task.
	workTimeout = 10 * time.Second

	// shutdownGrace is how long requests, and then tasks, get to finish.
	shutdownGrace = 15 * time.Second
)

type config struct {
	addr, dbPath, redisURL string
	reload, dashboard      bool
}

func main() {
	var cfg config
	var level slog.Level
	flag.StringVar(&cfg.addr, "addr", "127.0.0.1:8080", "`address` to listen on")
	flag.StringVar(&cfg.dbPath, "db", "orders.db", "SQLite `file`, created if missing")
	flag.StringVar(&cfg.redisURL, "redis", "", "keep the queue in the Redis server at this `URL`, not in memory")
	flag.BoolVar(&cfg.reload, "reload", true, "schedule the unpaid orders at start-up; false needs -redis")
	flag.BoolVar(&cfg.dashboard, "dashboard", false, "show the queue at /debug/queues/, to anyone who can reach the service")
	flag.TextVar(&level, "log", slog.LevelInfo, "lowest `level` to log: debug, info, warn or error")
	flag.Parse()
	slog.SetDefault(slog.New(slog.NewJSONHandler(os.Stderr, &slog.HandlerOptions{Level: level})))

	if err := run(cfg); err != nil {
		slog.Error("exiting", "error", err)
		os.Exit(1)
	}
}

func run(cfg config) error {
	switch {
	case flag.NArg() > 0:
		return fmt.Errorf("unexpected argument %q; see -help", flag.Arg(0))
	case !cfg.reload && cfg.redisURL == "":
		return errors.New("-reload=false needs -redis: a queue in memory starts empty")
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	context.AfterFunc(ctx, stop) // a second signal ends the process at once

	db, err := openStore(cfg.dbPath)
	if err != nil {
		return fmt.Errorf("opening %s: %w", cfg.dbPath, err)
	}
	defer db.close()
	q, runQueue, err := openQueue(cfg.redisURL, taskHandler(db))
	if err != nil {
		return err
	}
	svc := &service{db: db, queue: q}
	mux := routes(svc)
	if cfg.dashboard {
		page, err := dashboard.New(nil, dashboard.Watch("orders", q))
		if err != nil {
			return err
		}
		mux.Handle("/debug/queues/", http.StripPrefix("/debug/queues", page))
	}
	listener, err := net.Listen("tcp", cfg.addr)
	if err != nil {
		return err
	}
	slog.Info("listening", "addr", listener.Addr().String())

	// The queue stops after the server, because the last requests still write to it.
	queueCtx, stopQueue := context.WithCancel(context.Background())
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return runQueue(queueCtx) })
	group.Go(func() error {
		defer stopQueue()
		return serve(ctx, listener, mux)
	})
	if cfg.reload {
		group.Go(func() error {
			svc.reload(ctx)
			return nil
		})
	}
	return group.Wait()
}

// serve answers requests until ctx ends, then waits for those in flight.
func serve(ctx context.Context, listener net.Listener, handler http.Handler) error {
	server := &http.Server{
		Handler:      http.MaxBytesHandler(handler, maxBodyBytes),
		ReadTimeout:  workTimeout,
		WriteTimeout: 2 * workTimeout,
		IdleTimeout:  time.Minute,
	}
	failed := make(chan error, 1)
	go func() { failed <- server.Serve(listener) }()
	select {
	case err := <-failed:
		return err
	case <-ctx.Done():
	}
	slog.Info("stopping")
	grace, cancel := context.WithTimeout(context.Background(), shutdownGrace)
	defer cancel()
	return server.Shutdown(grace)
}
