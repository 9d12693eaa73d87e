package redisqueue

import (
	"context"
	"crypto/rand"
	"errors"
	"log/slog"
	"sync"
	"time"

	"github.com/delayqueue/delayqueue"
)

// handBackTimeout bounds a consumer's last calls. If they fail, its leases run out.
const handBackTimeout = 2 * time.Second

// Run makes this process a consumer: it passes due items to handler until ctx
// ends or the queue is closed, and then returns nil. A Queue has one Run at a time.
//
// Run waits out network failures, restarts and failovers. It returns an error
// only for what waiting cannot mend: a server that is too old, wrong
// credentials, a closed client, an unknown storage format, a key of the wrong type.
//
// When ctx ends Run claims no more items and gives running handlers
// ShutdownGrace to finish. Then it cancels their contexts and hands their items
// back with the attempt unspent, for which it waits at most two seconds. So a
// handler's context has the values of ctx but outlives it. It also ends at the
// item's timeout, and before a lease runs out that could not be renewed. After
// a hand-back or a lost lease, the handler's result is ignored.
func (q *Queue[T]) Run(ctx context.Context, handler delayqueue.Handler[T]) error {
	if handler == nil {
		return errors.New("redisqueue: the handler is nil; pass one, or leave out Run in a process that only schedules")
	}
	c, err := q.enlist(ctx, handler)
	if err != nil {
		return err
	}
	defer close(c.done)
	defer q.dismiss()
	return c.consume()
}

// Close ends Run without ShutdownGrace: it cancels the contexts of running
// handlers, hands their items back and does not wait for the handlers. The client
// stays open, and other processes go on using the queue.
//
// From then on Run and the methods that schedule or reschedule give
// [delayqueue.ErrClosed], while the others still work. Close may be repeated,
// also from a handler, and returns nil.
func (q *Queue[T]) Close() error {
	q.mu.Lock()
	q.closed.Store(true)
	c := q.consumer
	q.mu.Unlock()

	if c != nil {
		c.interrupt()
		<-c.done
	}
	return nil
}

func (q *Queue[T]) enlist(ctx context.Context, handler delayqueue.Handler[T]) (*consumer[T], error) {
	q.mu.Lock()
	defer q.mu.Unlock()
	switch {
	case q.closed.Load():
		return nil, delayqueue.ErrClosed
	case q.consumer != nil:
		return nil, errors.New("redisqueue: Run is running already; raise Concurrency instead")
	}
	q.consumer = newConsumer(ctx, q, handler)
	return q.consumer, nil
}

func (q *Queue[T]) dismiss() {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.consumer = nil
}

// consumer is one call of Run. One goroutine trades outcomes for claims
// (exchange.go), one renews leases (lease.go), one listens for new items
// (wake.go), and each claim gets a worker (worker.go).
type consumer[T any] struct {
	// These never change.
	queue        *Queue[T]
	opts         *Options[T]
	handler      delayqueue.Handler[T]
	log          *slog.Logger
	id           string
	workers      crew
	values       context.Context // Run's context without its end
	claiming     context.Context // ends when no more items are to be claimed
	stopClaiming context.CancelFunc
	poke         chan struct{} // has the exchange loop look at the state again
	graceOver    chan struct{} // closed once there is nothing left to wait for
	endGrace     func()
	done         chan struct{} // closed when Run returns

	// mu guards what follows, and every lease. It is never held during a call
	// to the server or to the user's code.
	mu          sync.Mutex
	leases      map[*lease]struct{} // those being renewed
	busy        int                 // workers
	outbox      []*outcome          // oldest first, until the server has answered
	wakeAt      time.Time           // when a free worker may find an item
	interrupted bool
}

func newConsumer[T any](ctx context.Context, q *Queue[T], handler delayqueue.Handler[T]) *consumer[T] {
	c := &consumer[T]{
		queue:     q,
		opts:      &q.opts,
		handler:   handler,
		log:       q.logger(),
		id:        rand.Text(),
		workers:   make(crew),
		values:    context.WithoutCancel(ctx),
		poke:      make(chan struct{}, 1),
		graceOver: make(chan struct{}),
		done:      make(chan struct{}),
		leases:    make(map[*lease]struct{}),
	}
	c.claiming, c.stopClaiming = context.WithCancel(ctx)
	c.endGrace = sync.OnceFunc(func() { close(c.graceOver) })
	return c
}

func (c *consumer[T]) consume() error {
	if c.claiming.Err() != nil {
		return nil
	}
	ctx, hangUp := context.WithCancel(c.values)
	defer hangUp()
	go c.listen(ctx)
	go c.renewLeases(ctx)
	go c.stopInStages(ctx, hangUp)

	err := c.exchangeLoop(ctx)
	c.interrupt()
	if ctx.Err() != nil {
		return nil
	}
	return err
}

// stopInStages limits how long the exchange loop may take to finish once
// claiming has ended.
func (c *consumer[T]) stopInStages(ctx context.Context, hangUp func()) {
	<-c.claiming.Done()
	c.mu.Lock()
	c.notifyLocked()
	c.mu.Unlock()

	select {
	case <-c.graceOver:
	case <-time.After(c.opts.ShutdownGrace):
	}
	c.interrupt()
	sleep(ctx, handBackTimeout)
	hangUp()
}

// interrupt cancels the running handlers and hands their items back.
func (c *consumer[T]) interrupt() {
	c.stopClaiming()
	c.mu.Lock()
	defer c.mu.Unlock()
	c.interrupted = true
	for l := range c.leases {
		c.dropLocked(l, errInterrupted)
		c.outbox = append(c.outbox, &outcome{lease: l, data: handedBack})
	}
	c.notifyLocked()
}

// notifyLocked follows each change that the exchange loop or a stop may wait for.
func (c *consumer[T]) notifyLocked() {
	select {
	case c.poke <- struct{}{}:
	default:
	}
	if c.interrupted || c.finishedLocked() {
		c.endGrace()
	}
}

func (c *consumer[T]) finishedLocked() bool {
	return len(c.outbox) == 0 && (c.busy == 0 || c.interrupted) && c.claiming.Err() != nil
}
