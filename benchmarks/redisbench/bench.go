package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/delayqueue/delayqueue"
	"github.com/delayqueue/delayqueue/redisqueue"
)

const (
	producers = 50
	fillBatch = 1000
)

var value = strings.Repeat("v", 100)

func idOf(i int) string { return "order-" + strconv.Itoa(10_000_000+i) }

type bench struct {
	sizes
	client *redis.Client
}

// contender is redisqueue or the baseline.
type contender interface {
	schedule(ctx context.Context, id string, at time.Time) error

	// fill stores items 0 to n-1 by the quickest way, a microsecond apart.
	fill(ctx context.Context, n int, from time.Time) error

	// consume passes on the due time of each item, until ctx ends.
	consume(ctx context.Context, handle func(due time.Time)) error
}

// queue is redisqueue with its default codec.
type queue struct{ *redisqueue.Queue[string] }

func (b *bench) newQueue(opts redisqueue.Options[string]) (queue, error) {
	opts.Logger = slog.New(slog.DiscardHandler)
	q, err := redisqueue.New(b.client, "bench", &opts)
	return queue{q}, err
}

func (q queue) schedule(ctx context.Context, id string, at time.Time) error {
	return q.ScheduleAt(ctx, id, value, at)
}

func (q queue) fill(ctx context.Context, n int, from time.Time) error {
	return inBatches(n, from, func(items []delayqueue.Item[string]) error { return q.Restore(ctx, items) })
}

func (q queue) consume(ctx context.Context, handle func(time.Time)) error {
	return q.Run(ctx, func(_ context.Context, item delayqueue.Item[string]) error {
		handle(item.DueAt)
		return nil
	})
}

func inBatches(n int, from time.Time, store func([]delayqueue.Item[string]) error) error {
	for first := 0; first < n; first += fillBatch {
		items := make([]delayqueue.Item[string], min(fillBatch, n-first))
		for i := range items {
			items[i] = delayqueue.Item[string]{ID: idOf(first + i), Value: value, DueAt: from.Add(time.Duration(first+i) * time.Microsecond)}
		}
		if err := store(items); err != nil {
			return err
		}
	}
	return nil
}

// medians measures the contenders in turn, each on an empty server, and returns
// the median of each one's rounds.
func (b *bench) medians(ctx context.Context, measure func(contender) (float64, error), contenders ...contender) ([]float64, error) {
	samples := make([][]float64, len(contenders))
	for range b.rounds {
		for i, c := range contenders {
			if err := b.flush(ctx); err != nil {
				return nil, err
			}
			sample, err := measure(c)
			if err != nil {
				return nil, err
			}
			samples[i] = append(samples[i], sample)
		}
	}
	medians := make([]float64, len(contenders))
	for i := range samples {
		slices.Sort(samples[i])
		medians[i] = samples[i][b.rounds/2]
	}
	return medians, nil
}

func (b *bench) flush(ctx context.Context) error { return b.client.FlushAll(ctx).Err() }

// consumeWhile runs a consumer beside work, and returns once it has stopped.
// If the consumer fails, work's context ends.
func consumeWhile(ctx context.Context, c contender, handle func(time.Time), work func(context.Context) error) error {
	ctx, stop := context.WithCancel(ctx)
	var consumer sync.WaitGroup
	var consumeErr error
	consumer.Go(func() {
		defer stop()
		consumeErr = c.consume(ctx, handle)
	})
	err := work(ctx)
	stop()
	consumer.Wait()
	return errors.Join(err, consumeErr)
}

func await[E any](ctx context.Context, event <-chan E) error {
	select {
	case <-event:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (b *bench) info(ctx context.Context, section string) (map[string]string, error) {
	text, err := b.client.Info(ctx, section).Result()
	fields := make(map[string]string)
	for line := range strings.Lines(text) {
		if name, value, ok := strings.Cut(strings.TrimSpace(line), ":"); ok {
			fields[name] = value
		}
	}
	return fields, err
}

// commandsDuring counts what clients send during work: scripts, subscriptions
// and pings, but not the commands inside the scripts.
func (b *bench) commandsDuring(ctx context.Context, work func() error) (int, error) {
	if err := b.client.ConfigResetStat(ctx).Err(); err != nil {
		return 0, err
	}
	if err := work(); err != nil {
		return 0, err
	}
	stats, err := b.info(ctx, "commandstats")
	total := 0
	for _, command := range []string{"evalsha", "eval", "ssubscribe", "ping"} {
		if stat, used := stats["cmdstat_"+command]; used {
			var calls int
			if _, err := fmt.Sscanf(stat, "calls=%d", &calls); err != nil {
				return 0, err
			}
			total += calls
		}
	}
	return total, err
}

func compared(workload, format string, ours, baseline float64) row {
	return row{workload, fmt.Sprintf(format, ours), fmt.Sprintf(format, baseline), fmt.Sprintf("%.2fx", ours/baseline)}
}
