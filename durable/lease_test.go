package durable_test

import (
	"context"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/delayqueue/delayqueue"
	"github.com/delayqueue/delayqueue/durable"
	"github.com/delayqueue/delayqueue/internal/tests/queuetest"
)

func TestAHandlerIsCanceledATenthOfALeaseBeforeAnotherStarts(t *testing.T) {
	for name, outage := range map[string]network{"refused": failWith(errDown), "silent": silent} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(w *world) {
				first, second := queuetest.NewStage(w.T), queuetest.NewStage(w.T)
				w.load(1)
				p := w.process(options{})
				p.run(first.Handle)
				w.process(options{}).run(second.Handle)
				cutOff := first.Expect("1")
				sleep(lease / 4) // the first renewal
				p.link.route(outage)

				<-cutOff.Ctx.Done()
				assert.Equal(w, lease/4+lease*9/10, w.elapsed())
				assert.ErrorIs(w, context.Cause(cutOff.Ctx), durable.ErrLeaseLost)
				assert.Equal(w, 1, second.Expect("1").Attempt)
				assert.Equal(w, lease/4+lease, w.elapsed())

				p.link.route(nil)
				cutOff.End(queuetest.ErrFailed)
				sleep(2 * lease)
				assert.Equal(w, delayqueue.Stats{Scheduled: 1, Running: 1}, w.stats())
				assert.NoError(w, p.LastError())
			})
		})
	}
}

func TestALeaseCountsFromWhenItWasAskedFor(t *testing.T) {
	const roundTrip = 2 * time.Second
	for name, test := range map[string]struct{ cutAt, askedAt time.Duration }{
		"a claim":   {cutAt: roundTrip},
		"a renewal": {cutAt: lease/4 + roundTrip, askedAt: lease / 4},
	} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(w *world) {
				s, p := queuetest.NewStage(w.T), w.process(options{})
				w.load(1)
				p.link.route(slow(roundTrip))
				p.run(s.Handle)
				sleep(test.cutAt)
				p.link.route(failWith(errDown))
				<-s.Expect("1").Ctx.Done()
				assert.Equal(w, test.askedAt+lease*9/10, w.elapsed())
				synctest.Wait()
				assert.Regexp(w, "lost a lease.*id=1.*"+errDown.Error(), w.log.String())
			})
		})
	}
}

func TestTwoRenewalsInARowMayFail(t *testing.T) {
	for name, outage := range map[string]network{"refused": failWith(errDown), "silent": silent} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(w *world) {
				var starts tally
				var renewals atomic.Int64
				p := w.process(options{})
				p.link.route(only("Extend", func(c storeCall) error {
					if renewals.Add(1)%3 != 0 {
						return outage(c)
					}
					return direct(c)
				}))
				w.load(1)
				p.run(workFor(10*lease, &starts))
				sleep(10 * lease)
				assert.Equal(w, delayqueue.Stats{Scheduled: 1, Succeeded: 1}, w.stats())
				assert.Equal(w, 1, starts.len())
			})
		})
	}
}

func TestALateAnswerDoesNotShortenALease(t *testing.T) {
	inWorld(t, func(w *world) {
		s, p := queuetest.NewStage(w.T), w.process(options{})
		var renewals atomic.Int64
		p.link.route(only("Extend", func(c storeCall) error {
			switch renewals.Add(1) {
			case 1:
				return slow(lease / 2)(c)
			case 2:
				return direct(c)
			}
			return errDown
		}))
		w.load(1)
		p.run(s.Handle)
		<-s.Expect("1").Ctx.Done()
		assert.Equal(w, lease/2+lease*9/10, w.elapsed())
	})
}

func TestARefusedRenewalCancelsTheHandlerAtOnce(t *testing.T) {
	inWorld(t, func(w *world) {
		s := queuetest.NewStage(w.T)
		w.load(1)
		w.process(options{}).run(s.Handle)
		w.server.mu.Lock()
		clear(w.server.claimed) // as a failover may
		w.server.mu.Unlock()
		<-s.Expect("1").Ctx.Done()
		assert.Equal(w, lease/4, w.elapsed())
	})
}

func TestThousandsOfLeasesAreRenewedOverASlowLink(t *testing.T) {
	for _, roundTrip := range []time.Duration{60 * time.Millisecond, 500 * time.Millisecond} {
		t.Run(roundTrip.String(), func(t *testing.T) {
			inWorld(t, func(w *world) {
				const n = 4000
				var starts tally
				w.load(n)
				p := w.process(options{Concurrency: n, Lease: 3 * time.Second})
				p.link.route(slow(roundTrip))
				p.run(workFor(20*time.Second, &starts))
				sleep(time.Minute)
				assert.Equal(w, delayqueue.Stats{Scheduled: n, Succeeded: n}, w.stats())
				assert.Equal(w, n, starts.len())
				assert.Empty(w, w.log.String())
			})
		})
	}
}

func TestALeaseIsRenewedUntilItsOutcomeIsStored(t *testing.T) {
	inWorld(t, func(w *world) {
		var starts tally
		w.load(1)
		p := w.process(options{})
		p.run(workFor(time.Second, &starts))
		w.process(options{}).run(workFor(0, &starts))
		p.link.route(only("Exchange", failWith(errDown)))
		sleep(3 * lease)

		p.link.route(nil)
		sleep(time.Second)
		assert.Equal(w, delayqueue.Stats{Scheduled: 1, Succeeded: 1}, w.stats())
		assert.Equal(w, 1, starts.len())

		p.link.route(func(c storeCall) error { w.Error("a call of", c.method); return direct(c) })
		sleep(3 * lease)
	})
}

func TestALeaseIsRenewedWhileHooksRun(t *testing.T) {
	inWorld(t, func(w *world) {
		s, onError := queuetest.NewStage(w.T), queuetest.NewStage(w.T)
		w.load(1)
		w.process(options{Retry: queuetest.RetryAtOnce(2), OnError: onError.Hook}).run(s.Handle)
		s.Expect("1").End(queuetest.ErrFailed)
		hook := onError.Expect("1")
		sleep(3 * lease)
		assert.Empty(w, s.Calls)
		hook.End(nil)
		assert.Equal(w, 2, s.Expect("1").Attempt)
		assert.Equal(w, 3*lease, w.elapsed())
	})
}

func TestClaimsThatNeverArriveGoToAnotherConsumerAfterOneLease(t *testing.T) {
	inWorld(t, func(w *world) {
		var starts tally
		w.load(16)
		p := w.process(options{})
		p.link.route(only("Exchange", func(c storeCall) error {
			c.deliver()
			time.Sleep(time.Second)
			return errDown
		}))
		p.run(queuetest.Fail)
		w.process(options{}).run(workFor(0, &starts))
		sleep(lease)
		assert.Equal(w, 16, starts.len())
	})
}

func TestASlowClaimStartsOnlyUnderARenewedLease(t *testing.T) {
	slowOnce := func(renewal network) network {
		var done atomic.Bool
		return func(c storeCall) error {
			if c.method == "Extend" {
				return renewal(c)
			}
			if c.deliver(); !done.Swap(true) {
				time.Sleep(lease * 95 / 100)
			}
			return nil
		}
	}
	for name, test := range map[string]struct {
		renewal network
		token   string
	}{"renewed": {direct, "2"}, "handed back and claimed anew": {failWith(errDown), "3"}} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(w *world) {
				s, p := queuetest.NewStage(w.T), w.process(options{MaxLostLeases: 1})
				w.load(1)
				p.link.route(slowOnce(test.renewal))
				p.run(s.Handle)
				call := s.Expect("1")
				p.link.route(failWith(errDown))
				<-call.Ctx.Done()
				assert.Equal(w, lease*95/100+lease*9/10, w.elapsed())
				assert.Equal(w, test.token, w.server.claimed["1"].token)
			})
		})
	}
}

func TestALeaseShorterThanARoundTripIsLoggedOnce(t *testing.T) {
	inWorld(t, func(w *world) {
		w.load(1)
		p := w.process(options{Lease: 10 * time.Millisecond})
		p.link.route(slow(50 * time.Millisecond))
		p.run(queuetest.Succeed)
		sleep(time.Second)
		assert.Equal(w, 1, strings.Count(w.log.String(), "raise Lease"))
	})
}

// outages are the ways in which a server can be away until a given time.
var outages = map[string]func(until time.Time) network{
	"refused": func(until time.Time) network {
		return func(c storeCall) error {
			if time.Now().Before(until) {
				return errDown
			}
			return direct(c)
		}
	},
	"stalled": func(until time.Time) network {
		return func(c storeCall) error {
			if c.method == "Extend" && time.Now().Before(until) {
				return errDown
			}
			time.Sleep(time.Until(until))
			return direct(c)
		}
	},
}

func TestWorkThatSucceedsDuringALongOutageIsNotRepeated(t *testing.T) {
	for name, outage := range outages {
		for _, size := range []struct{ consumers, each int }{{1, 16}, {1, 500}, {3, 16}} {
			t.Run(fmt.Sprint(name, size), func(t *testing.T) {
				inWorld(t, func(w *world) {
					var starts tally
					n := size.consumers * size.each
					w.load(n)
					for i := range size.consumers {
						p := w.process(options{Concurrency: size.each})
						p.run(func(ctx context.Context, it item) error {
							starts.add(it.ID)
							time.Sleep(time.Second + time.Duration(len(it.ID))*time.Millisecond)
							return ctx.Err()
						})
						// They do not all find the server again at the same moment.
						p.link.route(outage(w.start.Add(2*lease + time.Duration(i)*400*time.Millisecond)))
					}
					sleep(4 * lease)
					assert.Equal(w, delayqueue.Stats{Scheduled: uint64(n), Succeeded: uint64(n)}, w.stats())
					assert.Equal(w, n, starts.len())
					assert.NotContains(w, w.log.String(), "took back")
				})
			})
		}
	}
}

func TestHooksThatFollowALongOutageStillHoldTheirID(t *testing.T) {
	for name, outage := range outages {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(w *world) {
				s, onError := queuetest.NewStage(w.T), queuetest.NewStage(w.T)
				w.load(1)
				p := w.process(options{Retry: queuetest.RetryAtOnce(2), OnError: onError.Hook})
				p.run(s.Handle)
				p.link.route(outage(w.start.Add(lease + time.Second))) // it ends between two renewals
				s.Expect("1").End(queuetest.ErrFailed)

				hook := onError.Expect("1")
				sleep(2 * lease)
				assert.Empty(w, s.Calls)
				hook.End(nil)
				assert.Equal(w, 2, s.Expect("1").Attempt)
				assert.NotContains(w, w.log.String(), "lease")
			})
		})
	}
}

func TestARequestToTakeBackLeasesSparesThoseThatLapseWhileItIsStuck(t *testing.T) {
	inWorld(t, func(w *world) {
		var starts tally
		w.load(1)
		crashed := w.process(options{})
		crashed.run(workFor(time.Hour, new(tally)))
		crashed.link.route(failWith(errDown))

		const healthy = 300 // more outcomes than one request holds
		p := w.process(options{Concurrency: healthy})
		var stuck atomic.Bool
		p.link.route(func(c storeCall) error {
			if !c.request.TakeBackUpTo.IsZero() || stuck.Load() {
				if stuck.Store(true); c.method == "Extend" {
					return errDown // also afterwards, so that no renewal saves them
				}
				return outages["stalled"](w.start.Add(5 * lease))(c)
			}
			return direct(c)
		})
		require.NoError(w, p.Restore(w.ctx, queuetest.Numbered(healthy+1, time.Now())[:healthy]))
		p.run(workFor(lease+time.Second, &starts))
		sleep(5*lease + 5*time.Second)
		assert.Equal(w, []string{"1"}, starts.all()[healthy:])
	})
}

func TestAConsumerWhoseEveryCallFailsOnceStillTakesLeasesBack(t *testing.T) {
	inWorld(t, func(w *world) {
		w.load(1)
		crashed := w.process(options{})
		crashed.run(workFor(time.Hour, new(tally)))
		crashed.link.route(failWith(errDown))

		var calls atomic.Int64
		p := w.process(options{PollInterval: time.Second})
		p.link.route(func(c storeCall) error {
			if calls.Add(1)%2 == 1 {
				return errDown
			}
			return direct(c)
		})
		p.run(queuetest.Succeed)
		sleep(lease + 3*time.Second)
		assert.Equal(w, delayqueue.Stats{Scheduled: 1, Succeeded: 1}, w.stats())
	})
}
