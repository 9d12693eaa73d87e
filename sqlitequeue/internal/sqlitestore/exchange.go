package sqlitestore

import (
	"context"
	"database/sql"
	"errors"
	"log/slog"
	"math"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/delayqueue/delayqueue/internal/record"
	"github.com/delayqueue/delayqueue/internal/store"
)

var errStaleRequest = errors.New("the consumer has given up on this exchange")

// consumer is a [store.Consumer].
type consumer struct {
	*Store
	log *slog.Logger

	// exchanging guards the latest request that was committed, and its answer.
	// They need not be stored, as a commit's result always reaches this process.
	exchanging sync.Mutex
	number     uint64
	answer     store.Answer

	told knowledge

	// These keep lasting trouble from flooding the log.
	warnedOfWait   atomic.Bool
	warnedOfRoomAt time.Time // exchanging guards it
}

// NewConsumer implements [store.Store].
func (s *Store) NewConsumer(log *slog.Logger) store.Consumer {
	return &consumer{Store: s, log: log}
}

// Exchange implements [store.Consumer].
func (r *consumer) Exchange(ctx context.Context, request store.Request) (store.Answer, error) {
	r.exchanging.Lock()
	defer r.exchanging.Unlock()
	if len(r.answer.Claims) > 0 && leftDueItems(&r.answer) {
		r.pace.makeWay(ctx)
	}

	answer, err := r.tryExchange(ctx, &request, nil)
	if isFull(err) {
		answer, err = r.exchangeWithLessRoom(ctx, request, err)
	}
	if err != nil {
		return store.Answer{}, err
	}
	r.number, r.answer = request.Number, answer
	r.told.noteAnswer(&answer)
	return answer, nil
}

// tryExchange leaves out the outcomes of the blocked leases.
func (r *consumer) tryExchange(ctx context.Context, request *store.Request, blocked []store.Lease) (answer store.Answer, err error) {
	defer r.warnOfLongWait()()
	operations := len(request.Outcomes)
	if !request.TakeBackUpTo.IsZero() {
		operations += store.MaxItems
	}
	err = r.inTransaction(ctx, operations, func(c *change) {
		switch {
		case request.Number > r.number:
			answer = c.exchange(request, blocked)
		case request.Number == r.number:
			answer = c.answerAgain(&r.answer)
		default:
			c.fail(errStaleRequest)
		}
	})
	return answer, err
}

// warnOfLongWait logs why a call hangs, once it has hung long enough to endanger leases.
// The engine may give up on the call before SQLite returns an error that explains it.
func (r *consumer) warnOfLongWait() (ended func()) {
	wait := r.settings.Lease / 4
	timer := time.AfterFunc(wait, func() {
		if !r.warnedOfWait.Swap(true) {
			r.log.Warn("sqlitequeue: still waiting for the pool or the write lock; "+heldAdvice, "waited", wait)
		}
	})
	return func() {
		if timer.Stop() {
			r.warnedOfWait.Store(false)
		}
	}
}

func leftDueItems(a *store.Answer) bool { return !a.NextDue.IsZero() && !a.NextDue.After(a.Now) }

func (c *change) exchange(request *store.Request, blocked []store.Lease) (a store.Answer) {
	// A consumer with limits insists on heads. One without ends them only as it starts, so the two can overlap in a deploy.
	if hasLimits := c.settings.Limits.Any(); hasLimits != c.hasHeads && (hasLimits || request.Number == 1) {
		c.setHasHeads(hasLimits)
	}
	if c.hasHeads {
		c.countRuns()
	}
	a.Blocked = blocked
	for i := range request.Outcomes {
		o, result := &request.Outcomes[i], record.LeaseLost
		if !slices.Contains(blocked, o.Lease) {
			due := o.Next
			if due.IsZero() {
				due = c.now().Add(o.Wait)
			}
			result = c.perform(&operation{
				Op: record.OfOutcome(o, 1), id: []byte(o.Lease.ID), token: o.Lease.Token,
				due: store.UnixMicros(due), attempt: o.Attempt, lastError: o.LastError, reason: o.Reason,
			})
		}
		result.AddTo(&a, o.Lease)
	}
	if !request.TakeBackUpTo.IsZero() {
		a.TakenBack = c.takeBack(min(request.TakeBackUpTo.UnixMicro(), time.Now().UnixMicro()))
	}
	a.LettersDeleted = c.trimLetters()

	a.Now, a.LeaseNow = c.now(), leaseNow()
	seenUpTo := int64(math.MinInt64)
	if c.hasHeads {
		c.openTopics(a.Now.UnixMicro())
	}
	if request.Wanted > 0 && !c.paused && !c.surveyedTo.Valid {
		if sawAll := c.claim(request, &a); sawAll {
			seenUpTo = a.Now.UnixMicro()
		}
	}
	c.lookAhead(seenUpTo, &a)
	return a
}

// answerAgain answers a repeated request, given the answer that it got the first time.
func (c *change) answerAgain(first *store.Answer) store.Answer {
	a := store.Answer{Stored: first.Stored, Completed: first.Completed, Buried: first.Buried, Blocked: first.Blocked, LettersDeleted: first.LettersDeleted, Now: c.now(), LeaseNow: leaseNow()}
	for _, claim := range first.Claims {
		if c.readRecord(&operation{id: []byte(claim.Item.ID), token: claim.Token}).Run != record.NoRun {
			a.Claims = append(a.Claims, claim)
		}
	}
	c.lookAhead(math.MinInt64, &a)
	return a
}

const selectLapsed = `SELECT id, token, length(value) FROM delayqueue_claims WHERE queue = ? AND lease_ends <= ?`

// takeBack hands back claims whose leases ended by limit, and returns how many.
func (c *change) takeBack(limit int64) int {
	var lapsed []operation
	bytes := 0
	c.query(func(row *sql.Rows) (bool, error) {
		op, size := operation{Op: record.Op{Kind: record.TakeBack, Number: 1}}, 0
		err := row.Scan(&op.id, &op.token, &size)
		lapsed, bytes = append(lapsed, op), bytes+size
		return len(lapsed) < store.MaxItems && bytes < store.MaxBytes, err
	}, selectLapsed, c.queue, limit)

	for i := range lapsed {
		c.perform(&lapsed[i])
	}
	return len(lapsed)
}

const deleteOldestLetters = `
	DELETE FROM delayqueue_dead WHERE rowid IN (SELECT rowid FROM delayqueue_dead WHERE queue = ? ORDER BY sequence LIMIT ?)`

// trimLetters deletes letters beyond MaxDead, and returns how many.
func (c *change) trimLetters() (deleted int) {
	if excess := c.letters + c.counts.Letters - c.settings.MaxDead; c.settings.MaxDead > 0 && excess > 0 && c.counts.Dead > 0 {
		deleted = c.exec(deleteOldestLetters, c.queue, min(excess, store.MaxTrimmed))
		c.counts.Letters -= deleted
	}
	return deleted
}

// lookAhead spares itself the search for the next item if the claim has left one.
func (c *change) lookAhead(seenUpTo int64, a *store.Answer) {
	next := outlook{due: microsOf(a.NextDue)}
	if next.due == never {
		c.query(into(&next.due, &next.lapse), selectOutlook, c.queue, seenUpTo)
	} else {
		c.query(into(&next.lapse), selectLapse, c.queue)
	}
	a.NextDue, a.NextLapse = timeOf(next.due), timeOf(next.lapse)
}

const renewLease = `UPDATE delayqueue_claims SET lease_ends = ? WHERE queue = ? AND id = ? AND token = ?`

// Extend implements [store.Consumer].
func (r *consumer) Extend(ctx context.Context, leases []store.Lease) ([]bool, error) {
	defer r.warnOfLongWait()()
	renewed := make([]bool, len(leases))
	err := r.inTransaction(ctx, 0, func(c *change) {
		leaseEnds := store.UnixMicros(leaseNow().Add(c.settings.Lease))
		for i, l := range leases {
			renewed[i] = c.exec(renewLease, leaseEnds, c.queue, []byte(l.ID), l.Token) == 1
		}
	})
	if err != nil {
		return nil, err
	}
	return renewed, nil
}

// leaseNow reads the system's clock, which all processes on a file share.
func leaseNow() time.Time { return time.UnixMicro(time.Now().UnixMicro()) }
