package orm_test

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"log/slog"
	"strings"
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
