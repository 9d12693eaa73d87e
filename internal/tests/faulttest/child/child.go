// Package child is the inside of a process that package faulttest starts. The
// process is the test binary again. It takes orders on its standard input and
// reports on its standard output, both in JSON.
package child

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"sync"
	"time"

	"github.com/delayqueue/delayqueue"
	"github.com/delayqueue/delayqueue/durable"
	"github.com/delayqueue/delayqueue/repeat"
)

// Variable is the environment variable that holds a Config.
const Variable = "FAULTTEST_CHILD"

// Concurrency is the number of workers in a consumer.
const Concurrency = 8

// SlotsPerTopic is the ConcurrencyPerTopic of a consumer with limits.
const SlotsPerTopic = 2

// RatePerTopic is low enough to hold back handlers that return at once.
var RatePerTopic = delayqueue.Rate{Every: 30 * time.Millisecond, Burst: 3}

// Config says what a process is to be.
type Config struct {
	Address   string // in the store's own notation
	Producer  bool   // and otherwise a consumer
	Series    bool   // the consumer serves repeating items, and takes no orders
	HasLimits bool   // the consumer has SlotsPerTopic and RatePerTopic, and next to no ShutdownGrace
	Lease     time.Duration
}

// Queue is what the harness needs of a durable queue.
type Queue interface {
	Schedule(ctx context.Context, id, value string, delay time.Duration, opts ...delayqueue.ItemOption) error
	Repeat(ctx context.Context, id, value string, rule repeat.Rule, opts ...delayqueue.ItemOption) error
	Cancel(ctx context.Context, id string) (bool, error)
	Stats(ctx context.Context) (delayqueue.Stats, error)
	Running(ctx context.Context) ([]delayqueue.RunningItem[string], error)
	Run(ctx context.Context, handler delayqueue.Handler[string]) error
}

// Open opens the queue at an address, for as long as the process lives.
type Open func(address string, opts *durable.Options[string]) (Queue, error)

// Main returns at once in the process of the tests. In a child it does the
// child's work and exits.
func Main(open Open) {
	text, isChild := os.LookupEnv(Variable)
	if !isChild {
		return
	}
	var config Config
	check(json.Unmarshal([]byte(text), &config))
	if config.Producer {
		check(produce(config, open))
	} else {
		check(consume(config, open))
	}
	os.Exit(0)
}

func check(err error) {
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

var outputMu sync.Mutex

// report writes one line for the test.
func report[R Event | Answer](line R) {
	outputMu.Lock()
	defer outputMu.Unlock()
	check(json.NewEncoder(os.Stdout).Encode(line))
}

// takeOrders never returns. It ends the process with its input, that is if the test has died.
func takeOrders[O Order | Write](obey func(O)) {
	for orders := json.NewDecoder(os.Stdin); ; {
		var order O
		check(orders.Decode(&order))
		obey(order)
	}
}
