package redisqueue_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/delayqueue/delayqueue"
	"github.com/delayqueue/delayqueue/internal/tests/redistest"
	"github.com/delayqueue/delayqueue/redisqueue"
)

// exampleClient connects to a throwaway server. A program has a client of its own.
func exampleClient() (client *redis.Client, stop func()) {
	server, err := redistest.Launch("--appendonly", "yes")
	check(err)
	client = redis.NewClient(&redis.Options{Addr: server.Addr()})
	return client, func() { check(errors.Join(client.Close(), server.Stop())) }
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}

func Example() {
	client, stop := exampleClient()
	defer stop()
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()

	// Any process can schedule and cancel.
	queue, err := redisqueue.New[string](client, "reminders", nil)
	check(err)
	check(queue.Schedule(ctx, "cart-1", "your cart is waiting", 20*time.Millisecond))
	check(queue.Schedule(ctx, "cart-2", "never sent", 10*time.Millisecond))
	canceled, err := queue.Cancel(ctx, "cart-2")
	check(err)
	fmt.Println("canceled:", canceled)

	// Those that call Run share the work, until their context ends.
	check(queue.Run(ctx, func(_ context.Context, item delayqueue.Item[string]) error {
		fmt.Println(item.ID+":", item.Value)
		cancel()
		return nil
	}))

	// Output:
	// canceled: true
	// cart-1: your cart is waiting
}

// An in-process queue hands its items over to Redis.
func ExampleQueue_Restore() {
	client, stop := exampleClient()
	defer stop()
	ctx := context.Background()
	queue, err := redisqueue.New[string](client, "reminders", nil)
	check(err)
	local, err := delayqueue.New(func(context.Context, delayqueue.Item[string]) error { return nil }, nil)
	check(err)
	check(local.Schedule("cart-1", "your cart is waiting", time.Hour))

	err = errors.Join(
		local.Shutdown(ctx),
		queue.Restore(ctx, local.Pending(), delayqueue.IfAbsent()),
	)
	check(err)

	fmt.Println(queue.Len(ctx))
	// Output: 1 <nil>
}

// requeueNewest gives each dead id another go with its newest value, and drops
// the letters that this outdates.
func requeueNewest(ctx context.Context, queue *redisqueue.Queue[string]) error {
	letters, err := queue.RecentDead(ctx, math.MaxInt)
	if err != nil {
		return err
	}
	seen := make(map[string]bool)
	for _, letter := range letters { // newest first
		if !seen[letter.Item.ID] {
			err = queue.Requeue(ctx, letter.Key)
		}
		if seen[letter.Item.ID] || errors.Is(err, delayqueue.ErrExists) {
			_, err = queue.DeleteDead(ctx, letter.Key) // a newer item has the id
		}
		if err != nil {
			return err
		}
		seen[letter.Item.ID] = true
	}
	return nil
}

// exampleConsumer returns a queue whose Run has been called.
func exampleConsumer(handler delayqueue.Handler[string]) (queue *redisqueue.Queue[string], stop func()) {
	client, stopServer := exampleClient()
	queue, err := redisqueue.New(client, "mail", &redisqueue.Options[string]{
		Retry:  delayqueue.RetryPolicy{MaxAttempts: 1},
		Logger: slog.New(slog.DiscardHandler),
	})
	check(err)
	ctx, cancel := context.WithCancel(context.Background())
	result := make(chan error)
	go func() { result <- queue.Run(ctx, handler) }()
	return queue, func() {
		cancel()
		check(<-result)
		stopServer()
	}
}

func mailServerDown(context.Context, delayqueue.Item[string]) error {
	return errors.New("the mail server is down")
}

// Once the cause is mended, dead letters can have another go.
func ExampleQueue_Requeue() {
	queue, stop := exampleConsumer(mailServerDown)
	defer stop()
	ctx := context.Background()
	for _, text := range []string{"hello", "hello again"} {
		check(queue.Schedule(ctx, "welcome-7", text, 0))
		check(queue.WaitIdle(ctx))
	}
	check(queue.Pause(ctx))

	check(requeueNewest(ctx, queue))

	item, _, err := queue.Get(ctx, "welcome-7")
	check(err)
	fmt.Println(item.Value)
	// Output: hello again
}

// A test waits for what is due, and then asserts.
func ExampleQueue_WaitIdle() {
	queue, stop := exampleConsumer(func(_ context.Context, item delayqueue.Item[string]) error {
		fmt.Println("sent", item.ID)
		return nil
	})
	defer stop()
	ctx := context.Background()
	check(queue.Schedule(ctx, "welcome-7", "hello", 0))
	check(queue.Schedule(ctx, "survey-7", "how did we do?", 24*time.Hour))

	check(queue.WaitIdle(ctx))

	fmt.Println(queue.Len(ctx))
	// Output:
	// sent welcome-7
	// 1 <nil>
}
