// Ordertimeout places a few orders and closes those that are not paid in time.
// A second stands in for the 30 minutes that a shop would allow.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"os"
	"time"

	"github.com/delayqueue/delayqueue"
)

const timeToPay = time.Second

func main() {
	if err := run(context.Background(), os.Stdout); err != nil {
		log.Fatal(err)
	}
}

// closeID has a prefix so that other timers for the same order, such as a
// reminder, can share the queue without replacing this one.
func closeID(order int) string { return fmt.Sprint("close:", order) }

func run(ctx context.Context, out io.Writer) error {
	start, timeline := time.Now(), log.New(out, "", 0)
	say := func(order int, format string, args ...any) {
		timeline.Printf("%5.2fs  order %d  %s", time.Since(start).Seconds(), order, fmt.Sprintf(format, args...))
	}
	db := newDatabase()

	// A payment can arrive after the handler has started, when it is too late
	// to cancel. So the database decides, and the handler closes an order only
	// if it is still unpaid.
	closeOrder := func(_ context.Context, item delayqueue.Item[int]) error {
		lateness := time.Since(item.DueAt).Round(time.Microsecond)
		closed, err := db.settle(item.Value, statusClosed)
		if closed {
			say(item.Value, "closed on attempt %d, %v after it was due", item.Attempt, lateness)
		}
		return err
	}
	q, err := delayqueue.New(closeOrder, &delayqueue.Options[int]{
		// The default backoff starts at a second, which would make this demo slow.
		Retry: delayqueue.RetryPolicy{Backoff: delayqueue.ExponentialBackoff(300*time.Millisecond, time.Minute)},
		OnError: func(item delayqueue.Item[int], err error) {
			say(item.Value, "attempt %d failed: %v", item.Attempt, err)
		},
	})
	if err != nil {
		return err
	}

	for order := 1; order <= 4; order++ {
		db.place(order)
		if err := q.Schedule(closeID(order), order, timeToPay); err != nil {
			return err
		}
		say(order, "placed, %v to pay", timeToPay)
		time.Sleep(100 * time.Millisecond)
	}

	paid, err := db.settle(2, statusPaid)
	if err != nil {
		return err
	}
	if paid {
		q.Cancel(closeID(2))
		say(2, "paid in time")
	}

	if err := q.Reschedule(closeID(3), 2*timeToPay); err != nil {
		return err
	}
	say(3, "extended, %v to pay from now", 2*timeToPay)

	db.failOnce(4, errors.New("the database is busy"))

	db.waitUntilAllSettled()
	if err := q.Shutdown(ctx); err != nil {
		return err
	}
	stats := q.Stats()
	timeline.Printf("\n%d scheduled: %d succeeded, %d canceled, %d retried", stats.Scheduled, stats.Succeeded, stats.Canceled, stats.Retried)
	return nil
}
