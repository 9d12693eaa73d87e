package inprocess_test

import (
	"context"
	"errors"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/benbjohnson/clock"
	"github.com/stretchr/testify/require"

	"github.com/delayqueue/delayqueue"
)

type (
	item    = delayqueue.Item[string]
	options = delayqueue.Options[string]
	handler = delayqueue.Handler[string]
	stats   = delayqueue.Stats
	rate    = delayqueue.Rate
)

const year = 365 * 24 * time.Hour

var (
	errBoom = errors.New("boom")
	high    = delayqueue.WithPriority(delayqueue.PriorityHigh)
)

// fixture is a queue that records what it starts and gives up on. It lives in a
// synctest bubble, which fails the test if a goroutine is left behind.
type fixture struct {
	*delayqueue.DelayQueue[string]
	t     *testing.T
	clock clock.Clock
	sleep func(time.Duration)

	// outcome is what the handler does. The default is to succeed.
	outcome handler

	mu            sync.Mutex
	started, dead []item
}

// onMock runs test on a mock clock.
func onMock(t *testing.T, opts options, test func(*testing.T, *fixture, *clock.Mock)) {
	synctest.Test(t, func(t *testing.T) {
		mock := clock.NewMock()
		opts.Clock = mock
		test(t, newFixture(t, opts, mock.Add), mock)
	})
}

// onSystemClock runs test on the default clock, which the bubble makes virtual.
func onSystemClock(t *testing.T, opts options, test func(*testing.T, *fixture)) {
	synctest.Test(t, func(t *testing.T) { test(t, newFixture(t, opts, time.Sleep)) })
}

func onBothClocks(t *testing.T, opts options, test func(*testing.T, *fixture)) {
	t.Run("mock", func(t *testing.T) {
		onMock(t, opts, func(t *testing.T, f *fixture, _ *clock.Mock) { test(t, f) })
	})
	t.Run("synctest", func(t *testing.T) { onSystemClock(t, opts, test) })
}

func newFixture(t *testing.T, opts options, sleep func(time.Duration)) *fixture {
	f := &fixture{t: t, clock: opts.Clock, sleep: sleep, outcome: returning(nil)}
	if f.clock == nil {
		f.clock = clock.New()
	}
	onDead := opts.OnDead
	opts.OnDead = func(it item, err error) {
		f.record(&f.dead, it)
		if onDead != nil {
			onDead(it, err)
		}
	}
	var err error
	f.DelayQueue, err = delayqueue.New(func(ctx context.Context, it item) error {
		f.record(&f.started, it)
		return f.outcome(ctx, it)
	}, &opts)
	require.NoError(t, err)
	t.Cleanup(func() {
		require.NoError(t, f.Close())
		s := f.Stats()
		require.Equal(t, s.Scheduled, uint64(s.Pending+s.Running)+s.Succeeded+s.Replaced+s.Canceled+s.Dead, "an item vanished: %+v", s)
	})
	return f
}

func (f *fixture) record(list *[]item, it item) {
	f.mu.Lock()
	defer f.mu.Unlock()
	*list = append(*list, it)
}

// seen returns a list once the queue has done all that it can without help.
func (f *fixture) seen(list *[]item) []item {
	synctest.Wait()
	f.mu.Lock()
	defer f.mu.Unlock()
	return slices.Clone(*list)
}

func (f *fixture) runs() []item      { return f.seen(&f.started) }
func (f *fixture) runIDs() []string  { return idsOf(f.runs()) }
func (f *fixture) deadIDs() []string { return idsOf(f.seen(&f.dead)) }

// advance does not call WaitIdle, which would cover for a timer that is not armed.
func (f *fixture) advance(d time.Duration) {
	f.sleep(d)
	synctest.Wait()
}

// schedule uses the id as the value, and lets the item start if it is due.
func (f *fixture) schedule(id string, delay time.Duration, opts ...delayqueue.ItemOption) {
	f.t.Helper()
	require.NoError(f.t, f.Schedule(id, id, delay, opts...))
	synctest.Wait()
}

func (f *fixture) get(id string) item {
	f.t.Helper()
	it, ok := f.Get(id)
	require.True(f.t, ok, "%s is not pending", id)
	return it
}

// hold makes handlers block, whatever their context does, until the returned
// function gives one of them its result.
func (f *fixture) hold() (finish func(error)) {
	results := make(chan error)
	f.t.Cleanup(func() { close(results) })
	f.outcome = func(context.Context, item) error { return <-results }
	return func(err error) {
		results <- err
		synctest.Wait()
	}
}

func returning(err error) handler {
	return func(context.Context, item) error { return err }
}

func untilContextEnds(ctx context.Context, _ item) error {
	<-ctx.Done()
	return ctx.Err()
}

func retrying(attempts int) delayqueue.RetryPolicy {
	return delayqueue.RetryPolicy{MaxAttempts: attempts, Backoff: delayqueue.StepBackoff(time.Minute)}
}

func idsOf(items []item) []string {
	var ids []string
	for _, it := range items {
		ids = append(ids, it.ID)
	}
	return ids
}

// inBackground starts call and returns where its result will be.
func inBackground(call func() error) <-chan error {
	result := make(chan error, 1)
	go func() { result <- call() }()
	synctest.Wait()
	return result
}
