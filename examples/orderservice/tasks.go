package main

import (
	"context"
	"errors"
	"log/slog"
	"time"

	"github.com/delayqueue/delayqueue"
)

const (
	topicClose  = "close"
	topicRemind = "remind"

	// insertWindow is how long a task waits for its order to be inserted. An insert
	// that takes longer is rolled back.
	insertWindow = time.Minute
	insertPoll   = 250 * time.Millisecond
)

// task is the value in the queue. It holds nothing that can go out of date.
type task struct {
	OrderID  string    `json:"order"`
	PlacedAt time.Time `json:"placed_at"`
}

// taskID includes the topic because ids are unique across topics.
func taskID(topic, orderID string) string { return topic + ":" + orderID }

// tasksFor returns what is left to do for an unpaid order.
func tasksFor(o order) []delayqueue.Item[task] {
	value := task{OrderID: o.ID, PlacedAt: o.PlacedAt}
	items := []delayqueue.Item[task]{
		{ID: taskID(topicClose, o.ID), Topic: topicClose, Value: value, DueAt: o.Deadline},
		{ID: taskID(topicRemind, o.ID), Topic: topicRemind, Value: value, DueAt: o.RemindAt},
	}
	if !o.RemindedAt.IsZero() {
		return items[:1]
	}
	return items
}

// taskHandler is the handler of both kinds of queue.
func taskHandler(db *store) delayqueue.Handler[task] {
	return delayqueue.ByTopic(map[string]delayqueue.Handler[task]{
		topicClose:  whenDue(db.markClosed, func(o order) time.Time { return o.Deadline }),
		topicRemind: whenDue(db.markReminded, func(o order) time.Time { return o.RemindAt }),
	})
}

// update is a conditional UPDATE. It returns the order and whether it changed.
type update func(ctx context.Context, id string, now time.Time) (order, bool, error)

// whenDue returns a handler that tries an update and, if the database declines,
// works out whether to come back. It may run early, late or twice.
func whenDue(try update, dueAt func(order) time.Time) delayqueue.Handler[task] {
	return func(ctx context.Context, item delayqueue.Item[task]) error {
		slog.Debug("task started", "task", item.ID, "attempt", item.Attempt)
		now := time.Now()
		o, changed, err := try(ctx, item.Value.OrderID, now)
		switch {
		case errors.Is(err, errNoOrder) && now.Sub(item.Value.PlacedAt) < insertWindow:
			return delayqueue.Snooze(insertPoll) // it is still being placed
		case errors.Is(err, errNoOrder):
			slog.Info("task dropped; its order was never placed", "task", item.ID)
		case err != nil:
			return err // the queue retries
		case changed:
			slog.Info("task done", "task", item.ID)
		case o.Status == statusUnpaid && dueAt(o).After(now):
			return delayqueue.Snooze(time.Until(dueAt(o))) // it was extended
		}
		return nil
	}
}
