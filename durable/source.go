package durable

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/delayqueue/delayqueue"
	"github.com/delayqueue/delayqueue/internal/inspect"
	"github.com/delayqueue/delayqueue/internal/rules"
	"github.com/delayqueue/delayqueue/internal/store"
)

// source is a queue as the dashboard sees it.
type source[T any] struct{ *Queue[T] }

type (
	inspectable[T any] = inspect.Handle[delayqueue.Item[T]]
	entry[T any]       = inspect.Entry[delayqueue.Item[T]]
)

func (q source[T]) Status(ctx context.Context) (status inspect.Status, err error) {
	health, err := call(ctx, q.caller, callTimeout, q.store.Health)
	status = inspect.Status{Now: health.Now, FailedAt: health.FailedAt, HasLimits: health.HasLimits, Letters: health.Letters, DeadItems: inspect.Letters}
	if hasCome(health.NextStart, health.Now) {
		status.LagWithinLimits = health.Now.Sub(health.NextStart)
	}
	if err != nil || health.Letters == 0 {
		return status, err
	}
	newest, _, err := q.Dead(ctx, inspect.Query{Size: 1})
	if len(newest) > 0 {
		status.DiedAt = newest[0].DiedAt
	}
	return status, err
}

// CheckWrites also remembers a failed write of this process for a minute, since only a real write finds a full disk.
func (q source[T]) CheckWrites(ctx context.Context) error {
	if failure := q.writer.latestFailure(); failure.err != nil && time.Since(failure.at) < time.Minute {
		return failure.err
	}
	if q.opts.MaxPending > 0 {
		if pending, _ := q.Len(ctx); pending >= q.opts.MaxPending { // the check below finds a store that is down
			return delayqueue.ErrFull
		}
	}
	_, err := call(ctx, q.caller, callTimeout, func(ctx context.Context) (none struct{}, err error) { return none, q.store.CheckWrites(ctx) })
	return err
}

func (q source[T]) Running(ctx context.Context, withValues bool) (entries []entry[T], err error) {
	running, err := q.running(ctx, withValues)
	for _, r := range running {
		e := q.entryOf(r.Item, withValues)
		e.StartedAt, e.OverrunsAt = r.StartedAt, r.OverrunsAt
		entries = append(entries, e)
	}
	return entries, err
}

func (q source[T]) entryOf(stored store.Item, withValue bool) entry[T] {
	decode := withoutValue[T]
	if withValue {
		decode = q.decode
	}
	item, err := decode(stored)
	return entry[T]{Item: item, IsUndecodable: cmp.Or(err, stored.Damage) != nil}
}

func pageFor(query inspect.Query) store.Page {
	return store.Page{
		After: store.Cursor(query.After), Size: min(query.Size, store.MaxItems),
		Filter: query.Filter, IsExact: query.IsExact, WithoutValues: !query.WithValues, IncludesLater: true,
	}
}

// readPending and readDead check the filter again, since a cursor that comes from a browser may be another filter's.
func (q source[T]) readPending(ctx context.Context, page store.Page) ([]store.Item, store.Cursor, error) {
	items, next, err := called(q.caller, q.store.Pending)(ctx, page)
	return slices.DeleteFunc(items, func(it store.Item) bool { return !page.Filter.Matches(it.ID, it.Topic) }), next, err
}

func (q source[T]) readDead(ctx context.Context, page store.Page) ([]store.Letter, store.Cursor, error) {
	letters, next, err := called(q.caller, q.store.Dead)(ctx, page)
	return slices.DeleteFunc(letters, func(l store.Letter) bool { return !page.Filter.Matches(l.Item.ID, l.Item.Topic) }), next, err
}

func (q source[T]) Pending(ctx context.Context, query inspect.Query) (entries []entry[T], next string, err error) {
	items, cursor, err := q.readPending(ctx, pageFor(query))
	for _, it := range items {
		entries = append(entries, q.entryOf(it, query.WithValues))
	}
	return entries, string(cursor), err
}

func (q source[T]) Dead(ctx context.Context, query inspect.Query) (entries []entry[T], next string, err error) {
	page := pageFor(query)
	page.NewestFirst = page.Filter.IsEmpty()
	letters, cursor, err := q.readDead(ctx, page)
	for _, l := range letters {
		e := entry[T]{Key: l.Key, Raw: slices.Clone(l.Item.Value), IsUndecodable: true}
		if l.Damage == nil {
			l.Item.LastError = ""
			decoded := q.entryOf(l.Item, query.WithValues)
			e.Item, e.IsUndecodable, e.Reason, e.DiedAt = decoded.Item, decoded.IsUndecodable, reasonOfLetter(l), l.At
		}
		entries = append(entries, e)
	}
	return entries, string(cursor), err
}

func (q source[T]) Change(ctx context.Context, action inspect.Action, filter rules.Filter, after string) (inspect.Progress, error) {
	page := store.Page{After: store.Cursor(after), Size: store.MaxItems, Filter: filter, WithoutValues: true}
	if err := filter.CheckForChange(); err != nil {
		return inspect.Progress{}, err
	}
	var got tally
	var next store.Cursor
	var err error
	switch action {
	case inspect.Cancel:
		got.made, err = cancelWhere(ctx, filter, q.writer.applyEach, func(context.Context, rules.Filter) (ids []string, err error) {
			ids, next, err = q.idsToCancel(ctx, page)
			return ids, err
		})
	case inspect.Requeue:
		if err = q.checkIsOpen(ctx); err == nil {
			got, next, err = q.changePage(ctx, q.readDead, page, store.Requeue)
		}
	case inspect.Delete:
		got, next, err = q.changePage(ctx, q.readDead, page, store.DeleteDead)
	}
	return inspect.Progress{Made: got.made, Refused: len(got.refused), Next: string(next)}, err
}

// idsToCancel returns those of a page. The first page also has the running items, so that those are not retried.
func (q source[T]) idsToCancel(ctx context.Context, page store.Page) (ids []string, next store.Cursor, err error) {
	items, next, err := q.readPending(ctx, page)
	for _, it := range items {
		ids = append(ids, it.ID)
	}
	if err != nil || page.After != "" {
		return ids, next, err
	}
	running, err := q.running(ctx, false)
	for _, r := range running {
		if page.Filter.Matches(r.Item.ID, r.Item.Topic) {
			ids = append(ids, r.Item.ID)
		}
	}
	return ids, next, err
}
