package child

import (
	"context"
	"errors"
	"os/signal"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/delayqueue/delayqueue"
	"github.com/delayqueue/delayqueue/durable"
)

// Event is a line of a consumer's output.
type Event struct {
	Kind EventKind
	Run  int
	Item delayqueue.Item[string]
	At   time.Time

	// Running is what the store shows as a handler starts in a consumer with limits, unless that call fails.
	Running []delayqueue.RunningItem[string]
}

// EventKind says what has happened in a consumer.
type EventKind int

// The kinds of event.
const (
	HandlerStarted EventKind = iota
	ContextEnded
	OnErrorCalled
	Stalled    // at Order.StallAt
	NotStalled // Expire has returned before it got there
)

// Order is a line of a consumer's input. A handler waits for its order, so the
// test knows exactly which handlers a fault meets.
type Order struct {
	Run     int
	Verdict Verdict
	StallAt Point // where Complete waits for one more order
}

// Verdict is what a handler is to return.
type Verdict int

// The verdicts.
const (
	Succeed Verdict = iota
	Fail
	FailForGood
	Complete // what [Shop.Expire] returns
)

var errOrdered = errors.New("the test ordered a failure")

func (v Verdict) err() error {
	return [...]error{Succeed: nil, Fail: errOrdered, FailForGood: delayqueue.Permanent(errOrdered)}[v]
}

// consume runs the queue until SIGTERM.
func consume(config Config, open Open) error {
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM)
	defer stop()

	opts := &durable.Options[string]{
		Concurrency:   Concurrency,
		Lease:         config.Lease,
		MaxLostLeases: 1000,
		PollInterval:  time.Hour, // so that polling hides no lost wake-up
		Retry:         delayqueue.RetryPolicy{MaxAttempts: 2, Backoff: delayqueue.StepBackoff(20 * time.Millisecond)},
		OnError:       func(item delayqueue.Item[string], _ error) { report(Event{Kind: OnErrorCalled, Item: item}) },
	}
	if config.HasLimits {
		opts.ConcurrencyPerTopic, opts.RatePerTopic, opts.ShutdownGrace = SlotsPerTopic, RatePerTopic, time.Millisecond
	}
	queue, err := open(config.Address, opts)
	if err != nil {
		return err
	}
	c := &consumer{queue: queue, hasLimits: config.HasLimits, waiting: make(map[int]chan Order)}
	go takeOrders(c.obey)
	if config.Series {
		return serveSeries(ctx, queue)
	}
	return queue.Run(ctx, c.handle)
}

type consumer struct {
	queue     Queue
	hasLimits bool
	runs      atomic.Int64

	mu      sync.Mutex
	waiting map[int]chan Order
}

// handle reports the end of its context but goes on, as a careless handler would.
func (c *consumer) handle(ctx context.Context, item delayqueue.Item[string]) error {
	run := int(c.runs.Add(1))
	started := Event{Kind: HandlerStarted, Run: run, Item: item, At: time.Now()}
	if c.hasLimits {
		started.Running, _ = c.queue.Running(ctx)
	}
	ordered := c.ask(started)
	defer context.AfterFunc(ctx, func() { report(Event{Kind: ContextEnded, Run: run}) })()
	order := <-ordered
	if order.Verdict != Complete {
		return order.Verdict.err()
	}

	stallAt := order.StallAt
	err := c.queue.(Shop).Expire(ctx, item.ID, func(point Point) {
		if point == stallAt {
			stallAt = Nowhere
			<-c.ask(Event{Kind: Stalled, Run: run})
		}
	})
	if stallAt != Nowhere {
		report(Event{Kind: NotStalled, Run: run})
	}
	return err
}

// ask reports an event, and returns where the next order for its run will arrive.
func (c *consumer) ask(e Event) <-chan Order {
	ordered := make(chan Order, 1)
	c.mu.Lock()
	c.waiting[e.Run] = ordered
	c.mu.Unlock()
	report(e)
	return ordered
}

func (c *consumer) obey(order Order) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.waiting[order.Run] <- order
	delete(c.waiting, order.Run)
}
