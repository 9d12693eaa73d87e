package main

import (
	"context"
	"log/slog"
	"math"
	"time"

	"github.com/delayqueue/delayqueue"
)

// queue is what the service needs of either queue, in redisqueue's signatures.
type queue interface {
	ScheduleAt(ctx context.Context, id string, value task, at time.Time, opts ...delayqueue.ItemOption) error
	Restore(ctx context.Context, items []delayqueue.Item[task], opts ...delayqueue.ItemOption) error
	Cancel(ctx context.Context, id string) (bool, error)
	Stats(ctx context.Context) (delayqueue.Stats, error)

	// run returns once ctx has ended and the running tasks have finished.
	run(ctx context.Context) error
}

// retryForever never gives up on a task, as that would leave its order open.
var retryForever = delayqueue.RetryPolicy{
	MaxAttempts: math.MaxInt32,
	Backoff:     delayqueue.ExponentialBackoff(100*time.Millisecond, 30*time.Second),
}

func logFailure(item delayqueue.Item[task], err error) {
	slog.Warn("task failed", "task", item.ID, "attempt", item.Attempt, "error", err)
}

func openQueue(redisURL string, handler delayqueue.Handler[task]) (queue, error) {
	if redisURL != "" {
		return openRedisQueue(redisURL, handler)
	}
	return openMemoryQueue(handler)
}

type memoryQueue struct{ q *delayqueue.DelayQueue[task] }

func openMemoryQueue(handler delayqueue.Handler[task]) (memoryQueue, error) {
	q, err := delayqueue.New(handler, &delayqueue.Options[task]{
		WallClock: true, // the deadlines in the database are times of day
		Timeout:   workTimeout,
		Retry:     retryForever,
		OnError:   logFailure,
	})
	return memoryQueue{q}, err
}

func (m memoryQueue) ScheduleAt(_ context.Context, id string, value task, at time.Time, opts ...delayqueue.ItemOption) error {
	return m.q.ScheduleAt(id, value, at, opts...)
}

func (m memoryQueue) Restore(_ context.Context, items []delayqueue.Item[task], opts ...delayqueue.ItemOption) error {
	return m.q.Restore(items, opts...)
}

func (m memoryQueue) Cancel(_ context.Context, id string) (bool, error) { return m.q.Cancel(id), nil }

func (m memoryQueue) Stats(context.Context) (delayqueue.Stats, error) { return m.q.Stats(), nil }

func (m memoryQueue) run(ctx context.Context) error {
	<-ctx.Done()
	grace, cancel := context.WithTimeout(context.Background(), shutdownGrace)
	defer cancel()
	return m.q.Shutdown(grace)
}
