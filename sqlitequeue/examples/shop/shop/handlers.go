package shop

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/delayqueue/delayqueue"
)

// handle is withAccount for a handler. Canceling does not stop a run that has begun, so a
// handler may find its account deleted or its order paid. It then has nothing left to do.
func (s *Shop) handle(ctx context.Context, account int, work func(tx *sql.Tx, email string) error) error {
	if err := s.withAccount(ctx, account, work); !errors.Is(err, ErrTooLate) {
		return err
	}
	return nil
}

func (s *Shop) closeOrder(ctx context.Context, item delayqueue.Item[Order]) error {
	return s.handle(ctx, item.Value.Account, func(tx *sql.Tx, _ string) error {
		return s.move(ctx, tx, item.Value, "unpaid", "closed")
	})
}

func (s *Shop) remind(ctx context.Context, item delayqueue.Item[Order]) error {
	return s.handle(ctx, item.Value.Account, func(tx *sql.Tx, email string) error {
		var merchant string
		if err := scan(tx.QueryRowContext(ctx, `SELECT merchant FROM orders WHERE id = $1 AND status = 'unpaid'`, item.Value.ID), &merchant); err != nil {
			return err
		}
		return s.mail(ctx, email, fmt.Sprintf("please pay order %d at %s", item.Value.ID, merchant))
	})
}

func (s *Shop) confirmReceipt(ctx context.Context, item delayqueue.Item[Order]) error {
	return s.handle(ctx, item.Value.Account, func(tx *sql.Tx, _ string) error {
		return s.move(ctx, tx, item.Value, "paid", "received")
	})
}

// post holds no transaction, since a merchant's server may be slow.
func (s *Shop) post(ctx context.Context, item delayqueue.Item[Webhook]) error {
	return s.outside.Post(ctx, item.Value)
}

func (s *Shop) report(ctx context.Context, item delayqueue.Item[string]) error {
	var paid int
	if err := s.db.QueryRowContext(ctx, `SELECT count(*) FROM orders WHERE status = 'paid'`).Scan(&paid); err != nil {
		return err
	}
	return s.mail(ctx, item.Value, fmt.Sprint("orders on their way: ", paid))
}

// renew bills exactly once, because Complete commits the run's success with the invoice.
func (s *Shop) renew(ctx context.Context, item delayqueue.Item[int]) error {
	account, day := item.Value, item.PlannedAt.In(s.berlin).Format(time.DateOnly)
	return s.handle(ctx, account, func(tx *sql.Tx, _ string) error {
		if _, err := tx.ExecContext(ctx, `INSERT INTO invoices VALUES ($1, $2)`, account, day); err != nil {
			return err
		}
		if err := s.addToDigest(ctx, tx, account, "billed for "+day); err != nil {
			return err
		}
		return s.Renewals.Tx(tx).Complete(ctx)
	})
}

// If sendDigest fails after a new event has begun the next digest, its own events become a dead letter.
func (s *Shop) sendDigest(ctx context.Context, item delayqueue.Item[Digest]) error {
	return s.handle(ctx, item.Value.Account, func(_ *sql.Tx, email string) error {
		return s.mail(ctx, email, strings.Join(item.Value.Events, ", "))
	})
}

// mail has a short timeout, since its caller may hold a lock.
func (s *Shop) mail(ctx context.Context, to, text string) error {
	ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
	defer cancel()
	return s.outside.Mail(ctx, to, text)
}
