package durable_test

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/delayqueue/delayqueue"
	"github.com/delayqueue/delayqueue/durable"
	"github.com/delayqueue/delayqueue/internal/store"
	"github.com/delayqueue/delayqueue/internal/tests/queuetest"
)

type (
	item    = delayqueue.Item[string]
	handler = delayqueue.Handler[string]
	options = durable.Options[string]
)

const lease = 30 * time.Second // the default

var errDown = errors.New("the server is down")

// world is one test's server, in a bubble where time passes only while all wait.
type world struct {
	*testing.T
	ctx    context.Context
	server *server
	log    *queuetest.Log
	start  time.Time
}

func inWorld(t *testing.T, test func(*world)) {
	t.Parallel()
	inBubble(t, test)
}

func inBubble(t *testing.T, test func(*world)) {
	synctest.Test(t, func(t *testing.T) {
		t.Cleanup(func() { time.Sleep(time.Hour) }) // so that calls and idle goroutines end
		test(&world{T: t, ctx: t.Context(), server: newServer(), log: new(queuetest.Log), start: time.Now()})
	})
}

// process is a queue with its own link to the server.
type process struct {
	*durable.Queue[string]
	link *link
	w    *world
}

func open[T any](s *server, opts *durable.Options[T]) (*durable.Queue[T], *link, error) {
	l := &link{server: s}
	q, err := durable.New(store.Driver{Package: "testqueue", Queue: "test", GathersWrites: s.gathersWrites, Open: func(settings store.Settings) (store.Store, error) {
		l.settings = settings
		return l, nil
	}}, opts)
	return q, l, err
}

// process turns polling off unless the test asks for it, so a lost wake-up shows.
func (w *world) process(opts options) *process {
	if opts.PollInterval == 0 {
		opts.PollInterval = 1000 * time.Hour
	}
	opts.Logger = slog.New(slog.NewTextHandler(w.log, nil))
	q, l, err := open(w.server, &opts)
	require.NoError(w, err)
	w.Cleanup(func() { assert.NoError(w, q.Close()) })
	return &process{q, l, w}
}

// running is a call of Run.
type running struct {
	cancel context.CancelFunc
	result chan error
}

// run starts Run, and returns once it has nothing more to do for now.
func (p *process) run(h handler) running {
	ctx, cancel := context.WithCancel(context.Background())
	p.w.Cleanup(cancel)
	r := running{cancel, make(chan error, 1)}
	go func() { r.result <- p.Run(ctx, h) }()
	synctest.Wait()
	return r
}

// load makes n items due.
func (w *world) load(n int) {
	require.NoError(w, w.process(options{}).Restore(w.ctx, queuetest.Numbered(n, time.Now())))
}

// stats leaves out Lag.
func (w *world) stats() delayqueue.Stats {
	synctest.Wait()
	stats := queuetest.Must(w.process(options{}).Stats(w.ctx))(w.T)
	stats.Lag = 0
	return stats
}

func (w *world) elapsed() time.Duration { return time.Since(w.start) }

// sleep lets d pass, and all that happens at its end.
func sleep(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

func direct(c storeCall) error {
	c.deliver()
	return nil
}

func failWith(err error) network { return func(storeCall) error { return err } }

// silent neither delivers nor answers.
func silent(c storeCall) error {
	<-c.ctx.Done()
	return c.ctx.Err()
}

// slow takes half of roundTrip each way.
func slow(roundTrip time.Duration) network {
	return func(c storeCall) error {
		time.Sleep(roundTrip / 2)
		c.deliver()
		time.Sleep(roundTrip / 2)
		return nil
	}
}

// only sends calls of one method through n, and the others directly.
func only(method string, n network) network {
	return func(c storeCall) error {
		if c.method != method {
			return direct(c)
		}
		return n(c)
	}
}

// tally counts what goroutines do.
type tally struct {
	mu     sync.Mutex
	events []string
}

func (t *tally) add(event string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.events = append(t.events, event)
}

func (t *tally) all() []string {
	t.mu.Lock()
	defer t.mu.Unlock()
	return slices.Clone(t.events)
}

func (t *tally) len() int { return len(t.all()) }

// workFor returns a handler that takes d unless its context ends, and notes its starts.
func workFor(d time.Duration, starts *tally) handler {
	return func(ctx context.Context, it item) error {
		starts.add(it.ID)
		store.Sleep(ctx, d)
		return ctx.Err()
	}
}
