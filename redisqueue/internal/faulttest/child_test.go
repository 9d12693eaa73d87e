//go:build unix

package faulttest

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/redis/go-redis/v9/logging"

	"github.com/delayqueue/delayqueue"
	"github.com/delayqueue/delayqueue/redisqueue"
)

// childVariable holds a childConfig, and turns the test binary into a consumer.
const childVariable = "FAULTTEST_CONSUMER"

const (
	queueName   = "faults"
	concurrency = 8
)

type childConfig struct {
	Endpoint endpoint
	Lease    time.Duration
}

// event is a line of a consumer's standard output.
type event struct {
	Kind eventKind
	Run  int
	Item delayqueue.Item[string]
	At   time.Time
}

type eventKind int

const (
	handlerStarted eventKind = iota
	contextEnded
	onErrorCalled
)

// order is a line of a consumer's standard input. A handler waits for its order,
// so the test knows exactly which handlers a fault meets.
type order struct {
	Run     int
	Verdict verdict
}

type verdict int

const (
	succeed verdict = iota
	fail
	failForGood
)

var errOrdered = errors.New("the test ordered a failure")

func (v verdict) err() error {
	return [...]error{succeed: nil, fail: errOrdered, failForGood: delayqueue.Permanent(errOrdered)}[v]
}

func TestMain(m *testing.M) {
	config, isChild := os.LookupEnv(childVariable)
	if !isChild {
		logging.Disable() // go-redis would log every injected fault
		os.Exit(m.Run())
	}
	if err := consume(config); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

// consume runs the queue until SIGTERM.
func consume(configText string) error {
	var config childConfig
	if err := json.Unmarshal([]byte(configText), &config); err != nil {
		return err
	}
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM)
	defer stop()

	c := &child{events: json.NewEncoder(os.Stdout), waiting: make(map[int]chan verdict)}
	queue, err := redisqueue.New(config.Endpoint.client(), queueName, &redisqueue.Options[string]{
		Concurrency:   concurrency,
		Lease:         config.Lease,
		MaxLostLeases: 1000,
		PollInterval:  time.Hour, // so that polling hides no lost wake-up
		Retry:         delayqueue.RetryPolicy{MaxAttempts: 2, Backoff: delayqueue.StepBackoff(20 * time.Millisecond)},
		OnError:       func(item delayqueue.Item[string], _ error) { c.report(event{Kind: onErrorCalled, Item: item}) },
	})
	if err != nil {
		return err
	}
	go c.takeOrders()
	return queue.Run(ctx, c.handle)
}

// child is the inside of a consumer process.
type child struct {
	mu      sync.Mutex
	events  *json.Encoder
	runs    int
	waiting map[int]chan verdict
}

// handle reports the end of its context but goes on, as a careless handler would.
func (c *child) handle(ctx context.Context, item delayqueue.Item[string]) error {
	startedAt, ordered := time.Now(), make(chan verdict, 1)
	c.mu.Lock()
	c.runs++
	run := c.runs
	c.waiting[run] = ordered
	c.mu.Unlock()

	c.report(event{Kind: handlerStarted, Run: run, Item: item, At: startedAt})
	defer context.AfterFunc(ctx, func() { c.report(event{Kind: contextEnded, Run: run}) })()
	return (<-ordered).err()
}

func (c *child) report(e event) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if err := c.events.Encode(e); err != nil {
		panic(err)
	}
}

// takeOrders ends the process with its input, that is if the test has died.
func (c *child) takeOrders() {
	for orders := json.NewDecoder(os.Stdin); ; {
		var o order
		if orders.Decode(&o) != nil {
			os.Exit(1)
		}
		c.mu.Lock()
		c.waiting[o.Run] <- o.Verdict
		delete(c.waiting, o.Run)
		c.mu.Unlock()
	}
}
