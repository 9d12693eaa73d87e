package redisqueue

import (
	"context"
	"fmt"
	"iter"
	"math"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/delayqueue/delayqueue"
	"github.com/delayqueue/delayqueue/internal/rules"
)

// Get returns the pending item with this id. An item that is running is not
// pending. If the value cannot be decoded, Get returns the item without it,
// true, and the error.
func (q *Queue[T]) Get(ctx context.Context, id string) (delayqueue.Item[T], bool, error) {
	found, err := q.server.call(ctx, getScript, id).StringSlice()
	if err != nil || len(found) == 0 {
		return delayqueue.Item[T]{}, false, err
	}
	item, _, err := q.decode(id, []byte(found[0]))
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
	for item, err := range q.pending(ctx, min(n, batchSize)) {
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
	return q.pending(ctx, batchSize)
}

func (q *Queue[T]) pending(ctx context.Context, pageSize int) iter.Seq2[delayqueue.Item[T], error] {
	return paged(ctx, q.server, pagePendingScript, pageSize, func(id string, data []byte) (delayqueue.Item[T], error) {
		item, _, err := q.decode(id, data)
		return item, err
	})
}

// paged walks the pages of a script that returns a cursor and then pairs of a
// name and its data.
func paged[E any](ctx context.Context, s *server, script *redis.Script, size int, decode func(string, []byte) (E, error)) iter.Seq2[E, error] {
	return func(yield func(E, error) bool) {
		for cursor := ""; ; {
			page, err := s.call(ctx, script, size, cursor).StringSlice()
			if err == nil && len(page)%2 == 0 {
				err = errBadReply
			}
			if err != nil {
				var none E
				yield(none, err)
				return
			}
			for i := 1; i < len(page); i += 2 {
				if !yield(decode(page[i], []byte(page[i+1]))) {
					return
				}
			}
			if cursor = page[0]; cursor == "" {
				return
			}
		}
	}
}

// decode returns the item in a stored record, and the record. Beside an error
// they hold all that could be read.
func (q *Queue[T]) decode(id string, data []byte) (delayqueue.Item[T], record, error) {
	r, err := decodeRecord(data)
	item := itemOf[T](id, &r)
	if err == nil {
		err = q.decodeValue(&item, r.value)
	}
	return item, r, undecodable(id, err)
}

func itemOf[T any](id string, r *record) delayqueue.Item[T] {
	return delayqueue.Item[T]{
		ID: id, DueAt: r.due, Topic: r.Topic, Priority: delayqueue.Priority(r.Priority), Timeout: r.Timeout, Attempt: r.Attempt,
	}
}

// decodeValue treats a panic as an error, since the bytes came from elsewhere.
func (q *Queue[T]) decodeValue(item *delayqueue.Item[T], data []byte) (err error) {
	var value T
	rules.Guard(
		func() { value, err = q.opts.Codec.Decode(data) },
		func(crash *rules.Crash) { err = (*delayqueue.PanicError)(crash) },
	)
	if err == nil {
		item.Value = value
	}
	return err
}

func undecodable(id string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("redisqueue: cannot decode item %.64q; check that all processes use the same type and Codec: %w", id, err)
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
	n, err := q.server.call(ctx, statsScript).Int64Slice()
	if err != nil {
		return delayqueue.Stats{}, err
	}
	if len(n) != 11 {
		return delayqueue.Stats{}, errBadReply
	}
	return delayqueue.Stats{
		Pending: int(n[0]), Running: int(n[1]), Overrun: int(n[2]),
		Lag:       time.Duration(min(n[3], math.MaxInt64/1000)) * time.Microsecond,
		Scheduled: uint64(n[4]), Replaced: uint64(n[5]), Canceled: uint64(n[6]), Succeeded: uint64(n[7]), Dead: uint64(n[8]),
		Failed: uint64(n[9]), Retried: uint64(n[10]),
	}, nil
}

// LastError returns the latest attempt that failed in this process, as a
// [*delayqueue.HandlerError], or nil. Later successes leave it. If a hook or the
// backoff panicked over that attempt, it also wraps a [*delayqueue.PanicError].
func (q *Queue[T]) LastError() error {
	if err := q.lastErr.Load(); err != nil {
		return err
	}
	return nil
}
