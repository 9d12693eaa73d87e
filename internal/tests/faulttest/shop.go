//go:build unix

package faulttest

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/delayqueue/delayqueue"
	"github.com/delayqueue/delayqueue/durable"
	"github.com/delayqueue/delayqueue/internal/tests/contract"
	"github.com/delayqueue/delayqueue/internal/tests/faulttest/child"
)

// Shop is the [child.Shop] of every SQL store. An order is a row of the table
// placed. It ends with a row in expired or in paid, which have no key, so an
// effect that happens twice shows.
type Shop struct{ contract.SQLQueue }

var _ child.Shop = Shop{}

var errRollBack = errors.New("the test ordered a rollback")

// insert needs no placeholder, which the databases write differently. The harness makes every id.
func insert(table, id string) string { return fmt.Sprintf("INSERT INTO %s VALUES ('%s')", table, id) }

// Place implements [child.Shop].
func (s Shop) Place(ctx context.Context, w child.Write, reached func(child.Point)) error {
	err := s.transact(ctx, reached, func(tx contract.Transaction) error {
		if err := tx.Exec(ctx, insert("placed", w.ID)); err != nil {
			return err
		}
		if err := tx.Schedule(ctx, w.ID, w.Value, w.Delay, delayqueue.WithPriority(w.Priority)); err != nil || !w.RollBack {
			return err
		}
		return errRollBack
	})
	if errors.Is(err, errRollBack) {
		return nil
	}
	return err
}

// Pay implements [child.Shop].
func (s Shop) Pay(ctx context.Context, id string) (canceled bool, err error) {
	err = s.Transact(ctx, func(tx contract.Transaction) error {
		// A Place that has failed for its caller may still be committing. This waits for it.
		err := execAll(ctx, tx, "SAVEPOINT wait", insert("placed", id)+" ON CONFLICT DO NOTHING", "ROLLBACK TO wait")
		if err != nil {
			return err
		}
		if canceled, err = tx.Cancel(ctx, id); !canceled {
			return err
		}
		return tx.Exec(ctx, insert("paid", id))
	})
	return canceled, err
}

// Expire implements [child.Shop].
func (s Shop) Expire(ctx context.Context, id string, reached func(child.Point)) error {
	for ; ; time.Sleep(pace) {
		err := s.transact(ctx, reached, func(tx contract.Transaction) error {
			if err := tx.Exec(ctx, insert("expired", id)); err != nil {
				return err
			}
			return tx.Complete(ctx)
		})
		if err == nil || errors.Is(err, durable.ErrLeaseLost) || ctx.Err() != nil {
			return err
		}
	}
}

func (s Shop) transact(ctx context.Context, reached func(child.Point), work func(contract.Transaction) error) error {
	err := s.Transact(ctx, func(tx contract.Transaction) error {
		err := work(tx)
		if err == nil {
			reached(child.BeforeCommit)
		}
		return err
	})
	if err == nil {
		reached(child.AfterCommit)
	}
	return err
}

func execAll(ctx context.Context, tx contract.Transaction, statements ...string) error {
	for _, statement := range statements {
		if err := tx.Exec(ctx, statement); err != nil {
			return err
		}
	}
	return nil
}

func (s Shop) createTables(ctx context.Context) error {
	return s.Transact(ctx, func(tx contract.Transaction) error {
		return execAll(ctx, tx, "CREATE TABLE placed (id text PRIMARY KEY)", "CREATE TABLE expired (id text)", "CREATE TABLE paid (id text)")
	})
}

// books has the number of rows for each id in each of a shop's tables.
type books struct{ placed, expired, paid map[string]int }

func (s Shop) readBooks(ctx context.Context) (books, error) {
	b := books{placed: map[string]int{}, expired: map[string]int{}, paid: map[string]int{}}
	return b, s.Transact(ctx, func(tx contract.Transaction) error {
		for table, rows := range map[string]map[string]int{"placed": b.placed, "expired": b.expired, "paid": b.paid} {
			var ids string
			if err := tx.Scan(ctx, "SELECT coalesce(string_agg(id, ' '), '') FROM "+table, &ids); err != nil {
				return err
			}
			for id := range strings.FieldsSeq(ids) {
				rows[id]++
			}
		}
		return nil
	})
}
