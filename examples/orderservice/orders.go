package main

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/delayqueue/delayqueue"
)

const (
	statusUnpaid = "unpaid"
	statusPaid   = "paid"

	reloadPage = 1000
)

var errConflict = errors.New("conflict")

type order struct {
	ID         string    `json:"id"`
	Status     string    `json:"status"` // unpaid, then paid or closed for good
	PlacedAt   time.Time `json:"placed_at"`
	Deadline   time.Time `json:"deadline"`
	RemindAt   time.Time `json:"remind_at"`
	RemindedAt time.Time `json:"reminded_at,omitzero"`
	SettledAt  time.Time `json:"settled_at,omitzero"` // when it was paid or closed
}

// service writes to a database and a queue that share no transaction. Wherever
// it is interrupted it keeps one rule: an unpaid order has a task that is due
// no later than its deadline. Early and spare tasks are harmless, because every
// change is one conditional UPDATE of an unpaid order. When a payment meets the
// deadline, one of them comes first, and the other matches no row.
type service struct {
	db    *store
	queue queue
}

// place schedules before it inserts. A crash in between leaves tasks without an
// order, which expire; the other way round it would leave an order open forever.
func (s *service) place(ctx context.Context, payWithin, remindBefore time.Duration) (order, error) {
	now := time.Now().UTC()
	o := order{ID: rand.Text(), Status: statusUnpaid, PlacedAt: now, Deadline: now.Add(payWithin)}
	o.RemindAt = o.Deadline.Add(-remindBefore)
	if err := s.schedule(ctx, o); err != nil {
		return order{}, err
	}
	// The tasks stay on an error, since a commit that reports one may have happened.
	return o, s.db.insert(ctx, o)
}

// pay commits before it cancels, so a failed payment leaves the tasks in place.
// Paying a paid order succeeds, which lets a client repeat a lost request.
func (s *service) pay(ctx context.Context, id string) (order, error) {
	o, _, err := s.db.markPaid(ctx, id, time.Now())
	if err != nil {
		return order{}, err
	}
	if o.Status != statusPaid {
		return order{}, notOpen(o)
	}
	for _, topic := range []string{topicClose, topicRemind} {
		if _, err := s.queue.Cancel(ctx, taskID(topic, id)); err != nil {
			slog.Warn("task not canceled", "order", id, "error", err) // it will find the order paid
		}
	}
	return o, nil
}

// extend only ever moves a deadline later. So if its queue write is lost, or is
// overwritten by that of an older extension, the task is early and snoozes.
func (s *service) extend(ctx context.Context, id string, payWithin time.Duration) (order, error) {
	now := time.Now()
	o, moved, err := s.db.postpone(ctx, id, now, now.Add(payWithin))
	switch {
	case err != nil:
		return order{}, err
	case !moved && (o.Status != statusUnpaid || !o.Deadline.After(now)):
		return order{}, notOpen(o)
	case !moved:
		return order{}, fmt.Errorf("%w: the deadline is already later than that", errConflict)
	}
	// Not Reschedule, which misses a task that is running or not yet reloaded.
	if err := s.schedule(ctx, o); err != nil {
		slog.Warn("task not moved", "order", id, "error", err)
	}
	return o, nil
}

func notOpen(o order) error {
	if o.Status == statusUnpaid {
		return fmt.Errorf("%w: the deadline has passed", errConflict)
	}
	return fmt.Errorf("%w: the order is %s", errConflict, o.Status)
}

func (s *service) schedule(ctx context.Context, o order) error {
	for _, item := range tasksFor(o) {
		err := s.queue.ScheduleAt(ctx, item.ID, item.Value, item.DueAt, delayqueue.WithTopic(item.Topic))
		if err != nil {
			return err
		}
	}
	return nil
}

// reload schedules every unpaid order, the most urgent first, while requests
// are being served. It keeps trying until it is done or ctx ends.
func (s *service) reload(ctx context.Context) {
	var last order
	for total := 0; ctx.Err() == nil; {
		page, err := s.restorePage(ctx, last)
		if err != nil {
			slog.Warn("reload interrupted", "error", err)
			select {
			case <-time.After(time.Second):
			case <-ctx.Done():
			}
			continue
		}
		total += len(page)
		if len(page) < reloadPage {
			slog.Info("reloaded", "orders", total)
			return
		}
		last = page[len(page)-1]
	}
}

func (s *service) restorePage(ctx context.Context, last order) ([]order, error) {
	page, err := s.db.unpaidAfter(ctx, last, reloadPage)
	if err != nil {
		return nil, err
	}
	var items []delayqueue.Item[task]
	for _, o := range page {
		items = append(items, tasksFor(o)...)
	}
	// IfAbsent keeps what an extension has scheduled since the page was read.
	return page, s.queue.Restore(ctx, items, delayqueue.IfAbsent())
}
