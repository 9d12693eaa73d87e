package pgstore

import (
	"cmp"
	"context"
	"crypto/rand"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/delayqueue/delayqueue/internal/store"
)

const (
	// Each claim is a row that repeats the rest of the answer. Without claims there
	// is one row, whose token is empty.
	exchangeSQL = `SELECT coalesce(id, ''), coalesce(due_at, 0), coalesce(priority, 0), coalesce(attempt, 0),
			coalesce(timeout_ns, 0), topic, value, coalesce(lost_leases, 0), coalesce(seq, 0), coalesce(token, ''),
			verdicts, taken_back, passed_over, now, next_due, lease_now, next_lapse, withheld
		FROM @exchange($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13, $14, $15, $16, $17, $18, $19, $20, $21, $22, $23)
		LEFT JOIN unnest(claims) ON true`

	claimsSQL = `SELECT ` + itemColumns + `, lost_leases, seq, token FROM @claims($1, $2)`
)

var outcomeKinds = map[store.OutcomeKind]string{
	store.Succeed: "succeed", store.Retry: "retry", store.Snooze: "snooze",
	store.Fail: "fail", store.Reject: "reject", store.HandBack: "hand back",
}

// The verdicts on an outcome, as schema.sql explains them.
const (
	verdictStored    = 's'
	verdictCompleted = 'c'
	verdictWait      = 'w'
)

// consumer is the store's side of one Run.
type consumer struct {
	*Store
	log         *slog.Logger
	sender      string // starts each token; random, as a counter in the database could repeat after a failover
	latest      atomic.Uint64
	serverClock atomic.Pointer[clockReading]
	renewals    func() (*pgxpool.Pool, error)
}

// NewConsumer implements [store.Store].
func (s *Store) NewConsumer(log *slog.Logger) store.Consumer {
	return &consumer{Store: s, log: log, sender: rand.Text(), renewals: sync.OnceValues(s.newRenewalPool)}
}

func (c *consumer) Exchange(ctx context.Context, request store.Request) (store.Answer, error) {
	var (
		answer             store.Answer
		claims             claimList
		verdicts           string
		withheld           *string
		now, leaseNow      int64
		nextDue, nextLapse *int64
		sentAt             = time.Now()
	)
	err := c.takeTurn(ctx, c.sql.exchange, c.arguments(request), func(row pgx.Row) error {
		return claims.scan(row, &verdicts, &answer.TakenBack, &answer.PassedOver, &now, &nextDue, &leaseNow, &nextLapse, &withheld)
	})
	if err == nil && withheld != nil {
		err = query(ctx, c.Pool, c.sql.claims, []any{c.Queue, *withheld}, func(row pgx.Row) error { return claims.scan(row) })
	}
	if err != nil {
		return store.Answer{}, err
	}

	answer.Claims = claims.inOrder()
	answer.Now, answer.NextDue = time.UnixMicro(now), timeOrZero(nextDue)
	answer.LeaseNow, answer.NextLapse = time.UnixMicro(leaseNow), timeOrZero(nextLapse)
	readVerdicts(&answer, verdicts, request.Outcomes)

	answer.LettersDeleted = c.trimLetters(ctx, request.Outcomes)

	c.serverClock.Store(&clockReading{shown: answer.LeaseNow, notBefore: sentAt})
	c.addedCounts(countRowsOf(request, answer))
	return answer, nil
}

type claimList []numberedClaim

type numberedClaim struct {
	store.Claim
	seq int64
}

// scan adds the row's claim, if it has one, and reads any more columns.
func (l *claimList) scan(row pgx.Row, more ...any) (err error) {
	var claim numberedClaim
	claim.Item, err = scanItem(row, append([]any{&claim.seq, &claim.Token}, more...)...)
	if claim.Token != "" {
		*l = append(*l, claim)
	}
	return err
}

func (l claimList) inOrder() (claims []store.Claim) {
	slices.SortFunc(l, func(a, b numberedClaim) int {
		return cmp.Or(b.Item.Priority-a.Item.Priority, a.Item.DueAt.Compare(b.Item.DueAt), cmp.Compare(a.seq, b.seq))
	})
	for _, claim := range l {
		claims = append(claims, claim.Claim)
	}
	return claims
}

func (c *consumer) arguments(request store.Request) []any {
	now, n := c.now(), len(request.Outcomes)
	var (
		ids, reasons    = make([][]byte, n), make([][]byte, n)
		tokens, kinds   = make([]string, n), make([]string, n)
		waits, attempts = make([]int64, n), make([]int64, n)
		keepLeases      = make([]bool, n)
	)
	for i, o := range request.Outcomes {
		ids[i], tokens[i], kinds[i], keepLeases[i] = []byte(o.Lease.ID), o.Lease.Token, outcomeKinds[o.Kind], o.KeepLease
		waits[i], attempts[i], reasons[i] = now.wait(o.Wait), int64(o.Attempt), []byte(o.Reason)
	}
	isRepeat, set := c.latest.Swap(request.Number) == request.Number, &c.settings
	return []any{
		format, c.Queue, now.micros, c.sender, request.Number, isRepeat,
		store.Micros(set.Lease), store.Micros(set.Timeout), store.Micros(set.PollInterval), noLetterLimit, store.MaxItems, store.MaxBytes,
		request.TakeBackUpTo.UnixMicro(), request.Wanted, request.SuspectAt, request.SuspectsWanted,
		ids, tokens, kinds, keepLeases, waits, attempts, reasons,
	}
}

func readVerdicts(answer *store.Answer, verdicts string, outcomes []store.Outcome) {
	answer.Stored = make([]bool, len(verdicts))
	for i, verdict := range verdicts {
		switch verdict {
		case verdictStored:
			answer.Stored[i] = true
		case verdictCompleted:
			answer.Completed = append(answer.Completed, outcomes[i].Lease)
		case verdictWait:
			answer.Blocked = append(answer.Blocked, outcomes[i].Lease)
		}
	}
}

// countRowsOf estimates how many rows an exchange has added to delayqueue_counts. Claims
// and plain successes share one.
func countRowsOf(request store.Request, answer store.Answer) int {
	rows := min(len(request.Outcomes)+len(answer.Claims), 1) + len(answer.Completed) + answer.TakenBack
	for _, o := range request.Outcomes {
		if o.Kind != store.Succeed {
			rows++
		}
	}
	return rows
}
