package main

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"
	"maragu.dev/goqite"
)

type goqiteQueue struct {
	sqlitePool
	queue   *goqite.Queue
	workers int
	loaded  []goqite.ID
}

func openGoqite(ctx context.Context, p sqlitePool, workers int) (queue, error) {
	q := &goqiteQueue{sqlitePool: p, workers: workers, queue: goqite.New(goqite.NewOpts{DB: p.db, Name: queueName, Timeout: 30 * time.Second})}
	var exists bool
	err := p.db.QueryRowContext(ctx, `SELECT count(*) > 0 FROM sqlite_schema WHERE name = 'goqite'`).Scan(&exists)
	if err != nil || exists {
		return q, err
	}
	// goqite ships its schema as a file, and does not embed it.
	folder, err := exec.Command("go", "list", "-m", "-f", "{{.Dir}}", "maragu.dev/goqite").Output()
	if err != nil {
		return nil, fmt.Errorf("cannot find goqite's schema; run this command in the folder benchmarks: %w", err)
	}
	schema, err := os.ReadFile(filepath.Join(strings.TrimSpace(string(folder)), "schema_sqlite.sql"))
	if err == nil {
		_, err = p.db.ExecContext(ctx, string(schema))
	}
	return q, err
}

func messageOf(it item) goqite.Message {
	return goqite.Message{Body: []byte(it.value()), Delay: max(time.Until(it.due), 0)}
}

func (q *goqiteQueue) schedule(ctx context.Context, it item) error {
	return q.queue.Send(ctx, messageOf(it))
}

func (q *goqiteQueue) scheduleWithOrder(ctx context.Context, it item) error {
	return q.placeOrderAnd(ctx, func(tx *sql.Tx) error { return q.queue.SendTx(ctx, tx, messageOf(it)) })
}

func (q *goqiteQueue) load(ctx context.Context, items []item) error {
	return q.transact(ctx, func(tx *sql.Tx) error {
		for _, it := range items {
			id, err := q.queue.SendAndGetIDTx(ctx, tx, messageOf(it))
			if err != nil {
				return err
			}
			q.loaded = append(q.loaded, id)
		}
		return nil
	})
}

func (q *goqiteQueue) cancel(ctx context.Context, n int) error {
	return q.queue.Delete(ctx, q.loaded[n])
}

// consume has one receiver, like goqite's job runner. It leaves out that runner's
// gob envelope, and its sleep when all workers are busy.
func (q *goqiteQueue) consume(ctx context.Context, handle func(string)) error {
	var running errgroup.Group
	running.SetLimit(q.workers)
	for ctx.Err() == nil {
		message, err := q.queue.ReceiveAndWait(ctx, peerPoll)
		if errors.Is(err, context.Canceled) {
			break
		} else if err != nil {
			return errors.Join(err, running.Wait())
		}
		running.Go(func() error {
			handle(string(message.Body))
			return q.queue.Delete(context.WithoutCancel(ctx), message.ID)
		})
	}
	return running.Wait()
}
