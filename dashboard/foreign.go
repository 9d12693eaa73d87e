package dashboard

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"time"

	"github.com/delayqueue/delayqueue"
	"github.com/delayqueue/delayqueue/internal/inspect"
	"github.com/delayqueue/delayqueue/internal/rules"
)

// foreign is the source of a user's own implementation of [Queue]. Its cursors count items.
type foreign[T any] struct{ queue Queue[T] }

func (foreign[T]) CheckWrites(context.Context) error { return nil }

func (f foreign[T]) Status(ctx context.Context) (inspect.Status, error) {
	// The queue's clock may be a server's or a mock. It shows if an item is late.
	status := inspect.Status{Now: time.Now()}
	if first, _ := f.queue.Upcoming(ctx, 1); len(first) > 0 {
		if stats, _ := f.queue.Stats(ctx); stats.Lag > 0 {
			status.Now = first[0].DueAt.Add(stats.Lag)
		}
	}
	return status, nil
}

func (f foreign[T]) Running(ctx context.Context, _ bool) (entries []entry[T], err error) {
	running, err := f.queue.Running(ctx)
	for _, r := range running {
		entries = append(entries, entry[T]{Item: r.Item, StartedAt: r.StartedAt})
	}
	return entries, err
}

func (f foreign[T]) Pending(ctx context.Context, q inspect.Query) (entries []entry[T], next string, err error) {
	if q.IsExact {
		it, found, err := f.queue.Get(ctx, q.Filter.IDPrefix)
		if found {
			return []entry[T]{{Item: it, IsUndecodable: err != nil}}, "", nil
		}
		return nil, "", err
	}
	skipped, _ := strconv.ParseUint(q.After, 10, 16) // the first page has none
	end, read := int(skipped)+q.Size, mostCounted
	if q.Filter.IsEmpty() {
		read = min(read, end+1)
	}
	items, err := f.queue.Upcoming(ctx, read)
	items = slices.DeleteFunc(items, func(it delayqueue.Item[T]) bool { return !q.Filter.Matches(it.ID, it.Topic) })
	for _, it := range items[min(int(skipped), len(items)):min(end, len(items))] {
		entries = append(entries, entry[T]{Item: it})
	}
	if end < len(items) {
		next = strconv.Itoa(end)
	}
	return entries, next, err
}

func (foreign[T]) Dead(context.Context, inspect.Query) ([]entry[T], string, error) {
	return nil, "", nil
}

func (foreign[T]) Change(context.Context, inspect.Action, rules.Filter, string) (inspect.Progress, error) {
	return inspect.Progress{}, errors.ErrUnsupported
}
