package contract

import (
	"cmp"
	"context"
	"log/slog"
	"maps"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/delayqueue/delayqueue"
	"github.com/delayqueue/delayqueue/durable"
	"github.com/delayqueue/delayqueue/internal/tests/queuetest"
)

var (
	past, future = queuetest.Past, queuetest.Future

	high = delayqueue.WithPriority(delayqueue.PriorityHigh)
	low  = delayqueue.WithPriority(delayqueue.PriorityLow)
)

// world is one test's store, and the log of all its processes.
type world struct {
	*testing.T
	ctx   context.Context
	store Store
	log   *queuetest.Log
}

func newWorld(t *testing.T, newStore storeMaker) *world {
	return &world{T: t, ctx: t.Context(), store: newStore(t), log: new(queuetest.Log)}
}

// queue stands for one process. It polls only if the test asks for that, so a lost wake-up shows.
func (w *world) queue(opts options) Queue {
	q := queuetest.Must(w.store.Open(w.withDefaults(opts)))(w.T)
	w.Cleanup(func() { assert.NoError(w, q.Close()) })
	return q
}

func (w *world) withDefaults(opts options) options {
	opts.PollInterval = cmp.Or(opts.PollInterval, time.Hour)
	opts.Logger = slog.New(slog.NewTextHandler(w.log, nil))
	return opts
}

func (w *world) run(q Queue, h handler) (stop func()) { return queuetest.Run(w.T, q, h) }

func (w *world) waitIdle(q Queue) {
	w.Helper()
	ctx, cancel := context.WithTimeout(w.ctx, queuetest.Patience)
	defer cancel()
	require.NoError(w, q.WaitIdle(ctx))
}

func (w *world) stats(q Queue) delayqueue.Stats { return queuetest.Must(q.Stats(w.ctx))(w.T) }
func (w *world) pending(q Queue) []item         { return queuetest.Collect(w.T, q.Pending(w.ctx)) }
func (w *world) dead(q Queue) []letter          { return queuetest.Collect(w.T, q.Dead(w.ctx)) }

func (w *world) awaitStats(q Queue, want delayqueue.Stats) {
	w.Helper()
	queuetest.AwaitStats(w.T, q.Stats, want)
}

func (w *world) await(what string, condition func() bool) {
	w.Helper()
	queuetest.Await(w.T, what, condition)
}

func (w *world) awaitLog(text string) {
	w.Helper()
	w.log.Await(w.T, text)
}

// kill makes dead letters of items, in order, and returns all that the queue has.
func (w *world) kill(opts options, h handler, items ...item) []letter {
	opts.Concurrency = 1
	return Kill(w.T, w.queue(opts), h, items...)
}

// Kill has a queue run items with a handler that makes them all die. It stops the
// consumer again, and returns all the dead letters.
func Kill(t *testing.T, q Queue, h delayqueue.Handler[string], items ...item) []durable.DeadLetter[string] {
	dead := func() uint64 { return queuetest.Must(q.Stats(t.Context()))(t).Dead }
	want := dead() + uint64(len(items))
	require.NoError(t, q.Restore(t.Context(), items))
	stop := queuetest.Run(t, q, h)
	queuetest.Await(t, "the items die", func() bool { return dead() == want })
	stop()
	return queuetest.Collect(t, q.Dead(t.Context()))
}

// assertNothingIsLeftBehind deletes the dead letters of an idle, empty queue.
func (w *world) assertNothingIsLeftBehind(q Queue) {
	w.Helper()
	for _, l := range w.dead(q) {
		assert.True(w, queuetest.Must(q.DeleteDead(w.ctx, l.Key))(w.T))
	}
	assert.Equal(w, []string{Meta}, slices.Collect(maps.Keys(w.store.Dump())))
}
