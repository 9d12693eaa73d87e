package pgstore

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"slices"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/delayqueue/delayqueue/internal/record"
	"github.com/delayqueue/delayqueue/internal/store"
)

// consumer is the store's side of one Run.
type consumer struct {
	*Store
	log         *slog.Logger
	sender      sender
	latest      atomic.Uint64 // the number of the latest request
	serverClock atomic.Pointer[clockReading]

	wasBehind atomic.Bool // at the latest exchange

	floors   floors
	outcomes habit // chooses the short cut for an exchange
}

// NewConsumer implements [store.Store].
func (s *Store) NewConsumer(log *slog.Logger) store.Consumer {
	c := &consumer{Store: s, log: log, sender: newSender()}
	c.outcomes.expected, c.outcomes.latest = unusual, onlyLive // the first exchange registers the consumer
	return c
}

// exchange is one try of a request.
type exchange struct {
	*consumer
	request  store.Request
	token    string // of its claims
	changes  *changes
	bytes    int     // about how many the changes take
	lapsedAt []int64 // for each group of changes: zero, or the end of a lease to take back

	lapses   int   // how many leases had ended
	lapsedBy int64 // the exchange deals with all that ended by this time

	search search

	isRepeat   bool
	wasApplied bool // by an earlier try
	isUsual    bool // the short cut has made it

	// These come from the server.
	answer     store.Answer
	states     []record.State
	claims     []numberedItem
	isWithheld bool
	isBehind   bool     // delayqueue_heads is not up to date yet
	held       [][]byte // some due ids that were locked, each after four bytes that name its holder
}

func (c *consumer) Exchange(ctx context.Context, request store.Request) (store.Answer, error) {
	e := &exchange{
		consumer: c, request: request, token: fmt.Sprint(c.sender.name, ".", request.Number),
		isRepeat: c.latest.Swap(request.Number) == request.Number,
		changes:  newChanges(len(request.Outcomes)), claims: make([]numberedItem, 0, request.Wanted),
	}
	for _, o := range request.Outcomes {
		e.changes.add(target{o.Lease.ID, o.Lease.Token}, record.OfOutcome(&o, 0))
		e.bytes += len(o.Lease.ID) + len(o.Reason) + len(o.LastError) + perOperation
	}
	e.lapsedAt = make([]int64, len(e.changes.groups))
	e.search = e.planSearch()
	sentAt := time.Now()
	for _, step := range []func(context.Context) error{e.findReceipt, e.findLapsed, e.sendUsual, e.send, e.readWithheld} {
		if err := step(ctx); err != nil {
			return store.Answer{}, err
		}
	}
	e.noteResults()
	e.noteSearch()
	e.noteClaims()
	e.noteWhatIsUsual()

	c.serverClock.Store(&clockReading{shown: e.answer.LeaseNow, notBefore: sentAt})
	c.addedCounts(min(len(e.states)+len(e.claims), 1) + len(e.answer.Completed))
	return e.answer, nil
}

func (e *exchange) findReceipt(ctx context.Context) error {
	if !e.isRepeat {
		return nil
	}
	number := e.request.Number
	return e.numberedCall(e.sender, number, number+1, args{}, variant{}).admit(false).add(statement{name: "find receipt"}, func(row pgx.Row) error {
		e.wasApplied = true
		return row.Scan(&e.states, &e.answer.LettersDeleted)
	}).send(ctx)
}

// findLapsed adds the leases to take back. An outcome for the same lease goes first.
func (e *exchange) findLapsed(ctx context.Context) error {
	if e.request.TakeBackUpTo.IsZero() || e.wasApplied {
		return nil
	}
	return e.query(ctx, "lapsed", args{"lapsed_by": e.request.TakeBackUpTo.UnixMicro(), "size": store.MaxItems}, func(row pgx.Row) error {
		var id []byte
		var token string
		var at int64
		err := row.Scan(&id, &token, &at)
		if _, hasOutcome := e.changes.byTarget[target{string(id), token}]; !hasOutcome {
			e.changes.add(target{string(id), token}, record.Op{Kind: record.TakeBack})
			e.lapsedAt, e.bytes = append(e.lapsedAt, at), e.bytes+len(id)+perOperation
		}
		if e.lapses++; e.lapses < store.MaxItems {
			e.lapsedBy = max(e.lapsedBy, at)
		} else {
			e.lapsedBy = 0 // there may be more
		}
		return err
	})
}

// send stores the outcomes and claims. After an earlier try that has, it only looks ahead.
func (e *exchange) send(ctx context.Context) error {
	if e.isUsual {
		return nil
	}
	request, now := e.request, e.now()
	settles, refusedFrom := e.changes.operations > 0 && !e.wasApplied, request.Number
	given, v := args{}, variant{}
	if e.wasApplied {
		request.Wanted, refusedFrom = 0, refusedFrom+1
	} else if settles {
		given, v = e.describeChanges(now)
	}
	given["clock"], given["token"], given["is_repeat"] = now.micros, e.token, e.isRepeat && !e.wasApplied
	given["wanted"], given["suspect_at"], given["suspects_wanted"] = request.Wanted, request.SuspectAt, request.SuspectsWanted
	given["lapsed_by"] = e.lapsedBy

	c := e.numberedCall(e.sender, request.Number, refusedFrom, given, variant{SharesGate: !settles}).admit(v.Draws)
	if settles {
		c.add(statement{"settle", v}, into(&e.states, nil))
	}
	mayBury := func(g group) bool { // even a hand-back does, if its run is merged
		return slices.ContainsFunc(g.ops, func(op record.Op) bool { return op.Kind != record.Succeed })
	}
	if settles && e.settings.MaxDead > 0 && slices.ContainsFunc(e.changes.groups, mayBury) {
		c.add(statement{name: "lock letters"}, nil).add(statement{name: "trim letters"}, into(&e.answer.LettersDeleted))
	}
	e.prepareClaim(c)
	e.addClaim(c, statement{"claim", variant{Signs: !settles, HasLimits: e.settings.Limits.Any()}}, e.intoAnswer())
	return e.turns.send(ctx, c, func(w wish) bool {
		return e.bytes <= largestMessage && (w.purpose == toClaim && request.Wanted > 0 ||
			w.purpose == toSettle && slices.ContainsFunc(e.changes.groups, func(g group) bool { return g.id == w.id }))
	})
}

// prepareClaim adds the statements that register a new consumer, and that bring the heads of
// topics up to date. A consumer with limits insists on heads. One without drops them only as it
// starts, so the two can overlap in a deploy.
func (e *exchange) prepareClaim(c *call) {
	hasLimits, isFirst := e.settings.Limits.Any(), e.request.Number == 1
	if c.args["is_clear"] = false; hasLimits || isFirst {
		c.add(statement{name: "lock topics"}, nil)
	}
	if isFirst || e.wasBehind.Load() {
		c.add(statement{name: "register"}, nil).add(statement{name: map[bool]string{true: "survey", false: "drop heads"}[hasLimits]}, nil)
	}
	if hasLimits {
		c.add(statement{"fold", variant{HasLimits: true}}, into(&e.isBehind))
	}
}

// describeChanges returns what the statement "settle" needs.
func (e *exchange) describeChanges(now instant) (given args, v variant) {
	tokens := make([]string, len(e.changes.groups))
	for i, g := range e.changes.groups {
		tokens[i] = g.token
		v.Fails = v.Fails || slices.ContainsFunc(g.ops, func(op record.Op) bool { return op.Kind != record.Succeed || op.InSeries })
		v.Series = v.Series || slices.ContainsFunc(g.ops, func(op record.Op) bool { return op.InSeries })
	}
	given = e.changes.args(v)
	given["tokens"], given["lapsed_at"] = tokens, e.lapsedAt
	if v.Draws = v.Fails; v.Fails {
		n := len(e.request.Outcomes)
		waits, fromNow, attempts, reasons := make([]int64, n), make([]bool, n), make([]int64, n), make([][]byte, n)
		lastErrors := make([][]byte, n)
		for i, o := range e.request.Outcomes {
			lastErrors[i] = nullIfEmpty(o.LastError)
			waits[i], fromNow[i], attempts[i], reasons[i] = now.wait(o.Wait), true, int64(o.Attempt), nullIfEmpty(o.Reason)
			if !o.Next.IsZero() {
				waits[i], fromNow[i], attempts[i] = store.UnixMicros(o.Next), false, 1
			}
		}
		given["all_planned_at"], given["all_last_error"] = waits, lastErrors
		given["times"], given["from_now"], given["all_attempt"], given["reasons"] = waits, fromNow, attempts, reasons
	}
	return given, v
}

// intoAnswer scans the rows of a statement that claims.
func (e *exchange) intoAnswer() func(pgx.Row) error {
	var now, leaseNow int64
	var nextDue, nextLapse *int64
	var held [][]byte
	a := &e.answer
	scan := itemScanner(&now, &leaseNow, &nextDue, &nextLapse, &a.PassedOver, &e.isWithheld, &held)
	return func(row pgx.Row) error {
		claim, err := scan(row)
		if claim.ID != "" {
			e.claims = append(e.claims, claim)
		}
		a.Now, a.NextDue, a.LeaseNow, a.NextLapse = time.UnixMicro(now), store.TimeOrZero(nextDue), time.UnixMicro(leaseNow), store.TimeOrZero(nextLapse)
		e.held = append(e.held, held...)
		return err
	}
}

func (e *exchange) readWithheld(ctx context.Context) error {
	if !e.isWithheld && !e.wasApplied {
		return nil
	}
	return e.query(ctx, "claims", args{"token": e.token}, func(row pgx.Row) error {
		claim, err := scanItem(row)
		e.claims = append(e.claims, claim)
		return err
	})
}

// noteResults puts into the answer what became of the outcomes and the lapsed leases.
func (e *exchange) noteResults() {
	a, outcomes := &e.answer, e.request.Outcomes
	results := make([]record.Result, e.changes.operations)
	for i := range e.changes.groups {
		g, isHeld := &e.changes.groups[i], e.states[i] == heldByAnother
		e.turns.note(wish{toSettle, g.id}, isHeld, false)
		g.play(max(e.states[i], 0), false, func(position int, result record.Result) { results[position] = result })
		switch isTakeBack := g.base >= len(outcomes); {
		case isHeld && isTakeBack:
			a.PassedOver = true
		case isHeld:
			a.Blocked = append(a.Blocked, store.Lease{ID: g.id, Token: g.token})
		case isTakeBack && results[g.base] != record.LeaseLost:
			a.TakenBack++
		}
	}
	for i, o := range outcomes {
		results[i].AddTo(a, o.Lease)
	}
	if e.lapses == store.MaxItems && a.TakenBack == 0 {
		a.NextLapse, a.PassedOver = time.Time{}, true // the engine is to poll, and not to spin
	}
}

func (e *exchange) noteClaims() {
	a := &e.answer
	slices.SortFunc(e.claims, func(a, b numberedItem) int {
		return cmp.Or(b.Priority-a.Priority, a.DueAt.Compare(b.DueAt), cmp.Compare(a.seq, b.seq))
	})
	a.Claims = slices.Grow(a.Claims, len(e.claims))
	for _, claim := range e.claims {
		a.Claims = append(a.Claims, store.Claim{Token: e.token, Item: claim.Item})
		e.turns.note(wish{toClaim, claim.ID}, false, false)
	}
	if len(a.Claims) > 0 && !e.wasApplied { // the statement did not see its own leases
		a.NextLapse = sooner(a.LeaseNow.Add(time.Duration(store.Micros(e.settings.Lease))*time.Microsecond), a.NextLapse)
	}
	if e.wasBehind.Store(e.isBehind); e.isBehind {
		a.NextDue = a.Now
	}
	for _, held := range e.held {
		// Looking again soon shows sooner whether the id goes from one transaction to the next.
		if blockedFor := e.turns.passedOver(string(held[4:]), string(held[:4])); e.settings.Clock == nil {
			a.NextDue = sooner(a.Now.Add(max(blockedFor, blockedBeforeTurn)), a.NextDue)
		}
	}
}

// sooner returns t, unless other is set and comes before it.
func sooner(t, other time.Time) time.Time {
	if !other.IsZero() && other.Before(t) {
		return other
	}
	return t
}
