// Command producer schedules a payment timeout for three orders, and cancels the
// one that is paid in time. The consumer example handles the others.
//
//	go run ./examples/producer -addr localhost:6379
package main

import (
	"context"
	"flag"
	"fmt"
	"log"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/delayqueue/delayqueue/redisqueue"
)

// Order is the queue's value. It travels as JSON.
type Order struct {
	ID    string
	Cents int64
}

func main() {
	addr := flag.String("addr", "", "host and port of the Redis server")
	payWithin := flag.Duration("pay-within", 3*time.Second, "how long an order may stay unpaid")
	flag.Parse()
	if *addr == "" {
		log.Fatal("name the Redis server with -addr")
	}
	if err := produce(context.Background(), *addr, *payWithin); err != nil {
		log.Fatal(err)
	}
}

func produce(ctx context.Context, addr string, payWithin time.Duration) error {
	client := redis.NewClient(&redis.Options{Addr: addr})
	defer func() { _ = client.Close() }()

	queue, err := redisqueue.New[Order](client, "unpaid-orders", nil)
	if err != nil {
		return err
	}
	for _, order := range []Order{{"order-1", 1999}, {"order-2", 450}, {"order-3", 12000}} {
		if err := queue.Schedule(ctx, order.ID, order, payWithin); err != nil {
			return err
		}
		fmt.Println("placed", order.ID)
	}

	inTime, err := queue.Cancel(ctx, "order-2")
	if err != nil {
		return err
	}
	fmt.Println("order-2 paid in time:", inTime)
	return nil
}
