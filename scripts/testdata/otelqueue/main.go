// This program uses the otelqueue module and package dashboard from outside the checkout.
package main

import (
	"context"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"

	"github.com/delayqueue/delayqueue"
	"github.com/delayqueue/delayqueue/dashboard"
	"github.com/delayqueue/delayqueue/otelqueue"
)

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func main() {
	ctx := context.Background()
	handler, err := otelqueue.Wrap("orders", func(_ context.Context, item delayqueue.Item[otelqueue.Traced[int]]) error {
		fmt.Println("closed order", item.Value.Value)
		return nil
	}, nil)
	check(err)
	q, err := delayqueue.New(handler, nil)
	check(err)
	check(q.Schedule("close:41", otelqueue.WithTrace(ctx, 41), 0))
	check(q.WaitIdle(ctx))

	page, err := dashboard.New(nil, dashboard.Watch("orders", q.Client()))
	check(err)
	for _, path := range []string{"/orders", "/-/page.js"} {
		response := httptest.NewRecorder()
		if page.ServeHTTP(response, httptest.NewRequest(http.MethodGet, path, nil)); response.Code != http.StatusOK {
			log.Fatal(path, ": ", response.Body)
		}
	}
}
