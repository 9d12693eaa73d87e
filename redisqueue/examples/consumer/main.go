// Command consumer closes the orders that the producer example leaves unpaid,
// until it is interrupted. Any number of copies can share the work.
//
//	go run ./examples/consumer -addr localhost:6379
package main

import (
	"context"
	"flag"
	"fmt"
	"io"
	"log"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/delayqueue/delayqueue"
	"github.com/delayqueue/delayqueue/redisqueue"
)

// Order is the queue's value, as the producer writes it.
type Order struct {
	ID    string
	Cents int64
}

func main() {
	addr := flag.String("addr", "", "host and port of the Redis server")
	flag.Parse()
	if *addr == "" {
		log.Fatal("name the Redis server with -addr")
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := consume(ctx, *addr, os.Stdout)
	stop()
	if err != nil {
		log.Fatal(err)
	}
}

func consume(ctx context.Context, addr string, out io.Writer) error {
	client := redis.NewClient(&redis.Options{Addr: addr})
	defer func() { _ = client.Close() }()

	queue, err := redisqueue.New(client, "unpaid-orders", &redisqueue.Options[Order]{Timeout: 10 * time.Second})
	if err != nil {
		return err
	}
	return queue.Run(ctx, func(_ context.Context, item delayqueue.Item[Order]) error {
		_, err := fmt.Fprintf(out, "closed %s, %d cents unpaid\n", item.Value.ID, item.Value.Cents)
		return err
	})
}
