package main

import (
	"flag"
	"fmt"
	"net/http"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

var backlogSize = flag.Int("backlog", 2500, "TestRestartWithBacklog: unpaid orders in the database")

// seed stores n unpaid orders, prefix0 and up, that are due in the second from
// deadline on. Deadlines repeat, so a page of the reload can end inside a tie.
func (s *site) seed(prefix string, n int, deadline time.Time) {
	s.exec(`WITH RECURSIVE series(i) AS (SELECT 0 UNION ALL SELECT i + 1 FROM series WHERE i + 1 < ?2)
		INSERT INTO orders (id, status, placed_at, deadline, remind_at)
		SELECT ?1 || i, 'unpaid', ?3 - ?4, ?3 + i % 1000 * 1000000, ?3 - ?5 FROM series`,
		prefix, n, deadline.UnixNano(), 2*distant, time.Minute)
}

func TestRestartWithBacklog(t *testing.T) {
	inBothModes(t, func(t *testing.T, s *site) {
		overdue := *backlogSize / 100
		waiting := *backlogSize - overdue
		s.seed("overdue", overdue, time.Now().Add(-time.Minute))
		s.seed("waiting-for-payment-", waiting, time.Now().Add(distant))

		p := s.start("-reload=true")
		listening := p.waitForLog("listening").Time
		p.must(http.StatusOK, p.pay(p.must(http.StatusCreated, p.place(distant, time.Minute)).ID))
		served := time.Now()
		reloaded := p.waitForLog("reloaded")
		waitFor(t, "the overdue orders to close", func() bool { return len(p.logged("task done")) >= overdue })
		waitFor(t, "their reminders to be dropped", func() bool { return p.metric("delayqueue_succeeded_total") >= float64(2*overdue) })

		assert.Equal(t, overdue, s.count(`orders WHERE status = 'closed' AND id LIKE 'overdue%' AND reminded_at IS NULL`))
		assert.Equal(t, waiting, s.count(`orders WHERE status = 'unpaid'`))
		// The reload may have read the live order just before it was paid.
		assert.Contains(t, []int{2 * waiting, 2*waiting + 1, 2*waiting + 2}, int(p.metric("delayqueue_pending")))
		t.Logf("after listening: an order placed and paid in %v, %d overdue closed in %v, %d reloaded in %v; %.0f MiB from the OS",
			served.Sub(listening), overdue, p.logged("task done")[overdue-1].Time.Sub(listening),
			reloaded.Orders, reloaded.Time.Sub(listening), p.metric("go_memstats_sys_bytes")/(1<<20))
	})
}

// An unreadable row holds the reload up between its two pages for as long as
// the test needs, and shows on the way that the reload retries.
func TestTrafficDuringReload(t *testing.T) {
	inBothModes(t, func(t *testing.T, s *site) {
		const each = 20
		s.seed("loaded", reloadPage, time.Now().Add(distant))
		s.seed("unloaded", 2*each, time.Now().Add(distant+time.Minute))
		s.seed("overdue", each, time.Now().Add(-time.Minute))
		s.exec(`UPDATE orders SET placed_at = 'unreadable' WHERE id = 'unloaded0'`)
		p := s.start("-reload=true")
		p.waitForLog("reload interrupted")

		for i := range each {
			p.waitUntilClosed(fmt.Sprint("overdue", i))
			p.must(http.StatusOK, p.extend(fmt.Sprint("loaded", 100+i), 2*distant))
			p.must(http.StatusOK, p.extend(fmt.Sprint("unloaded", each+i), 2*distant))
		}
		p.must(http.StatusOK, p.pay("unloaded1"))
		p.waitUntilClosed(p.must(http.StatusCreated, p.place(50*time.Millisecond, time.Millisecond)).ID)
		require.Empty(t, p.logged("reloaded"))
		replaced := p.metric("delayqueue_replaced_total")
		assert.EqualValues(t, 2*each, replaced, "extensions replace the tasks that are loaded")

		s.exec(`UPDATE orders SET placed_at = 1 WHERE id = 'unloaded0'`)
		p.waitForLog("reloaded")
		assert.Equal(t, replaced, p.metric("delayqueue_replaced_total"), "the reload overwrote the task of an extension")
		waitFor(t, "two tasks for each unpaid order", func() bool {
			return int(p.metric("delayqueue_pending")) == 2*s.count(`orders WHERE status = 'unpaid'`)
		})
	})
}
