package redisqueue_test

import (
	"context"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/delayqueue/delayqueue"
	"github.com/delayqueue/delayqueue/internal/tests/queuetest"
)

// resend has the client send each call twice, as it does when a reply is lost.
func resend(between func()) redis.Hook {
	return onScript(func(_ *redis.Cmd, send func() error) error {
		if err := send(); err != nil {
			return err
		}
		between()
		return send()
	})
}

func TestAResentWriteIsAppliedOnce(t *testing.T) {
	w := newWorld(t)
	key := w.kill(queuetest.Fail, item{ID: "dead", DueAt: past})[0].Key
	other, between := w.queue(options{}), func() {}
	q := w.queue(options{}, resend(func() { between() }))

	require.NoError(t, q.Schedule(w.ctx, "a", "", 0, delayqueue.IfAbsent()))
	assert.True(t, queuetest.Must(q.Cancel(w.ctx, "a"))(t))
	require.NoError(t, q.Requeue(w.ctx, key))

	between = func() { assert.NoError(t, other.Schedule(w.ctx, "after the Clear", "", 0)) }
	assert.Equal(t, 1, queuetest.Must(q.Clear(w.ctx))(t))

	between = func() { assert.True(t, queuetest.Must(other.Cancel(w.ctx, "not revived"))(t)) }
	require.NoError(t, q.Schedule(w.ctx, "not revived", "", 0))

	require.NoError(t, other.Schedule(w.ctx, "after the Cancel", "", 0))
	between = func() { assert.NoError(t, other.Schedule(w.ctx, "after the Cancel", "", 0)) }
	assert.True(t, queuetest.Must(q.Cancel(w.ctx, "after the Cancel"))(t))

	between = func() { w.do("CONFIG", "SET", "maxmemory", 1) }
	require.NoError(t, q.Schedule(w.ctx, "not refused", "", 0))

	assert.Equal(t, []string{"after the Clear", "after the Cancel", "not refused"}, queuetest.IDs(queuetest.Collect(t, other.Pending(w.ctx))))
	w.awaitStats(other, delayqueue.Stats{Scheduled: 8, Pending: 3, Canceled: 4, Dead: 1, Failed: 1})
}

func TestAReceiptLastsOnePeriodAndIsGoneAfterTwo(t *testing.T) {
	w := newWorld(t)
	other := w.queue(options{})
	endPeriod := func() {
		w.do("HSET", stem+"meta", "rotate", 1)
		require.NoError(t, other.Schedule(w.ctx, "tick", "", time.Hour))
	}
	require.NoError(t, w.queue(options{}, resend(endPeriod)).Schedule(w.ctx, "a", "", 0, delayqueue.IfAbsent()))

	endPeriod()
	for _, key := range []string{"receipts", "receipts:old"} {
		assert.EqualValues(t, 1, w.admin.HLen(w.ctx, stem+key).Val(), key)
	}
}

func TestACallThatWasGivenUpOnCannotOvertakeALaterOne(t *testing.T) {
	w := newWorld(t)
	var stall atomic.Bool
	stalled, proceed, late := make(chan struct{}), make(chan struct{}), make(chan error, 1)
	q := w.queue(options{}, onScript(func(_ *redis.Cmd, send func() error) error {
		if !stall.Swap(false) {
			return send()
		}
		close(stalled)
		<-proceed
		err := send()
		late <- err
		return err
	}))
	require.NoError(t, q.Schedule(w.ctx, "loads the script", "", 0))

	stall.Store(true)
	ctx, giveUp := context.WithCancel(w.ctx)
	go func() { <-stalled; giveUp() }()
	require.ErrorIs(t, q.Schedule(ctx, "a", "", 0), context.Canceled)
	assert.False(t, queuetest.Must(q.Cancel(w.ctx, "a"))(t))
	close(proceed)
	assert.Error(t, queuetest.Receive(t, late))
	assert.Equal(t, 1, queuetest.Must(q.Len(w.ctx))(t))
}

// watched is a context that tells when a write has joined the queue, which is
// when it begins to wait for the context too.
type watched struct {
	context.Context
	waiting func()
}

func (w watched) Done() <-chan struct{} {
	w.waiting()
	return w.Context.Done()
}

func TestClearGetsItsTurnBeforeLaterWrites(t *testing.T) {
	w := newWorld(t)
	require.NoError(t, w.queue(options{}).Schedule(w.ctx, "loads the script", "", 0))
	sending, proceed := make(chan struct{}, 10), make(chan struct{})
	q := w.queue(options{}, onScript(func(_ *redis.Cmd, send func() error) error {
		sending <- struct{}{}
		<-proceed
		return send()
	}))
	var writes sync.WaitGroup
	begin := func(write func(context.Context) error) {
		queued := make(chan struct{})
		writes.Go(func() { assert.NoError(t, write(watched{w.ctx, sync.OnceFunc(func() { close(queued) })})) })
		queuetest.Receive(t, queued)
	}
	schedule := func(id string) { begin(func(ctx context.Context) error { return q.Schedule(ctx, id, "", 0) }) }

	schedule("in flight")
	queuetest.Receive(t, sending)
	schedule("shares a call with the Clear")
	begin(func(ctx context.Context) error { _, err := q.Clear(ctx); return err })
	proceed <- struct{}{}
	queuetest.Receive(t, sending)
	schedule("later")
	close(proceed)
	writes.Wait()
	assert.Equal(t, []string{"later"}, queuetest.IDs(queuetest.Collect(t, q.Pending(w.ctx))))
}
