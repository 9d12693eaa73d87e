package main

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/delayqueue/delayqueue/redisqueue"
)

func (b *bench) memory(ctx context.Context) ([]row, error) {
	q, err := b.newQueue(redisqueue.Options[string]{})
	if err != nil {
		return nil, err
	}
	sizes, err := b.medians(ctx, func(c contender) (float64, error) {
		before, beforeErr := b.usedMemory(ctx)
		fillErr := c.fill(ctx, b.stored, time.Now().Add(time.Hour))
		after, err := b.usedMemory(ctx)
		return (after - before) / float64(b.stored), errors.Join(beforeErr, fillErr, err)
	}, q, baseline{b.client})
	if err != nil {
		return nil, err
	}
	return []row{compared("server memory per item", "%.0f bytes", sizes[0], sizes[1])}, nil
}

func (b *bench) usedMemory(ctx context.Context) (float64, error) {
	fields, err := b.info(ctx, "memory")
	if err != nil {
		return 0, err
	}
	return strconv.ParseFloat(fields["used_memory"], 64)
}

// idle watches a consumer whose items are not due, and then one that is paused
// with items that are.
func (b *bench) idle(ctx context.Context) ([]row, error) {
	q, err := b.newQueue(redisqueue.Options[string]{PollInterval: b.pollPeriod})
	if err != nil {
		return nil, err
	}
	var rows []row
	watch := func(state string) error {
		return consumeWhile(ctx, q, func(time.Time) {}, func(ctx context.Context) error {
			if err := await(ctx, time.After(b.pollPeriod/2)); err != nil { // let it connect
				return err
			}
			calls, err := b.commandsDuring(ctx, func() error { return await(ctx, time.After(time.Duration(b.polls)*b.pollPeriod)) })
			rows = append(rows, row{workload: "commands per PollInterval, " + state, queue: fmt.Sprintf("%.2f", float64(calls)/float64(b.polls))})
			return err
		})
	}
	err = errors.Join(
		b.flush(ctx), q.fill(ctx, fillBatch, time.Now().Add(time.Hour)), watch("idle"),
		q.Pause(ctx), q.fill(ctx, fillBatch, time.Now().Add(-time.Hour)), watch("paused"),
	)
	return rows, err
}

// longestScript reads from the server's slow log how long each kind of call
// blocks it, at worst, when the queue is large.
func (b *bench) longestScript(ctx context.Context) ([]row, error) {
	q, err := b.newQueue(redisqueue.Options[string]{Concurrency: wideConcurrency})
	if err != nil {
		return nil, err
	}
	if err := errors.Join(b.flush(ctx), b.client.ConfigSet(ctx, "slowlog-max-len", "1000000").Err()); err != nil {
		return nil, err
	}
	var rows []row
	for _, step := range []struct {
		name string
		// Scripts that take less are not logged. The threshold keeps the
		// commands inside the scripts out of the log, where they would cost time.
		threshold time.Duration
		work      func() error
	}{
		{"Restore", 200 * time.Microsecond, func() error { return q.fill(ctx, b.backlog, time.Now().Add(-time.Hour)) }},
		{"Pending", 200 * time.Microsecond, func() error { return walk(ctx, q, b.backlog) }},
		{"Run", 200 * time.Microsecond, func() error { return consumeCount(ctx, q, b.backlog/20) }},
		{"Stats and Clear", 0, func() error {
			_, statsErr := q.Stats(ctx)
			_, err := q.Clear(ctx)
			return errors.Join(statsErr, err)
		}},
	} {
		longest, err := b.longestDuring(ctx, step.threshold, step.work)
		if err != nil {
			return nil, err
		}
		rows = append(rows, row{
			workload: fmt.Sprintf("longest script with %d items: %s", b.backlog, step.name),
			queue:    fmt.Sprintf("%.1f ms", longest.Seconds()*1000),
		})
	}
	return rows, nil
}

// longestDuring returns the longest script during work, or threshold if that is more.
func (b *bench) longestDuring(ctx context.Context, threshold time.Duration, work func() error) (time.Duration, error) {
	if err := errors.Join(
		b.client.ConfigSet(ctx, "slowlog-log-slower-than", strconv.FormatInt(threshold.Microseconds(), 10)).Err(),
		b.client.SlowLogReset(ctx).Err(),
		work(),
	); err != nil {
		return 0, err
	}
	entries, err := b.client.SlowLogGet(ctx, -1).Result()
	longest := threshold
	for _, entry := range entries {
		if command := entry.Args[0]; command == "evalsha" || command == "eval" {
			longest = max(longest, entry.Duration)
		}
	}
	return longest, err
}

func walk(ctx context.Context, q queue, want int) error {
	n := 0
	for _, err := range q.Pending(ctx) {
		if err != nil {
			return err
		}
		n++
	}
	if n != want {
		return fmt.Errorf("walked %d items of %d", n, want)
	}
	return nil
}
