package redisqueue

import (
	"context"

	"github.com/delayqueue/delayqueue"
)

// Run makes this process a consumer: it passes due items to handler until ctx
// ends or the queue is closed, and then returns nil. A Queue has one Run at a time.
//
// Run waits out network failures, restarts and failovers. It returns an error
// only for what waiting cannot mend: a server that is too old, a closed client,
// an unknown storage format, a key of the wrong type. Until its first call has
// succeeded, it also returns for a client that does not fit the server and for
// refused credentials. After that, refused credentials end it only if that lasts
// a minute.
//
// When ctx ends Run claims no more items and gives running handlers
// ShutdownGrace to finish. Then it cancels their contexts, waits up to a second
// for them to return, and hands their items back with the attempt unspent, all
// within two seconds. So a handler's context has the values of ctx but outlives
// it. It also ends at the item's timeout, and before a lease runs out that could
// not be renewed. Once it has ended for a stop or a lost lease, the handler's
// result is ignored.
func (q *Queue[T]) Run(ctx context.Context, handler delayqueue.Handler[T]) error {
	return q.engine.Run(ctx, handler)
}

// WaitIdle returns nil once this process runs no handler or hook, its outcomes
// are stored, and nothing that it could start is due. It asks the store, so it
// covers every write that returned before the call. It does not wait for what
// other processes are running.
//
// If Run is not running, WaitIdle waits for it to begin. It returns ctx's error if
// that ends first, Run's error if the latest Run has failed, and
// [delayqueue.ErrClosed] if Run stops during the wait or the queue is closed. A
// handler or hook must not call it.
func (q *Queue[T]) WaitIdle(ctx context.Context) error {
	return q.engine.WaitIdle(ctx)
}

// Close ends Run without ShutdownGrace: it cancels the contexts of running
// handlers, hands their items back and does not wait for the handlers. The client
// stays open, and other processes go on using the queue.
//
// From then on Run, WaitIdle and the methods that schedule or reschedule give
// [delayqueue.ErrClosed], while the others still work. Close may be repeated,
// also from a handler, and returns nil.
func (q *Queue[T]) Close() error {
	return q.engine.Close()
}
