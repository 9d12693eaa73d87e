package recipes_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strconv"
	"sync"
	"time"

	"github.com/benbjohnson/clock"

	"github.com/delayqueue/delayqueue"
)

// check stands in for a program's error handling.
func check(err error) {
	if err != nil {
		panic(err)
	}
}

type digest struct {
	Since  time.Time
	Events []string
}

// Events that come close together are delivered as one item, once ten seconds
// have passed without another, or a minute after the first.
func Example_debounceAndMerge() {
	ctx, clk := context.Background(), clock.NewMock()
	start := clk.Now()
	q, err := delayqueue.New(func(_ context.Context, item delayqueue.Item[digest]) error {
		fmt.Println(clk.Since(start), item.ID, item.Value.Events)
		return nil
	}, &delayqueue.Options[digest]{Clock: clk})
	check(err)

	notify := func(user, event string) error {
		now := clk.Now()
		return q.Update("notify:"+user, func(item delayqueue.Item[digest], found, _ bool) (delayqueue.Item[digest], bool) {
			if !found {
				item.Value.Since = now
			}
			item.Value.Events = append(item.Value.Events, event)
			if item.Attempt <= 1 { // an item that waits for a retry keeps its backoff
				item.DueAt = now.Add(min(10*time.Second, time.Minute-now.Sub(item.Value.Since)))
			}
			return item, true
		})
	}

	check(notify("7", "liked"))
	check(q.Advance(ctx, 5*time.Second))
	check(notify("7", "shared"))
	check(q.Advance(ctx, 55*time.Second))
	for i := range 8 {
		check(notify("7", fmt.Sprint(i)))
		check(q.Advance(ctx, 9*time.Second))
	}
	check(q.Advance(ctx, time.Minute))
	check(q.Close())
	// Output:
	// 15s notify:7 [liked shared]
	// 2m0s notify:7 [0 1 2 3 4 5 6]
	// 2m13s notify:7 [7]
}

// measured returns a handler that tells observe how each call of next ended.
func measured[T any](observe func(outcome string, took time.Duration), next delayqueue.Handler[T]) delayqueue.Handler[T] {
	return func(ctx context.Context, item delayqueue.Item[T]) error {
		start, outcome := time.Now(), "failed" // which a panic leaves in place
		defer func() { observe(outcome, time.Since(start)) }()

		err := next(ctx, item)
		switch {
		case err == nil:
			outcome = "succeeded"
		case delayqueue.IsSnooze(err):
			outcome = "snoozed"
		case delayqueue.IsPermanent(err):
			outcome = "rejected"
		}
		return err
	}
}

// A wrapper logs or measures every attempt of a handler.
func Example_wrapHandler() {
	observe := func(outcome string, _ time.Duration) { fmt.Println(outcome) }
	q, err := delayqueue.New(measured(observe, func(_ context.Context, item delayqueue.Item[string]) error {
		switch item.Value {
		case "payment in progress":
			return delayqueue.Snooze(time.Minute)
		case "unknown":
			return delayqueue.Permanent(errors.New("no such order"))
		case "unreachable":
			return errors.New("the database is down")
		case "corrupt":
			panic("a bug")
		}
		return nil
	}), &delayqueue.Options[string]{Clock: clock.NewMock(), Concurrency: 1, Logger: slog.New(slog.DiscardHandler)})
	check(err)

	for _, state := range []string{"unpaid", "payment in progress", "unknown", "unreachable", "corrupt"} {
		check(q.Schedule(state, state, 0))
	}
	check(q.WaitIdle(context.Background()))
	check(q.Close())
	// Output:
	// succeeded
	// snoozed
	// rejected
	// failed
	// failed
}

// Items that died in an outage get all their attempts again.
func Example_runDeadItemsAgain() {
	ctx, clk := context.Background(), clock.NewMock()
	var mu sync.Mutex
	dead := map[string]delayqueue.Item[int]{}
	keep := func(item delayqueue.Item[int], _ error) {
		mu.Lock()
		defer mu.Unlock()
		dead[item.ID] = item
	}
	outage := errors.New("the database is down")
	q, err := delayqueue.New(func(_ context.Context, item delayqueue.Item[int]) error {
		fmt.Println(item.ID, "attempt", item.Attempt, "error:", outage)
		return outage
	}, &delayqueue.Options[int]{Clock: clk, Retry: delayqueue.RetryPolicy{MaxAttempts: 2}, OnDead: keep})
	check(err)
	check(q.Schedule("close:41", 41, 0))
	check(q.Advance(ctx, time.Minute))
	outage = nil

	mu.Lock()
	for id, item := range dead {
		item.Attempt, item.DueAt = 1, clk.Now()
		check(q.Restore([]delayqueue.Item[int]{item}, delayqueue.IfAbsent()))
		delete(dead, id)
	}
	mu.Unlock()

	check(q.WaitIdle(ctx))
	check(q.Close())
	// Output:
	// close:41 attempt 1 error: the database is down
	// close:41 attempt 2 error: the database is down
	// close:41 attempt 1 error: <nil>
}

// takeBatch waits for one item, and adds those that are also due, up to limit.
func takeBatch[T any](ctx context.Context, q *delayqueue.PullQueue[T], limit int) ([]T, error) {
	first, err := q.Take(ctx)
	if err != nil {
		return nil, err
	}
	batch := []T{first.Value}
	for len(batch) < limit {
		item, ok := q.Poll()
		if !ok {
			break
		}
		batch = append(batch, item.Value)
	}
	return batch, nil
}

// Due items are taken several at a time.
func Example_batches() {
	q, err := delayqueue.NewPull(&delayqueue.Options[int]{Clock: clock.NewMock()})
	check(err)
	for row := range 5 {
		_, err := q.Add(row, 0)
		check(err)
	}

	for q.Len() > 0 {
		batch, err := takeBatch(context.Background(), q, 3)
		check(err)
		fmt.Println(batch)
	}
	check(q.Close())
	// Output:
	// [0 1 2]
	// [3 4]
}

// One function makes the id from a number, and the value carries the number itself.
func Example_numericKeys() {
	q, err := delayqueue.New(func(_ context.Context, item delayqueue.Item[int]) error {
		fmt.Println("closing order", item.Value)
		return nil
	}, &delayqueue.Options[int]{Clock: clock.NewMock()})
	check(err)

	idOf := func(orderID int) string { return "close:" + strconv.Itoa(orderID) }
	check(q.Schedule(idOf(41), 41, 30*time.Minute))
	check(q.Schedule(idOf(42), 42, 30*time.Minute))
	q.Cancel(idOf(42))

	check(q.Advance(context.Background(), time.Hour))
	check(q.Close())
	// Output: closing order 41
}
