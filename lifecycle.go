package delayqueue

import "context"

// state only moves forward.
type state uint8

const (
	open     state = iota
	draining       // Shutdown waits: nothing starts, but writes are accepted
	closed
)

// mayStartLocked reports whether due items may start.
func (q *DelayQueue[T]) mayStartLocked() bool { return q.state == open && !q.paused }

// Pause keeps items from starting until [DelayQueue.Resume]. Running attempts
// go on, and so do their timeouts. Writes are accepted as usual. Pauses do not
// nest: one Resume undoes any number.
func (q *DelayQueue[T]) Pause() { q.setPaused(true) }

// Resume undoes [DelayQueue.Pause]. What fell due meanwhile starts in order.
func (q *DelayQueue[T]) Resume() { q.setPaused(false) }

// Paused reports whether [DelayQueue.Pause] is in effect. Stopping the queue
// does not change the answer.
func (q *DelayQueue[T]) Paused() bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.paused
}

func (q *DelayQueue[T]) setPaused(paused bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.paused = paused
	q.dispatchLocked(q.time.now())
}

// Shutdown stops the queue gracefully. It starts nothing more, waits for the
// running handlers and hooks, and closes the queue. Writes are accepted until
// then. Pending items are neither run nor saved: to hand them over, pass
// [DelayQueue.Pending] to another queue's [DelayQueue.Restore].
//
// If ctx ends while a handler or hook runs, Shutdown does what [DelayQueue.Close] does and
// returns ctx's error. Shutdown returns nil only when no handler or hook is running, even
// if the queue was already stopped. A handler or hook must not call it.
func (q *DelayQueue[T]) Shutdown(ctx context.Context) error {
	q.mu.Lock()
	q.state = max(q.state, draining)
	q.timer.disarm()
	gone := q.workersGoneLocked()
	q.mu.Unlock()

	if gone == nil {
		return q.Close()
	}
	select {
	case <-gone:
	case <-ctx.Done():
	}
	if busy := q.close(); busy {
		return ctx.Err()
	}
	<-gone // a worker that was only on its way retires at once
	return nil
}

// workersGoneLocked returns a channel that is closed when the last worker
// retires, or nil if there is no worker.
func (q *DelayQueue[T]) workersGoneLocked() <-chan struct{} {
	if q.workers.count > 0 && q.workers.gone == nil {
		q.workers.gone = make(chan struct{})
	}
	return q.workers.gone
}

// Close stops the queue at once. It cancels the contexts of running handlers, does not wait
// for them and ignores their results. Their items become pending again with the attempt
// unspent, unless they were canceled or have a successor. If you restore those items into another
// queue, they run a second time.
//
// From then on writes, WaitIdle and Advance give [ErrClosed], while reads,
// Cancel, CancelFunc and Clear still work. Close may be repeated, also from a
// handler, and returns nil.
func (q *DelayQueue[T]) Close() error {
	q.close()
	return nil
}

// close reports whether a handler or hook was still running.
func (q *DelayQueue[T]) close() (busy bool) {
	q.mu.Lock()
	q.state = closed
	q.timer.disarm()
	for a := range q.attempts.all {
		q.interruptLocked(a)
	}
	busy = q.attempts.count > 0
	q.cancel()
	q.mu.Unlock()

	q.onMock.Leave()
	q.timer.awaitExit()
	q.retryLog.Flush()
	return busy
}
