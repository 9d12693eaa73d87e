package main

import (
	"context"
	"log/slog"
	"os"
	"time"

	"github.com/riverqueue/river"
	"github.com/riverqueue/river/riverdriver"
	"github.com/riverqueue/river/rivermigrate"
)

type riverArgs struct {
	Value string `json:"v"`
}

func (riverArgs) Kind() string { return queueName }

type riverQueue[Tx any] struct {
	txPool[Tx]
	client *river.Client[Tx]
	loaded []int64
	handle func(string) // set before the client starts
}

func openRiver[Tx any](ctx context.Context, p txPool[Tx], driver riverdriver.Driver[Tx], workers int) (queue, error) {
	logger := slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: slog.LevelError}))
	migrator, err := rivermigrate.New(driver, &rivermigrate.Config{Logger: logger})
	if err != nil {
		return nil, err
	}
	if _, err := migrator.Migrate(ctx, rivermigrate.DirectionUp, nil); err != nil {
		return nil, err
	}
	q, kinds := &riverQueue[Tx]{txPool: p}, river.NewWorkers()
	river.AddWorker(kinds, river.WorkFunc(func(_ context.Context, job *river.Job[riverArgs]) error {
		q.handle(job.Args.Value)
		return nil
	}))
	q.client, err = river.NewClient(driver, &river.Config{
		FetchCooldown:     river.FetchCooldownMin, // the default would cap 16 workers at 160 jobs a second
		FetchPollInterval: peerPoll,
		Logger:            logger,
		Queues:            map[string]river.QueueConfig{river.QueueDefault: {MaxWorkers: workers}},
		Workers:           kinds,
	})
	return q, err
}

// riverOpts gives a due job no time. With one it would wait for River's
// scheduler, which runs every five seconds.
func riverOpts(it item) *river.InsertOpts {
	if it.due.After(time.Now()) {
		return &river.InsertOpts{ScheduledAt: it.due}
	}
	return nil
}

func (q *riverQueue[Tx]) schedule(ctx context.Context, it item) error {
	_, err := q.client.Insert(ctx, riverArgs{it.value()}, riverOpts(it))
	return err
}

func (q *riverQueue[Tx]) scheduleWithOrder(ctx context.Context, it item) error {
	return q.placeOrderAnd(ctx, func(tx Tx) error {
		_, err := q.client.InsertTx(ctx, tx, riverArgs{it.value()}, riverOpts(it))
		return err
	})
}

func (q *riverQueue[Tx]) load(ctx context.Context, items []item) error {
	jobs := make([]river.InsertManyParams, len(items))
	for i, it := range items {
		jobs[i] = river.InsertManyParams{Args: riverArgs{it.value()}, InsertOpts: riverOpts(it)}
	}
	results, err := q.client.InsertMany(ctx, jobs)
	for _, result := range results {
		q.loaded = append(q.loaded, result.Job.ID)
	}
	return err
}

// cancel deletes the job, as the others do. JobCancel would keep it and notify the workers.
func (q *riverQueue[Tx]) cancel(ctx context.Context, n int) error {
	_, err := q.client.JobDelete(ctx, q.loaded[n])
	return err
}

func (q *riverQueue[Tx]) consume(ctx context.Context, handle func(string)) error {
	q.handle = handle
	lasting := context.WithoutCancel(ctx)
	if err := q.client.Start(lasting); err != nil {
		return err
	}
	<-ctx.Done()
	return q.client.Stop(lasting)
}
