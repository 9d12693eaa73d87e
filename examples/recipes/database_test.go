package recipes_test

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/delayqueue/delayqueue"
)

// shop writes to a database and a queue that share no transaction.
type shop struct {
	db     orderDatabase
	timers delayqueue.Scheduler[int]
}

// orderDatabase is what shop asks of its database.
type orderDatabase interface {
	insert(ctx context.Context, orderID int, deadline time.Time) error

	// closeIfOverdue is the conditional UPDATE. It reports whether the order
	// is still unpaid afterwards, and if so its deadline.
	closeIfOverdue(ctx context.Context, orderID int, now time.Time) (deadline time.Time, unpaid bool, err error)

	// overdue returns the unpaid orders whose deadline has come.
	overdue(ctx context.Context, now time.Time) ([]int, error)
}

func closeID(orderID int) string { return fmt.Sprint("close:", orderID) }

func (s *shop) place(ctx context.Context, orderID int, deadline time.Time) error {
	if err := s.timers.ScheduleAt(ctx, closeID(orderID), orderID, deadline); err != nil {
		return err
	}
	return s.db.insert(ctx, orderID, deadline) // on an error the item stays
}

func (s *shop) handle(ctx context.Context, item delayqueue.Item[int]) error {
	deadline, unpaid, err := s.db.closeIfOverdue(ctx, item.Value, time.Now())
	if err == nil && unpaid {
		return delayqueue.Snooze(time.Until(deadline)) // the deadline has moved
	}
	return err // nil if the order is closed, paid or unknown
}

func (s *shop) sweep(ctx context.Context) error {
	overdue, err := s.db.overdue(ctx, time.Now())
	if err != nil {
		return err
	}
	for _, orderID := range overdue {
		if err := s.timers.Schedule(ctx, closeID(orderID), orderID, 0); err != nil {
			return err
		}
	}
	return nil
}

// The database decides when an order closes, even if the queue was not told of a change.
func Example_databaseDecides() {
	ctx, db := context.Background(), newOrderTable()
	s := &shop{db: db}
	q, err := delayqueue.New(s.handle, nil)
	check(err)
	s.timers = q.Client()
	check(s.place(ctx, 41, time.Now().Add(30*time.Minute)))
	check(s.place(ctx, 42, time.Now().Add(30*time.Minute)))

	db.setDeadline(41, time.Now()) // by another program
	check(s.sweep(ctx))

	check(q.WaitIdle(ctx))
	fmt.Println("41 is closed:", !db.closedAt(41).IsZero())
	fmt.Println("42 is closed:", !db.closedAt(42).IsZero())
	check(q.Close())
	// Output:
	// 41 is closed: true
	// 42 is closed: false
}

// orderTable is an orderDatabase in memory.
type orderTable struct {
	mu     sync.Mutex
	unpaid map[int]time.Time // the deadlines
	closed map[int]time.Time // when each was closed
}

func newOrderTable() *orderTable {
	return &orderTable{unpaid: map[int]time.Time{}, closed: map[int]time.Time{}}
}

func (t *orderTable) insert(_ context.Context, orderID int, deadline time.Time) error {
	t.setDeadline(orderID, deadline)
	return nil
}

func (t *orderTable) setDeadline(orderID int, deadline time.Time) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.unpaid[orderID] = deadline
}

func (t *orderTable) closeIfOverdue(_ context.Context, orderID int, now time.Time) (time.Time, bool, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	deadline, unpaid := t.unpaid[orderID]
	if unpaid && !deadline.After(now) {
		delete(t.unpaid, orderID)
		t.closed[orderID], unpaid = now, false
	}
	return deadline, unpaid, nil
}

func (t *orderTable) overdue(_ context.Context, now time.Time) (orderIDs []int, _ error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for orderID, deadline := range t.unpaid {
		if !deadline.After(now) {
			orderIDs = append(orderIDs, orderID)
		}
	}
	return orderIDs, nil
}

func (t *orderTable) closedAt(orderID int) time.Time {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.closed[orderID]
}

// inShop runs test on the pattern of docs/production.md, with no sweep running.
func inShop(t *testing.T, test func(t *testing.T, s *shop, db *orderTable, start time.Time)) {
	synctest.Test(t, func(t *testing.T) {
		db := newOrderTable()
		s := &shop{db: db}
		q, err := delayqueue.New(s.handle, nil)
		require.NoError(t, err)
		s.timers = q.Client()
		defer func() { require.NoError(t, q.Close()) }()

		test(t, s, db, time.Now())
		require.Zero(t, q.Len(), "items are left over")
	})
}

// sweepFor sweeps once a minute for d.
func sweepFor(t *testing.T, s *shop, d time.Duration) {
	for range d / time.Minute {
		time.Sleep(time.Minute)
		require.NoError(t, s.sweep(t.Context()))
	}
	synctest.Wait()
}

// unsureInserts is a database whose inserts report the error of commit.
type unsureInserts struct {
	*orderTable
	commit func(write func()) error
}

func (db unsureInserts) insert(_ context.Context, orderID int, deadline time.Time) error {
	return db.commit(func() { db.setDeadline(orderID, deadline) })
}

func TestOrderClosesIfItsRequestEndsAsTheInsertCommits(t *testing.T) {
	inShop(t, func(t *testing.T, s *shop, db *orderTable, start time.Time) {
		request, end := context.WithCancel(t.Context())
		defer end()
		s.db = unsureInserts{db, func(write func()) error {
			write()
			end()
			return request.Err()
		}}
		require.ErrorIs(t, s.place(request, 41, start.Add(30*time.Minute)), context.Canceled)

		time.Sleep(time.Hour)
		require.Equal(t, 30*time.Minute, db.closedAt(41).Sub(start))
	})
}

func TestItemOfAnOrderThatWasNeverInsertedEnds(t *testing.T) {
	inShop(t, func(t *testing.T, s *shop, db *orderTable, start time.Time) {
		refused := errors.New("refused")
		s.db = unsureInserts{db, func(func()) error { return refused }}
		require.ErrorIs(t, s.place(t.Context(), 41, start.Add(30*time.Minute)), refused)

		sweepFor(t, s, time.Hour)
		require.Zero(t, db.closedAt(41))
	})
}

func TestOrderClosesIfItsInsertCommitsAfterItsItemRan(t *testing.T) {
	inShop(t, func(t *testing.T, s *shop, db *orderTable, start time.Time) {
		s.db = unsureInserts{db, func(write func()) error {
			time.Sleep(2 * time.Second)
			write()
			return nil
		}}
		require.NoError(t, s.place(t.Context(), 41, start.Add(time.Second)))

		sweepFor(t, s, time.Hour)
		require.Equal(t, 62*time.Second, db.closedAt(41).Sub(start))
	})
}

func TestOrderClosesIfItsDeadlineMovesLaterInTheDatabaseOnly(t *testing.T) {
	inShop(t, func(t *testing.T, s *shop, db *orderTable, start time.Time) {
		require.NoError(t, s.place(t.Context(), 41, start.Add(30*time.Minute)))
		db.setDeadline(41, start.Add(45*time.Minute))

		time.Sleep(time.Hour)
		require.Equal(t, 45*time.Minute, db.closedAt(41).Sub(start))
	})
}

func TestOrderClosesIfItsDeadlineMovesEarlierInTheDatabaseOnly(t *testing.T) {
	inShop(t, func(t *testing.T, s *shop, db *orderTable, start time.Time) {
		require.NoError(t, s.place(t.Context(), 41, start.Add(30*time.Minute)))
		db.setDeadline(41, start.Add(90*time.Second))

		sweepFor(t, s, time.Hour)
		require.Equal(t, 2*time.Minute, db.closedAt(41).Sub(start))
	})
}
