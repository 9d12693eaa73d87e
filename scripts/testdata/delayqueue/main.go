// This program uses the root module from outside the checkout.
package main

import (
	"context"
	"fmt"
	"log"

	"github.com/delayqueue/delayqueue"
)

func main() {
	q, err := delayqueue.New(func(_ context.Context, item delayqueue.Item[int]) error {
		fmt.Println("closed order", item.Value)
		return nil
	}, nil)
	if err != nil {
		log.Fatal(err)
	}
	if err := q.Schedule("close:41", 41, 0); err != nil {
		log.Fatal(err)
	}
	if err := q.WaitIdle(context.Background()); err != nil {
		log.Fatal(err)
	}
}
