package durable

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/delayqueue/delayqueue"
	"github.com/delayqueue/delayqueue/internal/rules"
	"github.com/delayqueue/delayqueue/internal/store"
)

const maxReasonLen = 4 << 10

// attempt is a worker's own state.
type attempt[T any] struct {
	lease    *lease
	item     delayqueue.Item[T]
	unfit    bool  // the item is given up on without a failed attempt
	isPutOff bool  // its rule cannot be read
	err      error // why it is unfit, or the error of the codec or the handler
}

// startWorkerLocked starts a claim that was made when the queue's clock showed now.
func (c *consumer[T]) startWorkerLocked(claim store.Claim, leaseFrom, now time.Time) {
	l := c.holdLocked(leaseOf(claim), leaseFrom)
	c.claims++
	l.number, l.claimedAt = c.claims, c.queue.clock.Now()
	c.stallCheckAt = l.claimedAt.Add(rules.StallAfter)
	c.working[l] = struct{}{}
	c.busy++
	if lost := claim.Item.LostLeases; lost > 0 && lost == c.suspectAt() {
		c.suspect = l
	}
	stored := claim.Item
	c.starting.Add(1)
	c.workers.start(func() {
		c.starting.Done()
		c.work(l, stored, now)
	})
}

// work takes a claim from its stored form to its outcome.
func (c *consumer[T]) work(l *lease, stored store.Item, now time.Time) {
	a := &attempt[T]{lease: l}
	defer c.conclude(a) // deferred, to follow a runtime.Goexit too
	if a.item, a.err = withoutValue[T](stored); a.err != nil {
		a.isPutOff = true
		return
	}
	l.series = c.seriesOf(a.item.Repeat, &stored, l, now)
	rules.Guard(
		func() {
			// A value that cannot be decoded fails the attempt, so that a newer replica can try. A
			// damaged record is dead at once, since no replica could read it.
			a.item, a.err = c.queue.decode(stored)
			if err := c.checkFit(&stored, now); err != nil || stored.Damage != nil {
				a.unfit, a.err = true, cmp.Or(err, a.err)
			} else if a.err == nil && c.resultCounts(l) {
				a.err = c.handle(l, a.item)
			}
		},
		func(crash *rules.Crash) { a.err = (*delayqueue.PanicError)(crash) },
	)
}

// resultCounts reports false once the lease is lost or the handlers are interrupted.
func (c *consumer[T]) resultCounts(l *lease) bool { return c.holds(l) && l.ctx.Err() == nil }

func (c *consumer[T]) checkFit(stored *store.Item, now time.Time) error {
	if stored.LostLeases >= c.opts.MaxLostLeases {
		return c.pkg.errorf("the item lost its lease %d times in a row; see whether it crashes or freezes its consumer", stored.LostLeases)
	}
	if late := now.Sub(stored.DueAt); c.opts.MaxLateness > 0 && late > c.opts.MaxLateness {
		return fmt.Errorf("%w: it was %v late, and MaxLateness is %v", ErrExpired, late, c.opts.MaxLateness)
	}
	return nil
}

func (c *consumer[T]) handle(l *lease, item delayqueue.Item[T]) error {
	ctx := context.WithValue(l.ctx, c.queue.leaseKey(), l)
	if timeout := cmp.Or(item.Timeout, c.opts.Timeout); timeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = c.queue.clock.withTimeout(ctx, timeout)
		defer cancel()
	}
	return c.handler(ctx, item)
}

// conclude reports the outcome, runs the hooks and frees the worker.
func (c *consumer[T]) conclude(a *attempt[T]) {
	l := a.lease
	last := store.Outcome{Kind: store.HandBack}
	switch {
	case !c.resultCounts(l):
	case a.isPutOff:
		last = c.putOff(a)
	case a.err == nil:
		last.Kind = store.Succeed
		c.planNext(l, &last)
	default:
		last = c.concludeError(a)
	}
	l.cancel(nil)

	c.mu.Lock()
	defer c.mu.Unlock()
	c.reportLocked(l, last, nil)
	delete(c.working, l)
	c.busy--
	c.releaseSuspectLocked(l)
	c.notifyLocked()
}

// concludeError reports a failed attempt to the store and runs its hooks. It returns the
// outcome that the worker must still report, if the lease has not ended by then.
func (c *consumer[T]) concludeError(a *attempt[T]) store.Outcome {
	a.lease.result = a.err
	outcome, backoffCrash := c.decide(a)
	c.planNext(a.lease, &outcome)
	snoozes, dead := outcome.Kind == store.Snooze, outcome.Kind == store.Fail || outcome.Kind == store.Reject
	outcome.KeepLease = !a.unfit && !snoozes && c.opts.OnError != nil || dead && c.opts.OnDead != nil
	switch counts := c.reportAndWait(a.lease, outcome); {
	case counts && !snoozes:
		c.runHooks(a, dead || a.lease.isBuried, backoffCrash)
	case counts && a.lease.isBuried:
		a.unfit, a.err = true, rules.ErrMerged
		c.runHooks(a, true, nil)
	}
	return store.Outcome{Kind: store.HandBack}
}

func (c *consumer[T]) decide(a *attempt[T]) (store.Outcome, *rules.Crash) {
	if a.unfit {
		return store.Outcome{Kind: store.Reject, Reason: reasonOf(a.err)}, nil
	}
	decision, crash := rules.DecideContained(a.err, a.item.Attempt, rules.Policy(c.opts.Retry))
	switch decision.Verdict {
	case rules.Retry:
		return store.Outcome{Kind: store.Retry, Wait: decision.Wait, Attempt: a.item.Attempt + 1, LastError: rules.LastError(rules.TextOf(a.err))}, crash
	case rules.Snooze:
		return store.Outcome{Kind: store.Snooze, Wait: decision.Wait, Attempt: a.item.Attempt, LastError: a.item.LastError}, crash
	default:
		return store.Outcome{Kind: store.Fail, Reason: reasonOf(a.err)}, crash
	}
}

// reasonOf returns a dead letter's text: that of err, and then the stack of a panic.
func reasonOf(err error) string {
	text := rules.TextOf(err)
	if stack := rules.StackIn[delayqueue.PanicError](err); len(stack) > 0 {
		text += "\n\n" + string(stack)
	}
	return rules.Cut(text, maxReasonLen)
}

// reportAndWait sends an outcome, waits for the store, and says whether the store accepted
// the outcome. The store ignores it if the lease was taken back.
func (c *consumer[T]) reportAndWait(l *lease, outcome store.Outcome) bool {
	stored := make(chan bool, 1)
	c.mu.Lock()
	reported := c.reportLocked(l, outcome, stored)
	c.mu.Unlock()
	if !reported {
		return false
	}

	select {
	case counted := <-stored:
		return counted
	case <-c.done:
		return len(stored) > 0 && <-stored
	}
}

func (c *consumer[T]) runHooks(a *attempt[T], dead bool, backoffCrash *rules.Crash) {
	cause := a.err
	setLastError := func() {
		c.queue.lastErr.Store(&delayqueue.HandlerError{ID: a.item.ID, Attempt: a.item.Attempt, Err: cause})
	}
	hooks := rules.Hooks[delayqueue.Item[T]]{
		OnDead: c.onDead,
		OnCrash: func(hook string, crash *rules.Crash) {
			rules.LogCrash(c.log, hook, a.item.ID, crash)
			cause = errors.Join(cause, (*delayqueue.PanicError)(crash))
			setLastError()
		},
	}
	if !a.unfit {
		setLastError()
		hooks.OnError = c.opts.OnError
	}
	if c.opts.OnError == nil && !dead {
		c.retryLog.Add(c.log, failureOf(a.item, a.err))
	}
	hooks.Call(a.item, a.err, dead, backoffCrash)
}

func (c *consumer[T]) onDead(item delayqueue.Item[T], err error) {
	if c.opts.OnDead != nil {
		c.opts.OnDead(item, err)
		return
	}
	rules.LogDead(c.log, failureOf(item, err))
}

func failureOf[T any](item delayqueue.Item[T], err error) rules.Failure {
	return rules.Failure{ID: item.ID, Topic: item.Topic, Attempt: item.Attempt, Err: err, Stack: rules.StackIn[delayqueue.PanicError](err)}
}
