package pgqueue_test

import (
	"context"
	"fmt"
	"log/slog"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/delayqueue/delayqueue"
	"github.com/delayqueue/delayqueue/internal/store"
	"github.com/delayqueue/delayqueue/internal/tests/contract"
	"github.com/delayqueue/delayqueue/internal/tests/queuetest"
)

func ended() context.Context {
	ctx, cancel := context.WithCancel(context.Background())
	cancel()
	return ctx
}

func TestABatchThatWasGivenUpOnCannotOvertakeALaterOne(t *testing.T) {
	w := newWorld(t)
	s := w.OpenRaw(store.Settings{})
	batch := func(number uint64, kind store.WriteKind) store.Batch {
		return store.Batch{Number: number, Writes: []store.Write{{Kind: kind, Item: store.Item{ID: "a"}}}}
	}
	queuetest.Must(s.Apply(w.ctx, batch(1, store.Schedule)))(t)
	assert.Empty(t, w.Rows(`TABLE delayqueue_receipts`), "batches that are answered need no fence")

	queuetest.Must(s.Apply(w.ctx, batch(3, store.Cancel)))(t)
	_, err := s.Apply(w.ctx, batch(2, store.Schedule))
	assert.ErrorContains(t, err, "call 2 came after call 3")
	assert.Empty(t, w.Rows(`TABLE delayqueue_items`))
}

func TestAnExchangeThatWasGivenUpOnClaimsNothingLater(t *testing.T) {
	w := newWorld(t)
	q := w.queue(options{})
	c := w.OpenRaw(store.Settings{Lease: time.Hour}).NewConsumer(slog.New(slog.DiscardHandler))
	request := store.Request{Number: 1, Wanted: 1}
	_, err := c.Exchange(ended(), request)
	require.Error(t, err)
	assert.Empty(t, queuetest.Must(c.Exchange(w.ctx, request))(t).Claims)

	w.schedule(q, past, "a", "b")
	assert.Empty(t, queuetest.Must(c.Exchange(w.ctx, request))(t).Claims, "the first try has arrived")
	assert.Len(t, queuetest.Must(c.Exchange(w.ctx, store.Request{Number: 2, Wanted: 1}))(t).Claims, 1)
	_, err = c.Exchange(w.ctx, request)
	assert.ErrorContains(t, err, "call 1 came after call 2")
	w.awaitStats(q, delayqueue.Stats{Scheduled: 2, Running: 1, Pending: 1})
}

func TestAConsumerKeepsOneReceiptAndRemovesThoseLongForgotten(t *testing.T) {
	w := newWorld(t)
	q := w.queue(options{Concurrency: 1})
	w.Exec(`INSERT INTO delayqueue_receipts (sender, number, written_at) VALUES ('gone', 1, $1), ('recent', 1, $2)`,
		time.Now().Add(-25*time.Hour).UnixMicro(), time.Now().Add(-23*time.Hour).UnixMicro())
	require.NoError(t, q.Restore(w.ctx, queuetest.Numbered(5, past)))
	queuetest.Run(t, q, queuetest.Succeed)
	require.NoError(t, q.WaitIdle(w.ctx))
	assert.Equal(t, []string{"2 1"}, w.Rows(`SELECT count(*), count(*) FILTER (WHERE sender = 'recent') FROM delayqueue_receipts`))
}

func TestCountsAreFoldedWithoutAConsumer(t *testing.T) {
	w := newWorld(t)
	q, pool := w.queue(options{}), w.Pool()
	rows := func() int {
		return queuetest.Must(strconv.Atoi(w.Rows(`SELECT count(*) FROM delayqueue_counts`)[0]))(t)
	}
	written := 0
	write := func(n int) {
		require.NoError(t, pgx.BeginTxFunc(w.ctx, pool, pgx.TxOptions{IsoLevel: pgx.Serializable}, func(tx pgx.Tx) error {
			for range n {
				written++
				require.NoError(t, q.PgxTx(tx).ScheduleAt(w.ctx, fmt.Sprint(written), "", future))
			}
			return nil
		}))
	}
	w.await("writes fold them", func() bool { write(50); return rows() < written })
	write(500)
	w.await("reads fold them", func() bool {
		require.Equal(t, written, queuetest.Must(q.Len(w.ctx))(t))
		return rows() == 1
	})
}

func TestPagesEndAtLargeValuesAndGoOn(t *testing.T) {
	w := newWorld(t)
	q, items := w.queue(options{Retry: oneAttempt}), queuetest.Numbered(5, past)
	for i := range items {
		items[i].Value = strings.Repeat("x", store.MaxBytes/2)
	}
	require.NoError(t, q.Restore(w.ctx, items))
	raw := w.OpenRaw(store.Settings{})
	first, _, err := raw.Pending(w.ctx, store.Page{Size: store.MaxItems})
	require.NoError(t, err)
	assert.Len(t, first, 2)
	assert.Equal(t, queuetest.IDs(items), w.pendingIDs(q))

	assert.Len(t, contract.Kill(t, q, queuetest.Fail, items...), len(items))
	letters, _, err := raw.Dead(w.ctx, store.Page{Size: store.MaxItems})
	require.NoError(t, err)
	assert.Len(t, letters, 2)
}

func TestOnlyALettersOwnKeyNamesIt(t *testing.T) {
	w := newWorld(t)
	q := w.queue(options{Retry: oneAttempt})
	key := contract.Kill(t, q, queuetest.Fail, item{ID: "a", DueAt: past})[0].Key
	for _, other := range []string{"0" + key, "+" + key, key + " ", "a", "\x00", strings.Repeat("9", 30)} {
		assert.ErrorIs(t, q.Requeue(w.ctx, other), delayqueue.ErrNotFound)
		assert.False(t, queuetest.Must(q.DeleteDead(w.ctx, other))(t))
	}
	assert.True(t, queuetest.Must(q.DeleteDead(w.ctx, key))(t))
}
