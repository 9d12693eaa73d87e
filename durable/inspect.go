package durable

import (
	"cmp"
	"context"
	"iter"
	"slices"

	"github.com/delayqueue/delayqueue"
	"github.com/delayqueue/delayqueue/internal/rules"
	"github.com/delayqueue/delayqueue/internal/store"
	"github.com/delayqueue/delayqueue/repeat"
)

// Get returns the pending item with this id. An item that is running is not pending. If the
// value cannot be decoded, Get reports the item as found, with a zero Value, and also
// returns the error.
func (q *Queue[T]) Get(ctx context.Context, id string) (delayqueue.Item[T], bool, error) {
	stored, err := call(ctx, q.caller, callTimeout, func(ctx context.Context) (*store.Item, error) {
		stored, found, err := q.store.Get(ctx, id)
		if !found {
			return nil, err
		}
		return &stored, err
	})
	if err != nil || stored == nil {
		return delayqueue.Item[T]{}, false, err
	}
	item, err := q.decode(*stored)
	return item, true, err
}

// Upcoming returns the first n items of [Queue.Pending], or all if there are
// fewer. Its cost depends on n, not on the size of the queue. It fails if one of
// the values cannot be decoded.
func (q *Queue[T]) Upcoming(ctx context.Context, n int) ([]delayqueue.Item[T], error) {
	items := []delayqueue.Item[T]{}
	if n <= 0 {
		return items, nil
	}
	for item, err := range paged(ctx, q.caller, store.Page{Size: min(n, store.MaxItems)}, q.store.Pending, q.decode) {
		if err != nil {
			return nil, err
		}
		if items = append(items, item); len(items) == n {
			break
		}
	}
	return items, nil
}

// Pending yields the pending items by DueAt, and then in scheduling order.
//
// It reads a page at a time, so it does not show one instant. An item that stays
// as it is appears exactly once. Items that are scheduled, rescheduled or retried
// after the loop has begun are left out, so the loop may do any of that itself.
//
// An item whose value cannot be decoded comes without the value and with an
// error, and the loop may go on. Any other error is the last thing yielded.
func (q *Queue[T]) Pending(ctx context.Context) iter.Seq2[delayqueue.Item[T], error] {
	return paged(ctx, q.caller, store.Page{Size: store.MaxItems}, q.store.Pending, q.decode)
}

// reader reads a page from a store.
type reader[Stored any] = func(context.Context, store.Page) ([]Stored, store.Cursor, error)

// called has read return when its context ends, as any [call] does.
func called[Stored any](c caller, read reader[Stored]) reader[Stored] {
	type content struct {
		entries []Stored
		next    store.Cursor
	}
	return func(ctx context.Context, page store.Page) ([]Stored, store.Cursor, error) {
		got, err := call(ctx, c, callTimeout, func(ctx context.Context) (content, error) {
			entries, next, err := read(ctx, page)
			return content{entries, next}, err
		})
		return got.entries, got.next, err
	}
}

// paged yields the decoded entries of every page from first on.
func paged[Stored, Entry any](
	ctx context.Context, c caller, first store.Page, read reader[Stored], decode func(Stored) (Entry, error),
) iter.Seq2[Entry, error] {
	return func(yield func(Entry, error) bool) {
		for page := first; ; {
			entries, next, err := called(c, read)(ctx, page)
			if err != nil {
				var none Entry
				yield(none, err)
				return
			}
			for _, stored := range entries {
				if !yield(decode(stored)) {
					return
				}
			}
			if page.After = next; page.After == "" {
				return
			}
		}
	}
}

// Running returns the attempts that Stats.Running counts, in all processes,
// longest running first. It may need several reads, so an attempt that begins or
// ends meanwhile may be missing.
//
// An item whose value cannot be decoded is listed with a zero Value. Running then returns
// the complete list together with the first decoding error.
func (q *Queue[T]) Running(ctx context.Context) ([]delayqueue.RunningItem[T], error) {
	stored, err := q.running(ctx, true)
	if err != nil {
		return nil, err
	}
	running := make([]delayqueue.RunningItem[T], len(stored))
	for i, r := range stored {
		item, itsErr := q.decode(r.Item)
		running[i], err = delayqueue.RunningItem[T]{Item: item, StartedAt: r.StartedAt}, cmp.Or(err, itsErr)
	}
	return running, err
}

func (q *Queue[T]) running(ctx context.Context, withValues bool) ([]store.RunningItem, error) {
	stored, err := call(ctx, q.caller, callTimeout, func(ctx context.Context) ([]store.RunningItem, error) { return q.store.Running(ctx, withValues) })
	slices.SortFunc(stored, func(a, b store.RunningItem) int {
		return cmp.Or(a.StartedAt.Compare(b.StartedAt), a.Item.DueAt.Compare(b.Item.DueAt), cmp.Compare(a.Item.ID, b.Item.ID))
	})
	return stored, err
}

// withoutValue returns the item even if its rule cannot be read.
func withoutValue[T any](stored store.Item) (item delayqueue.Item[T], err error) {
	item = delayqueue.Item[T]{
		ID: stored.ID, DueAt: stored.DueAt, Topic: stored.Topic, Priority: delayqueue.Priority(stored.Priority),
		Timeout: stored.Timeout, Attempt: stored.Attempt, LastError: stored.LastError, PlannedAt: stored.PlannedAt, ResumesAt: stored.ResumesAt,
	}
	if stored.Rule != "" {
		var rule repeat.Rule
		if err = rule.UnmarshalText([]byte(stored.Rule)); err == nil {
			item.Repeat, err = rule, rules.CheckRule(rule)
		}
	}
	return item, err
}

// decode returns a stored item as users see it. If it fails, it still returns the item,
// with a zero Value.
func (q *Queue[T]) decode(stored store.Item) (delayqueue.Item[T], error) {
	item, err := withoutValue[T](stored)
	if err != nil {
		return item, q.pkg.errorf("cannot read the rule of item %.64q: %w", stored.ID, err)
	}
	var value T
	if err = stored.Damage; err == nil {
		// A panic is an error here, since the bytes came from elsewhere.
		rules.Guard(
			func() { value, err = q.opts.Codec.Decode(stored.Value) },
			func(crash *rules.Crash) { err = (*delayqueue.PanicError)(crash) },
		)
	}
	if err != nil {
		return item, q.pkg.errorf("cannot decode item %.64q; check that all processes use the same type and Codec: %w", stored.ID, err)
	}
	item.Value = value
	return item, nil
}

// Len returns the number of pending items.
func (q *Queue[T]) Len(ctx context.Context) (int, error) {
	stats, err := q.Stats(ctx)
	return stats.Pending, err
}

// Stats returns the state of the whole queue at one instant, with totals since
// its first write. The items of a consumer that has died count as running until
// another takes back their leases. The cost does not depend on the queue's size.
func (q *Queue[T]) Stats(ctx context.Context) (delayqueue.Stats, error) {
	state, err := call(ctx, q.caller, callTimeout, q.store.State)
	return state.Stats, err
}

// Paused reports whether some process has called [Queue.Pause], and none has
// called [Queue.Resume] since.
func (q *Queue[T]) Paused(ctx context.Context) (bool, error) {
	state, err := call(ctx, q.caller, callTimeout, q.store.State)
	return state.Paused, err
}

// LastError returns the latest attempt that failed in this process, as a
// [*delayqueue.HandlerError], or nil. A later success does not clear it. If a hook or the
// backoff panicked after that attempt, the error also wraps a [*delayqueue.PanicError].
func (q *Queue[T]) LastError() error {
	if err := q.lastErr.Load(); err != nil {
		return err
	}
	return nil
}
