package durable

import (
	"context"
	"fmt"
	"time"

	"github.com/delayqueue/delayqueue"
	"github.com/delayqueue/delayqueue/internal/store"
)

// Tx is a queue inside a database transaction of the caller's. What it writes takes effect,
// on items and totals alike, when that transaction commits. After a rollback, also to a
// savepoint, it is as if the call had not been made. The caller does not have to tell the
// queue about a commit or a rollback.
//
// A refusal, such as [delayqueue.ErrExists] or bad input, leaves the transaction
// usable. Any other error wraps the database's, and the caller should roll back.
//
// A Tx costs nothing to make, and is good for as long as its transaction.
type Tx[T any] struct {
	queue *Queue[T]
	store store.Tx
}

var _ delayqueue.Scheduler[int] = (*Tx[int])(nil)

// NewTx is for the packages of the stores: its second argument has an internal type. Get a
// Tx from the store's queue instead.
func NewTx[T any](q *Queue[T], tx store.Tx) *Tx[T] { return &Tx[T]{q, tx} }

// Schedule is [Queue.Schedule] in the transaction. The delay counts from this
// call and not from the commit.
func (tx *Tx[T]) Schedule(ctx context.Context, id string, value T, delay time.Duration, opts ...delayqueue.ItemOption) error {
	w, err := dueAfter(id, delay)
	if err != nil {
		return err
	}
	return tx.queue.schedule(ctx, tx, w, value, opts)
}

// ScheduleAt is [Queue.ScheduleAt] in the transaction.
func (tx *Tx[T]) ScheduleAt(ctx context.Context, id string, value T, at time.Time, opts ...delayqueue.ItemOption) error {
	w, err := dueAt(id, at, tx.queue.clock.Now())
	if err != nil {
		return err
	}
	return tx.queue.schedule(ctx, tx, w, value, opts)
}

// Reschedule is [Queue.Reschedule] in the transaction.
func (tx *Tx[T]) Reschedule(ctx context.Context, id string, delay time.Duration) error {
	w, err := dueAfter(id, delay)
	if err != nil {
		return err
	}
	return tx.queue.makeDue(ctx, tx, w)
}

// RescheduleAt is [Queue.RescheduleAt] in the transaction.
func (tx *Tx[T]) RescheduleAt(ctx context.Context, id string, at time.Time) error {
	w, err := dueAt(id, at, tx.queue.clock.Now())
	if err != nil {
		return err
	}
	return tx.queue.makeDue(ctx, tx, w)
}

// Cancel is [Queue.Cancel] in the transaction. After true the item does not
// start while the transaction is open, and never if it commits.
func (tx *Tx[T]) Cancel(ctx context.Context, id string) (bool, error) {
	return remove(ctx, tx, store.Cancel, id)
}

// Get is [Queue.Get] in the transaction, whose own writes it sees.
func (tx *Tx[T]) Get(ctx context.Context, id string) (delayqueue.Item[T], bool, error) {
	stored, found, err := tx.store.Get(ctx, id)
	if err != nil || !found {
		return delayqueue.Item[T]{}, false, err
	}
	item, err := tx.queue.decode(stored)
	return item, true, err
}

// Complete makes the running item succeed together with the transaction, so that
// what else the transaction writes happens exactly once. Call it in a handler of
// this queue, with the handler's context or one derived from it.
//
// Once the transaction has committed, the item does not run again, even if the
// process dies. An error, panic or snooze that the handler then ends with is only
// logged. After a rollback the handler's result decides, as it does without Complete.
//
// It gives [ErrLeaseLost] if the attempt is no longer this consumer's, or is
// complete already. The caller must then roll back.
//
// For a repeating item it also commits the next planned time. If the series has been canceled it
// gives ErrLeaseLost, and the run counts as canceled whatever the handler returns. So to end a
// series with its last run, call Cancel after Complete.
//
// A new item that is pending under the same id is not affected, and starts only after the
// handler returns. Once Complete has been called, [delayqueue.IfAbsent] no longer counts
// the id as running.
func (tx *Tx[T]) Complete(ctx context.Context) error {
	l, inHandler := ctx.Value(tx.queue.leaseKey()).(*lease)
	if !inHandler {
		return tx.queue.pkg.errorf("Complete needs the context of a handler of the queue %q; call it in one, with that context", tx.queue.name)
	}
	if l.ctx.Err() == nil {
		next, _ := l.series.next()
		switch completion, err := tx.store.Complete(ctx, l.Lease, next); {
		case err != nil && l.ctx.Err() != nil: // the loss of the lease has interrupted the call
			return fmt.Errorf("%w; roll back: %w", ErrLeaseLost, err)
		case err != nil, completion == store.Completed:
			return err
		case completion == store.SeriesCanceled:
			l.series.wasRefused.Store(true)
			return fmt.Errorf("%w, as the series has been canceled; roll back", ErrLeaseLost)
		}
	}
	return fmt.Errorf("%w, or it is complete already; roll back", ErrLeaseLost)
}

// leaseKey finds the lease in a handler's context. It names the queue and not
// the handle, so that any handle on that queue can complete the item.
type leaseKey struct {
	pkg   packageName
	queue string
}

func (q *Queue[T]) leaseKey() leaseKey { return leaseKey{q.pkg, q.name} }

func (tx *Tx[T]) write(ctx context.Context, w store.Write) error {
	if ctx.Err() != nil {
		return tx.queue.pkg.contextError(ctx)
	}
	result, err := tx.store.Write(ctx, w)
	if err != nil {
		return err
	}
	return result.Refusal
}
