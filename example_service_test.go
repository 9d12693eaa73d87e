package delayqueue_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"time"

	"github.com/benbjohnson/clock"

	"github.com/delayqueue/delayqueue"
)

// One tenant's backlog leaves a worker free for another tenant.
func ExampleOptions_concurrencyPerTopic() {
	started, finish := make(chan string, 4), make(chan struct{})
	export := func(_ context.Context, item delayqueue.Item[int]) error {
		started <- item.ID
		<-finish
		return nil
	}
	q, err := delayqueue.New(export, &delayqueue.Options[int]{Concurrency: 2, ConcurrencyPerTopic: 1})
	check(err)
	submit := func(tenant string, report int) error {
		return q.Schedule(fmt.Sprint("export:", report), report, 0, delayqueue.WithTopic(tenant))
	}

	for report := 1; report <= 3; report++ {
		check(submit("tenant-a", report))
	}
	fmt.Println(<-started)
	check(submit("tenant-b", 4))
	fmt.Println(<-started)

	close(finish)
	check(q.Shutdown(context.Background()))
	// Output:
	// export:1
	// export:4
}

// Running says which item is stuck, and since when.
func ExampleDelayQueue_Running() {
	clk, entered := clock.NewMock(), make(chan struct{})
	q, err := delayqueue.New(func(ctx context.Context, _ delayqueue.Item[int]) error {
		close(entered)
		<-ctx.Done() // a query that hangs
		return ctx.Err()
	}, &delayqueue.Options[int]{Clock: clk})
	check(err)
	check(q.Schedule("close:41", 41, 0))
	<-entered
	clk.Add(5 * time.Minute)

	for _, attempt := range q.Running() {
		fmt.Println(attempt.Item.ID, "has run for", clk.Since(attempt.StartedAt))
	}
	check(q.Close())
	// Output: close:41 has run for 5m0s
}

func ExampleDelayQueue_Paused() {
	q, err := delayqueue.New(printID, nil)
	check(err)

	q.Pause()
	fmt.Println(q.Paused())
	q.Resume()
	fmt.Println(q.Paused())
	check(q.Close())
	// Output:
	// true
	// false
}

func ExampleOptions_logger() {
	withoutTime := func(_ []string, attr slog.Attr) slog.Attr {
		if attr.Key == slog.TimeKey {
			return slog.Attr{}
		}
		return attr
	}
	logger := slog.New(slog.NewTextHandler(os.Stdout, &slog.HandlerOptions{ReplaceAttr: withoutTime}))
	q, err := delayqueue.New(func(context.Context, delayqueue.Item[int]) error {
		return errors.New("the database is down")
	}, &delayqueue.Options[int]{Logger: logger.With("queue", "orders")})
	check(err)

	check(q.Schedule("close:41", 41, 0, delayqueue.WithTopic("close")))
	check(q.WaitIdle(context.Background()))
	check(q.Close())
	// Output:
	// level=WARN msg="delayqueue: an attempt failed, and will be retried unless its item was canceled or replaced" queue=orders failures=1 id=close:41 topic=close attempt=1 error="the database is down"
}

// Code that takes a Scheduler works with a queue in memory and with a durable one.
func ExampleScheduler() {
	remind := func(ctx context.Context, timers delayqueue.Scheduler[int], orderID int) error {
		return timers.Schedule(ctx, fmt.Sprint("remind:", orderID), orderID, 25*time.Minute)
	}

	ctx := context.Background()
	q, err := delayqueue.New(printID, &delayqueue.Options[int]{Clock: clock.NewMock()})
	check(err)
	check(remind(ctx, q.Client(), 41))

	check(q.Advance(ctx, time.Hour))
	check(q.Close())
	// Output: remind:41
}

// A Client's calls take a context, and do nothing once it has ended.
func ExampleDelayQueue_Client() {
	q, err := delayqueue.New(printID, nil)
	check(err)
	client := q.Client()

	ctx, cancel := context.WithCancel(context.Background())
	fmt.Println(client.Schedule(ctx, "close:41", 41, time.Hour))
	cancel()
	fmt.Println(client.Schedule(ctx, "close:42", 42, time.Hour))

	fmt.Println(q.Len(), "pending")
	check(q.Close())
	// Output:
	// <nil>
	// context canceled
	// 1 pending
}

func ExampleIsSnooze() {
	snooze := delayqueue.Snooze(time.Minute)
	fmt.Println(delayqueue.IsSnooze(fmt.Errorf("order 41: %w", snooze)))

	// Beside Permanent a snooze does not count, for the queue or for IsSnooze.
	fmt.Println(delayqueue.IsSnooze(errors.Join(snooze, delayqueue.Permanent(errors.New("no such order")))))
	// Output:
	// true
	// false
}

func ExampleIsPermanent() {
	err := errors.New("no such order")
	fmt.Println(delayqueue.IsPermanent(err))
	fmt.Println(delayqueue.IsPermanent(fmt.Errorf("order 41: %w", delayqueue.Permanent(err))))
	// Output:
	// false
	// true
}
