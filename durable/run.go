package durable

import (
	"context"
	"log/slog"
	"sync"
	"time"

	"github.com/delayqueue/delayqueue"
	"github.com/delayqueue/delayqueue/internal/clocks"
	"github.com/delayqueue/delayqueue/internal/rules"
	"github.com/delayqueue/delayqueue/internal/store"
)

const (
	// stopTimeout is how long Run may go on once it has canceled the handlers.
	// If its last calls fail, the leases run out.
	stopTimeout = 2 * time.Second

	// cleanupTime is how much of stopTimeout canceled handlers get to return.
	cleanupTime = time.Second
)

// Run makes this process a consumer: it passes due items to handler until ctx
// ends or the queue is closed, and then returns nil. A Queue has one Run at a time.
//
// Run waits out network failures, restarts and failovers. It returns an error only for what
// waiting cannot mend, such as a closed client or an unknown storage format. If the store
// refuses the credentials at the start, Run returns at once. If it refuses them later, Run
// keeps trying for a minute, in case they are being rotated.
//
// When ctx ends Run claims no more items and gives running handlers ShutdownGrace to
// finish. Then it cancels their contexts, waits up to a second for them to return, and
// hands their items back with the attempt unspent, all within two seconds.
//
// A handler's context has the values of ctx, but does not end with it. It ends at the
// item's timeout, when ShutdownGrace is over, and shortly before the item's lease runs out
// if renewals have failed. In the last two cases the handler's result is ignored.
func (q *Queue[T]) Run(ctx context.Context, handler delayqueue.Handler[T]) error {
	if handler == nil {
		return q.pkg.errorf("the handler is nil; pass one, or leave out Run in a process that only schedules")
	}
	c, err := q.beginRun(ctx, handler)
	if err != nil {
		return err
	}
	defer q.endRun(c)
	c.err = c.consume()
	return c.err
}

// Close ends Run without ShutdownGrace: it cancels the contexts of running
// handlers, hands their items back and does not wait for the handlers. The
// store's client stays open, and other processes go on using the queue.
//
// From then on Run, WaitIdle, Advance and the methods that schedule or
// reschedule give [delayqueue.ErrClosed], while the others still work. Close may
// be repeated, also from a handler, and returns nil.
func (q *Queue[T]) Close() error {
	q.mu.Lock()
	q.closed.Store(true)
	q.noteChangeLocked()
	c := q.consumer
	q.mu.Unlock()

	if c != nil {
		c.abandonWorkers()
		<-c.done
	}
	if q.closeStore != nil {
		q.closeStore()
	}
	return nil
}

func (q *Queue[T]) beginRun(ctx context.Context, handler delayqueue.Handler[T]) (*consumer[T], error) {
	q.mu.Lock()
	defer q.mu.Unlock()
	switch {
	case q.closed.Load():
		return nil, delayqueue.ErrClosed
	case q.consumer != nil:
		return nil, q.pkg.errorf("Run is running already; raise Concurrency instead")
	}
	q.consumer, q.runErr = newConsumer(ctx, q, handler), nil
	q.consumer.onMock = clocks.Join(q.opts.Clock, clocks.Queue{WaitIdle: q.consumer.waitIdle, Resolution: time.Microsecond})
	q.noteChangeLocked()
	return q.consumer, nil
}

func (q *Queue[T]) endRun(c *consumer[T]) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.consumer, q.runErr = nil, c.err
	c.onMock.Leave()
	close(c.done)
}

func (q *Queue[T]) noteChangeLocked() {
	close(q.changed)
	q.changed = make(chan struct{})
}

// consumer is one call of Run. One goroutine exchanges outcomes for claims
// (exchange.go), one renews leases (lease.go), one listens to the store, one
// times the stop, and each claim gets a worker (attempt.go).
type consumer[T any] struct {
	// These never change.
	caller
	queue        *Queue[T]
	opts         *Options[T]
	store        store.Consumer
	handler      delayqueue.Handler[T]
	log          *slog.Logger
	workers      goroutinePool
	starting     sync.WaitGroup  // workers that have a claim and have not begun
	background   sync.WaitGroup  // the listener and the renewals
	values       context.Context // Run's context without its end
	claiming     context.Context // ends when no more items are to be claimed
	stopClaiming context.CancelFunc
	waiting      context.Context // ends when Run is stopping and waits for workers no longer
	stopWaiting  context.CancelFunc
	changed      chan struct{} // has the exchange loop look at the state again
	onMock       *clocks.Queue // nil without a mock clock

	done chan struct{} // closed when Run returns
	err  error         // what it returns

	retryLog rules.RetryLog // has a lock of its own
	skipLog  rules.SkipLog

	// Only the exchange loop uses these.
	claims          uint64    // how many workers have been started
	unableToConfirm bool      // confirmClaims has warned, and has failed ever since
	stallCheckAt    time.Time // on the queue's clock; zero once a stall has been logged

	// mu guards what follows, and every lease. It is never held during a call
	// to the store or to the user's code.
	mu         sync.Mutex
	leases     map[*lease]struct{} // those being renewed
	working    map[*lease]struct{} // those whose workers have not ended
	renewalErr error               // of the latest renewal
	busy       int                 // workers, whether or not they still hold their leases
	suspect    *lease              // the latest claim of an item on its last lease
	outbox     []report            // oldest first, until the store has answered
	blocked    []report            // those that wait for a transaction (blocked.go)
	idleWaits  []*idleWait
	stage      stopStage
	timetable
}

// stopStage only moves forward.
type stopStage uint8

const (
	working     stopStage = iota // handlers' results count, also during ShutdownGrace
	interrupted                  // their contexts are canceled, and their results ignored
	abandoned                    // their items are handed back, though they may still run
)

func newConsumer[T any](ctx context.Context, q *Queue[T], handler delayqueue.Handler[T]) *consumer[T] {
	log := q.logger()
	c := &consumer[T]{
		caller:  q.caller,
		queue:   q,
		opts:    &q.opts,
		store:   q.store.NewConsumer(log),
		handler: handler,
		log:     log,
		workers: make(goroutinePool),
		values:  context.WithoutCancel(ctx),
		changed: make(chan struct{}, 1),
		done:    make(chan struct{}),
		leases:  make(map[*lease]struct{}),
		working: make(map[*lease]struct{}),
	}
	c.claiming, c.stopClaiming = context.WithCancel(ctx)
	c.waiting, c.stopWaiting = context.WithCancel(context.Background())
	return c
}

func (c *consumer[T]) consume() error {
	if c.stopping() {
		return nil
	}
	ctx, hangUp := context.WithCancel(c.values)
	defer hangUp()
	defer c.retryLog.Flush()
	exchanging, endExchanging := context.WithCancel(ctx)
	c.background.Go(func() { c.store.Listen(exchanging, c.wakeAfter) })
	c.background.Go(func() { c.renewLeases(ctx, exchanging.Done()) })
	go c.stopInStages(ctx, hangUp)

	err := c.exchangeLoop(ctx)
	c.abandonWorkers()
	if ctx.Err() != nil {
		err = nil
	}

	// The user may close the store and delete its files as soon as Run returns. So Run waits,
	// within stopTimeout, for the listener and the renewals to end.
	endExchanging()
	go func() {
		c.background.Wait()
		hangUp()
	}()
	<-ctx.Done()
	return err
}

func (c *consumer[T]) stopping() bool { return c.claiming.Err() != nil }

// stopInStages limits how long Run may take to finish once claiming has ended.
func (c *consumer[T]) stopInStages(ctx context.Context, hangUp func()) {
	<-c.claiming.Done()
	c.mu.Lock()
	c.notifyLocked()
	c.mu.Unlock()

	store.Sleep(c.waiting, c.opts.ShutdownGrace)
	defer time.AfterFunc(stopTimeout, hangUp).Stop()
	c.interruptWorkers()
	store.Sleep(c.waiting, cleanupTime)
	c.abandonWorkers()
	<-ctx.Done()
}

// interruptWorkers cancels the handlers. Their leases are still renewed, and
// each worker hands its item back when its handler returns.
func (c *consumer[T]) interruptWorkers() {
	c.stopClaiming()
	c.mu.Lock()
	defer c.mu.Unlock()
	c.stage = max(c.stage, interrupted)
	for l := range c.leases {
		l.cancel(errInterrupted)
	}
}

// abandonWorkers cancels the handlers and hands their items back at once.
func (c *consumer[T]) abandonWorkers() {
	c.interruptWorkers()
	c.mu.Lock()
	defer c.mu.Unlock()
	c.stage = abandoned
	for l := range c.leases {
		c.reportLocked(l, store.Outcome{Kind: store.HandBack}, nil)
	}
	c.notifyLocked()
}

// notifyLocked follows each change that the exchange loop or a stop may wait for.
func (c *consumer[T]) notifyLocked() {
	c.notify()
	if c.stage == abandoned || c.finishedLocked() {
		c.stopWaiting()
	}
}

func (c *consumer[T]) notify() {
	select {
	case c.changed <- struct{}{}:
	default:
	}
}

func (c *consumer[T]) finishedLocked() bool {
	return c.allStoredLocked() && (c.busy == 0 || c.stage == abandoned) && c.stopping()
}
