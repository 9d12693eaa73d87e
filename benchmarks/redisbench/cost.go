package main

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/delayqueue/delayqueue/benchmarks/internal/harness"
)

func (b *bench) memory(ctx context.Context, c contender) (figures, error) {
	before, beforeErr := b.usedMemory(ctx)
	fillErr := c.fill(ctx, b.stored, time.Now().Add(time.Hour))
	after, err := b.usedMemory(ctx)
	return figures{harness.Bytes.Figure("Server memory per item", (after-before)/float64(b.stored))}, errors.Join(beforeErr, fillErr, err)
}

func (b *bench) usedMemory(ctx context.Context) (float64, error) {
	info := b.client.InfoMap(ctx, "memory")
	bytes, err := strconv.ParseFloat(info.Item("Memory", "used_memory"), 64)
	return bytes, errors.Join(info.Err(), err)
}

// idle counts the commands of a consumer whose items are not due.
func (b *bench) idle(ctx context.Context, q queue) (figures, error) {
	if err := q.fill(ctx, fillBatch, time.Now().Add(time.Hour)); err != nil {
		return nil, err
	}
	var commands int
	err := consumeWhile(ctx, q, func(time.Time) {}, func(ctx context.Context) (err error) {
		if err := errors.Join(
			harness.Sleep(ctx, b.pollPeriod/2), // the consumer connects meanwhile
			b.client.ConfigResetStat(ctx).Err(),
			harness.Sleep(ctx, time.Duration(b.polls)*b.pollPeriod),
		); err != nil {
			return err
		}
		commands, err = b.countCommands(ctx)
		return err
	})
	return figures{harness.Count.Figure("Commands of an idle consumer per PollInterval", float64(commands)/float64(b.polls))}, err
}

// countCommands counts the scripts, subscriptions and pings since the server's
// statistics were reset. It leaves out the commands inside the scripts.
func (b *bench) countCommands(ctx context.Context) (total int, err error) {
	info := b.client.InfoMap(ctx, "commandstats")
	for _, command := range []string{"evalsha", "eval", "ssubscribe", "ping"} {
		if stat := info.Item("Commandstats", "cmdstat_"+command); stat != "" {
			var calls int
			if _, err := fmt.Sscanf(stat, "calls=%d", &calls); err != nil {
				return 0, err
			}
			total += calls
		}
	}
	return total, info.Err()
}

// longestScripts reads from the server's slow log how long each kind of call
// blocks it, at worst, when the queue is large.
func (b *bench) longestScripts(ctx context.Context, q queue) (got figures, err error) {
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
		got = append(got, harness.Time(fmt.Sprintf("Longest script with %d items: %s", b.backlog, step.name), longest))
	}
	return got, nil
}

// longestDuring returns the longest script during work, or threshold if that is more.
func (b *bench) longestDuring(ctx context.Context, threshold time.Duration, work func() error) (time.Duration, error) {
	if err := errors.Join(
		b.client.ConfigSet(ctx, "slowlog-max-len", "1000000").Err(),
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
