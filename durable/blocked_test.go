package durable_test

import (
	"context"
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/delayqueue/delayqueue"
	"github.com/delayqueue/delayqueue/internal/tests/queuetest"
)

const longestBlockedWait = 100 * time.Millisecond

// begin starts a call, and returns once it has ended or waits.
func begin(call func() error) <-chan error {
	result := make(chan error, 1)
	go func() { result <- call() }()
	synctest.Wait()
	return result
}

func counting(method string, calls *tally) network {
	return only(method, func(c storeCall) error {
		calls.add(method)
		return direct(c)
	})
}

func TestABlockedWriteHoldsUpNoOther(t *testing.T) {
	inWorld(t, func(w *world) {
		p, release := w.process(options{}), w.server.hold("b")
		restored := begin(func() error {
			return p.Restore(w.ctx, []item{{ID: "a", DueAt: w.start}, {ID: "b", DueAt: w.start}, {ID: "c", DueAt: w.start}})
		})
		require.NoError(w, p.ScheduleAt(w.ctx, "other", "", w.start))
		assert.Zero(w, w.elapsed())

		sleep(time.Minute)
		assert.Empty(w, restored)
		release()
		sleep(longestBlockedWait)
		require.Len(w, restored, 1)
		require.NoError(w, <-restored)
		assert.Equal(w, []string{"a", "other", "b", "c"}, queuetest.IDs(queuetest.Collect(w.T, p.Pending(w.ctx))))
		assert.EqualValues(w, 4, w.stats().Scheduled)
	})
}

func TestABlockedWriteGivesUpAndNamesTheCause(t *testing.T) {
	inWorld(t, func(w *world) {
		p, release := w.process(options{}), w.server.hold("a")
		brief, cancel := context.WithTimeout(w.ctx, time.Second)
		defer cancel()
		for _, ctx := range []context.Context{brief, context.Background()} {
			err := p.Schedule(ctx, "a", "", 0)
			assert.ErrorIs(w, err, context.DeadlineExceeded)
			assert.ErrorContains(w, err, "use Tx")
		}
		assert.InDelta(w, 91*time.Second, w.elapsed(), float64(longestBlockedWait))
		release()
		sleep(time.Minute)
		assert.Zero(w, w.stats().Scheduled)
	})
}

func TestManyBlockedWritesTryNoMoreOftenThanAFew(t *testing.T) {
	inWorld(t, func(w *world) {
		p, release, calls := w.process(options{}), w.server.hold("a"), new(tally)
		for range 200 {
			begin(func() error { return p.Schedule(w.ctx, "a", "", 0) })
		}
		p.link.route(counting("Apply", calls))
		sleep(10 * time.Second)
		assert.InDelta(w, 1000, calls.len(), 400)
		release()
		sleep(2 * time.Second)
		assert.EqualValues(w, 200, w.stats().Scheduled)
	})
}

func TestABlockedOutcomeKeepsItsLeaseButNoWorker(t *testing.T) {
	for _, result := range []error{nil, queuetest.ErrFailed} {
		t.Run(fmt.Sprint(result), func(t *testing.T) {
			inWorld(t, func(w *world) {
				s, hooks, calls := queuetest.NewStage(w.T), new(tally), new(tally)
				p := w.process(options{Concurrency: 1, Retry: queuetest.RetryAtOnce(1), OnDead: func(it item, _ error) { hooks.add(it.ID) }})
				w.load(3)
				p.run(s.Handle)
				first, release := s.Expect("3"), w.server.hold("3")
				first.End(result)
				second := s.Expect("2")
				assert.Zero(w, w.elapsed())

				p.link.route(counting("Exchange", calls))
				sleep(3 * lease)
				assert.InDelta(w, int(3*lease/longestBlockedWait), calls.len(), 20)
				assert.Equal(w, delayqueue.Stats{Scheduled: 3, Running: 2, Pending: 1}, w.stats())
				assert.Empty(w, hooks.all())

				release()
				sleep(longestBlockedWait)
				assert.Equal(w, 1, w.stats().Running)
				assert.EqualValues(w, w.stats().Dead, hooks.len())
				assert.Equal(w, result == nil, w.stats().Succeeded == 1)
				assert.Empty(w, s.Calls, "there is still one worker")
				second.End(nil)
				s.Expect("1")
				assert.Regexp(w, "^.* no handler has returned .* id=2 .*\n$", w.log.String(), "only the busy worker is worth a line")
			})
		})
	}
}

func TestWaitIdleAndAStopWaitForABlockedOutcome(t *testing.T) {
	inWorld(t, func(w *world) {
		s, p := queuetest.NewStage(w.T), w.process(options{})
		w.load(1)
		r, release := p.run(s.Handle), w.server.hold("1")
		s.Expect("1").End(nil)
		idle := begin(func() error { return p.WaitIdle(w.ctx) })
		sleep(time.Second)
		assert.Empty(w, idle)

		r.cancel()
		sleep(time.Second)
		assert.Empty(w, r.result)
		release()
		require.NoError(w, <-r.result)
		assert.EqualValues(w, 1, w.stats().Succeeded)
	})
}

func TestCloseLeavesAnOutcomeThatStaysBlocked(t *testing.T) {
	inWorld(t, func(w *world) {
		s, p := queuetest.NewStage(w.T), w.process(options{})
		w.load(1)
		r := p.run(s.Handle)
		w.server.hold("1")
		s.Expect("1").End(queuetest.ErrFailed)
		synctest.Wait()
		require.NoError(w, p.Close())
		assert.NoError(w, <-r.result)
		assert.Equal(w, 2*time.Second, w.elapsed())
	})
}

// Close frees the id of a failure whose hooks have not run. If that came first,
// the store would hand the item back and never hear of the failure.
func TestAHandBackDoesNotOvertakeABlockedOutcome(t *testing.T) {
	for name, closeAfter := range map[string]time.Duration{"in flight": 7 * time.Millisecond, "set aside": 10500 * time.Microsecond} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(w *world) {
				s, p := queuetest.NewStage(w.T), w.process(options{Retry: queuetest.RetryAtOnce(1), OnDead: func(item, error) {}})
				w.load(1)
				p.run(s.Handle)
				p.link.route(slow(10 * time.Millisecond))
				release := w.server.hold("1")
				s.Expect("1").End(queuetest.ErrFailed)
				sleep(closeAfter)
				release()
				require.NoError(w, p.Close())
				assert.Equal(w, delayqueue.Stats{Scheduled: 1, Dead: 1}, w.stats())
			})
		})
	}
}
