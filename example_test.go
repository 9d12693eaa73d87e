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
	"github.com/delayqueue/delayqueue/repeat"
)

// check stands in for a program's error handling.
func check(err error) {
	if err != nil {
		panic(err)
	}
}

func printID(_ context.Context, item delayqueue.Item[int]) error {
	fmt.Println(item.ID)
	return nil
}

func closeIfUnpaid(_ context.Context, orderID int) error {
	fmt.Println("closing order", orderID)
	return nil
}

func Example() {
	ctx := context.Background()

	q, err := delayqueue.New(func(ctx context.Context, item delayqueue.Item[int]) error {
		return closeIfUnpaid(ctx, item.Value) // an error is logged, and retried for about seven hours
	}, nil)
	check(err)

	check(q.Schedule("close:41", 41, 30*time.Minute))
	check(q.Schedule("close:42", 42, 30*time.Minute))
	q.Cancel("close:42") // paid in time

	check(q.Shutdown(ctx))
	for _, item := range q.Pending() {
		fmt.Println(item.ID, "is due in", time.Until(item.DueAt).Round(time.Minute))
	}
	// Output: close:41 is due in 30m0s
}

// A 30-minute timeout is tested in milliseconds on a mock clock.
func ExampleDelayQueue_Advance() {
	ctx := context.Background()
	q, err := delayqueue.New(func(ctx context.Context, item delayqueue.Item[int]) error {
		return closeIfUnpaid(ctx, item.Value)
	}, &delayqueue.Options[int]{Clock: clock.NewMock()})
	check(err)
	check(q.Schedule("close:41", 41, 30*time.Minute))

	check(q.Advance(ctx, 29*time.Minute))
	fmt.Println("after 29 minutes:", q.Len(), "pending")

	check(q.Advance(ctx, time.Minute))
	fmt.Println("after 30 minutes:", q.Len(), "pending")

	check(q.Close())
	// Output:
	// after 29 minutes: 1 pending
	// closing order 41
	// after 30 minutes: 0 pending
}

// Scheduling an id again replaces its item, which makes a debounce.
func ExampleDelayQueue_Schedule() {
	ctx := context.Background()
	q, err := delayqueue.New(func(_ context.Context, item delayqueue.Item[string]) error {
		fmt.Println("saving", item.Value)
		return nil
	}, &delayqueue.Options[string]{Clock: clock.NewMock()})
	check(err)

	for _, draft := range []string{"H", "Hel", "Hello"} {
		check(q.Schedule("save:letter", draft, 2*time.Second))
		check(q.Advance(ctx, time.Second))
	}
	check(q.Advance(ctx, time.Second))
	check(q.Close())
	// Output: saving Hello
}

func ExampleDelayQueue_Reschedule() {
	mock := clock.NewMock()
	q, err := delayqueue.New(printID, &delayqueue.Options[int]{Clock: mock})
	check(err)
	check(q.Schedule("close:41", 41, 30*time.Minute))
	check(q.Schedule("close:42", 42, 45*time.Minute))

	check(q.Reschedule("close:41", time.Hour))
	for _, item := range q.Upcoming(10) {
		fmt.Println(item.ID, mock.Until(item.DueAt))
	}
	fmt.Println(q.Reschedule("close:43", time.Hour))
	check(q.Close())
	// Output:
	// close:42 45m0s
	// close:41 1h0m0s
	// delayqueue: item not found
}

// A reload from the database can run while the service already takes requests.
func ExampleDelayQueue_Restore() {
	q, err := delayqueue.New(printID, nil)
	check(err)
	unpaid := []delayqueue.Item[int]{
		{ID: "close:41", Value: 41, DueAt: time.Now().Add(-time.Minute)},
		{ID: "close:42", Value: 42, DueAt: time.Now().Add(-time.Minute)},
	}

	// Order 42 is extended after the rows were read, and the reload leaves it so.
	check(q.Schedule("close:42", 42, time.Hour))
	check(q.Restore(unpaid, delayqueue.IfAbsent()))

	check(q.WaitIdle(context.Background()))
	check(q.Close())
	// Output: close:41
}

// A graceful stop, with the unfinished items handed over to another queue.
func ExampleDelayQueue_Shutdown() {
	mock := clock.NewMock()
	old, err := delayqueue.New(printID, &delayqueue.Options[int]{Clock: mock})
	check(err)
	next, err := delayqueue.New(printID, &delayqueue.Options[int]{Clock: mock})
	check(err)
	check(old.Schedule("close:41", 41, 30*time.Minute))

	ctx, cancel := context.WithTimeout(context.Background(), 10*time.Second)
	defer cancel()
	if err := old.Shutdown(ctx); err != nil {
		fmt.Println("interrupted handlers will run again:", err)
	}
	check(next.Restore(old.Pending()))

	check(next.Advance(ctx, 30*time.Minute))
	check(next.Close())
	// Output: close:41
}

func ExampleDelayQueue_Pause() {
	q, err := delayqueue.New(printID, &delayqueue.Options[int]{Clock: clock.NewMock()})
	check(err)

	q.Pause()
	check(q.Schedule("close:41", 41, time.Minute))
	check(q.Advance(context.Background(), 5*time.Minute))
	stats := q.Stats()
	fmt.Println(stats.Pending, "pending, lag", stats.Lag)

	q.Resume()
	check(q.WaitIdle(context.Background()))
	check(q.Close())
	// Output:
	// 1 pending, lag 4m0s
	// close:41
}

func ExampleDelayQueue_LastError() {
	q, err := delayqueue.New(func(context.Context, delayqueue.Item[int]) error {
		panic("a bug")
	}, &delayqueue.Options[int]{Clock: clock.NewMock()})
	check(err)
	check(q.Schedule("close:41", 41, 0))
	check(q.WaitIdle(context.Background()))

	fmt.Println(q.LastError())
	check(q.Close())
	// Output: delayqueue: item "close:41" failed on attempt 1: delayqueue: panic: a bug
}

// One Advance runs every retry, each at its own time.
func ExampleRetryPolicy() {
	ctx := context.Background()
	mock := clock.NewMock()
	start := mock.Now()
	q, err := delayqueue.New(func(_ context.Context, item delayqueue.Item[int]) error {
		fmt.Println("attempt", item.Attempt, "at", mock.Since(start))
		return errors.New("the database is down")
	}, &delayqueue.Options[int]{
		Clock: mock,
		Retry: delayqueue.RetryPolicy{
			MaxAttempts: 4,
			Backoff:     delayqueue.ExponentialBackoff(time.Second, time.Minute),
		},
		OnDead: func(item delayqueue.Item[int], err error) { fmt.Println("gave up on", item.ID+":", err) },
	})
	check(err)
	check(q.Schedule("close:41", 41, time.Minute))

	check(q.Advance(ctx, time.Hour))
	check(q.Close())
	// Output:
	// attempt 1 at 1m0s
	// attempt 2 at 1m1s
	// attempt 3 at 1m3s
	// attempt 4 at 1m7s
	// gave up on close:41: the database is down
}

// Snooze, RetryAfter and Permanent let a handler choose what follows.
func ExampleSnooze() {
	mock := clock.NewMock()
	q, err := delayqueue.New(func(_ context.Context, item delayqueue.Item[string]) error {
		switch item.Value {
		case "payment in progress":
			return delayqueue.Snooze(time.Minute)
		case "rate limited":
			return delayqueue.RetryAfter(errors.New("too many requests"), time.Hour)
		default:
			return delayqueue.Permanent(errors.New("no such order"))
		}
	}, &delayqueue.Options[string]{
		Clock:  mock,
		OnDead: func(item delayqueue.Item[string], _ error) { fmt.Println(item.Value + ": dead") },
	})
	check(err)
	for _, state := range []string{"payment in progress", "rate limited", "unknown"} {
		check(q.Schedule(state, state, 0))
	}
	check(q.WaitIdle(context.Background()))

	for _, item := range q.Pending() {
		fmt.Println(item.Value+": attempt", item.Attempt, "in", mock.Until(item.DueAt))
	}
	check(q.Close())
	// Output:
	// unknown: dead
	// payment in progress: attempt 1 in 1m0s
	// rate limited: attempt 2 in 1h0m0s
}

func ExampleWithTimeout() {
	mock, entered := clock.NewMock(), make(chan struct{})
	q, err := delayqueue.New(func(ctx context.Context, _ delayqueue.Item[int]) error {
		close(entered)
		<-ctx.Done() // a query that hangs
		return ctx.Err()
	}, &delayqueue.Options[int]{
		Clock:   mock,
		OnError: func(item delayqueue.Item[int], err error) { fmt.Println(item.ID+":", err) },
	})
	check(err)

	check(q.Schedule("close:41", 41, 0, delayqueue.WithTimeout(5*time.Second)))
	<-entered
	mock.Add(5 * time.Second)
	check(q.WaitIdle(context.Background()))

	check(q.Close())
	// Output: close:41: context deadline exceeded
}

func ExampleWithPriority() {
	q, err := delayqueue.New(printID, &delayqueue.Options[int]{Concurrency: 1})
	check(err)

	q.Pause() // so that all three wait together
	check(q.Schedule("report", 1, 0, delayqueue.WithPriority(delayqueue.PriorityLow)))
	check(q.Schedule("reminder", 2, 0))
	check(q.Schedule("refund", 3, 0, delayqueue.WithPriority(delayqueue.PriorityHigh)))
	q.Resume()

	check(q.WaitIdle(context.Background()))
	check(q.Close())
	// Output:
	// refund
	// reminder
	// report
}

func ExampleByTopic() {
	q, err := delayqueue.New(delayqueue.ByTopic(map[string]delayqueue.Handler[int]{
		"remind": func(_ context.Context, item delayqueue.Item[int]) error {
			fmt.Println("reminding the buyer of order", item.Value)
			return nil
		},
		"close": func(ctx context.Context, item delayqueue.Item[int]) error {
			return closeIfUnpaid(ctx, item.Value)
		},
	}), &delayqueue.Options[int]{Clock: clock.NewMock()})
	check(err)

	check(q.Schedule("remind:41", 41, 25*time.Minute, delayqueue.WithTopic("remind")))
	check(q.Schedule("close:41", 41, 30*time.Minute, delayqueue.WithTopic("close")))
	check(q.Advance(context.Background(), 30*time.Minute))
	check(q.Close())
	// Output:
	// reminding the buyer of order 41
	// closing order 41
}

func ExamplePullQueue() {
	q, err := delayqueue.NewPull[string](nil)
	check(err)
	check(q.Schedule("soon", "a reminder", time.Millisecond))
	check(q.Schedule("later", "a report", time.Hour))

	item, err := q.Take(context.Background())
	check(err)
	fmt.Println("took", item.Value)

	_, ok := q.Poll()
	fmt.Println("more are due:", ok)
	check(q.Close())
	// Output:
	// took a reminder
	// more are due: false
}

// Update changes a pending item with no race between the read and the write.
func ExampleDelayQueue_Update() {
	mock := clock.NewMock()
	q, err := delayqueue.New(printID, &delayqueue.Options[int]{Clock: mock})
	check(err)
	check(q.Schedule("close:41", 41, 30*time.Minute))

	extend := func(item delayqueue.Item[int], found, _ bool) (delayqueue.Item[int], bool) {
		item.DueAt = item.DueAt.Add(15 * time.Minute)
		return item, found
	}
	check(q.Update("close:41", extend))
	check(q.Update("close:42", extend)) // not pending, so nothing is stored

	for _, item := range q.Pending() {
		fmt.Println(item.ID, mock.Until(item.DueAt))
	}
	check(q.Close())
	// Output: close:41 45m0s
}

// All of one tenant's items are canceled in one step.
func ExampleDelayQueue_CancelFunc() {
	q, err := delayqueue.New(printID, nil)
	check(err)
	check(q.Schedule("export:1", 1, time.Hour, delayqueue.WithTopic("tenant-a")))
	check(q.Schedule("export:2", 2, time.Hour, delayqueue.WithTopic("tenant-b")))
	check(q.Schedule("export:3", 3, time.Hour, delayqueue.WithTopic("tenant-a")))

	canceled := q.CancelFunc(func(item delayqueue.Item[int]) bool { return item.Topic == "tenant-a" })

	fmt.Println(canceled, "canceled,", q.Len(), "left")
	check(q.Close())
	// Output: 2 canceled, 1 left
}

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

// A tenant may send two mails at once, and then one a minute. Other tenants do not wait for it.
func ExampleOptions_ratePerTopic() {
	clk := clock.NewMock()
	start := clk.Now()
	q, err := delayqueue.New(func(_ context.Context, item delayqueue.Item[int]) error {
		fmt.Println(clk.Since(start), item.Topic, item.ID)
		return nil
	}, &delayqueue.Options[int]{Clock: clk, Concurrency: 1, RatePerTopic: delayqueue.Rate{Every: time.Minute, Burst: 2}})
	check(err)

	for mail := 1; mail <= 4; mail++ {
		check(q.Schedule(fmt.Sprint("mail:", mail), mail, 0, delayqueue.WithTopic("tenant-a")))
	}
	check(q.Schedule("mail:5", 5, 0, delayqueue.WithTopic("tenant-b")))
	check(q.Advance(context.Background(), time.Hour))
	check(q.Close())
	// Output:
	// 0s tenant-a mail:1
	// 0s tenant-a mail:2
	// 0s tenant-b mail:5
	// 1m0s tenant-a mail:3
	// 2m0s tenant-a mail:4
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

// A job runs every hour until it is canceled.
func ExampleDelayQueue_Repeat() {
	ctx, clk := context.Background(), clock.NewMock()
	q, err := delayqueue.New(func(_ context.Context, item delayqueue.Item[string]) error {
		fmt.Println(item.Value, "at", item.PlannedAt.UTC().Format(time.Kitchen))
		return nil
	}, &delayqueue.Options[string]{Clock: clk})
	check(err)

	check(q.Repeat("cleanup", "cleaning up", repeat.Every(time.Hour)))
	check(q.Advance(ctx, 2*time.Hour))
	q.Cancel("cleanup")
	check(q.Advance(ctx, 2*time.Hour))
	check(q.Close())
	// Output:
	// cleaning up at 1:00AM
	// cleaning up at 2:00AM
}
