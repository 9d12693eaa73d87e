// Dashboard serves the page of package dashboard on the queues of the example shop. It starts
// after an outage: 500 webhooks are dead, and the merchants are back. Requeue them.
package main

import (
	"context"
	"database/sql"
	"errors"
	"flag"
	"fmt"
	"log"
	"net"
	"net/http"
	"os"
	"os/signal"
	"path/filepath"
	"time"

	_ "modernc.org/sqlite"

	"github.com/delayqueue/delayqueue/dashboard"
	"github.com/delayqueue/delayqueue/sqlitequeue"
	"github.com/delayqueue/delayqueue/sqlitequeue/examples/shop/shop"
)

func main() {
	addr := flag.String("addr", "127.0.0.1:8080", "`address` to listen on")
	flag.Parse()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	listener, err := net.Listen("tcp", *addr)
	if err == nil {
		fmt.Printf("open http://%s/debug/queues/\n", listener.Addr())
		err = run(ctx, listener)
	}
	if stop(); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, listener net.Listener) (err error) {
	folder, err := os.MkdirTemp("", "dashboard")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(folder)) }()
	db, err := sql.Open("sqlite", sqlitequeue.DSN(filepath.Join(folder, "demo.db")))
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, db.Close()) }()
	db.SetMaxOpenConns(1)

	if err := stageOutage(ctx, db); err != nil {
		return err
	}
	s, err := shop.Open(ctx, shop.SQLite(db), outside{}, nil)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, s.Close()) }()

	page, err := dashboard.New(&dashboard.Options{AllowChanges: true, ShowValues: true},
		dashboard.Watch("closings", s.Closings), dashboard.Watch("reminders", s.Reminders), dashboard.Watch("receipts", s.Receipts),
		dashboard.Watch("webhooks", s.Webhooks), dashboard.Watch("nightly", s.Nightly), dashboard.Watch("renewals", s.Renewals),
		dashboard.Watch("digests", s.Digests))
	if err != nil {
		return err
	}
	mux := http.NewServeMux()
	mux.Handle("/debug/queues/", http.StripPrefix("/debug/queues", page))
	server := &http.Server{Handler: mux, ReadHeaderTimeout: 10 * time.Second}
	defer func() { err = errors.Join(err, server.Close()) }()
	go func() { _ = server.Serve(listener) }()

	go trade(ctx, s)
	return s.Run(ctx)
}
