package delayqueue

import (
	"context"
	"fmt"
	"runtime"
	"time"

	"github.com/delayqueue/delayqueue/internal/backlog"
	"github.com/delayqueue/delayqueue/internal/inspect"
	"github.com/delayqueue/delayqueue/internal/rules"
	"github.com/delayqueue/delayqueue/internal/table"
)

// source is a queue as the dashboard sees it.
type source[T any] struct{ *DelayQueue[T] }

type (
	inspectable[T any] = inspect.Handle[Item[T]]
	entry[T any]       = inspect.Entry[Item[T]]
)

func (q source[T]) Status(context.Context) (inspect.Status, error) {
	q.mu.Lock()
	defer q.mu.Unlock()
	now := q.time.sync()
	status := inspect.Status{
		Now: q.time.timeOf(deadline{Instant: now}), FailedAt: q.timeOrZeroLocked(q.failedAt), DiedAt: q.timeOrZeroLocked(q.diedAt),
		HasLimits: q.opts.limits().Any(), LagWithinLimits: between(q.pending.NextWake(now), now), DeadItems: inspect.Hook,
	}
	if q.opts.OnDead == nil {
		status.DeadItems = inspect.Log
	}
	return status, nil
}

func (q *DelayQueue[T]) timeOrZeroLocked(at instant) time.Time {
	if at == never {
		return time.Time{}
	}
	return q.time.timeOf(deadline{Instant: at})
}

func (q source[T]) CheckWrites(context.Context) error {
	q.mu.Lock()
	defer q.mu.Unlock()
	switch {
	case q.state == closed:
		return ErrClosed
	case q.pending.Len() >= q.opts.MaxPending:
		return ErrFull
	}
	return nil
}

func (q source[T]) Running(context.Context, bool) ([]entry[T], error) { return q.runningEntries(), nil }

func (q source[T]) Pending(ctx context.Context, query inspect.Query) (entries []entry[T], next string, err error) {
	slots := q.pending.Earliest(query.Size + 1)
	if query.IsExact {
		slots = q.pending.FindAll([]table.Key{table.KeyOf(query.Filter.IDPrefix)})
	} else if query.After != "" || !query.Filter.IsEmpty() {
		search, err := backlog.NewSearch(query.Filter, query.After, query.Size+1)
		for more := err == nil; more && err == nil; err = ctx.Err() {
			q.mu.Lock()
			more = q.pending.Step(search)
			q.mu.Unlock()
			search.Narrow()
			runtime.Gosched() // so that whoever waits for the lock gets it first
		}
		if err != nil {
			return nil, "", fmt.Errorf("delayqueue: %w", err)
		}
		var keys []table.Key
		keys, next = search.Result(query.Size)
		slots = q.pending.FindAll(keys)
	}

	copies, calendar := q.snapshot(slots, nil)
	if len(copies) > query.Size {
		copies, next = copies[:query.Size], copies[query.Size-1].stored.Cursor()
	}
	for _, item := range itemsOf(copies, calendar) {
		entries = append(entries, entry[T]{Item: item})
	}
	return entries, next, nil
}

func (source[T]) Dead(context.Context, inspect.Query) ([]entry[T], string, error) {
	return nil, "", nil
}

// Change is only asked to cancel, as the queue has no letters.
func (q source[T]) Change(ctx context.Context, _ inspect.Action, filter rules.Filter, _ string) (inspect.Progress, error) {
	n, err := q.Client().CancelWhere(ctx, Filter(filter))
	return inspect.Progress{Made: n}, err
}
