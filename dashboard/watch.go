package dashboard

import (
	"context"
	"reflect"
	"time"

	"github.com/delayqueue/delayqueue"
	"github.com/delayqueue/delayqueue/internal/inspect"
)

// Queue is what the page needs of a queue. A [delayqueue.Client] has it, and so has every
// durable queue.
//
// The page sees more of those, and of a struct that embeds one. Of any other Queue it
// shows the first thousand items and no dead letters, and it changes one item at a time.
type Queue[T any] interface {
	Stats(ctx context.Context) (delayqueue.Stats, error)
	Paused(ctx context.Context) (bool, error)
	LastError() error
	Get(ctx context.Context, id string) (delayqueue.Item[T], bool, error)
	Upcoming(ctx context.Context, n int) ([]delayqueue.Item[T], error)
	Running(ctx context.Context) ([]delayqueue.RunningItem[T], error)

	// Only [Options.AllowChanges] uses these.
	Pause(ctx context.Context) error
	Resume(ctx context.Context) error
	Cancel(ctx context.Context, id string) (bool, error)
	Reschedule(ctx context.Context, id string, delay time.Duration) error
}

// letterKeeper is what a durable queue has beyond [Queue].
type letterKeeper interface {
	Requeue(ctx context.Context, key string) error
	DeleteDead(ctx context.Context, key string) (bool, error)
}

// Watched is a queue under its name, for [New].
type Watched struct {
	name  string
	queue untyped
}

// untyped is a [Queue] whose values' type no longer shows.
type untyped interface {
	summarize(ctx context.Context, name string) summary
	fillLists(ctx context.Context, view *queueView, showValues bool)
	change(ctx context.Context, asked request) result
}

// typed is a watched queue of T.
type typed[T any] struct {
	queue   Queue[T]
	source  inspect.Source[delayqueue.Item[T]]
	letters letterKeeper // nil for a queue without dead letters
	seen    *history
}

type entry[T any] = inspect.Entry[delayqueue.Item[T]]

// Watch names a queue of any value type for [New]. The name is its title and the
// last part of its address: 1 to 256 bytes of printable text without a slash.
func Watch[T any](name string, q Queue[T]) Watched {
	if v := reflect.ValueOf(q); !v.IsValid() || v.Kind() == reflect.Pointer && v.IsNil() {
		return Watched{name: name}
	}
	watched := typed[T]{queue: q, source: inspect.SourceOf[delayqueue.Item[T]](q), seen: new(history)}
	if watched.source == nil {
		watched.source = foreign[T]{q}
	}
	watched.letters, _ = q.(letterKeeper)
	return Watched{name, watched}
}
