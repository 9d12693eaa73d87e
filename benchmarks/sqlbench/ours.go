package main

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/delayqueue/delayqueue"
	"github.com/delayqueue/delayqueue/durable"
)

// ours is sqlitequeue or pgqueue.
type ours struct {
	pool
	*durable.Queue[string]
	inOrder func(ctx context.Context, more func(*durable.Tx[string]) error) error
}

func newOurs[Tx any](p txPool[Tx], q *durable.Queue[string], join func(Tx) *durable.Tx[string]) *ours {
	return &ours{p, q, func(ctx context.Context, more func(*durable.Tx[string]) error) error {
		return p.placeOrderAnd(ctx, func(tx Tx) error { return more(join(tx)) })
	}}
}

// withOurs passes work our queue on a new database.
func (b *bench) withOurs(ctx context.Context, work func(q *ours, address string) error) error {
	return b.host.with(ctx, func(address string) error {
		q, err := b.db.openOurs(ctx, address, nil)
		if err != nil {
			return err
		}
		return errors.Join(work(q, address), q.close())
	})
}

func (q *ours) schedule(ctx context.Context, it item) error {
	return q.ScheduleAt(ctx, idOf(it.n), it.value(), it.due)
}

func (q *ours) scheduleWithOrder(ctx context.Context, it item) error {
	return q.inOrder(ctx, func(tx *durable.Tx[string]) error { return tx.ScheduleAt(ctx, idOf(it.n), it.value(), it.due) })
}

func (q *ours) load(ctx context.Context, items []item) error {
	snapshot := make([]delayqueue.Item[string], len(items))
	for i, it := range items {
		snapshot[i] = delayqueue.Item[string]{ID: idOf(it.n), Value: it.value(), DueAt: it.due}
	}
	return q.Restore(ctx, snapshot)
}

func (q *ours) cancel(ctx context.Context, n int) error {
	found, err := q.Cancel(ctx, idOf(n))
	return mustExist(n, found, err)
}

func (q *ours) get(ctx context.Context, n int) error {
	_, found, err := q.Get(ctx, idOf(n))
	return mustExist(n, found, err)
}

func mustExist(n int, found bool, err error) error {
	if err == nil && !found {
		return fmt.Errorf("%s is not pending", idOf(n))
	}
	return err
}

func (q *ours) consume(ctx context.Context, handle func(string)) error {
	return q.Run(ctx, func(_ context.Context, it delayqueue.Item[string]) error {
		handle(it.Value)
		return nil
	})
}

// drainAll consumes until nothing is due.
func (q *ours) drainAll(ctx context.Context) (result, error) {
	var handled atomic.Int64
	began := time.Now()
	err := consumeWhile(ctx, q, func(string) { handled.Add(1) }, q.WaitIdle)
	return result{began, time.Now(), int(handled.Load())}, err
}
