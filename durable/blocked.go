package durable

import (
	"context"
	"slices"
	"time"

	"github.com/delayqueue/delayqueue/internal/rules"
	"github.com/delayqueue/delayqueue/internal/store"
)

// A write or an outcome is blocked while an open transaction holds its id. Nothing
// tells when that ends, so it is set aside and tried again: at first soon, since
// most transactions are short.
const (
	firstBlockedWait = time.Millisecond

	// blockedWaitPerWrite stretches the waits while many writes are blocked, since
	// each try takes time in a batch that other callers share.
	blockedWaitPerWrite = 10 * time.Millisecond
)

// setAsideLocked takes a blocked request out of line, and puts it back after a wait.
func (w *writer) setAsideLocked(r *request) {
	if r.blocks++; r.blocks == 1 {
		r.blockedSince = time.Now()
	}
	if time.Since(r.blockedSince) >= callTimeout {
		r.err = w.blockedError(context.DeadlineExceeded)
		w.endLocked(r)
		return
	}
	shortest := firstBlockedWait + time.Duration(len(w.blocked))*blockedWaitPerWrite
	w.blocked[r] = time.AfterFunc(rules.Doubling(shortest, max(shortest, passedOverPoll), r.blocks), func() {
		w.mu.Lock()
		defer w.mu.Unlock()
		delete(w.blocked, r)
		w.waiting = append(w.waiting, r)
		w.sendInBackground(w.nextBatchLocked())
	})
}

// putBlockedLast moves the blocked writes behind all the others, and their results to the end.
func (r *request) putBlockedLast(results []store.Result) {
	made := 0
	for i, result := range results {
		if !result.Blocked {
			results[i], results[made] = results[made], result
			r.unsent[i], r.unsent[made] = r.unsent[made], r.unsent[i]
			made++
		}
	}
	r.unsent = slices.Concat(r.unsent[:made], r.unsent[len(results):], r.unsent[made:len(results)])
}

// unblocked implements [store.Settings.Unblocked].
func (q *Queue[T]) unblocked(id string) {
	q.writer.mu.Lock()
	for r, timer := range q.writer.blocked {
		if (r.isBulk || r.unsent[0].Item.ID == id) && timer.Stop() {
			timer.Reset(0)
		}
	}
	q.writer.mu.Unlock()

	q.mu.Lock()
	c := q.consumer
	q.mu.Unlock()
	if c != nil {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.unblockAt = time.Now() // which also makes an exchange for the sake of a claim
		c.notify()
	}
}

func (w *writer) blockedError(cause error) error {
	return w.pkg.errorf("%w while an open transaction held an id that the call needs; if it is the caller's own, use Tx", cause)
}

// blockLocked sets a report aside. Its lease is still renewed, and a worker that
// waits for the answer counts as free.
func (c *consumer[T]) blockLocked(r report) {
	if r.blocks++; r.blocks == 1 && r.stored != nil {
		c.busy--
	}
	r.lease.isBlocked = true
	c.blocked = append(c.blocked, r)
	c.unblockAt = sooner(time.Now().Add(rules.Doubling(firstBlockedWait, passedOverPoll, r.blocks)), c.unblockAt)
}

// holdBackFollowersLocked keeps a lease's later report from overtaking a blocked one.
func (c *consumer[T]) holdBackFollowersLocked() {
	c.outbox = slices.DeleteFunc(c.outbox, func(r report) bool {
		if r.lease.isBlocked {
			c.blocked = append(c.blocked, r)
		}
		return r.lease.isBlocked
	})
}

// unblockLocked puts the blocked reports back into the outbox, if it is time.
func (c *consumer[T]) unblockLocked() {
	if !hasCome(c.unblockAt, time.Now()) {
		return
	}
	for _, r := range c.blocked {
		r.lease.isBlocked = false
	}
	c.outbox, c.blocked, c.unblockAt = append(c.outbox, c.blocked...), nil, time.Time{}
}
