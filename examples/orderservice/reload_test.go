package main

import (
	"context"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/delayqueue/delayqueue/internal/tests/queuetest"
	"github.com/delayqueue/delayqueue/internal/tests/redistest"
)

// seed stores n unpaid orders, prefix0 and up, that are due in the second from
// deadline on. Deadlines repeat, so a page of the reload can end inside a tie.
func seed(tb testing.TB, db *store, prefix string, n int, deadline time.Time) {
	execute(tb, db, `WITH RECURSIVE series(i) AS (SELECT 0 UNION ALL SELECT i + 1 FROM series WHERE i + 1 < ?2)
		INSERT INTO orders (id, status, placed_at, deadline, remind_at)
		SELECT ?1 || i, 'unpaid', ?3 - ?4, ?3 + i % 1000 * 1000000, ?3 - ?5 FROM series`,
		prefix, n, deadline.UnixNano(), 48*time.Hour, time.Minute)
}

// An unreadable row holds the reload up after its first page, which ends inside a tie.
func TestAReloadKeepsTryingWhileOrdersAreServed(t *testing.T) {
	inShop(t, func(s shop) {
		const waiting = 2 * reloadPage
		seed(s, s.db, "overdue", 1, s.minute(-1))
		seed(s, s.db, "waiting", waiting, s.minute(60))
		execute(s, s.db, `UPDATE orders SET placed_at = 'unreadable' WHERE id = 'waiting900'`)
		go s.reload(s.Context())

		s.runUntil(1)
		assert.Contains(s, s.call("GET /orders/overdue0", "", http.StatusOK), `"closed"`)
		assert.Equal(s, 2*(reloadPage-1), s.tasks.Len())
		s.mustPay("waiting901")

		execute(s, s.db, `UPDATE orders SET placed_at = 1 WHERE id = 'waiting900'`)
		s.runUntil(2)
		assert.Equal(s, 2*(waiting-1), s.tasks.Len())
	})
}

// Commit 18dd8ca wrote the fixture, and gave the answers beside it. Its orders are waiting, reminded,
// extended, paid and closed. Users have such files, so never make it anew: a new schema gets a new file.
func TestFormat1OpensAndItsOrdersClose(t *testing.T) {
	path := filepath.Join(t.TempDir(), "orders.db")
	require.NoError(t, os.WriteFile(path, queuetest.Must(os.ReadFile("testdata/format1.sqlite"))(t), 0o600))
	inShopAt(t, path, func(s shop) {
		answers, stored := string(queuetest.Must(os.ReadFile("testdata/format1.jsonl"))(s.T)), allOrders(s.T, s.db)
		require.Len(s, stored, strings.Count(answers, "\n"))
		for _, o := range stored {
			assert.Contains(s, answers, s.call("GET /orders/"+o.ID, "", http.StatusOK))
		}

		time.Sleep(time.Until(stored[0].PlacedAt) + time.Minute)
		s.reload(s.Context())
		time.Sleep(24 * time.Hour)
		for i, o := range stored {
			if o.Status == statusUnpaid {
				stored[i].Status, stored[i].SettledAt = "closed", o.Deadline
				if o.RemindedAt.IsZero() {
					stored[i].RemindedAt = o.RemindAt
				}
			}
		}
		assert.Equal(s, stored, allOrders(s.T, s.db))
	})
}

type clearer interface {
	Clear(context.Context) (int, error)
}

// BenchmarkReload times the reload of a million unpaid orders into an empty queue.
func BenchmarkReload(b *testing.B) {
	const orders = 1_000_000
	db := newStore(b, filepath.Join(b.TempDir(), "orders.db"))
	seed(b, db, "waiting-for-payment-", orders, time.Now().Add(24*time.Hour))
	for mode, redisURL := range map[string]string{"memory": "", "redis": "redis://" + redistest.Start(b).Addr()} {
		b.Run(mode, func(b *testing.B) {
			q, runQueue, err := openQueue(redisURL, taskHandler(db))
			require.NoError(b, err)
			ctx, stop := context.WithCancel(b.Context())
			stopped := make(chan error)
			go func() { stopped <- runQueue(ctx) }()

			for b.Loop() {
				(&service{db: db, queue: q}).reload(ctx)
				b.StopTimer()
				cleared, err := q.(clearer).Clear(ctx)
				require.NoError(b, err)
				require.Equal(b, 2*orders, cleared)
				b.StartTimer()
			}
			stop()
			require.NoError(b, <-stopped)
		})
	}
}
