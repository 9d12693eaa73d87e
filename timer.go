package delayqueue

import (
	"sync"
	"time"

	"github.com/delayqueue/delayqueue/internal/rules"
)

// This file starts items on time. dispatchLocked looks at the earliest item, and
// either sets the one timer for it or starts a worker.

// dispatchLocked wakes one consumer, which is a worker or a caller of Take, if an item is
// due. That consumer wakes the next. Otherwise it sets the timer for the earliest item,
// or for when a topic earns the start that it lacks or has its whole allowance back.
//
// Whoever may have made an item ready to start calls it: the timer, Resume, each consumer
// after it has looked for an item, and each write whose item is due before the timer would
// fire.
func (q *DelayQueue[T]) dispatchLocked(now instant) {
	due, allBusy := q.pending.NextWake(now), q.attempts.count == q.opts.Concurrency
	if allBusy {
		due = q.pending.Oldest() // a stall also holds up the items that wait for their id or topic
	}
	switch {
	case due == never || !q.mayStartLocked():
		q.timer.disarm()
	case due > now && q.timer.arm(due, now):
	case allBusy:
		q.awaitStallLocked(now) // the first worker to finish takes the item
	default:
		q.timer.disarm()
		q.wakeLocked(q, now)
	}
}

// dispatchAfterWriteLocked is dispatchLocked for a write of one item. It must be
// the write's last step, because it may release the lock for a moment.
//
// Goroutines that write without a rest pass the lock and the CPUs among themselves, and a
// new worker can then wait 10 ms for its turn. So if a new worker is slow to start, the
// writer waits until the worker has had the lock. Yielding is not enough: the worker may be
// on a thread that waits for this writer's CPU.
func (q *DelayQueue[T]) dispatchAfterWriteLocked(now instant) {
	q.dispatchLocked(now)
	if q.workers.starting && between(q.workers.startingSince, now) > workerStartLimit {
		q.workers.started.Wait() // not in a loop, which could wait for one new worker after another
	}
}

// retimeLocked follows the removal of items. On the system's clock it lets the timer
// fire for nothing, which is cheaper than to read the clock for each Cancel. But an
// idle queue must never wake, and a fake clock's timer must never fire early.
func (q *DelayQueue[T]) retimeLocked() {
	if q.pending.IsIdle() {
		q.timer.disarm()
	} else if !q.time.system {
		q.dispatchLocked(q.time.now())
	}
}

func (q *DelayQueue[T]) onTimer() (goOn bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	now := q.time.now()
	q.warnOfStallLocked(now)
	q.timer.disarm()
	q.dispatchLocked(now)
	return q.state != closed
}

// workers counts the worker goroutines. One is started when an item is due and
// ends when none is, so an idle queue has none.
type workers struct {
	count  int
	claims uint64        // how many items they have claimed
	gone   chan struct{} // made for whoever waits, and closed when count reaches zero

	// stalledAt is when the workers count as stalled if they claim nothing more. Each claim
	// moves it. After a stall has been logged it holds the constant never.
	stalledAt instant

	// starting is true from the go statement of a worker until it has the lock.
	// Only one worker starts at a time.
	starting      bool
	startingSince instant
	started       sync.Cond // on the queue's lock; broadcast when starting ends
}

// startWorkerLocked starts a worker, unless one is on its way or all are busy.
// A busy worker looks for the next item itself when it is done.
func (q *DelayQueue[T]) startWorkerLocked(now instant) {
	if !q.workers.starting && q.workers.count < q.opts.Concurrency {
		q.workers.starting, q.workers.startingSince = true, now
		q.workers.count++
		go q.work()
	}
}

// workerStartLimit is how long a new worker may take to start before writers give way.
const workerStartLimit = 200 * time.Microsecond

// awaitStallLocked is for when an item is due and every worker is busy. The timer
// has no item to wait for then, so it waits for the time to warn of a stall.
func (q *DelayQueue[T]) awaitStallLocked(now instant) {
	if at := q.workers.stalledAt; at == never {
		q.timer.disarm()
	} else if at <= now || !q.timer.arm(at, now) {
		signal(q.timer.fired)
	}
}

// warnOfStallLocked logs the oldest attempt if the workers have stalled, once for each stall.
func (q *DelayQueue[T]) warnOfStallLocked(now instant) {
	if q.attempts.count < q.opts.Concurrency || now < q.workers.stalledAt || q.pending.Oldest() > now || !q.mayStartLocked() {
		return
	}
	q.workers.stalledAt = never
	var oldest *attempt[T]
	for a := range q.attempts.all {
		if oldest == nil || a.claim < oldest.claim {
			oldest = a
		}
	}
	// The handlers may hang because the log does, and the timer must not hang with them.
	go rules.LogStall(orDefault(q.opts.Logger), oldest.item.ID, between(oldest.startedAt, now))
}

// timer is the queue's one timer and the goroutine that answers it. The
// queue's lock guards it, so it is armed by the time the call that changed the
// schedule returns, and a mock clock that is advanced next cannot miss it.
type timer struct {
	time    *timeline
	timer   clockTimer // made on first use
	armedAt instant    // the latest time at which it fires, or the constant never while it is stopped
	fired   chan struct{}
	exited  chan struct{}
}

// startTimer starts the goroutine, which calls onFire after each firing until
// onFire returns false. onFire must disarm the timer before it arms it again.
func startTimer(time *timeline, onFire func() (goOn bool)) *timer {
	t := &timer{time: time, armedAt: never, fired: make(chan struct{}, 1), exited: make(chan struct{})}
	go func() {
		defer close(t.exited)
		for range t.fired {
			if !onFire() {
				return
			}
		}
	}()
	return t
}

// awaitExit has the goroutine call onFire once more, and waits for it to end.
// Call it without the lock, when onFire is sure to return false.
func (t *timer) awaitExit() {
	signal(t.fired)
	<-t.exited
}

// arm makes the timer fire by due, which is after now. It reports false if due
// has come in the meantime.
func (t *timer) arm(due, now instant) bool {
	if due == t.armedAt {
		return true
	}
	if t.time.system {
		t.armLoosely(due, now)
		return true
	}
	t.reset(due, now)

	// A fake clock may have jumped since now was read, which leaves the timer
	// late by the jump. The tries are few as some fakes move on every reading.
	for range 3 {
		again := t.time.now()
		if again == now {
			break
		}
		if now = again; due <= now {
			return false
		}
		t.reset(due, now)
	}
	return true
}

// armLoosely lets the timer fire too early, because one idle firing costs less than a reset
// for each change of the first item. A timer that is too early is left alone. One that is
// too late is set an eighth earlier than needed, so that the next slightly earlier item
// needs no reset.
func (t *timer) armLoosely(due, now instant) {
	switch {
	case t.armedAt == never:
		t.reset(due, now)
	case due < t.armedAt:
		t.reset(due-instant(between(now, due)/8), now)
	}
}

// covers reports whether the timer can be left alone for an item that is due at
// due: it will fire by then, and it is not overdue itself. On a fake clock it
// never can, because there it must not fire early either.
func (t *timer) covers(due, now instant) bool {
	return now < t.armedAt && t.armedAt <= due && t.time.system
}

func (t *timer) reset(due, now instant) {
	t.armedAt = due
	sleep := min(between(now, due), t.time.maxSleep)
	if t.timer == nil {
		t.timer = t.time.afterFunc(sleep, func() { signal(t.fired) })
	} else {
		t.timer.Reset(sleep)
	}
}

func (t *timer) disarm() {
	if t.armedAt != never {
		t.armedAt = never
		t.timer.Stop()
	}
}

// signal leaves a token in a one-slot channel, unless one is there already.
func signal(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}
