package durable_test

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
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

// countedContext counts how often the queue looks at it.
type countedContext struct {
	context.Context
	looks *atomic.Int64
}

func (c countedContext) Err() error {
	c.looks.Add(1)
	return c.Context.Err()
}

func TestCallersThatGiveUpTogetherCostLinearWorkAndAreNotSent(t *testing.T) {
	inWorld(t, func(w *world) {
		const callers = 4000
		var looks, sent atomic.Int64
		p := w.process(options{})
		p.link.route(func(c storeCall) error { sent.Add(int64(len(c.batch.Writes))); return silent(c) })
		go func() { assert.Error(w, p.Schedule(context.Background(), "stalls the others", "", 0)) }()
		synctest.Wait()

		var group sync.WaitGroup
		for i := range callers {
			group.Go(func() {
				// Each context ends by itself, a moment after the one before.
				ctx, cancel := context.WithTimeout(w.ctx, time.Second+time.Duration(i))
				defer cancel()
				assert.ErrorIs(w, p.Schedule(countedContext{ctx, &looks}, "id", "", 0), context.DeadlineExceeded)
			})
		}
		group.Wait()
		assert.Less(w, looks.Load(), int64(6*callers))
		assert.Greater(w, looks.Load(), int64(3*callers), "their writes are dropped without waiting for the store")
		sleep(time.Hour)
		assert.EqualValues(w, 1, sent.Load())
	})
}

func TestAWriteWhoseCallerHasLeftIsSkippedAmongOthers(t *testing.T) {
	inWorld(t, func(w *world) {
		p := w.process(options{})
		p.link.route(slow(time.Second))
		var group sync.WaitGroup
		for _, id := range []string{"in flight", "before", "left", "after", "last"} {
			ctx, cancel := context.WithCancel(w.ctx)
			defer cancel()
			group.Go(func() { assert.Equal(w, id == "left", p.Schedule(ctx, id, "", 0) != nil, id) })
			synctest.Wait()
			if id == "left" {
				time.AfterFunc(time.Millisecond, cancel)
			}
		}
		group.Wait()
		assert.Equal(w, []string{"in flight", "before", "after", "last"}, queuetest.IDs(queuetest.Collect(w.T, p.Pending(w.ctx))))
	})
}

func BenchmarkCallersGiveUpOnAStalledStore(b *testing.B) {
	for _, callers := range []int{5_000, 50_000} {
		b.Run(fmt.Sprint(callers), func(b *testing.B) {
			for b.Loop() {
				q, link, err := open[string](newServer(), nil)
				require.NoError(b, err)
				link.route(silent)
				ctx, giveUp := context.WithCancel(b.Context())
				var begun, ended sync.WaitGroup
				begun.Add(callers)
				for range callers {
					ended.Go(func() { begun.Done(); _ = q.Schedule(ctx, "id", "", 0) })
				}
				begun.Wait()
				giveUp()
				ended.Wait()
			}
			b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N*callers), "ns/caller")
		})
	}
}

func everyCall(ctx context.Context, q *durable.Queue[string]) map[string]func() error {
	return map[string]func() error{
		"Schedule":   func() error { return q.Schedule(ctx, "a", "", 0) },
		"Restore":    func() error { return q.Restore(ctx, queuetest.Numbered(300, queuetest.Past)) },
		"Cancel":     func() error { _, err := q.Cancel(ctx, "a"); return err },
		"Pause":      func() error { return q.Pause(ctx) },
		"Get":        func() error { _, _, err := q.Get(ctx, "a"); return err },
		"Upcoming":   func() error { _, err := q.Upcoming(ctx, 1); return err },
		"Running":    func() error { _, err := q.Running(ctx); return err },
		"Stats":      func() error { _, err := q.Stats(ctx); return err },
		"Paused":     func() error { _, err := q.Paused(ctx); return err },
		"DeadLen":    func() error { _, err := q.DeadLen(ctx); return err },
		"RecentDead": func() error { _, err := q.RecentDead(ctx, 1); return err },
	}
}

func TestEveryCallToTheStoreHasADeadline(t *testing.T) {
	inWorld(t, func(w *world) {
		var methods tally
		p := w.process(options{})
		p.link.route(func(c storeCall) error {
			methods.add(c.method)
			deadline, ok := c.ctx.Deadline()
			assert.True(w, ok && time.Until(deadline) < 2*time.Minute, c.method)
			return direct(c)
		})
		w.load(1)
		p.run(workFor(lease, new(tally)))
		sleep(lease)
		distant, cancel := context.WithTimeout(w.ctx, time.Hour)
		defer cancel()
		for _, ctx := range []context.Context{context.Background(), w.ctx, distant} {
			for name, call := range everyCall(ctx, p.Queue) {
				assert.NoError(w, call(), name)
			}
		}
		assert.Subset(w, methods.all(), []string{"Apply", "Get", "Pending", "Dead", "Running", "State", "Exchange", "Extend"})
	})
}

func TestEveryCallReturnsWhenItsContextEndsThoughTheStoreDoesNot(t *testing.T) {
	inWorld(t, func(w *world) {
		p := w.process(options{})
		p.link.route(func(c storeCall) error {
			deadline, _ := c.ctx.Deadline()
			assert.LessOrEqual(w, time.Until(deadline), 2*time.Second, "the call outlasts its callers only briefly")
			time.Sleep(time.Minute)
			return errDown
		})
		ctx, cancel := context.WithTimeout(w.ctx, time.Second)
		defer cancel()
		var group sync.WaitGroup
		for name, call := range everyCall(ctx, p.Queue) {
			group.Go(func() { assert.EqualError(w, call(), "testqueue: context deadline exceeded", name) })
		}
		group.Wait()
		assert.Equal(w, time.Second, w.elapsed())

		p.link.route(nil)
		require.NoError(w, p.Schedule(w.ctx, "a", "", 0))
		assert.Equal(w, time.Second, w.elapsed(), "a batch that nobody waits for holds up no other")
	})
}

func TestABatchLastsForItsMostPatientCaller(t *testing.T) {
	inWorld(t, func(w *world) {
		var batches atomic.Int64
		p := w.process(options{})
		p.link.route(func(c storeCall) error {
			batches.Add(1)
			if !store.Sleep(c.ctx, 10*time.Second) {
				return c.ctx.Err()
			}
			return direct(c)
		})
		var group sync.WaitGroup
		for _, patience := range []time.Duration{time.Minute, time.Minute, 12 * time.Second} {
			group.Go(func() {
				ctx, cancel := context.WithTimeout(w.ctx, patience)
				defer cancel()
				assert.Equal(w, patience < time.Minute, p.Schedule(ctx, "id", "", 0) != nil)
			})
			synctest.Wait()
		}
		group.Wait()
		assert.EqualValues(w, 2, batches.Load())
	})
}

func TestALongRestoreTakesTurnsAndSkipsWhatExists(t *testing.T) {
	inWorld(t, func(w *world) {
		const n = 10 * store.MaxItems
		w.load(1) // the last of the n
		p := w.process(options{})
		require.NoError(w, p.Schedule(w.ctx, fmt.Sprint(n), "", 0)) // the first
		p.link.route(slow(time.Second))
		restored := make(chan error)
		go func() { restored <- p.Restore(w.ctx, queuetest.Numbered(n, queuetest.Past), delayqueue.IfAbsent()) }()
		synctest.Wait()
		require.NoError(w, p.Schedule(w.ctx, "between", "", 0))
		assert.Equal(w, 2*time.Second, w.elapsed())
		require.NoError(w, <-restored)
		assert.Equal(w, delayqueue.Stats{Scheduled: n + 1, Pending: n + 1}, w.stats())
	})
}

// rawCodec hands the queue its caller's own bytes.
type rawCodec struct{}

func (rawCodec) Encode(value []byte) ([]byte, error) { return value, nil }
func (rawCodec) Decode(data []byte) ([]byte, error)  { return data, nil }

func TestAWriteThatOutlastsItsCallerKeepsItsOwnBytes(t *testing.T) {
	inWorld(t, func(w *world) {
		q, link, err := open(w.server, &durable.Options[[]byte]{Codec: rawCodec{}})
		require.NoError(w, err)
		link.route(slow(time.Minute))
		ctx, cancel := context.WithTimeout(w.ctx, time.Second)
		defer cancel()
		buffer := []byte("first")
		require.Error(w, q.Schedule(ctx, "a", buffer, 0))
		copy(buffer, "later")

		sleep(time.Minute)
		link.route(nil)
		assert.Equal(w, "first", string(queuetest.Must(q.Upcoming(w.ctx, 1))(w.T)[0].Value))
	})
}
