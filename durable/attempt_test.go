package durable_test

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/delayqueue/delayqueue"
	"github.com/delayqueue/delayqueue/internal/tests/queuetest"
)

func TestALostLeaseIsNotRenewedThoughItsHandlerGoesOn(t *testing.T) {
	inWorld(t, func(w *world) {
		var renewals tally
		s, p := queuetest.NewStage(w.T), w.process(options{Concurrency: 1})
		w.load(1)
		p.run(s.Handle)
		p.link.route(only("Extend", failWith(errDown)))
		<-s.Expect("1").Ctx.Done()

		p.link.route(only("Extend", func(c storeCall) error { renewals.add(c.method); return direct(c) }))
		sleep(2 * lease)
		assert.Zero(w, renewals.len())
		assert.Equal(w, 1, w.stats().Pending)
	})
}

// slowCodec takes a whole lease to decode a value.
type slowCodec struct{ queuetest.Verbatim }

func (slowCodec) Decode([]byte) (string, error) {
	time.Sleep(lease)
	return "", nil
}

func TestAHandlerDoesNotStartUnderALeaseThatWasLostMeanwhile(t *testing.T) {
	inWorld(t, func(w *world) {
		var starts tally
		p := w.process(options{Codec: slowCodec{}})
		w.load(1)
		p.link.route(only("Extend", failWith(errDown)))
		p.run(workFor(0, &starts))
		sleep(lease + time.Second)
		assert.Contains(w, w.log.String(), "lost a lease")
		assert.Zero(w, starts.len())
	})
}

func TestOnDeadKeepsTheIDOfAnItemThatNeverStarted(t *testing.T) {
	inWorld(t, func(w *world) {
		s, onDead := queuetest.NewStage(w.T), queuetest.NewStage(w.T)
		p := w.process(options{MaxLateness: time.Minute, OnDead: onDead.Hook})
		require.NoError(w, p.ScheduleAt(w.ctx, "a", "expired", time.Now().Add(-time.Hour)))
		p.run(s.Handle)
		hook := onDead.Expect("a")
		require.NoError(w, p.Schedule(w.ctx, "a", "successor", 0))
		synctest.Wait()
		require.Empty(w, s.Calls)
		hook.End(nil)
		s.Expect("a")
	})
}

func TestASnoozeEndsTheHandlersContextAndWaitsAsAsked(t *testing.T) {
	inWorld(t, func(w *world) {
		s := queuetest.NewStage(w.T)
		w.load(1)
		w.process(options{}).run(s.Handle)
		first := s.Expect("1")
		first.End(delayqueue.Snooze(7 * time.Second))
		s.Expect("1")
		assert.Equal(w, 7*time.Second, w.elapsed())
		assert.ErrorIs(w, first.Ctx.Err(), context.Canceled)
	})
}
