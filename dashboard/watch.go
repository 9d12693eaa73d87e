package dashboard

import (
	"context"
	"iter"
	"reflect"
	"time"

	"github.com/delayqueue/delayqueue"
	"github.com/delayqueue/delayqueue/durable"
)

const (
	// listLen is the most rows of each list.
	listLen = 20

	// lateFrom is the lag from which a queue shows as late.
	lateFrom = 5 * time.Second
)

// Queue is what the page needs of a queue. A [delayqueue.Client] has it, and so has every
// durable queue. For a durable queue the page also shows the dead letters.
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

// durableQueue is what a durable queue has beyond [Queue].
type durableQueue[T any] interface {
	Pending(ctx context.Context) iter.Seq2[delayqueue.Item[T], error]
	RecentDead(ctx context.Context, n int) ([]durable.DeadLetter[T], error)
	DeadLen(ctx context.Context) (int, error)
	Requeue(ctx context.Context, key string) error
	DeleteDead(ctx context.Context, key string) (bool, error)
}

// Watched is a queue under its name, for [New].
type Watched struct {
	name   string
	source source
}

// source is a [Queue] whose values' type no longer shows.
type source interface {
	summarize(ctx context.Context, name string) summary
	fillLists(ctx context.Context, view *queueView, showValues bool)
	change(ctx context.Context, do, target string) result
}

// typed is the source of a queue of T.
type typed[T any] struct {
	queue      Queue[T]
	stored     durableQueue[T] // nil for a queue in the process
	showValues bool
}

// Watch names a queue of any value type for [New]. The name is its title and the
// last part of its address: 1 to 256 bytes of printable text without a slash.
func Watch[T any](name string, q Queue[T]) Watched {
	if v := reflect.ValueOf(q); !v.IsValid() || v.Kind() == reflect.Pointer && v.IsNil() {
		return Watched{name: name}
	}
	stored, _ := q.(durableQueue[T])
	return Watched{name: name, source: typed[T]{queue: q, stored: stored}}
}

func (q typed[T]) summarize(ctx context.Context, name string) summary {
	s := summary{Name: name, LastError: showError(q.queue.LastError())}
	stats, err := q.queue.Stats(ctx)
	if err == nil {
		s.Paused, err = q.queue.Paused(ctx)
	}
	switch {
	case err != nil:
		s.Health, s.Problem = down, showError(err)
		return s
	case s.Paused:
		s.Health = paused
	case stats.Overrun > 0:
		s.Health = overrun
	case stats.Lag >= lateFrom:
		s.Health = late
	default:
		s.Health = healthy
	}
	s.Stats = &statsView{
		Pending: stats.Pending, Running: stats.Running, Overrun: stats.Overrun, Lag: seconds(stats.Lag.Seconds()),
		Scheduled: stats.Scheduled, Replaced: stats.Replaced, Canceled: stats.Canceled, Succeeded: stats.Succeeded,
		Dead: stats.Dead, Failed: stats.Failed, Retried: stats.Retried,
	}
	return s
}
