package durable

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"time"

	"github.com/delayqueue/delayqueue"
	"github.com/delayqueue/delayqueue/internal/rules"
	"github.com/delayqueue/delayqueue/internal/store"
)

const maxTopicLen = 1 << 20

// destination is where a write goes: to the queue's writer, or into a [Tx].
type destination interface {
	write(ctx context.Context, w store.Write) error
}

// Schedule makes value due after delay, which may be zero and counts from when
// the store gets the write.
//
// If id is pending, that item is replaced whole and starts over at attempt 1.
// If id is running anywhere, the new item waits for that run and its hooks, and
// the running item is not retried. [delayqueue.IfAbsent] refuses both with
// [delayqueue.ErrExists].
//
// It refuses what the in-process queue refuses, and also a value that cannot be
// encoded or is too large. These refusals change nothing. After any other error
// the item may or may not be scheduled.
func (q *Queue[T]) Schedule(ctx context.Context, id string, value T, delay time.Duration, opts ...delayqueue.ItemOption) error {
	w, err := dueAfter(id, delay)
	if err != nil {
		return err
	}
	return q.schedule(ctx, q.writer, w, value, opts)
}

// ScheduleAt is [Queue.Schedule] for a point in time on the queue's clock,
// rounded up to a microsecond. A past time is due at once; the zero time is refused.
func (q *Queue[T]) ScheduleAt(ctx context.Context, id string, value T, at time.Time, opts ...delayqueue.ItemOption) error {
	w, err := dueAt(id, at, q.clock.Now())
	if err != nil {
		return err
	}
	return q.schedule(ctx, q.writer, w, value, opts)
}

// Add is [Queue.Schedule] under a random id, which it returns. To be able to
// repeat a call whose result is unknown, choose an id and use Schedule.
func (q *Queue[T]) Add(ctx context.Context, value T, delay time.Duration, opts ...delayqueue.ItemOption) (string, error) {
	id := rand.Text()
	if err := q.Schedule(ctx, id, value, delay, opts...); err != nil {
		return "", err
	}
	return id, nil
}

func (q *Queue[T]) schedule(ctx context.Context, to destination, w store.Write, value T, opts []delayqueue.ItemOption) error {
	settings, err := rules.Resolve(opts)
	if err != nil {
		return err
	}
	if err := q.fill(&w, value, settings); err != nil {
		return err
	}
	return q.makeDue(ctx, to, w)
}

// Restore schedules items as a snapshot describes them, in slice order. It keeps
// every field, and is exempt from MaxPending. It reads Attempt 0 as 1, and the zero PlannedAt
// of a series as DueAt. An id that
// exists is replaced or, with [delayqueue.IfAbsent], skipped. Other options fill
// in the fields that an item leaves at zero.
//
// If an item is invalid, the error names it and nothing is written. The writing
// is done in batches, each of them atomic, so after any other error the first
// items may be in the queue. Calling Restore again completes the job.
func (q *Queue[T]) Restore(ctx context.Context, items []delayqueue.Item[T], opts ...delayqueue.ItemOption) error {
	settings, err := rules.Resolve(opts)
	if err != nil {
		return err
	}
	writes, now := make([]store.Write, len(items)), q.clock.Now()
	for i := range items {
		if err = checkWhole(&items[i], now); err == nil {
			writes[i], err = q.scheduling(&items[i], settings)
		}
		if writes[i].IgnoreMaxPending = true; err != nil {
			return rules.BadItem(i, items[i].ID, err)
		}
	}
	if q.closed.Load() {
		return delayqueue.ErrClosed
	}
	if len(writes) == 0 {
		return nil
	}
	if _, err = q.writer.apply(ctx, writes...); errors.Is(err, delayqueue.ErrExists) {
		return nil
	}
	return err
}

func traitsOf[T any](item *delayqueue.Item[T]) rules.Traits {
	return rules.Traits{Topic: item.Topic, Priority: int(item.Priority), Timeout: item.Timeout, Attempt: item.Attempt}
}

// checkWhole refuses an item that may not be stored at the time now.
func checkWhole[T any](item *delayqueue.Item[T], now time.Time) error {
	return cmp.Or(rules.CheckID(item.ID), rules.CheckTime(item.DueAt, now), traitsOf(item).Check(),
		rules.CheckSeries(item.Repeat, item.PlannedAt, item.ResumesAt, now))
}

// scheduling returns the write that stores every field of an item. Its zero traits come from settings.
func (q *Queue[T]) scheduling(item *delayqueue.Item[T], settings rules.Settings) (store.Write, error) {
	w := store.Write{Item: store.Item{
		ID: item.ID, DueAt: item.DueAt, LastError: rules.LastError(item.LastError),
		Rule: item.Repeat.String(), PlannedAt: item.PlannedAt, ResumesAt: item.ResumesAt,
	}}
	if w.Item.Rule != "" && item.PlannedAt.IsZero() {
		w.Item.PlannedAt = item.DueAt
	}
	settings.Traits = traitsOf(item).Or(settings.Traits)
	err := q.fill(&w, item.Value, settings)
	return w, err
}

// Reschedule makes a pending item due after delay, whether that is earlier or
// later than before. The item keeps its other fields and goes behind those due
// at the same time. An id that is unknown, or only running, gives
// [delayqueue.ErrNotFound].
func (q *Queue[T]) Reschedule(ctx context.Context, id string, delay time.Duration) error {
	w, err := dueAfter(id, delay)
	if err != nil {
		return err
	}
	return q.makeDue(ctx, q.writer, w)
}

// RescheduleAt is [Queue.Reschedule] for a point in time.
func (q *Queue[T]) RescheduleAt(ctx context.Context, id string, at time.Time) error {
	w, err := dueAt(id, at, q.clock.Now())
	if err != nil {
		return err
	}
	return q.makeDue(ctx, q.writer, w)
}

// Cancel removes the pending item with this id and reports whether there was
// one. After true the item will not start, even if it was already due.
//
// For an id that is only running Cancel reports false. It neither interrupts
// nor waits for the handler, but the item will not run again: not for a retry,
// a snooze or a lost lease.
func (q *Queue[T]) Cancel(ctx context.Context, id string) (bool, error) {
	return remove(ctx, q.writer, store.Cancel, id)
}

// Clear cancels every item, as [Queue.Cancel] would, and returns how many were pending. Dead
// letters stay. On SQLite and PostgreSQL its cost grows with the queue.
//
// It is one step, except for pending items that open transactions hold on PostgreSQL. It
// cancels each of those when it gets its turn, and returns after the last.
func (q *Queue[T]) Clear(ctx context.Context) (int, error) {
	return q.writer.apply(ctx, store.Write{Kind: store.Clear})
}

// Pause keeps every consumer from starting items until [Queue.Resume]. Running
// attempts go on and writes are accepted. The pause is stored with the queue,
// so it outlasts this process.
func (q *Queue[T]) Pause(ctx context.Context) error {
	return q.writer.write(ctx, store.Write{Kind: store.Pause})
}

// Resume undoes any number of calls of [Queue.Pause], by any process.
func (q *Queue[T]) Resume(ctx context.Context) error {
	return q.writer.write(ctx, store.Write{Kind: store.Resume})
}

// dueAfter returns the write that reschedules id to delay from now.
func dueAfter(id string, delay time.Duration) (store.Write, error) {
	w := store.Write{Kind: store.Reschedule, Item: store.Item{ID: id}, Delay: delay}
	return w, cmp.Or(rules.CheckID(id), rules.CheckWait("delay", delay))
}

// dueAt returns the write that reschedules id to at.
func dueAt(id string, at, now time.Time) (store.Write, error) {
	w := store.Write{Kind: store.Reschedule, Item: store.Item{ID: id, DueAt: at}}
	return w, cmp.Or(rules.CheckID(id), rules.CheckTime(at, now))
}

// fill turns a rescheduling into the scheduling of a whole item.
func (q *Queue[T]) fill(w *store.Write, value T, settings rules.Settings) error {
	data, err := q.opts.Codec.Encode(value)
	switch {
	case err != nil:
		return q.pkg.errorf("cannot encode the value: %w", err)
	case len(data) > q.opts.MaxValueSize:
		return fmt.Errorf("%w: the value encodes to %d bytes; store less or raise MaxValueSize from %d",
			ErrTooLarge, len(data), q.opts.MaxValueSize)
	case len(settings.Topic) > maxTopicLen:
		return fmt.Errorf("%w: the topic has %d bytes; use at most %d", ErrTooLarge, len(settings.Topic), maxTopicLen)
	}
	if _, isDefault := q.opts.Codec.(*jsonCodec[T]); !isDefault {
		// Copy the bytes. A codec may return the caller's own, and the write may outlast the
		// call.
		data = append([]byte{}, data...)
	}
	w.Kind, w.IfAbsent = store.Schedule, settings.IfAbsent
	w.Item.Traits, w.Item.Value = settings.Traits, data
	return nil
}

// checkIsOpen is for a call that reads from the store before it gives an item a due time.
func (q *Queue[T]) checkIsOpen(ctx context.Context) error {
	if ctx.Err() != nil {
		return q.pkg.contextError(ctx)
	} else if q.closed.Load() {
		return delayqueue.ErrClosed
	}
	return nil
}

// makeDue applies a write that gives an item a due time, which a closed queue refuses.
func (q *Queue[T]) makeDue(ctx context.Context, to destination, w store.Write) error {
	if q.closed.Load() {
		return delayqueue.ErrClosed
	}
	return to.write(ctx, w)
}

// remove applies a write that deletes what id names, and reports whether it was there.
func remove(ctx context.Context, to destination, kind store.WriteKind, id string) (bool, error) {
	if rules.CheckID(id) != nil {
		return false, nil // nothing can have this id
	}
	err := to.write(ctx, store.Write{Kind: kind, Item: store.Item{ID: id}})
	if errors.Is(err, delayqueue.ErrNotFound) {
		return false, nil
	}
	return err == nil, err
}
