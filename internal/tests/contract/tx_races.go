package contract

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/benbjohnson/clock"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/delayqueue/delayqueue"
	"github.com/delayqueue/delayqueue/internal/tests/queuetest"
)

var txRaceTests = []sqlTest{
	anOpenCancelHoldsBackADueItem,
	anOpenWriteHoldsBackAnItemThatFallsDue,
	ofTransactionsThatRaceForAnIDOneWins,
	anItemIsEitherCanceledOrCompleted,
}

func anOpenCancelHoldsBackADueItem(t *testing.T, newStore sqlMaker) {
	forEachEnding(t, newStore, func(w *sqlWorld, e ending) {
		q, s := w.consume(options{Concurrency: 1})
		busy := w.startItem(q, s, "busy")
		due := item{ID: "due", Value: "v", DueAt: past, Topic: "t", Attempt: 2}
		require.NoError(w, q.Restore(w.ctx, []item{due}))

		tx := w.beginForEnding(q)
		require.True(w, tx.cancel("due"))
		busy.End(nil)
		w.assertNoCall(s, "Cancel returned true")
		e.end(tx)

		want := delayqueue.Stats{Scheduled: 2, Succeeded: 1, Canceled: 1}
		if !e.keeps {
			c := s.Expect("due")
			assert.Equal(w, queuetest.InUTC(due), queuetest.InUTC(c.Item))
			c.End(nil)
			want = delayqueue.Stats{Scheduled: 2, Succeeded: 2}
		}
		w.waitIdle(q)
		assert.Equal(w, want, w.stats(q))
		w.assertNothingIsLeftBehind(q)
	})
}

func anOpenWriteHoldsBackAnItemThatFallsDue(t *testing.T, newStore sqlMaker) {
	forEachEnding(t, newStore, func(w *sqlWorld, e ending) {
		mock := clock.NewMock()
		q, s := w.consume(options{Clock: mock, Concurrency: 1})
		producer, ids := w.open(options{Clock: mock}), []string{"canceled", "moved", "replaced"}
		for _, id := range ids {
			require.NoError(w, q.Schedule(w.ctx, id, "", time.Minute))
		}
		w.waitIdle(q)

		tx := w.beginForEnding(producer)
		require.True(w, tx.cancel("canceled"))
		require.NoError(w, tx.Reschedule(w.ctx, "moved", time.Hour))
		require.NoError(w, tx.Schedule(w.ctx, "replaced", "", time.Hour))
		mock.Add(time.Minute)
		w.assertNoCall(s, "an open transaction has changed it")
		e.end(tx)

		want := delayqueue.Stats{Scheduled: 4, Pending: 2, Replaced: 1, Canceled: 1}
		if !e.keeps {
			for range ids { // in any order, as a claim may be under way while the locks go
				queuetest.Receive(w.T, s.Calls).End(nil)
			}
			want = delayqueue.Stats{Scheduled: 3, Succeeded: 3}
		}
		w.waitIdle(q)
		assert.Equal(w, want, w.stats(q))
	})
}

func ofTransactionsThatRaceForAnIDOneWins(t *testing.T, newStore sqlMaker) {
	const ids = 8
	w := newSQLWorld(t, newStore)
	racers := []SQLQueue{w.open(options{}), w.open(options{}), w.open(options{})}
	race := func(try func(Transaction) (won bool, err error)) int64 {
		var winners atomic.Int64
		var group sync.WaitGroup
		for _, q := range racers {
			group.Go(func() {
				assert.NoError(t, q.Transact(w.ctx, func(tx Transaction) error {
					won, err := try(tx)
					if won {
						winners.Add(1)
					}
					return err
				}))
			})
		}
		group.Wait()
		return winners.Load()
	}

	for n := range ids {
		id := fmt.Sprint(n)
		assert.EqualValues(t, 1, race(func(tx Transaction) (bool, error) {
			err := tx.ScheduleAt(w.ctx, id, "", future, delayqueue.IfAbsent())
			if errors.Is(err, delayqueue.ErrExists) {
				return false, nil
			}
			return true, err
		}), "IfAbsent")
		assert.EqualValues(t, 1, race(func(tx Transaction) (bool, error) { return tx.Cancel(w.ctx, id) }), "Cancel")
		race(func(tx Transaction) (bool, error) { return true, tx.ScheduleAt(w.ctx, id, "", future) })
	}
	assert.Equal(t, delayqueue.Stats{Scheduled: 4 * ids, Pending: ids, Canceled: ids, Replaced: 2 * ids}, w.stats(w.observer))
}

// Each order is written by the transaction that cancels its item, or by the one that completes it.
func anItemIsEitherCanceledOrCompleted(t *testing.T, newStore sqlMaker) {
	const n = 30
	w := newSQLWorld(t, newStore)
	for range 2 {
		q := w.open(options{Concurrency: 2})
		w.run(q, func(ctx context.Context, it item) error {
			return q.Transact(ctx, func(tx Transaction) error {
				return errors.Join(tx.Exec(ctx, insertOrder(it.ID)), tx.Complete(ctx))
			})
		})
	}

	q, canceled := w.open(options{}), uint64(0)
	for i := range n {
		id := fmt.Sprint(i)
		tx := w.begin(q)
		require.NoError(t, tx.Schedule(w.ctx, id, "", 0))
		tx.commit()
		if i%2 == 0 { // the others are canceled at once, when a consumer may be claiming them
			w.await("the item is claimed", func() bool { return w.stats(q).Pending == 0 })
		}
		tx = w.begin(q)
		if tx.cancel(id) {
			tx.exec(insertOrder(id))
			canceled++
		}
		tx.commit()
	}

	w.awaitStats(q, delayqueue.Stats{Scheduled: n, Canceled: canceled, Succeeded: n - canceled})
	var rows, distinct int
	tx := w.begin(q)
	require.NoError(t, tx.Scan(w.ctx, "SELECT count(*), count(DISTINCT id) FROM orders", &rows, &distinct))
	tx.rollback()
	assert.Equal(t, []int{n, n}, []int{rows, distinct})
	w.await("nothing is left behind", func() bool { return len(w.store.Dump()) == 1 })
}
