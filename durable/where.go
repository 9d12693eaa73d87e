package durable

import (
	"context"
	"errors"
	"iter"
	"slices"

	"github.com/delayqueue/delayqueue"
	"github.com/delayqueue/delayqueue/internal/rules"
	"github.com/delayqueue/delayqueue/internal/store"
)

// PendingWhere is [Queue.Pending] for the items that match, in any order.
//
// The cost of this and the other calls with a filter follows the number of matches, and not the size
// of the queue. Only Redis scans for a prefix, in short steps. Given both fields, the SQL queues
// look at every id with the prefix.
func (q *Queue[T]) PendingWhere(ctx context.Context, f delayqueue.Filter) iter.Seq2[delayqueue.Item[T], error] {
	return withoutRepeats(f, paged(ctx, q.caller, pageOf(f), q.store.Pending, q.decode), func(item delayqueue.Item[T]) string { return item.ID })
}

// DeadWhere is [Queue.Dead] for the letters whose items match, in any order.
func (q *Queue[T]) DeadWhere(ctx context.Context, f delayqueue.Filter) iter.Seq2[DeadLetter[T], error] {
	return withoutRepeats(f, paged(ctx, q.caller, pageOf(f), q.store.Dead, q.decodeLetter), func(l DeadLetter[T]) string { return l.Key })
}

// CancelWhere cancels each item that matches, as [Queue.Cancel] would, and returns how many were
// pending. It misses none that was there when it began, whether that is pending, running, snoozing or
// repeating. Dead letters stay.
//
// It first lists the ids, and leaves out those that appear after that. Then it cancels them in batches.
// After an error some items may be canceled, and another call does the rest.
func (q *Queue[T]) CancelWhere(ctx context.Context, f delayqueue.Filter) (int, error) {
	if rules.Filter(f).IsEmpty() && f.All {
		return q.Clear(ctx)
	}
	return cancelWhere(ctx, rules.Filter(f), q.writer.applyEach, func(ctx context.Context, f rules.Filter) ([]string, error) {
		return call(ctx, q.caller, callTimeout, func(ctx context.Context) ([]string, error) { return q.store.IDs(ctx, f) })
	})
}

// CancelWhere is [Queue.CancelWhere] in the transaction, so all items are canceled or none. Above
// the isolation level read committed, it finds only what the transaction's snapshot has.
func (tx *Tx[T]) CancelWhere(ctx context.Context, f delayqueue.Filter) (int, error) {
	return cancelWhere(ctx, rules.Filter(f), tx.applyEach, tx.store.IDs)
}

// cancelWhere lists all ids first. Pages by due time would miss an item that moves, and a loop
// until none is left might never end.
func cancelWhere(
	ctx context.Context, f rules.Filter,
	apply func(context.Context, []store.Write) (tally, error), list func(context.Context, rules.Filter) ([]string, error),
) (canceled int, err error) {
	if err := f.CheckForChange(); err != nil {
		return 0, err
	}
	ids, err := list(ctx, f)
	slices.Sort(ids) // so that two transactions take their locks in one order
	kind := store.Cancel
	if f.Topic != "" {
		kind = store.CancelInTopic // an id's item may have another topic by now
	}
	for ids = slices.Compact(ids); len(ids) > 0 && err == nil; {
		writes := make([]store.Write, min(len(ids), store.MaxItems))
		for i := range writes {
			writes[i] = store.Write{Kind: kind, Item: store.Item{ID: ids[i]}, Expected: f.Topic}
		}
		var got tally
		got, err = apply(ctx, writes)
		canceled, ids = canceled+got.made, ids[len(writes):]
	}
	return canceled, err
}

// RequeueWhere calls [Queue.Requeue] for each letter that matches. The result left counts those that
// Requeue refused, which stay. Like [Queue.CancelWhere], it can be repeated after an error.
func (q *Queue[T]) RequeueWhere(ctx context.Context, f delayqueue.Filter) (requeued, left int, err error) {
	if err := q.checkIsOpen(ctx); err != nil {
		return 0, 0, err
	}
	return q.changeLetters(ctx, f, store.Requeue)
}

// DeleteDeadWhere deletes each letter that matches, and returns how many. Like [Queue.CancelWhere],
// it can be repeated after an error.
func (q *Queue[T]) DeleteDeadWhere(ctx context.Context, f delayqueue.Filter) (int, error) {
	deleted, _, err := q.changeLetters(ctx, f, store.DeleteDead)
	return deleted, err
}

func pageOf(f delayqueue.Filter) store.Page {
	return store.Page{Size: store.MaxItems, Filter: rules.Filter(f)}
}

// withoutRepeats leaves out what a scan for a prefix has yielded before.
func withoutRepeats[E any](f delayqueue.Filter, entries iter.Seq2[E, error], name func(E) string) iter.Seq2[E, error] {
	if f.IDPrefix == "" {
		return entries
	}
	return func(yield func(E, error) bool) {
		seen := make(map[string]bool)
		for entry, err := range entries {
			if !seen[name(entry)] && !yield(entry, err) {
				return
			}
			seen[name(entry)] = true
		}
	}
}

// changeLetters makes a write of one kind for each letter that matches, a page at a time. It returns
// how many are known to have been made and how many were refused, also after an error.
func (q *Queue[T]) changeLetters(ctx context.Context, f delayqueue.Filter, kind store.WriteKind) (made, refused int, err error) {
	page, isRefused := pageOf(f), make(map[string]bool)
	page.WithoutValues = true
	err = page.Filter.CheckForChange()
	for more := true; more && err == nil; more = page.After != "" {
		var got tally
		got, page.After, err = q.changePage(ctx, called(q.caller, q.store.Dead), page, kind)
		made += got.made
		for _, name := range got.refused { // a scan may meet a letter twice
			isRefused[name] = true
		}
	}
	return made, len(isRefused), err
}

func (q *Queue[T]) changePage(ctx context.Context, read reader[store.Letter], page store.Page, kind store.WriteKind) (got tally, next store.Cursor, err error) {
	letters, next, err := read(ctx, page)
	if err != nil || len(letters) == 0 {
		return got, next, err
	}
	writes := make([]store.Write, len(letters))
	for i, letter := range letters {
		writes[i] = store.Write{Kind: kind, Item: store.Item{ID: letter.Key}}
	}
	got, err = q.writer.applyEach(ctx, writes)
	return got, next, err
}

// tally is what became of writes that do not depend on each other.
type tally struct {
	made    int
	refused []string // their ids or keys
}

// add counts a write's result, and returns it if it is a reason to stop. What has gone is not counted.
func (t *tally) add(w *store.Write, result error) error {
	switch {
	case result == nil:
		t.made++
	case errors.Is(result, delayqueue.ErrExists), errors.Is(result, delayqueue.ErrFull):
		t.refused = append(t.refused, w.Item.ID)
	case !errors.Is(result, delayqueue.ErrNotFound):
		return result
	}
	return nil
}

func (tx *Tx[T]) applyEach(ctx context.Context, writes []store.Write) (t tally, err error) {
	for i := 0; i < len(writes) && err == nil; i++ {
		err = t.add(&writes[i], tx.write(ctx, writes[i]))
	}
	return t, err
}
