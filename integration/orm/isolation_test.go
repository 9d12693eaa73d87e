package orm_test

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/delayqueue/delayqueue"
	"github.com/delayqueue/delayqueue/durable"
	"github.com/delayqueue/delayqueue/internal/tests/contract"
	"github.com/delayqueue/delayqueue/internal/tests/queuetest"
)

// shop is a queue and a table of orders, with transactions of one library at one level.
type shop struct {
	database
	q   contract.SQLQueue
	ctx context.Context
}

func atEachLevel(t *testing.T, opts durable.Options[string], test func(*testing.T, shop)) {
	t.Parallel()
	opts.Logger = slog.New(slog.DiscardHandler)
	for name, library := range libraries {
		for _, level := range []sql.IsolationLevel{sql.LevelReadCommitted, sql.LevelRepeatableRead, sql.LevelSerializable} {
			t.Run(name+", "+level.String(), func(t *testing.T) {
				t.Parallel()
				d := database{site.NewSchema(t), t, library, level}
				d.Exec(`CREATE TABLE orders (id text, event text)`)
				test(t, shop{d, queuetest.Must(d.OpenSQL(contract.QueueName, opts))(t), t.Context()})
			})
		}
	}
}

// begin returns a transaction that has taken its snapshot.
func (s shop) begin() contract.Transaction {
	tx := queuetest.Must(s.q.Begin(s.ctx))(s.t)
	s.t.Cleanup(func() { _ = tx.Rollback(context.Background()) }) // it may have ended
	var level string
	require.NoError(s.t, tx.Scan(s.ctx, `SELECT current_setting('transaction_isolation')`, &level))
	require.Equal(s.t, strings.ToLower(s.level.String()), level)
	return tx
}

func (s shop) consume() *queuetest.Stage {
	stage := queuetest.NewStage(s.t)
	queuetest.Run(s.t, s.q, stage.Handle)
	return stage
}

// retry is the loop that a user writes around a transaction.
func (s shop) retry(ctx context.Context, work func(contract.Transaction) error) error {
	for {
		if err := s.q.Transact(ctx, work); !cannotSerialize(err) {
			return err
		}
	}
}

func cannotSerialize(err error) bool {
	var server interface{ SQLState() string }
	return errors.As(err, &server) && server.SQLState() == "40001"
}

func record(ctx context.Context, tx contract.Transaction, id, event string) error {
	return tx.Exec(ctx, fmt.Sprintf(`INSERT INTO orders VALUES ('%s', '%s')`, id, event))
}

func TestATimerCommitsWithItsOrder(t *testing.T) {
	atEachLevel(t, durable.Options[string]{PollInterval: time.Hour}, func(t *testing.T, s shop) {
		stage := s.consume()
		place := func(id string) contract.Transaction {
			tx := s.begin()
			require.NoError(t, record(s.ctx, tx, id, "placed"))
			require.NoError(t, tx.Schedule(s.ctx, id, "", time.Hour))
			require.ErrorIs(t, tx.Schedule(s.ctx, id, "", 0, delayqueue.IfAbsent()), delayqueue.ErrExists)
			require.NoError(t, tx.Reschedule(s.ctx, id, 0))
			return tx
		}
		require.NoError(t, place("rolled back").Rollback(s.ctx))
		require.NoError(t, place("committed").Commit(s.ctx))

		stage.Expect("committed").End(nil)
		queuetest.AwaitStats(t, s.q.Stats, delayqueue.Stats{Scheduled: 1, Succeeded: 1})
		assert.Equal(t, []string{"committed"}, s.Rows(`SELECT id FROM orders`))
	})
}

func TestAnOldSnapshotCannotCancelWhatHasStarted(t *testing.T) {
	atEachLevel(t, durable.Options[string]{}, func(t *testing.T, s shop) {
		require.NoError(t, s.q.Schedule(s.ctx, "a", "", 0))
		tx := s.begin()
		s.consume().Expect("a")

		canceled, err := tx.Cancel(s.ctx, "a")
		assert.False(t, canceled)
		assert.Equal(t, s.level != sql.LevelReadCommitted, cannotSerialize(err), "%v", err)
	})
}

func TestAnOldSnapshotCannotCompleteWhatWasTakenBack(t *testing.T) {
	atEachLevel(t, durable.Options[string]{Lease: time.Hour, PollInterval: 10 * time.Millisecond}, func(t *testing.T, s shop) {
		stage := s.consume()
		require.NoError(t, s.q.Schedule(s.ctx, "a", "", 0))
		stale := stage.Expect("a")
		tx := s.begin()
		s.ExpireLease("a")
		stage.Expect("a")

		if err := tx.Complete(stale.Ctx); s.level == sql.LevelReadCommitted {
			assert.ErrorIs(t, err, durable.ErrLeaseLost)
		} else {
			assert.True(t, cannotSerialize(err), "%v", err)
		}
		require.NoError(t, tx.Rollback(s.ctx))
		assert.ErrorIs(t, s.retry(s.ctx, func(tx contract.Transaction) error { return tx.Complete(stale.Ctx) }), durable.ErrLeaseLost)
	})
}

func TestARenewalDoesNotFailComplete(t *testing.T) {
	atEachLevel(t, durable.Options[string]{Lease: 4 * time.Second}, func(t *testing.T, s shop) {
		stage := s.consume()
		require.NoError(t, s.q.Schedule(s.ctx, "a", "", 0))
		running := stage.Expect("a")
		tx := s.begin()
		leaseEnd := func() string { return s.Rows(`SELECT lease_ends_at FROM delayqueue_runs`)[0] }
		first := leaseEnd()
		queuetest.Await(t, "the lease is renewed", func() bool { return leaseEnd() != first })

		require.NoError(t, tx.Complete(running.Ctx))
		require.NoError(t, tx.Commit(s.ctx))
		queuetest.AwaitStats(t, s.q.Stats, delayqueue.Stats{Scheduled: 1, Succeeded: 1})
	})
}

func TestEachOrderIsPaidOrExpiresOnce(t *testing.T) {
	const customers, ordersEach = 4, 10
	atEachLevel(t, durable.Options[string]{Concurrency: 4}, func(t *testing.T, s shop) {
		queuetest.Run(t, s.q, func(ctx context.Context, it delayqueue.Item[string]) error {
			return s.retry(ctx, func(tx contract.Transaction) error {
				if err := record(ctx, tx, it.ID, "expired"); err != nil {
					return err
				}
				return tx.Complete(ctx)
			})
		})
		var group sync.WaitGroup
		for customer := range customers {
			group.Go(func() {
				for n := range ordersEach {
					id := fmt.Sprint(customer, "-", n)
					assert.NoError(t, s.retry(s.ctx, func(tx contract.Transaction) error { return tx.Schedule(s.ctx, id, "", 0) }))
					assert.NoError(t, s.retry(s.ctx, func(tx contract.Transaction) error {
						if canceled, err := tx.Cancel(s.ctx, id); !canceled {
							return err
						}
						return record(s.ctx, tx, id, "paid")
					}))
				}
			})
		}
		group.Wait()

		const all = customers * ordersEach
		paid := uint64(len(s.Rows(`SELECT id FROM orders WHERE event = 'paid'`)))
		queuetest.AwaitStats(t, s.q.Stats, delayqueue.Stats{Scheduled: all, Canceled: paid, Succeeded: all - paid})
		assert.Equal(t, []string{fmt.Sprint(all, all)}, s.Rows(`SELECT count(*), count(DISTINCT id) FROM orders`))
	})
}
