package durable_test

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/delayqueue/delayqueue"
	"github.com/delayqueue/delayqueue/internal/tests/queuetest"
)

func TestDefaultOnErrorCountsEveryFailureByTheTimeRunReturns(t *testing.T) {
	inWorld(t, func(w *world) {
		w.load(100)
		p := w.process(options{Retry: delayqueue.RetryPolicy{Backoff: delayqueue.StepBackoff(time.Hour)}})
		r := p.run(queuetest.Fail)
		assert.Regexp(w, `^[^\n]*level=WARN [^\n]*will be retried[^\n]* queue=test failures=1 [^\n]*error="it failed"\n$`, w.log.String())
		r.cancel()
		require.NoError(w, <-r.result)
		assert.Contains(w, w.log.String(), "failures=99 ")
	})
}

func TestStalledWorkersAreLoggedOnceWhileItemsAreDue(t *testing.T) {
	inWorld(t, func(w *world) {
		s, p := queuetest.NewStage(w.T), w.process(options{Concurrency: 2})
		warnings := func() int { return strings.Count(w.log.String(), "no handler has returned") }
		schedule := func(id string) { require.NoError(w, p.Schedule(w.ctx, id, "", 0)) }
		p.run(s.Handle)
		schedule("oldest")
		oldest := s.Expect("oldest")
		sleep(time.Hour)
		schedule("second")
		schedule("waits")
		sleep(time.Minute - 1)
		assert.Zero(w, warnings())
		sleep(1)
		assert.Contains(w, w.log.String(), "id=oldest running_for=1h1m0s")
		sleep(time.Hour)
		assert.Equal(w, 1, warnings())

		oldest.End(nil)
		sleep(time.Hour)
		assert.Equal(w, 1, warnings(), "nothing is due")
		require.NoError(w, p.Pause(w.ctx))
		schedule("waits too")
		sleep(time.Minute)
		assert.Equal(w, 1, warnings(), "the queue is paused")
		require.NoError(w, p.Resume(w.ctx))
		sleep(5 * time.Second)
		assert.Equal(w, 2, warnings())
		assert.Contains(w, w.log.String(), "id=second")
	})
}
