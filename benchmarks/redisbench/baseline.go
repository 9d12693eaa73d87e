package main

import (
	"context"
	"strconv"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/delayqueue/delayqueue"
	"github.com/delayqueue/delayqueue/benchmarks/internal/harness"
)

const (
	baselineKey  = "baseline"
	baselinePage = 100
	baselinePoll = 100 * time.Millisecond
)

// baseline is the usual home-made queue: one sorted set whose members hold the
// values. Whoever removes a member handles it, so a crash loses that item.
type baseline struct{ client *redis.Client }

func memberOf(id string, at time.Time) redis.Z {
	return redis.Z{Score: float64(at.UnixMicro()), Member: id + ":" + value}
}

func (b baseline) schedule(ctx context.Context, id string, at time.Time) error {
	return b.client.ZAdd(ctx, baselineKey, memberOf(id, at)).Err()
}

func (b baseline) fill(ctx context.Context, n int, from time.Time) error {
	return inBatches(n, from, func(items []delayqueue.Item[string]) error {
		members := make([]redis.Z, len(items))
		for i, item := range items {
			members[i] = memberOf(item.ID, item.DueAt)
		}
		return b.client.ZAdd(ctx, baselineKey, members...).Err()
	})
}

func (b baseline) consume(ctx context.Context, handle func(time.Time)) error {
	for {
		found, err := b.takeDue(ctx, handle)
		if err == nil && found == 0 {
			err = harness.Sleep(ctx, baselinePoll)
		}
		if ctx.Err() != nil {
			return nil
		}
		if err != nil {
			return err
		}
	}
}

func (b baseline) takeDue(ctx context.Context, handle func(time.Time)) (int, error) {
	now := strconv.FormatInt(time.Now().UnixMicro(), 10)
	due, err := b.client.ZRangeByScoreWithScores(ctx, baselineKey, &redis.ZRangeBy{Min: "-inf", Max: now, Count: baselinePage}).Result()
	if err != nil {
		return 0, err
	}
	for _, z := range due {
		removed, err := b.client.ZRem(ctx, baselineKey, z.Member).Result()
		if err != nil {
			return 0, err
		}
		if removed == 1 {
			handle(time.UnixMicro(int64(z.Score)))
		}
	}
	return len(due), nil
}
