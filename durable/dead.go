package durable

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"time"

	"github.com/delayqueue/delayqueue"
	"github.com/delayqueue/delayqueue/internal/rules"
	"github.com/delayqueue/delayqueue/internal/store"
)

// DeadLetter is an item that the queue has given up on. Its id is free again, so several
// letters may share an id.
type DeadLetter[T any] struct {
	// Key names the letter for Requeue and DeleteDead.
	Key string

	// Item is as of its last attempt. Its Value is zero if Raw cannot be decoded. Its
	// LastError is empty, since Error has the last.
	Item delayqueue.Item[T]

	// Raw is the value as stored.
	Raw []byte

	// Error is the text of the error that ended the item. After a panic, an
	// empty line and the stack follow. The whole is cut at 4 KiB.
	Error string

	// At is when it died, on the queue's clock.
	At time.Time
}

// Dead yields the dead letters, oldest first. It reads a page at a time and
// leaves out items that die after the loop has begun, so the loop may requeue
// and delete what it reads.
//
// A letter whose stored form is damaged comes with an error, and has only its Key and Raw. The
// loop may go on. Any other error is the last thing yielded.
func (q *Queue[T]) Dead(ctx context.Context) iter.Seq2[DeadLetter[T], error] {
	return paged(ctx, q.caller, store.Page{Size: store.MaxItems}, q.store.Dead, q.decodeLetter)
}

// RecentDead returns the n newest dead letters, newest first, or all if there
// are fewer. Its cost depends on n, not on the number of letters.
//
// A letter whose stored form is damaged is listed as [Queue.Dead] yields it, and
// the whole list then comes with the first such error.
func (q *Queue[T]) RecentDead(ctx context.Context, n int) ([]DeadLetter[T], error) {
	letters := []DeadLetter[T]{}
	if n <= 0 {
		return letters, nil
	}
	var damage error
	first := store.Page{Size: min(n, store.MaxItems), NewestFirst: true}
	for letter, err := range paged(ctx, q.caller, first, q.store.Dead, q.decodeLetter) {
		if err != nil && letter.Key == "" {
			return nil, err
		}
		damage = cmp.Or(damage, err)
		if letters = append(letters, letter); len(letters) == n {
			break
		}
	}
	return letters, damage
}

func (q *Queue[T]) decodeLetter(stored store.Letter) (DeadLetter[T], error) {
	letter := DeadLetter[T]{Key: stored.Key, Raw: stored.Item.Value}
	if stored.Damage != nil {
		return letter, q.pkg.errorf("dead letter %.64q: %w; remove it with DeleteDead", stored.Key, stored.Damage)
	}
	stored.Item.LastError, stored.Item.ResumesAt = "", time.Time{}
	stored.Item.Value = bytes.Clone(letter.Raw) // the codec may keep or change it
	letter.Item, _ = q.decode(stored.Item)      // being undecodable is one way to die
	letter.Error, letter.At = reasonOfLetter(stored), stored.At
	return letter, nil
}

func reasonOfLetter(l store.Letter) string { return cmp.Or(l.Reason, rules.ErrMerged.Error()) }

// DeadLen returns the number of dead letters that are kept. Stats.Dead also
// counts those that have been requeued or deleted.
func (q *Queue[T]) DeadLen(ctx context.Context) (int, error) {
	state, err := call(ctx, q.caller, callTimeout, q.store.State)
	return state.DeadLetters, err
}

// Requeue schedules the item of a dead letter afresh, due now and at attempt 1,
// and deletes the letter in the same step.
//
// For a run of a series that goes on, Requeue runs the letter's PlannedAt again, with the series'
// current value. The series is then back at the planned time that it had. That gives
// ErrExists while the id is running, due or retrying. If the series has ended, the letter runs once.
//
// Otherwise Requeue gives [delayqueue.ErrExists] if the id is pending or running again, and
// [delayqueue.ErrFull] if the queue is full. The letter then stays. An unknown key gives
// [delayqueue.ErrNotFound].
func (q *Queue[T]) Requeue(ctx context.Context, key string) error {
	err := q.makeDue(ctx, q.writer, store.Write{Kind: store.Requeue, Item: store.Item{ID: key}})
	if errors.Is(err, delayqueue.ErrExists) {
		return fmt.Errorf("%w: the letter's id is pending or running again; cancel that item first, or drop the letter with DeleteDead", err)
	}
	return err
}

// DeleteDead deletes a dead letter and reports whether there was one.
func (q *Queue[T]) DeleteDead(ctx context.Context, key string) (bool, error) {
	return remove(ctx, q.writer, store.DeleteDead, key)
}
