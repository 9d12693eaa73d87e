package main

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"log"
	"log/slog"
	"math/rand/v2"
	"time"

	"github.com/delayqueue/delayqueue"
	"github.com/delayqueue/delayqueue/durable"
	"github.com/delayqueue/delayqueue/sqlitequeue"
	"github.com/delayqueue/delayqueue/sqlitequeue/examples/shop/shop"
)

// This file makes up the shop's past, its customers and its merchants.

const (
	accounts     = 40
	deadWebhooks = 500
	firstOrder   = 1001
)

// stageOutage has the last attempts of some webhooks fail. It opens their queue without the
// shop's limits, under which that would take over a minute.
func stageOutage(ctx context.Context, db *sql.DB) error {
	q, err := sqlitequeue.Open(ctx, db, "webhooks", &durable.Options[shop.Webhook]{
		Retry: delayqueue.RetryPolicy{MaxAttempts: 5}, Logger: slog.New(slog.DiscardHandler),
	})
	if err != nil {
		return err
	}
	items := make([]delayqueue.Item[shop.Webhook], deadWebhooks)
	for i := range items {
		hook := shop.Webhook{Merchant: []string{"acme", "acme", "acme", "globex"}[i%4], Order: firstOrder + i, Status: "paid"}
		items[i] = delayqueue.Item[shop.Webhook]{
			ID: fmt.Sprintf("account:%d/order:%d/paid", i%accounts, hook.Order), Topic: "merchant:" + hook.Merchant, Value: hook, DueAt: time.Now(), Attempt: 5,
		}
	}
	stopped := make(chan error)
	go func() {
		stopped <- q.Run(ctx, func(_ context.Context, item delayqueue.Item[shop.Webhook]) error {
			if item.Value.Merchant == "globex" {
				return errors.New("globex: the certificate has expired")
			}
			return fmt.Errorf("acme answered 503 Service Unavailable for order %d", item.Value.Order)
		})
	}()
	return errors.Join(q.Restore(ctx, items), q.WaitIdle(ctx), q.Close(), <-stopped)
}

// trade signs up the customers, who then place orders and pay two in three.
func trade(ctx context.Context, s *shop.Shop) {
	var err error
	for account := 0; account < accounts && err == nil; account++ {
		err = s.SignUp(ctx, account, fmt.Sprintf("customer%d@example.com", account))
	}
	for id := firstOrder + deadWebhooks; err == nil; id++ {
		order := shop.Order{ID: id, Account: rand.IntN(accounts)}
		if err = s.Place(ctx, order, []string{"acme", "globex", "initech"}[rand.IntN(3)]); err == nil && id%3 > 0 {
			err = s.Pay(ctx, order)
		}
		time.Sleep(rand.N(400 * time.Millisecond))
	}
	if ctx.Err() == nil {
		log.Print(err)
	}
}

// outside takes its time, and sends nothing.
type outside struct{}

func (outside) Mail(context.Context, string, string) error { return nil }

func (outside) Post(ctx context.Context, _ shop.Webhook) error {
	select {
	case <-time.After(rand.N(900 * time.Millisecond)):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
