package main

import (
	"context"
	"errors"
	"log/slog"
	"path/filepath"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/delayqueue/delayqueue"
)

// These tests force the interleavings that a running process meets only by
// chance. They use a real database and a real queue, in fake time.

var errLostWrite = errors.New("the write was lost")

// steppedQueue lets a test step in before the next write, or lose writes.
type steppedQueue struct {
	queue
	beforeWrite func()
	loseWrites  bool
}

func (q *steppedQueue) write(apply func() error) error {
	if step := q.beforeWrite; step != nil {
		q.beforeWrite = nil
		step()
	}
	if q.loseWrites {
		return errLostWrite
	}
	return apply()
}

func (q *steppedQueue) ScheduleAt(ctx context.Context, id string, value task, at time.Time, opts ...delayqueue.ItemOption) error {
	return q.write(func() error { return q.queue.ScheduleAt(ctx, id, value, at, opts...) })
}

func (q *steppedQueue) Restore(ctx context.Context, items []delayqueue.Item[task], opts ...delayqueue.ItemOption) error {
	return q.write(func() error { return q.queue.Restore(ctx, items, opts...) })
}

func (q *steppedQueue) Cancel(ctx context.Context, id string) (canceled bool, err error) {
	err = q.write(func() error {
		canceled, err = q.queue.Cancel(ctx, id)
		return err
	})
	return canceled, err
}

type shop struct {
	*testing.T
	*service
	stepped *steppedQueue
	tasks   *delayqueue.DelayQueue[task]
	start   time.Time
}

func inShop(t *testing.T, test func(s shop)) {
	inShopAt(t, filepath.Join(t.TempDir(), "orders.db"), test)
}

func inShopAt(t *testing.T, path string, test func(s shop)) {
	defer slog.SetDefault(slog.Default())
	slog.SetDefault(slog.New(slog.NewTextHandler(t.Output(), nil)))
	synctest.Test(t, func(t *testing.T) {
		db := newStore(t, path)
		memory, err := openMemoryQueue(taskHandler(db))
		require.NoError(t, err)
		defer func() { assert.NoError(t, memory.Shutdown(t.Context())) }()
		stepped := &steppedQueue{queue: memory.Client()}
		test(shop{t, &service{db: db, queue: stepped}, stepped, memory, time.Now().UTC()})
	})
}

func newStore(tb testing.TB, path string) *store {
	db, err := openStore(path)
	require.NoError(tb, err)
	tb.Cleanup(db.close)
	return db
}

const (
	refuseUpdates = `CREATE TRIGGER broken BEFORE UPDATE ON orders BEGIN SELECT RAISE(ABORT, 'the disk is full'); END`
	allowUpdates  = `DROP TRIGGER broken`
)

func execute(tb testing.TB, db *store, statement string, args ...any) {
	tb.Helper()
	_, err := db.db.Exec(statement, args...)
	require.NoError(tb, err)
}

// placeUsual places an order with its reminder at minute 25 and its deadline at 30.
func (s shop) placeUsual() string {
	o, err := s.place(s.Context(), 30*time.Minute, 5*time.Minute)
	require.NoError(s, err)
	return o.ID
}

func (s shop) mustExtend(id string, payWithin time.Duration) {
	_, err := s.extend(s.Context(), id, payWithin)
	require.NoError(s, err)
}

func (s shop) mustPay(id string) {
	_, err := s.pay(s.Context(), id)
	require.NoError(s, err)
}

func (s shop) minute(n int) time.Time { return s.start.Add(time.Duration(n) * time.Minute) }

func (s shop) runUntil(minute int) {
	time.Sleep(time.Until(s.minute(minute)))
	synctest.Wait()
}

// finalState lets two hours pass, after which no task may be left.
func (s shop) finalState(id string) order {
	s.runUntil(120)
	assert.Zero(s, s.tasks.Len())
	o, err := s.db.get(s.Context(), id)
	require.NoError(s, err)
	return o
}

func (s shop) assertRemindedAndClosed(id string, remindMinute, closeMinute int) {
	s.Helper()
	o := s.finalState(id)
	assert.Equal(s, "closed", o.Status)
	assert.Equal(s, s.minute(remindMinute), o.RemindedAt)
	assert.Equal(s, s.minute(closeMinute), o.SettledAt)
}

func (s shop) assertPaidUnreminded(id string) {
	s.Helper()
	o := s.finalState(id)
	assert.Equal(s, "paid", o.Status)
	assert.Zero(s, o.RemindedAt)
}

func TestExtensionMovesBothTasks(t *testing.T) {
	inShop(t, func(s shop) {
		id := s.placeUsual()
		s.mustExtend(id, time.Hour)
		assert.WithinDuration(s, s.minute(55), s.tasks.Upcoming(1)[0].DueAt, 0)
		s.assertRemindedAndClosed(id, 55, 60)
	})
}

func TestExtensionsThatReachTheQueueOutOfOrder(t *testing.T) {
	inShop(t, func(s shop) {
		id := s.placeUsual()
		s.stepped.beforeWrite = func() { s.mustExtend(id, 90*time.Minute) }
		s.mustExtend(id, time.Hour)
		require.WithinDuration(s, s.minute(55), s.tasks.Upcoming(1)[0].DueAt, 0, "the older write landed last")
		s.assertRemindedAndClosed(id, 85, 90)
	})
}

func TestExtensionWhoseQueueWriteIsLost(t *testing.T) {
	inShop(t, func(s shop) {
		id := s.placeUsual()
		s.stepped.loseWrites = true
		s.mustExtend(id, time.Hour)
		s.assertRemindedAndClosed(id, 55, 60)
	})
}

func TestDeadlinePassesBetweenAnExtensionAndItsQueueWrite(t *testing.T) {
	inShop(t, func(s shop) {
		id := s.placeUsual()
		s.stepped.beforeWrite = func() { s.runUntil(31) }
		s.mustExtend(id, time.Hour)
		s.assertRemindedAndClosed(id, 55, 60)
	})
}

func TestPaymentCancelsBothTasks(t *testing.T) {
	inShop(t, func(s shop) {
		id := s.placeUsual()
		s.mustPay(id)
		assert.Zero(s, s.tasks.Len())
		s.runUntil(1)
		s.mustPay(id)
		assert.Equal(s, s.start, s.finalState(id).SettledAt, "paying again changes nothing")
	})
}

func TestPaymentWhoseCancelIsLost(t *testing.T) {
	inShop(t, func(s shop) {
		id := s.placeUsual()
		s.stepped.loseWrites = true
		s.mustPay(id)
		require.Equal(s, 2, s.tasks.Len())
		s.assertPaidUnreminded(id)
	})
}

func TestTheDeadlineDecidesEvenWhileTheClosingIsHeldUp(t *testing.T) {
	inShop(t, func(s shop) {
		early, late := s.placeUsual(), s.placeUsual()
		s.tasks.Pause()
		time.Sleep(30*time.Minute - 1)
		s.mustPay(early)

		time.Sleep(time.Nanosecond)
		_, err := s.pay(s.Context(), late)
		assert.ErrorIs(s, err, errConflict)
		_, err = s.extend(s.Context(), late, time.Hour)
		assert.ErrorContains(s, err, "the deadline has passed")
		s.tasks.Resume()
		s.assertPaidUnreminded(early)
		assert.Equal(s, "closed", s.finalState(late).Status)
	})
}

func TestExtensionAfterTheReloadHasReadTheOrder(t *testing.T) {
	inShop(t, func(s shop) {
		id := s.placeUsual()
		s.tasks.Clear()
		s.stepped.beforeWrite = func() { s.mustExtend(id, time.Hour) }
		s.reload(s.Context())
		assert.WithinDuration(s, s.minute(55), s.tasks.Upcoming(1)[0].DueAt, 0, "the reload undid the extension")
		s.assertRemindedAndClosed(id, 55, 60)
	})
}

func TestPaymentAfterTheReloadHasReadTheOrder(t *testing.T) {
	inShop(t, func(s shop) {
		id := s.placeUsual()
		s.tasks.Clear()
		s.stepped.beforeWrite = func() { s.mustPay(id) }
		s.reload(s.Context())
		require.Equal(s, 2, s.tasks.Len())
		s.assertPaidUnreminded(id)
	})
}

func TestOverdueOrderClosesOnReloadWithoutAReminder(t *testing.T) {
	inShop(t, func(s shop) {
		id := s.placeUsual()
		s.tasks.Clear()
		s.runUntil(40)
		s.reload(s.Context())
		o := s.finalState(id)
		assert.Equal(s, s.minute(40), o.SettledAt)
		assert.Zero(s, o.RemindedAt)
	})
}

func TestReminderIsRecordedOnce(t *testing.T) {
	inShop(t, func(s shop) {
		id := s.placeUsual()
		delivered := s.tasks.Pending()
		s.runUntil(26)
		require.NoError(s, s.tasks.Restore(delivered))
		s.runUntil(27)
		s.mustExtend(id, 33*time.Minute)
		s.assertRemindedAndClosed(id, 25, 60)
	})
}

func TestOrderThatCannotBeScheduledIsNotStored(t *testing.T) {
	inShop(t, func(s shop) {
		s.stepped.loseWrites = true
		_, err := s.place(s.Context(), time.Hour, time.Minute)
		require.ErrorIs(s, err, errLostWrite)
		assert.Empty(s, allOrders(s.T, s.db))
	})
}

// placeSlowly places a one-second order, but stalls after scheduling its closing.
func (s shop) placeSlowly(stall time.Duration) (order, error) {
	s.stepped.beforeWrite = func() {
		s.stepped.beforeWrite = func() { time.Sleep(stall) }
	}
	return s.place(s.Context(), time.Second, time.Second)
}

// The insert falls on the very instant at which the task looks again, and the
// repeats let it land before, during and after that look.
func TestTaskWaitsForItsOrderToBeInserted(t *testing.T) {
	inShop(t, func(s shop) {
		const stall = time.Second + insertPoll
		var placed []order
		for range 50 {
			o, err := s.placeSlowly(stall)
			require.NoError(s, err)
			placed = append(placed, o)
		}
		for _, o := range placed {
			assert.WithinDuration(s, o.PlacedAt.Add(stall), s.finalState(o.ID).SettledAt, insertPoll)
		}
	})
}

func TestOrderIsRefusedOnceItsTaskHasGivenUp(t *testing.T) {
	inShop(t, func(s shop) {
		_, err := s.placeSlowly(insertWindow)
		require.ErrorContains(s, err, "took too long")
		s.runUntil(2)
		assert.Empty(s, allOrders(s.T, s.db))
		assert.Zero(s, s.tasks.Len(), "tasks without an order expire")
	})
}

func TestReplicasOpenANewDatabaseTogether(t *testing.T) {
	for range 10 {
		path := filepath.Join(t.TempDir(), "odd name?#%.db")
		var replicas sync.WaitGroup
		for range 4 {
			replicas.Go(func() {
				if db, err := openStore(path); assert.NoError(t, err) {
					db.close()
				}
			})
		}
		replicas.Wait()
		require.FileExists(t, path)
	}
}

func allOrders(t *testing.T, db *store) []order {
	orders, err := db.list(t.Context(), `ORDER BY id`)
	require.NoError(t, err)
	return orders
}
