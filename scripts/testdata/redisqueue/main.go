// This program uses the redisqueue module from outside the checkout. Its
// argument is the Unix socket of a Redis server.
package main

import (
	"context"
	"fmt"
	"log"
	"os"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/delayqueue/delayqueue"
	"github.com/delayqueue/delayqueue/redisqueue"
)

func main() {
	ctx, stop := context.WithTimeout(context.Background(), time.Minute)
	defer stop()

	client := redis.NewClient(&redis.Options{Network: "unix", Addr: os.Args[1]})
	q, err := redisqueue.New[int](client, "orders", nil)
	if err != nil {
		log.Fatal(err)
	}
	if err := q.Schedule(ctx, "close:41", 41, 10*time.Millisecond); err != nil {
		log.Fatal(err)
	}
	err = q.Run(ctx, func(_ context.Context, item delayqueue.Item[int]) error {
		fmt.Println("closed order", item.Value)
		stop()
		return nil
	})
	if err != nil {
		log.Fatal(err)
	}
}
