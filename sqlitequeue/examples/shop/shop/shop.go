// Package shop is a small shop that keeps all its timed work in seven queues, in the
// database that has its tables. It runs unchanged on SQLite and on PostgreSQL.
//
// A queue is one kind of work, an id is one timer, and a topic is whom the work is for.
package shop

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"time"
	_ "time/tzdata" // for machines without zone files

	"github.com/benbjohnson/clock"

	"github.com/delayqueue/delayqueue"
	"github.com/delayqueue/delayqueue/durable"
	"github.com/delayqueue/delayqueue/repeat"
)

// The invoices have no unique key, as Complete alone keeps a month from being billed twice.
const tables = `
CREATE TABLE IF NOT EXISTS accounts (id BIGINT PRIMARY KEY, email TEXT NOT NULL);
CREATE TABLE IF NOT EXISTS orders   (id BIGINT PRIMARY KEY, account BIGINT NOT NULL, merchant TEXT NOT NULL, status TEXT NOT NULL);
CREATE TABLE IF NOT EXISTS invoices (account BIGINT NOT NULL, day TEXT NOT NULL)`

const (
	remindAfter  = 20 * time.Minute
	closeAfter   = 30 * time.Minute
	receiveAfter = 7 * 24 * time.Hour
)

// ErrTooLate says that the account is gone, or that the order has moved on.
var ErrTooLate = errors.New("shop: there is no such account, or no such open order")

// Outside is how the shop reaches people. After a crash, either call may be repeated.
type Outside interface {
	// Mail runs while the account is locked, and on SQLite the whole database. So it
	// should only hand the text to a relay nearby, and return when ctx ends.
	Mail(ctx context.Context, to, text string) error
	Post(ctx context.Context, hook Webhook) error
}

// Order names an order and its buyer.
type Order struct{ ID, Account int }

// Webhook tells a merchant of an order's new status.
type Webhook struct {
	Merchant string
	Order    int
	Status   string
}

// Digest is the news that an account has not been mailed yet.
type Digest struct {
	Account int
	Since   time.Time
	Events  []string
}

// Shop is one replica of the service.
type Shop struct {
	Closings, Reminders, Receipts *Queue[Order]
	Webhooks                      *Queue[Webhook]
	Nightly                       *Queue[string]
	Renewals                      *Queue[int]
	Digests                       *Queue[Digest]

	queues  []anyQueue
	db      *sql.DB
	outside Outside
	clock   clock.Clock
	berlin  *time.Location
}

// Open is called at each start of each replica. Outside tests and demos, clk is nil.
func Open(ctx context.Context, store Store, outside Outside, clk clock.Clock) (*Shop, error) {
	berlin, err := time.LoadLocation("Europe/Berlin")
	if err != nil {
		return nil, err
	}
	nightly, err := repeat.Cron("30 2 * * *", berlin)
	if err != nil {
		return nil, err
	}
	if _, err := store.DB.ExecContext(ctx, tables); err != nil {
		return nil, err
	}

	s := &Shop{db: store.DB, outside: outside, clock: clk, berlin: berlin}
	err = errors.Join(
		open(ctx, s, &s.Closings, store.Orders, "closings", s.closeOrder, durable.Options[Order]{}),
		open(ctx, s, &s.Reminders, store.Orders, "reminders", s.remind, durable.Options[Order]{
			MaxLateness: closeAfter - remindAfter, // after an outage, nobody is asked to pay an order that is closing
		}),
		open(ctx, s, &s.Receipts, store.Orders, "receipts", s.confirmReceipt, durable.Options[Order]{}),
		open(ctx, s, &s.Webhooks, store.Webhooks, "webhooks", s.post, durable.Options[Webhook]{
			RatePerTopic:        delayqueue.Rate{Every: time.Second / 5},
			ConcurrencyPerTopic: 4,
			Timeout:             10 * time.Second,
			Retry: delayqueue.RetryPolicy{
				MaxAttempts: 5,
				Backoff:     delayqueue.StepBackoff(time.Minute, 10*time.Minute, time.Hour, 6*time.Hour),
			},
		}),
		open(ctx, s, &s.Nightly, store.Addresses, "nightly", s.report, durable.Options[string]{}),
		open(ctx, s, &s.Renewals, store.Accounts, "renewals", s.renew, durable.Options[int]{}),
		open(ctx, s, &s.Digests, store.Digests, "digests", s.sendDigest, durable.Options[Digest]{}),
	)
	if err == nil {
		// With an equal rule the series keeps its place, so a restart neither skips a night nor adds one.
		err = s.Nightly.Repeat(ctx, "report", "office@shop.example", nightly)
	}
	if err != nil {
		return nil, errors.Join(err, s.Close())
	}
	return s, nil
}

func accountKey(account int) string { return fmt.Sprint("account:", account) }
func orderKey(order int) string     { return fmt.Sprint("order:", order) }

// webhookPrefix ends in a slash, or that of account 1 would match account 12.
func webhookPrefix(account int) string { return accountKey(account) + "/" }

func forAccount(account int) delayqueue.ItemOption { return delayqueue.WithTopic(accountKey(account)) }

// SignUp creates an account, which is billed on this day of each later month.
// A number must not be used again after its account is deleted.
func (s *Shop) SignUp(ctx context.Context, account int, email string) error {
	monthly, err := repeat.Monthly(s.now(), s.berlin)
	if err != nil {
		return err
	}
	return s.inTx(ctx, func(tx *sql.Tx) error {
		if _, err := tx.ExecContext(ctx, `INSERT INTO accounts VALUES ($1, $2)`, account, email); err != nil {
			return err
		}
		return s.Renewals.Tx(tx).Repeat(ctx, accountKey(account), account, monthly, forAccount(account))
	})
}

// Place creates an order, which closes unless it is paid.
func (s *Shop) Place(ctx context.Context, o Order, merchant string) error {
	return s.withAccount(ctx, o.Account, func(tx *sql.Tx, _ string) error {
		if _, err := tx.ExecContext(ctx, `INSERT INTO orders VALUES ($1, $2, $3, 'unpaid')`, o.ID, o.Account, merchant); err != nil {
			return err
		}
		if err := s.Reminders.Tx(tx).Schedule(ctx, orderKey(o.ID), o, remindAfter, forAccount(o.Account)); err != nil {
			return err
		}
		return s.Closings.Tx(tx).Schedule(ctx, orderKey(o.ID), o, closeAfter, forAccount(o.Account))
	})
}

// Pay gives ErrTooLate if the order has been closed or paid.
func (s *Shop) Pay(ctx context.Context, o Order) error {
	return s.withAccount(ctx, o.Account, func(tx *sql.Tx, _ string) error {
		if err := s.move(ctx, tx, o, "unpaid", "paid"); err != nil {
			return err
		}
		for _, q := range []*Queue[Order]{s.Reminders, s.Closings} {
			if _, err := q.Tx(tx).Cancel(ctx, orderKey(o.ID)); err != nil {
				return err
			}
		}
		return s.Receipts.Tx(tx).Schedule(ctx, orderKey(o.ID), o, receiveAfter, forAccount(o.Account))
	})
}

// Notify adds an event to the account's next digest.
func (s *Shop) Notify(ctx context.Context, account int, event string) error {
	return s.withAccount(ctx, account, func(tx *sql.Tx, _ string) error { return s.addToDigest(ctx, tx, account, event) })
}

// DeleteAccount removes an account with its orders, and stops all its work. Its invoices
// stay. A webhook that is under way may still arrive, but is not retried. After an error,
// call it again.
func (s *Shop) DeleteAccount(ctx context.Context, account int) error {
	work := delayqueue.Filter{Topic: accountKey(account)}
	webhooks := delayqueue.Filter{IDPrefix: webhookPrefix(account)}
	err := s.inTx(ctx, func(tx *sql.Tx) error {
		if _, err := tx.ExecContext(ctx, `DELETE FROM accounts WHERE id = $1`, account); err != nil {
			return err
		}
		if _, err := tx.ExecContext(ctx, `DELETE FROM orders WHERE account = $1`, account); err != nil {
			return err
		}
		for _, q := range s.queues {
			if _, err := q.in(tx).CancelWhere(ctx, work); err != nil {
				return err
			}
		}
		_, err := s.Webhooks.Tx(tx).CancelWhere(ctx, webhooks)
		return err
	})
	if err != nil {
		return err
	}

	// Dead letters never run by themselves, but they hold the account's data.
	for _, q := range s.queues {
		if _, err := q.DeleteDeadWhere(ctx, work); err != nil {
			return err
		}
	}
	_, err = s.Webhooks.DeleteDeadWhere(ctx, webhooks)
	return err
}

// move changes an order's status, and tells the merchant and the buyer. If a payment
// races the closing, the first to get here wins and the other gets ErrTooLate.
func (s *Shop) move(ctx context.Context, tx *sql.Tx, o Order, from, to string) error {
	hook := Webhook{Order: o.ID, Status: to}
	row := tx.QueryRowContext(ctx, `UPDATE orders SET status = $1 WHERE id = $2 AND account = $3 AND status = $4 RETURNING merchant`, to, o.ID, o.Account, from)
	if err := scan(row, &hook.Merchant); err != nil {
		return err
	}
	id := webhookPrefix(o.Account) + orderKey(o.ID) + "/" + to
	if err := s.Webhooks.Tx(tx).Schedule(ctx, id, hook, 0, delayqueue.WithTopic("merchant:"+hook.Merchant)); err != nil {
		return err
	}
	return s.addToDigest(ctx, tx, o.Account, fmt.Sprintf("order %d is %s", o.ID, to))
}

// addToDigest makes the digest due five minutes from now, but at most an hour after its first event.
func (s *Shop) addToDigest(ctx context.Context, tx *sql.Tx, account int, event string) error {
	now := s.now()
	return s.Digests.Tx(tx).Update(ctx, accountKey(account), func(item delayqueue.Item[Digest], found, _ bool) (delayqueue.Item[Digest], bool) {
		if !found {
			item.Topic, item.Value = accountKey(account), Digest{Account: account, Since: now}
		}
		item.Value.Events = append(item.Value.Events, event)
		if item.Attempt <= 1 { // a digest that waits for a retry keeps its backoff
			item.DueAt = now.Add(min(5*time.Minute, time.Hour-now.Sub(item.Value.Since)))
		}
		return item, true
	})
}

// withAccount runs work in a transaction that first locks the account's row, or gives ErrTooLate.
// So the work is over before DeleteAccount goes ahead, or it does not begin. And as every
// transaction takes this lock before any other, none can deadlock on PostgreSQL.
func (s *Shop) withAccount(ctx context.Context, account int, work func(tx *sql.Tx, email string) error) error {
	return s.inTx(ctx, func(tx *sql.Tx) error {
		var email string // SQLite has no SELECT FOR UPDATE
		if err := scan(tx.QueryRowContext(ctx, `UPDATE accounts SET email = email WHERE id = $1 RETURNING email`, account), &email); err != nil {
			return err
		}
		return work(tx, email)
	})
}

func (s *Shop) inTx(ctx context.Context, work func(*sql.Tx) error) error {
	tx, err := s.db.BeginTx(ctx, nil)
	if err != nil {
		return err
	}
	defer tx.Rollback() //nolint:errcheck // it does nothing after the commit
	if err := work(tx); err != nil {
		return err
	}
	return tx.Commit()
}

// scan gives ErrTooLate if there is no row.
func scan(row *sql.Row, into any) error {
	err := row.Scan(into)
	if errors.Is(err, sql.ErrNoRows) {
		return ErrTooLate
	}
	return err
}

func (s *Shop) now() time.Time {
	if s.clock == nil {
		return time.Now()
	}
	return s.clock.Now()
}
