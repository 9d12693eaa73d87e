// Package shoptest has the shop's tests. It is a package so that the module
// integration can run the same source on PostgreSQL.
package shoptest

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/delayqueue/delayqueue"
	"github.com/delayqueue/delayqueue/durable"
	"github.com/delayqueue/delayqueue/sqlitequeue/examples/shop/shop"
)

// Bob is the one who leaves, and Ann's number begins with his.
const ann, bob, cat = 12, 1, 3

// Run runs each test on an empty database from newStore.
func Run(t *testing.T, newStore func(*testing.T) shop.Store) {
	for name, test := range map[string]func(*world){
		"ThreeMonths":                    threeMonths,
		"APaymentBeatsRunsUnderWay":      aPaymentBeatsRunsUnderWay,
		"ADeletionBeatsRunsUnderWay":     aDeletionBeatsRunsUnderWay,
		"ADeletionWaitsForAMailUnderWay": aDeletionWaitsForAMailUnderWay,
		"ADeletionEndsAWebhookUnderWay":  aDeletionEndsAWebhookUnderWay,
		"ASlowMerchantHasFourWorkers":    aSlowMerchantHasFourWorkers,
		"AnEventDoesNotMoveARetry":       anEventDoesNotMoveARetry,
		"OnTheRealClock":                 onTheRealClock,
		"AFailedDeletionStopsNothing":    aFailedDeletionStopsNothing,
	} {
		t.Run(name, func(t *testing.T) { test(newWorld(t, newStore(t))) })
	}
}

func threeMonths(w *world) {
	w.start(failAfterBilling)
	w.must(w.SignUp(w.ctx, ann, "ann@example.com"))
	w.must(w.SignUp(w.ctx, bob, "bob@example.com"))

	oneOrderIsPaidAndOneCloses(w)
	aDigestWaitsFiveMinutesAndAnHourAtMost(w)
	webhooksFollowTheirRetrySchedule(w)
	februaryIsBilledOnItsLastDay(w)
	aBurstHoldsUpNoOtherMerchant(w)
	aDeletionStopsAllWorkOfTheAccount(w)
	aRestartCatchesUpOnce(w)

	w.until("May 1 00:00")
	w.expect(
		"Apr 30 10:05:00 ann: billed for 2027-04-30",
		"Apr 30 12:00:00 cat: billed for 2027-04-30",
	)
	assert.Equal(w.t, []string{"1 2027-02-28", "12 2027-02-28", "12 2027-03-31", "3 2027-04-30", "12 2027-04-30"}, w.invoices())
	assert.Equal(w.t, []string{"41 received", "42 closed", "43 received", "62 received", "81 closed"},
		w.rows(`SELECT id || ' ' || status FROM orders ORDER BY id`))
	assert.Equal(w.t, []string{"dead reminder order:81", "nightly report", "renewal account:3", "renewal account:12"}, w.stored())
	eachNightHadOneReport(w)

	w.must(w.DeleteAccount(w.ctx, cat)) // and her dead letter goes with her
	assert.Equal(w.t, []string{"nightly report", "renewal account:12"}, w.stored())
}

// failAfterBilling has each renewal fail after its commit. Without Complete, the retry would bill again.
func failAfterBilling(s *shop.Shop) {
	renew := s.Renewals.Handler
	s.Renewals.Handler = func(ctx context.Context, item delayqueue.Item[int]) error {
		return errors.Join(renew(ctx, item), errors.New("the answer to the commit got lost"))
	}
}

func oneOrderIsPaidAndOneCloses(w *world) {
	paid, unpaid := shop.Order{ID: 41, Account: ann}, shop.Order{ID: 42, Account: ann}
	w.must(w.Place(w.ctx, paid, "acme"))
	w.must(w.Place(w.ctx, unpaid, "acme"))
	w.until("Jan 31 10:10")
	w.must(w.Pay(w.ctx, paid))
	assert.NotContains(w.t, w.stored(), "reminder order:41")
	assert.NotContains(w.t, w.stored(), "closing order:41")
	w.until("Jan 31 10:30")
	assert.ErrorIs(w.t, w.Pay(w.ctx, unpaid), shop.ErrTooLate)
	w.until("Feb 8 09:00")
	w.expect(
		"Jan 31 10:10:00 acme: 41 paid",
		"Jan 31 10:15:00 ann: order 41 is paid",
		"Jan 31 10:20:00 ann: please pay order 42 at acme",
		"Jan 31 10:30:00 acme: 42 closed",
		"Jan 31 10:35:00 ann: order 42 is closed",
		"Feb 7 10:10:00 acme: 41 received",
		"Feb 7 10:15:00 ann: order 41 is received",
	)
}

func aDigestWaitsFiveMinutesAndAnHourAtMost(w *world) {
	for _, event := range "abcdefghijklmnopq" { // every four minutes, from 09:00 to 10:04
		w.must(w.Notify(w.ctx, ann, string(event)))
		w.must(w.Digests.Advance(w.ctx, 4*time.Minute))
	}
	w.until("Feb 10 12:00")
	w.expect(
		"Feb 8 10:00:00 ann: a, b, c, d, e, f, g, h, i, j, k, l, m, n, o",
		"Feb 8 10:09:00 ann: p, q",
	)
}

func webhooksFollowTheirRetrySchedule(w *world) {
	w.fail("globex", 2)
	w.fail("initech", 5)
	w.buy(43, ann, "globex")
	w.buy(44, bob, "initech")
	w.until("Feb 18 00:00")
	w.expect(
		"Feb 10 12:00:00 globex: 43 paid fails",
		"Feb 10 12:01:00 globex: 43 paid fails",
		"Feb 10 12:11:00 globex: 43 paid",

		"Feb 10 12:00:00 initech: 44 paid fails",
		"Feb 10 12:01:00 initech: 44 paid fails",
		"Feb 10 12:11:00 initech: 44 paid fails",
		"Feb 10 13:11:00 initech: 44 paid fails",
		"Feb 10 19:11:00 initech: 44 paid fails",

		"Feb 10 12:05:00 ann: order 43 is paid",
		"Feb 10 12:05:00 bob: order 44 is paid",
		"Feb 17 12:00:00 globex: 43 received",
		"Feb 17 12:00:00 initech: 44 received",
		"Feb 17 12:05:00 ann: order 43 is received",
		"Feb 17 12:05:00 bob: order 44 is received",
	)
	assert.Contains(w.t, w.stored(), "dead webhook account:1/order:44/paid")
}

func februaryIsBilledOnItsLastDay(w *world) {
	w.until("Mar 10 12:00")
	w.expect(
		"Feb 28 10:05:00 ann: billed for 2027-02-28",
		"Feb 28 10:05:00 bob: billed for 2027-02-28",
	)
}

func aBurstHoldsUpNoOtherMerchant(w *world) {
	var events []string
	for order := 51; order <= 57; order++ {
		w.buy(order, bob, "acme")
		events = append(events, fmt.Sprintf("order %d is paid", order))
	}
	w.buy(58, bob, "globex")
	w.until("Mar 11 12:00")
	w.expect(
		"Mar 10 12:00:00 acme: 51 paid",
		"Mar 10 12:00:00.2 acme: 52 paid",
		"Mar 10 12:00:00.4 acme: 53 paid",
		"Mar 10 12:00:00.6 acme: 54 paid",
		"Mar 10 12:00:00.8 acme: 55 paid",
		"Mar 10 12:00:01 acme: 56 paid",
		"Mar 10 12:00:01.2 acme: 57 paid",
		"Mar 10 12:00:00 globex: 58 paid",
		"Mar 10 12:05:00 bob: "+strings.Join(events, ", ")+", order 58 is paid",
	)
}

// Bob has work in six queues. One of his webhooks waits for a retry beside Ann's, at the same merchant.
func aDeletionStopsAllWorkOfTheAccount(w *world) {
	w.fail("globex", 3)
	w.buy(61, bob, "globex")
	w.must(w.Place(w.ctx, shop.Order{ID: 63, Account: bob}, "acme"))
	w.until("Mar 11 12:02")
	w.buy(62, ann, "globex")
	w.until("Mar 11 12:02")

	w.must(w.DeleteAccount(w.ctx, bob))
	assert.Equal(w.t, []string{
		"receipt order:62", "webhook account:12/order:62/paid", "nightly report", "renewal account:12", "digest account:12",
	}, w.stored())
	assert.ErrorIs(w.t, w.Notify(w.ctx, bob, "come back"), shop.ErrTooLate)
	assert.ErrorIs(w.t, w.Place(w.ctx, shop.Order{ID: 64, Account: bob}, "acme"), shop.ErrTooLate)

	w.until("Mar 30 11:55")
	w.expect(
		"Mar 11 12:00:00 globex: 61 paid fails",
		"Mar 11 12:01:00 globex: 61 paid fails",
		"Mar 11 12:02:00 globex: 62 paid fails",
		"Mar 11 12:03:00 globex: 62 paid",
		"Mar 11 12:07:00 ann: order 62 is paid",
		"Mar 18 12:02:00 globex: 62 received",
		"Mar 18 12:07:00 ann: order 62 is received",
	)
}

// The shop is down for a reminder, a closing, a renewal and two nights.
func aRestartCatchesUpOnce(w *world) {
	w.must(w.SignUp(w.ctx, cat, "cat@example.com"))
	w.must(w.Place(w.ctx, shop.Order{ID: 81, Account: cat}, "acme"))
	w.stop()
	w.clock.Set(w.parse("Apr 1 08:00"))
	w.start(failAfterBilling)
	w.until("Apr 1 09:00")
	w.stop() // and this restart finds nothing to catch up on
	w.start(failAfterBilling)
	w.until("Apr 2 00:00")
	w.expect(
		"Apr 1 08:00:00 acme: 81 closed",
		"Apr 1 08:05:00 cat: order 81 is closed",
		"Apr 1 08:05:00 ann: billed for 2027-03-31",
	)
}

func eachNightHadOneReport(w *world) {
	var want []string
	for _, nights := range []struct {
		month       string
		first, last int
		at          string
		onTheirWay  int
	}{
		{"Feb", 1, 7, "02:30:00 CET", 1},
		{"Feb", 8, 10, "02:30:00 CET", 0},
		{"Feb", 11, 17, "02:30:00 CET", 2},
		{"Feb", 18, 28, "02:30:00 CET", 0},
		{"Mar", 1, 10, "02:30:00 CET", 0},
		{"Mar", 11, 11, "02:30:00 CET", 8},
		{"Mar", 12, 18, "02:30:00 CET", 1},
		{"Mar", 19, 27, "02:30:00 CET", 0},
		{"Mar", 28, 28, "03:00:00 CEST", 0}, // the clocks skip 02:30
		{"Mar", 29, 30, "02:30:00 CEST", 0},
		{"Apr", 1, 1, "08:00:00 CEST", 0}, // one late run stands for both nights of the outage
		{"Apr", 2, 30, "02:30:00 CEST", 0},
	} {
		for day := nights.first; day <= nights.last; day++ {
			want = append(want, fmt.Sprintf("%s %d %s orders on their way: %d", nights.month, day, nights.at, nights.onTheirWay))
		}
	}
	assert.Equal(w.t, want, w.reports)
}

func aPaymentBeatsRunsUnderWay(w *world) {
	g := w.newGate()
	w.start(func(s *shop.Shop) {
		hold(g, s.Reminders)
		hold(g, s.Closings)
	})
	o := shop.Order{ID: 41, Account: ann}
	w.must(w.SignUp(w.ctx, ann, "ann@example.com"))
	w.must(w.Place(w.ctx, o, "acme"))

	startNow(g, w.Reminders, "order:41")
	startNow(g, w.Closings, "order:41")
	w.must(w.Pay(w.ctx, o))
	g.open()
	w.until("Jan 31 12:00")
	w.expect("Jan 31 10:00:00 acme: 41 paid", "Jan 31 10:05:00 ann: order 41 is paid")
	assert.Equal(w.t, []string{"paid"}, w.rows(`SELECT status FROM orders`))
	assert.NoError(w.t, errors.Join(w.Reminders.LastError(), w.Closings.LastError()))
}

func aDeletionBeatsRunsUnderWay(w *world) {
	g := w.newGate()
	w.start(func(s *shop.Shop) {
		hold(g, s.Reminders)
		hold(g, s.Closings)
		hold(g, s.Receipts)
		hold(g, s.Renewals)
		hold(g, s.Digests)
	})
	w.must(w.SignUp(w.ctx, bob, "bob@example.com"))
	w.buy(41, bob, "acme")
	w.must(w.Place(w.ctx, shop.Order{ID: 42, Account: bob}, "acme"))
	w.until("Jan 31 10:01")

	startNow(g, w.Reminders, "order:42")
	startNow(g, w.Closings, "order:42")
	startNow(g, w.Receipts, "order:41")
	startNow(g, w.Renewals, "account:1")
	startNow(g, w.Digests, "account:1")
	w.must(w.DeleteAccount(w.ctx, bob))
	g.open()
	w.expect("Jan 31 10:00:00 acme: 41 paid")
	assert.Empty(w.t, w.invoices())
	assert.Equal(w.t, []string{"nightly report"}, w.stored())
}

func aDeletionWaitsForAMailUnderWay(w *world) {
	var deletion error
	w.onMail = func() {
		ctx, cancel := context.WithTimeout(w.ctx, 200*time.Millisecond)
		defer cancel()
		deletion = w.DeleteAccount(ctx, bob)
	}
	w.start(func(*shop.Shop) {})
	w.must(w.SignUp(w.ctx, bob, "bob@example.com"))
	w.must(w.Notify(w.ctx, bob, "welcome"))

	w.until("Jan 31 10:05")
	w.expect("Jan 31 10:05:00 bob: welcome")
	assert.ErrorIs(w.t, deletion, context.DeadlineExceeded)
}

func aFailedDeletionStopsNothing(w *world) {
	w.start(func(*shop.Shop) {})
	w.must(w.SignUp(w.ctx, bob, "bob@example.com"))
	w.must(w.Place(w.ctx, shop.Order{ID: 41, Account: bob}, "acme"))
	before := w.stored()

	// The webhooks get a transaction that is over, after the closing and the reminder were canceled.
	over, err := w.store.DB.BeginTx(w.ctx, nil)
	w.must(err)
	w.must(over.Rollback())
	inTx := w.Webhooks.Tx
	w.Webhooks.Tx = func(durable.SQLTx) *durable.Tx[shop.Webhook] { return inTx(over) }

	assert.ErrorIs(w.t, w.DeleteAccount(w.ctx, bob), sql.ErrTxDone)
	assert.Equal(w.t, before, w.stored())
	assert.Equal(w.t, []string{"bob@example.com"}, w.rows(`SELECT email FROM accounts`))
}

func aDeletionEndsAWebhookUnderWay(w *world) {
	g := w.newGate()
	w.start(func(s *shop.Shop) { hold(g, s.Webhooks) })
	w.must(w.SignUp(w.ctx, bob, "bob@example.com"))
	w.fail("acme", 1)
	w.buy(41, bob, "acme")

	g.await("account:1/order:41/paid")
	w.must(w.DeleteAccount(w.ctx, bob))
	g.open()
	w.until("Jan 31 23:00")
	w.expect("Jan 31 10:00:00 acme: 41 paid fails")
	assert.Equal(w.t, []string{"nightly report"}, w.stored())
}

func aSlowMerchantHasFourWorkers(w *world) {
	g := w.newGate()
	w.start(func(s *shop.Shop) { hold(g, s.Webhooks) })
	w.must(w.SignUp(w.ctx, bob, "bob@example.com"))
	for order := 1; order <= 4; order++ {
		w.buy(order, bob, "acme")
		g.await(fmt.Sprintf("account:1/order:%d/paid", order))
		w.clock.Add(time.Second) // Advance would wait for the runs at the gate
	}

	w.buy(5, bob, "acme")
	w.buy(6, bob, "globex")
	g.await("account:1/order:6/paid")
	assert.Contains(w.t, w.stored(), "webhook account:1/order:5/paid")
	g.open()
	g.await("account:1/order:5/paid")
}

func anEventDoesNotMoveARetry(w *world) {
	w.start(func(*shop.Shop) {})
	w.must(w.SignUp(w.ctx, bob, "bob@example.com"))
	w.fail("bob", 1)
	w.must(w.Notify(w.ctx, bob, "a"))
	w.until("Jan 31 10:05")
	w.expect("Jan 31 10:05:00 bob: a fails")

	w.must(w.Notify(w.ctx, bob, "b"))
	w.must(w.Digests.Advance(w.ctx, time.Second)) // the first backoff is at most this
	if assert.Len(w.t, w.sent, 1) {
		assert.Contains(w.t, w.sent[0], "bob: a, b")
	}
}

func onTheRealClock(w *world) {
	var err error
	w.Shop, err = shop.Open(w.ctx, w.store, w, nil)
	w.must(err)
	defer func() { w.must(w.Close()) }()
	w.must(w.SignUp(w.ctx, bob, "bob@example.com"))
	w.buy(41, bob, "acme")

	digest, _, err := w.Digests.Get(w.ctx, "account:1")
	w.must(err)
	assert.WithinDuration(w.t, time.Now().Add(5*time.Minute), digest.DueAt, time.Minute)
}
