package durable

import (
	"cmp"
	"context"
	"errors"
	"math/rand/v2"
	"time"

	"github.com/delayqueue/delayqueue"
	"github.com/delayqueue/delayqueue/internal/rules"
	"github.com/delayqueue/delayqueue/internal/store"
)

// Update reads the item with this id, passes it to change, and stores what that returns. It
// follows the rules of [delayqueue.DelayQueue.Update], and loses no change, however many
// processes and transactions write to the id.
//
// The queue holds no lock while change runs. If the id changes meanwhile, Update reads it and calls
// change again, so change must have no other effect. Update fails without calling change if the
// stored value cannot be decoded. After an error that is no refusal, the change may have been stored.
//
// A run that is dead because of its successor always leaves a dead letter. It reaches OnDead too,
// unless it was ended by a stop or a crash.
func (q *Queue[T]) Update(ctx context.Context, id string, change func(old delayqueue.Item[T], found, running bool) (next delayqueue.Item[T], store bool)) error {
	look := func(ctx context.Context, id string) (store.Snapshot, error) {
		return call(ctx, q.caller, callTimeout, func(ctx context.Context) (store.Snapshot, error) { return q.store.Look(ctx, id) })
	}
	return q.update(ctx, q.writer, id, change, look, q.askNow)
}

// Update is [Queue.Update] in the transaction. It holds the id from the read until the transaction
// ends, even if the id is unknown.
func (tx *Tx[T]) Update(ctx context.Context, id string, change func(old delayqueue.Item[T], found, running bool) (next delayqueue.Item[T], store bool)) error {
	return tx.queue.update(ctx, tx, id, change, tx.store.Hold, tx.store.Now)
}

func (q *Queue[T]) update(
	ctx context.Context, to destination, id string, change func(delayqueue.Item[T], bool, bool) (delayqueue.Item[T], bool),
	look func(context.Context, string) (store.Snapshot, error), askNow func(context.Context) (time.Time, error),
) error {
	if change == nil {
		return q.pkg.errorf("Update's function is nil; pass one, or use Get or Schedule")
	}
	for conflicts := 1; ; conflicts++ {
		if err := cmp.Or(rules.CheckID(id), q.checkIsOpen(ctx)); err != nil {
			return err
		}
		seen, err := look(ctx, id)
		old := delayqueue.Item[T]{ID: id}
		if err == nil && seen.Item != nil {
			old, err = q.decode(*seen.Item)
		}
		if err != nil {
			return err
		}
		next, stores := change(old, seen.Item != nil, seen.IsRunning)
		if !stores {
			return nil
		}
		w, err := q.updating(&old, &next, seen, func() (time.Time, error) { return q.storeNow(ctx, askNow) })
		if err == nil {
			err = q.makeDue(ctx, to, w)
		}
		if !errors.Is(err, store.ErrStale) {
			return err
		}
		store.Sleep(ctx, rand.N(rules.Doubling(time.Millisecond, 50*time.Millisecond, conflicts))) // so that rivals fall out of step
	}
}

// updating returns the write that stores next in the place of old.
func (q *Queue[T]) updating(old, next *delayqueue.Item[T], seen store.Snapshot, storeNow func() (time.Time, error)) (store.Write, error) {
	idErr, isRunningSeries := rules.CheckUpdatedID(old.ID, next.ID), seen.Item != nil && !seen.IsPending
	next.ID = old.ID
	planOf(next).Keep(planOf(old))
	if err := cmp.Or(idErr, checkWhole(next, q.clock.Now())); err != nil {
		return store.Write{}, err
	}
	kind := store.Update
	switch {
	case seen.IsPending && next.DueAt.Equal(old.DueAt), isRunningSeries && planOf(next).Amends(planOf(old)):
		kind = store.Edit
	case isRunningSeries:
		now, err := storeNow()
		if err != nil {
			return store.Write{}, err
		}
		planOf(next).Follow(planOf(old), now)
	}
	w, err := q.scheduling(next, rules.Settings{Traits: rules.Traits{Attempt: 1}, IfAbsent: seen.Version == ""})
	w.Kind, w.Expected = kind, seen.Version
	return w, err
}

func planOf[T any](i *delayqueue.Item[T]) rules.Plan {
	return rules.Plan{Rule: &i.Repeat, DueAt: &i.DueAt, PlannedAt: &i.PlannedAt, ResumesAt: &i.ResumesAt, Attempt: &i.Attempt, LastError: &i.LastError}
}
