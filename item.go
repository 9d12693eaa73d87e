package delayqueue

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"time"

	"github.com/delayqueue/delayqueue/internal/backlog"
	"github.com/delayqueue/delayqueue/internal/rules"
	"github.com/delayqueue/delayqueue/internal/table"
	"github.com/delayqueue/delayqueue/repeat"
)

// Item is a scheduled value with all that the queue knows about it. Handlers, hooks and the
// methods that read the queue get copies, in which Value is copied shallowly.
type Item[T any] struct {
	// ID names the item. It has 1 to 1024 bytes and is unique across topics.
	//
	// The queue keeps the string that it was given, as a map keeps a key. Pass a
	// [strings.Clone] if the id is cut from a large buffer, which the queue would keep alive,
	// or if a web framework reuses its bytes after the request.
	ID string

	// Value is the caller's payload.
	Value T

	// DueAt is the earliest time at which the item may start. It carries
	// neither the location nor the monotonic reading of the time that was
	// given, so compare it with [time.Time.Equal].
	DueAt time.Time

	// Topic is a free label, for example for [ByTopic],
	// [Options.ConcurrencyPerTopic] or [Options.RatePerTopic].
	Topic string

	// Priority orders the item among those that are due.
	Priority Priority

	// Timeout limits each attempt. Zero means [Options.Timeout].
	Timeout time.Duration

	// Attempt is 1 for the first run. For a pending item it is the number of the run that
	// comes next.
	Attempt int

	// LastError is the text of the latest failed attempt's error, cut at 1 KiB. It is empty until
	// an attempt has failed, and again when a series plans its next run.
	LastError string `json:",omitzero"`

	// Repeat is the rule by which the item comes back. It is zero for a single item.
	Repeat repeat.Rule `json:",omitzero"`

	// PlannedAt is the rule's time that this run is for. Retries, snoozes and Reschedule move
	// only DueAt, so ID and PlannedAt make an idempotency key. It is zero for a single item, unless
	// that is a requeued run of a series that has ended.
	PlannedAt time.Time `json:",omitzero"`

	// ResumesAt is set only while a series runs a requeued dead letter. It is the planned time
	// that the series then goes back to.
	ResumesAt time.Time `json:",omitzero"`
}

func (i *Item[T]) traits() rules.Traits {
	return rules.Traits{Topic: i.Topic, Priority: int(i.Priority), Timeout: i.Timeout, Attempt: i.Attempt}
}

// fill sets every field of i from the parts in which the heap keeps an item.
func (i *Item[T]) fill(stored *backlog.Item, value *T, calendar calendar) {
	i.ID, i.Value, i.DueAt = stored.Key.ID, *value, calendar.timeOf(stored.Due)
	i.Topic, i.Priority, i.Timeout, i.Attempt = stored.Topic, Priority(stored.Priority), stored.Timeout, stored.Attempt
	if i.LastError = ""; stored.LastError != nil {
		i.LastError = *stored.LastError
	}
	if stored.Series != nil {
		i.Repeat, i.PlannedAt, i.ResumesAt = stored.Series.Rule, stored.Series.PlannedAt, stored.Series.ResumesAt
	} else if !i.PlannedAt.IsZero() { // a worker fills the same Item again and again
		i.Repeat, i.PlannedAt, i.ResumesAt = repeat.Rule{}, time.Time{}, time.Time{}
	}
}

// stored returns i as the heap keeps it. Its zero traits are taken from defaults.
func (i *Item[T]) stored(defaults rules.Traits, calendar calendar) backlog.Item {
	return backlog.Item{
		Key: table.KeyOf(i.ID), Place: backlog.Place{Due: calendar.deadlineOf(i.DueAt)}, Traits: i.traits().Or(defaults),
		Series: i.series(calendar), LastError: lastErrorOf(i.LastError),
	}
}

// lastErrorOf returns an error's text as the heap keeps it.
func lastErrorOf(text string) *string {
	if text == "" {
		return nil
	}
	cut := rules.LastError(text)
	return &cut
}

// check refuses an item that may not be stored at the time now.
func (i *Item[T]) check(now time.Time) error {
	return cmp.Or(rules.CheckID(i.ID), rules.CheckTime(i.DueAt, now), i.traits().Check(), rules.CheckSeries(i.Repeat, i.PlannedAt, i.ResumesAt, now))
}

// Priority decides which of the due items starts first. It never makes an item
// early, and it is strict: a steady stream of higher items starves the lower.
type Priority int

// The priorities. Any other value is refused.
const (
	PriorityLow    Priority = -1
	PriorityNormal Priority = 0
	PriorityHigh   Priority = 1
)

// Handler does the work of a due item. It returns nil for success and an error
// for a failed attempt; [Permanent], [RetryAfter] and [Snooze] steer what
// follows. A panic or a [runtime.Goexit] is a failure too.
//
// ctx ends when the attempt times out or the queue is closed. A handler may
// call any method of its queue except WaitIdle, Advance and Shutdown, which
// would wait for the handler itself.
type Handler[T any] func(ctx context.Context, item Item[T]) error

// ByTopic returns a handler that passes each item to the handler for its topic.
// The key "" serves items that have no topic. An item whose topic has no
// handler, or a nil one, fails with [ErrUnknownTopic] and is retried like any
// other failure. The map is copied.
func ByTopic[T any](handlers map[string]Handler[T]) Handler[T] {
	handlers = maps.Clone(handlers)
	return func(ctx context.Context, item Item[T]) error {
		handler := handlers[item.Topic]
		if handler == nil {
			return fmt.Errorf("%w %q; give ByTopic a handler for it", ErrUnknownTopic, item.Topic)
		}
		return handler(ctx, item)
	}
}
