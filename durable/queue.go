package durable

import (
	"cmp"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/delayqueue/delayqueue"
	"github.com/delayqueue/delayqueue/internal/inspect"
	"github.com/delayqueue/delayqueue/internal/store"
)

// Queue is one process's handle on a stored queue. Make one and share it: all
// methods are safe for concurrent use, and concurrent writes share their calls
// to the store.
type Queue[T any] struct {
	caller
	inspectable[T] // for package dashboard
	name           string
	place          string // what the log calls the store
	opts           Options[T]
	clock          queueClock
	store          store.Store
	writer         *writer
	closeStore     func() // may be nil

	closed  atomic.Bool
	reading atomic.Pointer[clockReading]
	lastErr atomic.Pointer[delayqueue.HandlerError]

	mu       sync.Mutex
	consumer *consumer[T]  // while Run runs
	runErr   error         // what the latest Run returned
	changed  chan struct{} // closed and replaced when Run begins or the queue is closed
}

var _ delayqueue.Scheduler[int] = (*Queue[int])(nil)

// New is for the packages of the stores: its first argument has an internal type. Get a
// queue from the store's package instead.
func New[T any](driver store.Driver, opts *Options[T]) (*Queue[T], error) {
	pkg := packageName(driver.Package)
	resolved, err := opts.resolved(pkg)
	if err != nil {
		return nil, err
	}
	var q *Queue[T]
	opened, err := driver.Open(store.Settings{
		Clock:        resolved.Clock,
		MaxPending:   resolved.MaxPending,
		MaxDead:      resolved.MaxDead,
		Lease:        resolved.Lease,
		Timeout:      resolved.Timeout,
		Limits:       store.LimitsOf(resolved.limits()),
		PollInterval: resolved.PollInterval,
		Unblocked:    func(id string) { q.unblocked(id) },
	})
	if err != nil {
		return nil, err
	}
	calls := caller{pkg: pkg, goroutines: make(goroutinePool)}
	q = &Queue[T]{
		caller:     calls,
		name:       driver.Queue,
		place:      cmp.Or(driver.Place, "the server"),
		opts:       resolved,
		clock:      newQueueClock(resolved.Clock),
		store:      opened,
		writer:     &writer{caller: calls, store: opened, gathers: driver.GathersWrites, blocked: make(map[*request]*time.Timer)},
		changed:    make(chan struct{}),
		closeStore: driver.Close,
	}
	q.inspectable = inspect.NewHandle[delayqueue.Item[T]](source[T]{q})
	if q.opts.Codec == nil {
		q.opts.Codec = newJSONCodec[T]()
	}
	return q, nil
}

func (q *Queue[T]) logger() *slog.Logger {
	return cmp.Or(q.opts.Logger, slog.Default()).With("queue", q.name)
}
