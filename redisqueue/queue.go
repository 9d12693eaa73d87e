package redisqueue

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"reflect"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/delayqueue/delayqueue"
	"github.com/delayqueue/delayqueue/internal/rules"
)

const maxTopicLen = 1 << 20

// Queue is one process's handle on a queue in Redis. Make one with [New] and
// share it: all methods are safe for concurrent use, and concurrent writes
// share round trips.
type Queue[T any] struct {
	name   string
	opts   Options[T]
	server *server
	writer *writer

	closed  atomic.Bool
	lastErr atomic.Pointer[delayqueue.HandlerError]

	mu       sync.Mutex
	consumer *consumer[T] // while Run runs
}

// New returns a handle on the queue with this name, which has 1 to 256 bytes of
// text without braces or control characters. opts may be nil.
//
// New does not talk to the server, and the queue needs no setting up: its keys
// appear with the first write. The client stays the caller's to close.
func New[T any](client redis.UniversalClient, name string, opts *Options[T]) (*Queue[T], error) {
	resolved, err := opts.resolved()
	if err := cmp.Or(checkClient(client), checkName("the queue's name", name), err); err != nil {
		return nil, err
	}
	server := newServer(client, resolved.Prefix, name)
	return &Queue[T]{name: name, opts: resolved, server: server, writer: newWriter(server, resolved.MaxPending)}, nil
}

func checkClient(client redis.UniversalClient) error {
	if v := reflect.ValueOf(client); !v.IsValid() || v.Kind() == reflect.Pointer && v.IsNil() {
		return errors.New("redisqueue: the client is nil; pass one from go-redis")
	}
	if _, isRing := client.(*redis.Ring); isRing {
		return errors.New("redisqueue: a Ring would split the queue when a shard is down; use a plain, failover or cluster client")
	}
	return nil
}

func (q *Queue[T]) logger() *slog.Logger {
	return cmp.Or(q.opts.Logger, slog.Default()).With("queue", q.name)
}

// Schedule makes value due after delay, which may be zero and counts from when
// the server gets the write.
//
// If id is pending, that item is replaced whole and starts over at attempt 1.
// If id is running anywhere, the new item waits for that run and its hooks, and
// the running item is not retried. [delayqueue.IfAbsent] refuses both with
// [delayqueue.ErrExists].
//
// It refuses what the in-process queue refuses, and also a value that cannot be
// encoded or is too large, and any item while the server is at maxmemory. A
// refusal changes nothing. After a network or context error the item may or may
// not be scheduled.
func (q *Queue[T]) Schedule(ctx context.Context, id string, value T, delay time.Duration, opts ...delayqueue.ItemOption) error {
	w, err := dueAfter(id, delay)
	if err != nil {
		return err
	}
	return q.schedule(ctx, w, value, opts)
}

// ScheduleAt is [Queue.Schedule] for a point in time on the server's clock,
// rounded up to a microsecond. A past time is due at once; the zero time is refused.
func (q *Queue[T]) ScheduleAt(ctx context.Context, id string, value T, at time.Time, opts ...delayqueue.ItemOption) error {
	w, err := dueAt(id, at)
	if err != nil {
		return err
	}
	return q.schedule(ctx, w, value, opts)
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

func (q *Queue[T]) schedule(ctx context.Context, w write, value T, opts []delayqueue.ItemOption) error {
	settings, err := rules.Resolve(opts)
	if err != nil {
		return err
	}
	if err := q.fill(&w, value, settings); err != nil {
		return err
	}
	return q.submit(ctx, w)
}

// Restore schedules items as a snapshot describes them, in slice order. It keeps
// every field, reads Attempt 0 as 1, and is exempt from MaxPending. An id that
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
	writes := make([]write, len(items))
	for i := range items {
		if writes[i], err = q.restoring(&items[i], settings); err != nil {
			return rules.BadItem(i, items[i].ID, err)
		}
	}
	if q.closed.Load() {
		return delayqueue.ErrClosed
	}
	if len(writes) > 0 {
		_, err = q.writer.do(ctx, writes...)
	}
	return err
}

func (q *Queue[T]) restoring(item *delayqueue.Item[T], settings rules.Settings) (write, error) {
	traits := rules.Traits{Topic: item.Topic, Priority: int(item.Priority), Timeout: item.Timeout, Attempt: item.Attempt}
	w, err := dueAt(item.ID, item.DueAt)
	if err := cmp.Or(err, traits.Check()); err != nil {
		return write{}, err
	}
	w.flags |= unlimited
	settings.Traits = traits.Or(settings.Traits)
	err = q.fill(&w, item.Value, settings)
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
	return q.submit(ctx, w)
}

// RescheduleAt is [Queue.Reschedule] for a point in time.
func (q *Queue[T]) RescheduleAt(ctx context.Context, id string, at time.Time) error {
	w, err := dueAt(id, at)
	if err != nil {
		return err
	}
	return q.submit(ctx, w)
}

// Cancel removes the pending item with this id and reports whether there was
// one. After true the item will not start, even if it was already due.
//
// For an id that is only running Cancel reports false. It neither interrupts
// nor waits for the handler, but the item will not run again: not for a retry,
// a snooze or a lost lease.
func (q *Queue[T]) Cancel(ctx context.Context, id string) (bool, error) {
	return q.remove(ctx, cancelWrite, id)
}

// Clear cancels every item in one step, as [Queue.Cancel] would, and returns how
// many were pending. Dead letters stay. It takes no longer for a large queue.
func (q *Queue[T]) Clear(ctx context.Context) (int, error) {
	n, err := q.writer.do(ctx, write{kind: clearWrite})
	return int(n), err
}

// Pause keeps every consumer from starting items until [Queue.Resume]. Running
// attempts go on and writes are accepted. The pause is stored with the queue,
// so it outlasts this process.
func (q *Queue[T]) Pause(ctx context.Context) error {
	_, err := q.writer.do(ctx, write{kind: pauseWrite})
	return err
}

// Resume undoes any number of calls of [Queue.Pause], by any process.
func (q *Queue[T]) Resume(ctx context.Context) error {
	_, err := q.writer.do(ctx, write{kind: resumeWrite})
	return err
}

// dueAfter returns the write that moves id to delay from now.
func dueAfter(id string, delay time.Duration) (write, error) {
	if err := cmp.Or(rules.CheckID(id), rules.CheckWait("delay", delay)); err != nil {
		return write{}, err
	}
	return write{kind: moveWrite, flags: fromNow, time: float64(microsOf(delay)), id: id}, nil
}

// dueAt returns the write that moves id to at.
func dueAt(id string, at time.Time) (write, error) {
	if err := cmp.Or(rules.CheckID(id), rules.CheckTime(at, time.Now())); err != nil {
		return write{}, err
	}
	return write{kind: moveWrite, time: scoreOf(at), id: id}, nil
}

// fill turns a move into the scheduling of a whole item.
func (q *Queue[T]) fill(w *write, value T, settings rules.Settings) error {
	data, err := q.opts.Codec.Encode(value)
	switch {
	case err != nil:
		return fmt.Errorf("redisqueue: cannot encode the value: %w", err)
	case len(data) > q.opts.MaxValueSize:
		return fmt.Errorf("%w: the value encodes to %d bytes; store less or raise MaxValueSize from %d", ErrTooLarge, len(data), q.opts.MaxValueSize)
	case len(settings.Topic) > maxTopicLen:
		return fmt.Errorf("%w: the topic has %d bytes; use at most %d", ErrTooLarge, len(settings.Topic), maxTopicLen)
	}
	w.kind, w.lane, w.body = scheduleWrite, laneOf(settings.Priority), encodeBody(settings.Traits, data)
	if settings.IfAbsent {
		w.flags |= ifAbsent
	}
	return nil
}

// submit applies a write that makes an item due, and turns a refusal into its error.
func (q *Queue[T]) submit(ctx context.Context, w write) error {
	if q.closed.Load() {
		return delayqueue.ErrClosed
	}
	result, err := q.writer.do(ctx, w)
	switch result {
	case resultExists:
		return delayqueue.ErrExists
	case resultFull:
		return delayqueue.ErrFull
	case resultNotFound:
		return delayqueue.ErrNotFound
	}
	return err
}

// remove applies a write that deletes what id names, and reports whether it was there.
func (q *Queue[T]) remove(ctx context.Context, kind byte, id string) (bool, error) {
	if rules.CheckID(id) != nil {
		return false, nil // nothing can have this id
	}
	result, err := q.writer.do(ctx, write{kind: kind, id: id})
	return err == nil && result != resultNotFound, err
}
