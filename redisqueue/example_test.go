package redisqueue_test

import (
	"context"
	"errors"
	"fmt"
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
