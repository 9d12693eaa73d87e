package durable_test

import (
	"context"
	"errors"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/delayqueue/delayqueue"
	"github.com/delayqueue/delayqueue/internal/store"
	"github.com/delayqueue/delayqueue/internal/tests/queuetest"
)

const grace = 10 * time.Second // the default

func TestItemsStartAtTheirDueTimesWithoutPolling(t *testing.T) {
	inWorld(t, func(w *world) {
		s, p := queuetest.NewStage(w.T), w.process(options{})
		require.NoError(w, p.Schedule(w.ctx, "known at the start", "", 40*time.Second))
		p.run(s.Handle)
		require.NoError(w, p.Schedule(w.ctx, "announced", "", 20*time.Second))
		require.NoError(w, p.Schedule(w.ctx, "announced later", "", 50*time.Second))
		for _, id := range []string{"announced", "known at the start", "announced later"} {
			call := s.Expect(id)
			assert.True(w, call.DueAt.Equal(time.Now()), id)
			call.End(nil)
		}
	})
}

func TestAnAnnouncementDuringAnExchangeIsNotLost(t *testing.T) {
	inWorld(t, func(w *world) {
		s, p := queuetest.NewStage(w.T), w.process(options{})
		p.link.route(slow(2 * time.Second))
		p.run(s.Handle)
		for _, id := range []string{"a", "b", "c"} {
			sleep(1500 * time.Millisecond) // an answer is on its way back
			require.NoError(w, w.process(options{}).Schedule(w.ctx, id, "", 0))
			s.Expect(id).End(nil)
		}
	})
}

func TestAnIdleOrFullConsumerCallsOncePerPollInterval(t *testing.T) {
	for name, items := range map[string]int{"idle": 0, "full": 2} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(w *world) {
				var calls atomic.Int64
				w.load(items)
				p := w.process(options{Concurrency: 1, PollInterval: time.Second})
				p.run(queuetest.NewStage(w.T).Handle)
				p.link.route(only("Exchange", func(c storeCall) error { calls.Add(1); return direct(c) }))
				sleep(100 * time.Second)
				assert.EqualValues(w, 100, calls.Load())
			})
		})
	}
}

func TestOutcomesThatCannotBeSentYetHoldUpClaims(t *testing.T) {
	inWorld(t, func(w *world) {
		const concurrency = 3 * store.MaxItems
		w.load(3 * concurrency)
		p := w.process(options{Concurrency: concurrency})
		p.link.route(func(c storeCall) error {
			err := slow(time.Millisecond)(c)
			w.server.mu.Lock()
			defer w.server.mu.Unlock()
			assert.LessOrEqual(w, len(w.server.claimed), concurrency)
			return err
		})
		p.run(workFor(time.Second, new(tally)))
		sleep(time.Minute)
		assert.EqualValues(w, 3*concurrency, w.stats().Succeeded)
	})
}

func TestHooksFollowTheStoredOutcomeAndOnlyIfItCounted(t *testing.T) {
	inWorld(t, func(w *world) {
		s, onDead := queuetest.NewStage(w.T), queuetest.NewStage(w.T)
		w.load(2)
		p := w.process(options{Retry: queuetest.RetryAtOnce(1), OnDead: onDead.Hook})
		p.run(s.Handle)
		p.link.route(failWith(errDown))
		for range 2 {
			queuetest.Receive(w.T, s.Calls).End(queuetest.ErrFailed)
		}
		sleep(time.Second)
		assert.Empty(w, onDead.Calls)

		w.server.mu.Lock()
		delete(w.server.claimed, "2")
		w.server.mu.Unlock()
		p.link.route(nil)
		onDead.Expect("1").End(nil)
		sleep(time.Minute)
		assert.Empty(w, onDead.Calls)
		assert.Regexp(w, "is ignored.*id=2", w.log.String())
	})
}

func TestAStopEndsAsSoonAsTheHandlersHaveFinished(t *testing.T) {
	inWorld(t, func(w *world) {
		w.load(2)
		r := w.process(options{Concurrency: 1}).run(workFor(grace-time.Second, new(tally)))
		r.cancel()
		require.NoError(w, <-r.result)
		assert.Equal(w, grace-time.Second, w.elapsed())
		assert.Equal(w, delayqueue.Stats{Scheduled: 2, Succeeded: 1, Pending: 1}, w.stats())
	})
}

func TestACanceledHandlerHasASecondToCleanUp(t *testing.T) {
	for name, test := range map[string]struct {
		cleanup, want time.Duration
		result        error
	}{
		"success":  {300 * time.Millisecond, 300 * time.Millisecond, nil},
		"failure":  {300 * time.Millisecond, 300 * time.Millisecond, queuetest.ErrFailed},
		"too long": {time.Minute, time.Second, nil},
	} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(w *world) {
				other := queuetest.NewStage(w.T)
				w.load(1)
				p := w.process(options{MaxLostLeases: 1, Lease: 100 * time.Millisecond})
				r := p.run(func(ctx context.Context, _ item) error {
					<-ctx.Done()
					assert.Equal(w, grace, w.elapsed())
					assert.ErrorContains(w, context.Cause(ctx), "the consumer has stopped")
					time.Sleep(test.cleanup)
					return test.result
				})
				w.process(options{MaxLostLeases: 1}).run(other.Handle)
				r.cancel()

				assert.Equal(w, 1, other.Expect("1").Attempt)
				assert.Equal(w, grace+test.want, w.elapsed())
				require.NoError(w, <-r.result)
				assert.Equal(w, grace+test.want, w.elapsed())
				assert.Equal(w, delayqueue.Stats{Scheduled: 1, Running: 1}, w.stats())
				assert.NoError(w, p.LastError())
			})
		})
	}
}

func TestCloseWaitsForNoHandler(t *testing.T) {
	for name, stoppingFor := range map[string]time.Duration{"at work": 0, "in the grace": time.Second, "cleaning up": grace + time.Millisecond} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(w *world) {
				s, p := queuetest.NewStage(w.T), w.process(options{})
				w.load(1)
				r := p.run(s.Handle)
				if stoppingFor > 0 {
					r.cancel()
					sleep(stoppingFor)
				}
				require.NoError(w, p.Close())
				require.NoError(w, <-r.result)
				assert.Equal(w, stoppingFor, w.elapsed())
				assert.Error(w, s.Expect("1").Ctx.Err())
				assert.Equal(w, delayqueue.Stats{Scheduled: 1, Pending: 1}, w.stats())
			})
		})
	}
}

func TestAStopIsBoundedWhenTheStoreHangs(t *testing.T) {
	for name, test := range map[string]struct {
		items int
		close bool
		want  time.Duration
	}{
		"idle":   {0, false, 2 * time.Second},
		"busy":   {1, false, grace + 2*time.Second},
		"closed": {1, true, 2 * time.Second},
	} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(w *world) {
				w.load(test.items)
				p := w.process(options{PollInterval: time.Second})
				r := p.run(queuetest.NewStage(w.T).Handle)
				p.link.route(func(storeCall) error { time.Sleep(time.Minute); return errDown }) // whatever the context says
				sleep(time.Second)
				if r.cancel(); test.close {
					require.NoError(w, p.Close())
				}
				require.NoError(w, <-r.result)
				assert.Equal(w, time.Second+test.want, w.elapsed())
			})
		})
	}
}

// A user may delete a database's folder next, as t.TempDir does.
func TestAStopWaitsForItsListenerAndItsRenewals(t *testing.T) {
	for name, test := range map[string]struct{ listener, renewal, want time.Duration }{
		"a slow listener":       {time.Second, 0, time.Second},
		"a slow renewal":        {0, time.Second, time.Second},
		"a listener that hangs": {time.Minute, 0, 2 * time.Second},
		"a renewal that hangs":  {0, time.Minute, 2 * time.Second},
	} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(w *world) {
				w.server.unlistenTime = test.listener
				w.load(1)
				p, renewing := w.process(options{}), make(chan struct{})
				r := p.run(queuetest.NewStage(w.T).Handle)
				p.link.route(only("Extend", func(c storeCall) error {
					close(renewing)
					return slow(test.renewal)(c)
				}))
				<-renewing
				closedAt := time.Now()
				require.NoError(w, p.Close())
				assert.Equal(w, test.want, time.Since(closedAt))
				require.NoError(w, <-r.result)
				assert.Equal(w, delayqueue.Stats{Scheduled: 1, Pending: 1}, w.stats())
			})
		})
	}
}

func TestAStopWaitsOutAShortOutageForItsOutcomes(t *testing.T) {
	inWorld(t, func(w *world) {
		w.load(1)
		p := w.process(options{})
		r := p.run(workFor(time.Second, new(tally)))
		p.link.route(outages["refused"](w.start.Add(grace / 2)))
		r.cancel()
		require.NoError(w, <-r.result)
		assert.Equal(w, delayqueue.Stats{Scheduled: 1, Succeeded: 1}, w.stats())
	})
}

func TestClaimsThatArriveDuringAStopAreHandedBack(t *testing.T) {
	inWorld(t, func(w *world) {
		var starts tally
		w.load(3)
		p := w.process(options{})
		p.link.route(slow(500 * time.Millisecond))
		r := p.run(workFor(0, &starts))
		r.cancel()
		require.NoError(w, <-r.result)
		assert.Zero(w, starts.len())
		assert.Equal(w, delayqueue.Stats{Scheduled: 3, Pending: 3}, w.stats())
	})
}

func TestARepeatedRequestAsksForNothingOnceStopping(t *testing.T) {
	inWorld(t, func(w *world) {
		w.load(1)
		p := w.process(options{})
		p.link.route(failWith(errDown))
		r := p.run(queuetest.Succeed)
		r.cancel()
		p.link.route(func(c storeCall) error { assert.Zero(w, c.request.Wanted); return direct(c) })
		require.NoError(w, <-r.result)
	})
}

func TestWhichFailuresEndRun(t *testing.T) {
	const never = -1
	for name, test := range map[string]struct {
		err                   error
		atFirst, afterWorking time.Duration
	}{
		"an outage":   {errDown, never, never},
		"fatal":       {store.Failure{Kind: store.Fatal, Err: errDown}, 0, 0},
		"denied":      {store.Failure{Kind: store.Denied, Err: errDown}, 0, time.Minute},
		"misdirected": {store.Failure{Kind: store.Misdirected, Err: errDown}, 0, never},
	} {
		for stage, want := range map[string]time.Duration{"at first": test.atFirst, "after working": test.afterWorking} {
			t.Run(name+" "+stage, func(t *testing.T) {
				inWorld(t, func(w *world) {
					p := w.process(options{})
					if stage == "at first" {
						p.link.route(failWith(test.err))
					}
					r := p.run(queuetest.Succeed)
					p.link.route(failWith(test.err))
					w.load(1)
					select {
					case err := <-r.result:
						assert.ErrorIs(w, err, errDown)
						assert.GreaterOrEqual(w, w.elapsed(), want)
						assert.LessOrEqual(w, w.elapsed(), want+want/60)
					case <-time.After(10 * time.Minute):
						assert.EqualValues(w, never, want)
						p.link.route(nil)
						sleep(time.Second)
						assert.EqualValues(w, 1, w.stats().Succeeded)
					}
				})
			})
		}
	}
}

func TestOnlyAnUnbrokenMinuteOfDenialEndsRun(t *testing.T) {
	inWorld(t, func(w *world) {
		denied := failWith(store.Failure{Kind: store.Denied, Err: errors.New("WRONGPASS")})
		p := w.process(options{PollInterval: time.Second})
		r := p.run(queuetest.Succeed)
		for _, between := range []network{nil, failWith(errDown), nil} {
			p.link.route(denied)
			sleep(55 * time.Second)
			p.link.route(between)
			sleep(10 * time.Second)
		}
		assert.Empty(w, r.result)
	})
}

func TestARunThatFailsCancelsItsHandlers(t *testing.T) {
	inWorld(t, func(w *world) {
		s, p := queuetest.NewStage(w.T), w.process(options{PollInterval: time.Second})
		w.load(1)
		r := p.run(s.Handle)
		p.link.route(failWith(store.Failure{Kind: store.Fatal, Err: errDown}))
		require.ErrorIs(w, <-r.result, errDown)
		synctest.Wait()
		assert.Error(w, s.Expect("1").Ctx.Err())
	})
}
