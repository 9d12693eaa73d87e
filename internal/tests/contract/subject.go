package contract

import (
	"log/slog"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/delayqueue/delayqueue"
	"github.com/delayqueue/delayqueue/internal/tests/queuetest"
)

type (
	sharedOptions = delayqueue.Options[string]

	// starter starts a new, empty queue that passes its items to the handler.
	starter = func(*testing.T, handler, sharedOptions) subject
)

// subject is a running queue of either kind, under the in-process signatures. An
// error where the in-process queue can have none fails the test.
type subject struct {
	t       *testing.T
	client  Client
	Pending func() []item
	Close   func() error
}

func startInProcess(t *testing.T, h handler, opts sharedOptions) subject {
	opts.Logger = slog.New(slog.DiscardHandler)
	q := queuetest.Must(delayqueue.New(h, &opts))(t)
	t.Cleanup(func() { require.NoError(t, q.Close()) })
	return subject{t, q.Client(), q.Pending, q.Close}
}

// start returns once the consumer has found the queue empty, so it must be woken for any item.
func (w *world) start(h handler, opts sharedOptions) subject {
	q := w.queue(options{
		Concurrency: opts.Concurrency, MaxPending: opts.MaxPending, Timeout: opts.Timeout,
		Retry: opts.Retry, OnError: opts.OnError, OnDead: opts.OnDead,
		ConcurrencyPerTopic: opts.ConcurrencyPerTopic, RatePerTopic: opts.RatePerTopic,
	})
	w.run(q, h)
	w.waitIdle(q)
	return subject{w.T, q, func() []item { return w.pending(q) }, q.Close}
}

func (s subject) awaitStats(want delayqueue.Stats) {
	s.t.Helper()
	queuetest.AwaitStats(s.t, s.client.Stats, want)
}

func (s subject) Schedule(id, value string, delay time.Duration, opts ...delayqueue.ItemOption) error {
	return s.client.Schedule(s.t.Context(), id, value, delay, opts...)
}

func (s subject) ScheduleAt(id, value string, at time.Time, opts ...delayqueue.ItemOption) error {
	return s.client.ScheduleAt(s.t.Context(), id, value, at, opts...)
}

func (s subject) Add(value string, delay time.Duration, opts ...delayqueue.ItemOption) (string, error) {
	return s.client.Add(s.t.Context(), value, delay, opts...)
}

func (s subject) Restore(items []item, opts ...delayqueue.ItemOption) error {
	return s.client.Restore(s.t.Context(), items, opts...)
}

func (s subject) Reschedule(id string, delay time.Duration) error {
	return s.client.Reschedule(s.t.Context(), id, delay)
}

func (s subject) RescheduleAt(id string, at time.Time) error {
	return s.client.RescheduleAt(s.t.Context(), id, at)
}

func (s subject) Get(id string) (item, bool) {
	it, found, err := s.client.Get(s.t.Context(), id)
	require.NoError(s.t, err)
	return it, found
}

func (s subject) Cancel(id string) bool {
	return queuetest.Must(s.client.Cancel(s.t.Context(), id))(s.t)
}

func (s subject) Upcoming(n int) []item {
	return queuetest.Must(s.client.Upcoming(s.t.Context(), n))(s.t)
}

func (s subject) Running() []delayqueue.RunningItem[string] {
	return queuetest.Must(s.client.Running(s.t.Context()))(s.t)
}

func (s subject) Stats() delayqueue.Stats { return queuetest.Must(s.client.Stats(s.t.Context()))(s.t) }
func (s subject) Clear() int              { return queuetest.Must(s.client.Clear(s.t.Context()))(s.t) }
func (s subject) Len() int                { return queuetest.Must(s.client.Len(s.t.Context()))(s.t) }
func (s subject) Paused() bool            { return queuetest.Must(s.client.Paused(s.t.Context()))(s.t) }
func (s subject) Pause()                  { require.NoError(s.t, s.client.Pause(s.t.Context())) }
func (s subject) Resume()                 { require.NoError(s.t, s.client.Resume(s.t.Context())) }
func (s subject) LastError() error        { return s.client.LastError() }
