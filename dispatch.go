package delayqueue

import (
	"time"

	"github.com/delayqueue/delayqueue/internal/rules"
	"github.com/delayqueue/delayqueue/internal/table"
)

// workerStartLimit is how long a new worker may take to start before writers give way.
const workerStartLimit = 200 * time.Microsecond

// dispatchLocked is how anything comes to start. If an item is due it wakes one
// consumer, which in turn wakes the next. Otherwise it sets the timer for the
// earliest item.
//
// Whoever may have made an item startable calls it: the timer, Resume, each
// consumer after it takes an item or finds none, and each write whose item the
// timer does not cover already.
func (q *DelayQueue[T]) dispatchLocked(now instant) {
	due := q.pending.nextStart()
	switch {
	case due == never || !q.mayStartLocked():
		q.timer.disarm()
	case due > now && q.timer.arm(due, now):
	case q.attempts.count == q.opts.Concurrency:
		q.awaitStallLocked(now) // the first worker to finish takes the item
	default:
		q.timer.disarm()
		q.wakeLocked(q, now)
	}
}

// awaitStallLocked is for when an item is due and every worker is busy. The timer
// has no item to wait for then, so it waits for the time to warn of a stall.
func (q *DelayQueue[T]) awaitStallLocked(now instant) {
	if at := q.workers.stalledAt; at == never {
		q.timer.disarm()
	} else if at <= now || !q.timer.arm(at, now) {
		signal(q.timer.fired)
	}
}

// dispatchAfterWriteLocked is dispatchLocked for a write of one item. It must be
// the write's last step, because it may release the lock for a moment.
//
// Goroutines that write without a rest pass the lock and the CPUs among
// themselves, and a new worker can then wait 10 ms for its turn. So a writer that
// finds a worker held up waits until that worker has the lock. Yielding is not
// enough: the worker may be on a thread that waits for this writer's CPU.
func (q *DelayQueue[T]) dispatchAfterWriteLocked(now instant) {
	q.dispatchLocked(now)
	if q.workers.starting && now.since(q.workers.startingSince) > workerStartLimit {
		q.workers.started.Wait() // once, with no loop: the next worker has not been held up yet
	}
}

// nextDueLocked returns the item that a consumer should take now, or None.
func (q *DelayQueue[T]) nextDueLocked(now instant) table.Slot {
	if !q.mayStartLocked() {
		return table.None
	}
	return q.pending.nextDue(now)
}

// retimeLocked follows the removal of items. It spares the common case a clock
// reading, and leaves no stale timer on an empty queue or a fake clock.
func (q *DelayQueue[T]) retimeLocked() {
	if q.pending.len() == 0 {
		q.timer.disarm()
	} else if !q.time.system {
		q.dispatchLocked(q.time.now())
	}
}

func (q *DelayQueue[T]) onTimer() (goOn bool) {
	q.mu.Lock()
	now := q.time.now()
	stalledID, runningFor := q.newStallLocked(now)
	q.timer.disarm()
	q.dispatchLocked(now)
	goOn = q.state != closed
	q.mu.Unlock()

	if stalledID != "" {
		rules.LogStall(orDefault(q.opts.Logger), stalledID, runningFor)
	}
	return goOn
}

// newStallLocked returns the oldest attempt if the workers have stalled, and
// otherwise an empty id. It reports each stall once.
func (q *DelayQueue[T]) newStallLocked(now instant) (id string, runningFor time.Duration) {
	if q.attempts.count < q.opts.Concurrency || now < q.workers.stalledAt || q.pending.nextStart() > now || !q.mayStartLocked() {
		return "", 0
	}
	q.workers.stalledAt = never
	var oldest *attempt[T]
	for a := range q.attempts.all {
		if oldest == nil || a.claim < oldest.claim {
			oldest = a
		}
	}
	return oldest.item.ID, now.since(oldest.startedAt)
}
