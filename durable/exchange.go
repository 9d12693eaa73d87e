package durable

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"
	"unicode"

	"github.com/delayqueue/delayqueue/internal/rules"
	"github.com/delayqueue/delayqueue/internal/store"
)

const (
	// minExchangeTimeout keeps a very short Lease from failing every exchange.
	minExchangeTimeout = 5 * time.Second

	// deniedPatience is how long a Run that has worked puts up with refused credentials.
	deniedPatience = time.Minute
)

// report is an outcome on its way to the store.
type report struct {
	store.Outcome
	lease     *lease
	leaseTime time.Time // timetable.leaseTime as it was when the attempt ended
	stored    chan bool // if not nil, gets whether the store accepted the outcome
	blocks    int       // how often the store has found it blocked
}

// exchange is one request, which may be sent many times, and its answer.
type exchange struct {
	request   store.Request
	idleWaits int // how many calls of WaitIdle began before the request, and so may end on its answer

	answer      store.Answer
	leasesFrom  time.Time // the leases of the claims began no earlier
	afterOutage bool
	unconfirmed []store.Claim // taken out of the answer, as their leases may have run out
}

// reportLocked puts an outcome into the outbox and reports true, unless l has
// ended. A lost lease is left to be taken back, so that the loss is counted.
func (c *consumer[T]) reportLocked(l *lease, outcome store.Outcome, stored chan bool) bool {
	if l.state == lost || l.state == ended {
		return false
	}
	l.state = ended
	if outcome.KeepLease {
		l.state = inHooks
	}
	l.expiry.Stop()
	outcome.Lease = l.Lease
	if r := (report{Outcome: outcome, lease: l, leaseTime: c.leaseTime, stored: stored}); l.isBlocked {
		c.blocked = append(c.blocked, r)
	} else {
		c.outbox = append(c.outbox, r)
	}
	c.notify()
	return true
}

// exchangeLoop returns nil once the consumer has stopped and has nothing to report.
func (c *consumer[T]) exchangeLoop(ctx context.Context) error {
	for number := uint64(1); ; number++ {
		e := c.awaitExchange(ctx)
		if e == nil {
			return nil
		}
		e.request.Number = number
		if err := c.sendUntilAnswered(ctx, e); err != nil {
			return err
		}
		if e.afterOutage {
			c.startRenewals(ctx) // at once, before other consumers take back the leases that lapsed in the outage
		}
		if len(e.answer.Claims) > 0 && time.Since(e.leasesFrom) > c.renewalInterval() {
			c.confirmClaims(ctx, e)
		}
		c.accept(e)
		// Waiting until all new workers have started lets quick handlers report in one exchange.
		// Otherwise the first to finish reports alone, which halves the items for each commit.
		if !c.canFillAnother(e) {
			c.starting.Wait()
		}
	}
}

// canFillAnother reports whether the next exchange is likely to claim as many items as it can,
// whether or not the claims of e have finished. The store then works while their handlers do.
func (c *consumer[T]) canFillAnother(e *exchange) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return len(e.answer.Claims) == store.MaxItems && c.freeWorkersLocked() >= store.MaxItems
}

// awaitExchange waits until there is a reason to call the store. It returns nil
// if the loop is to end.
func (c *consumer[T]) awaitExchange(ctx context.Context) *exchange {
	for ctx.Err() == nil {
		c.mu.Lock()
		finished, e := c.finishedLocked(), c.planLocked()
		pollAt, wakeAt := c.nextPoll(), c.dueAt
		hasFreeWorker := c.freeWorkersLocked() > 0
		c.mu.Unlock()
		switch {
		case finished:
			return nil
		case e != nil:
			return e
		}

		if !hasFreeWorker {
			wakeAt = c.checkForStall(ctx)
		}
		stopDueTimer := func() bool { return false }
		if !wakeAt.IsZero() {
			stopDueTimer = c.queue.clock.callAt(wakeAt, c.notify)
		}
		select {
		case <-c.changed:
		case <-time.After(time.Until(pollAt)):
		case <-ctx.Done():
		}
		stopDueTimer()
	}
	return nil
}

// planLocked returns the exchange to make now, or nil.
func (c *consumer[T]) planLocked() *exchange {
	c.unblockLocked()
	free := c.freeWorkersLocked()
	mayBeIdle := len(c.idleWaits) > 0 && c.busy == 0 && len(c.blocked) == 0 && !c.stopping()
	hasReason := len(c.outbox) > 0 || mayBeIdle ||
		free > 0 && hasCome(c.dueAt, c.queue.clock.Now()) ||
		!time.Now().Before(c.nextPoll())
	if !hasReason {
		return nil
	}

	n := min(len(c.outbox), store.MaxItems)
	e := &exchange{request: store.Request{
		Outcomes:     make([]store.Outcome, n),
		TakeBackUpTo: c.takeBackUpTo(c.outbox[n:]),
		Wanted:       min(free, store.MaxItems),
		SuspectAt:    c.suspectAt(),
	}}
	for i, r := range c.outbox[:n] {
		e.request.Outcomes[i] = r.Outcome
	}
	if c.suspect == nil {
		e.request.SuspectsWanted = 1
	}
	if mayBeIdle {
		e.idleWaits = len(c.idleWaits)
	}
	c.dueAt = time.Time{} // the answer brings the next due time, and an announcement may bring an earlier one
	return e
}

// freeWorkersLocked counts an outcome that has to wait for a later exchange as
// a busy worker, so that the outbox cannot grow without end.
func (c *consumer[T]) freeWorkersLocked() int {
	if c.stopping() {
		return 0
	}
	return max(c.opts.Concurrency-c.busy-max(len(c.outbox)-store.MaxItems, 0), 0)
}

// suspectAt is the number of lost leases at which one more kills an item. A consumer runs
// one such suspect at a time, or one that crashes the process would kill the others too.
func (c *consumer[T]) suspectAt() int { return c.opts.MaxLostLeases - 1 }

// sendUntilAnswered keeps the request's number, so if only an answer was lost,
// the store gives the same claims again.
func (c *consumer[T]) sendUntilAnswered(ctx context.Context, e *exchange) error {
	e.leasesFrom = time.Now()
	var deniedSince time.Time
	var causes outageCauses
	for failures := 0; ; {
		err := c.send(ctx, e)
		if err == nil {
			if failures > 0 {
				c.log.Info(c.pkg.says(c.queue.place + " answers again"))
			}
			e.afterOutage = failures > 0 || time.Since(e.leasesFrom) > store.MaxReconnectWait
			return nil
		}

		var failure store.Failure
		errors.As(err, &failure)
		switch {
		case ctx.Err() != nil, failure.Kind == store.Fatal:
			return err
		case failure.Kind != 0 && e.request.Number == 1: // this Run has never worked
			return err
		case failure.Kind != store.Denied:
			deniedSince = time.Time{}
		case deniedSince.IsZero():
			deniedSince = time.Now()
		case time.Since(deniedSince) >= deniedPatience:
			return err
		}
		if failures++; causes.add(err) {
			c.log.Warn(c.pkg.says("a call to "+c.queue.place+" failed; trying again until it answers"), "error", err)
		}
		store.Sleep(ctx, store.ReconnectWait(failures))
	}
}

// outageCauses are the errors that have been logged in one outage.
type outageCauses []string

// add reports whether err is a new cause. Errors that differ only in their numbers,
// such as a port, are one cause.
func (known *outageCauses) add(err error) bool {
	const most = 10
	cause := strings.Join(strings.FieldsFunc(err.Error(), unicode.IsDigit), "")
	if len(*known) == most || slices.Contains(*known, cause) {
		return false
	}
	*known = append(*known, cause)
	return true
}

func (c *consumer[T]) send(ctx context.Context, e *exchange) (err error) {
	request := e.request
	if c.stopping() {
		request.Wanted = 0
	}
	timeout := max(c.opts.Lease, minExchangeTimeout)
	e.answer, err = call(ctx, c.caller, timeout, func(ctx context.Context) (store.Answer, error) {
		return c.store.Exchange(ctx, request)
	})
	return err
}

// confirmClaims renews the leases of claims that were slow to arrive, since they may be
// nearly spent. The store does not renew them when it repeats an answer, because a consumer
// that never receives its answers would then hold the items for ever.
func (c *consumer[T]) confirmClaims(ctx context.Context, e *exchange) {
	claims := e.answer.Claims
	leases := make([]store.Lease, len(claims))
	for i, claim := range claims {
		leases[i] = leaseOf(claim)
	}
	e.leasesFrom, e.answer.Claims = time.Now(), nil
	renewed, err := c.extend(ctx, leases)
	if err != nil && !c.unableToConfirm && ctx.Err() == nil {
		c.log.Warn(c.pkg.says("handing back items whose leases could not be renewed in time to start; if this lasts, raise Lease"),
			"Lease", c.opts.Lease, "error", err)
	}
	c.unableToConfirm = err != nil
	for i, claim := range claims {
		if err == nil && renewed[i] {
			e.answer.Claims = append(e.answer.Claims, claim)
		} else {
			e.unconfirmed = append(e.unconfirmed, claim)
		}
	}
}

func leaseOf(claim store.Claim) store.Lease {
	return store.Lease{ID: claim.Item.ID, Token: claim.Token}
}

// accept tells workers what became of their outcomes, and starts the claims.
func (c *consumer[T]) accept(e *exchange) {
	c.mu.Lock()
	c.noteAnswer(e, c.opts.PollInterval, c.queue.clock)
	ignored := c.emptyOutboxLocked(&e.answer)
	for _, claim := range e.unconfirmed {
		c.handBackLocked(claim, e.leasesFrom)
	}
	for _, claim := range e.answer.Claims {
		if c.stopping() {
			c.handBackLocked(claim, e.leasesFrom)
		} else {
			c.startWorkerLocked(claim, e.leasesFrom, e.answer.Now)
		}
	}
	c.endIdleWaitsLocked(e)
	c.mu.Unlock()

	if e.answer.TakenBack > 0 {
		c.log.Warn(c.pkg.says("took back items whose leases had run out"), "items", e.answer.TakenBack)
	}
	if e.answer.LettersDeleted > 0 {
		c.log.Warn(c.pkg.says("deleted the oldest dead letters to stay within MaxDead"), "letters", e.answer.LettersDeleted, "MaxDead", c.opts.MaxDead)
	}
	for _, o := range e.request.Outcomes {
		if o.Kind == store.HandBack && slices.Contains(e.answer.Buried, o.Lease) {
			c.log.Error(c.pkg.says("an item that was to be handed back is a dead letter"), "id", o.Lease.ID, "error", rules.ErrMerged)
		}
	}
	for _, l := range ignored {
		switch {
		case l.series != nil && l.series.wasRefused.Load(): // the handler has been told
		case !slices.Contains(e.answer.Completed, l.Lease):
			c.log.Warn(c.pkg.says("an outcome came after its lease was taken back, and is ignored"), "id", l.ID)
		case l.result != nil:
			c.log.Warn(c.pkg.says("a handler failed or snoozed after Complete had made its item succeed"), "id", l.ID, "error", reasonOf(l.result))
		}
	}
}

// emptyOutboxLocked removes the reports that the store has answered, and returns
// the leases whose results did not count.
func (c *consumer[T]) emptyOutboxLocked(answer *store.Answer) (ignored []*lease) {
	stored := answer.Stored
	for i, r := range c.outbox[:len(stored)] {
		if slices.Contains(answer.Blocked, r.Lease) {
			c.blockLocked(r)
			continue
		}
		if slices.Contains(answer.Buried, r.Lease) && r.stored != nil {
			r.KeepLease, r.lease.state, r.lease.isBuried = true, inHooks, true
			if c.stage == abandoned { // too late to see that the lease is kept
				c.reportLocked(r.lease, store.Outcome{Kind: store.HandBack}, nil)
			}
		}
		if r.stored != nil {
			if r.blocks > 0 {
				c.busy++ // its worker goes on, to the hooks
			}
			r.stored <- stored[i]
		}
		if !stored[i] && r.Kind != store.HandBack {
			ignored = append(ignored, r.lease)
		}
		if !r.KeepLease {
			delete(c.leases, r.lease)
			c.releaseSuspectLocked(r.lease)
		}
	}
	c.outbox = slices.Delete(c.outbox, 0, len(stored))
	if len(answer.Blocked) > 0 {
		c.holdBackFollowersLocked()
	}
	return ignored
}

func (c *consumer[T]) allStoredLocked() bool { return len(c.outbox) == 0 && len(c.blocked) == 0 }

func (c *consumer[T]) handBackLocked(claim store.Claim, leaseFrom time.Time) {
	l := c.holdLocked(leaseOf(claim), leaseFrom)
	l.cancel(nil)
	c.reportLocked(l, store.Outcome{Kind: store.HandBack}, nil)
}

// releaseSuspectLocked lets the next suspect be claimed, if l is the current
// one and both its worker and its lease have ended.
func (c *consumer[T]) releaseSuspectLocked(l *lease) {
	if _, hasWorker := c.working[l]; l != c.suspect || hasWorker {
		return
	}
	if _, renewing := c.leases[l]; !renewing {
		c.suspect = nil
		c.expectItemAt(c.queue.clock.Now())
	}
}

// wakeAfter has a free worker look for an item after wait, at the latest.
func (c *consumer[T]) wakeAfter(wait time.Duration) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.expectItemAt(c.queue.clock.after(wait))
	c.notify()
}
