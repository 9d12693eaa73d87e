package redisstore

import (
	"context"
	"crypto/rand"
	"encoding/binary"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/delayqueue/delayqueue/internal/record"
	"github.com/delayqueue/delayqueue/internal/store"
)

// consumer is a [store.Consumer].
type consumer struct {
	*Store
	log *slog.Logger
	id  string // names the receipt of its exchanges, and starts its tokens

	answered     chan struct{} // closed after the first exchange
	markAnswered func()
	warnedOfPool atomic.Bool // since the last renewal that was in time
}

// NewConsumer implements [store.Store].
func (s *Store) NewConsumer(log *slog.Logger) store.Consumer {
	c := &consumer{Store: s, log: log, id: rand.Text(), answered: make(chan struct{})}
	c.markAnswered = sync.OnceFunc(func() { close(c.answered) })
	return c
}

func (c *consumer) Exchange(ctx context.Context, r store.Request) (store.Answer, error) {
	var takeBackUpTo int64
	if !r.TakeBackUpTo.IsZero() {
		takeBackUpTo = r.TakeBackUpTo.UnixMicro()
	}
	limits := c.settings.Limits
	args := append(make([]any, 0, 13+3*len(r.Outcomes)),
		c.id, r.Number, store.MaxItems, store.Micros(c.settings.Lease), store.Micros(c.settings.Timeout), c.settings.MaxDead,
		takeBackUpTo, r.Wanted, r.SuspectAt, r.SuspectsWanted, limits.Concurrency, limits.Every, limits.Slack)
	for i := range r.Outcomes {
		o := &r.Outcomes[i]
		args = append(args, o.Lease.ID, o.Lease.Token, encodeOutcome(o))
	}
	reply, err := c.run(ctx, exchangeScript, args...).Slice()
	if err != nil {
		return store.Answer{}, err
	}
	answer, ok := parseAnswer(reply, r.Outcomes)
	if !ok {
		return store.Answer{}, errBadReply
	}
	c.markAnswered()
	return answer, nil
}

// encodeOutcome returns an outcome as lua/exchange.lua reads it.
func encodeOutcome(o *store.Outcome) []byte {
	var data []byte
	if o.Kind == store.Retry || o.Kind == store.Snooze {
		data = binary.BigEndian.AppendUint64(nil, uint64(o.Attempt))
	}
	code, when := []byte{codeOf(record.OfOutcome(o, 1))}, float64(store.Micros(o.Wait))
	if !o.Next.IsZero() {
		when = scoreOf(o.Next)
	} else if data == nil && o.Reason == "" {
		return code
	}
	return slices.Concat(appendDouble(code, when), []byte{byte(len(data))}, data, []byte(o.Reason+o.LastError))
}

// parseAnswer reads the reply of lua/exchange.lua.
func parseAnswer(reply []any, outcomes []store.Outcome) (a store.Answer, ok bool) {
	const firstClaim = 8
	if len(reply) < firstClaim || (len(reply)-firstClaim)%2 != 0 {
		return a, false
	}
	ok = true
	now := time.UnixMicro(as[int64](reply[0], &ok))
	after := func(wait any) time.Time {
		if micros := as[int64](wait, &ok); micros >= 0 {
			return now.Add(durationOf(micros))
		}
		return time.Time{}
	}
	a = store.Answer{
		Now: now, NextDue: after(reply[1]),
		LeaseNow: now, NextLapse: after(reply[2]),
		TakenBack:      int(as[int64](reply[3], &ok)),
		LettersDeleted: int(as[int64](reply[7], &ok)),
		PassedOver:     as[int64](reply[4], &ok) == 1,
		Claims:         make([]store.Claim, 0, (len(reply)-firstClaim)/2),
	}
	results, token := as[string](reply[5], &ok), as[string](reply[6], &ok)
	if len(results) > len(outcomes) {
		return a, false
	}
	for i, digit := range []byte(results) {
		record.Result(digit-'0').AddTo(&a, outcomes[i].Lease)
	}
	for i := firstClaim; i < len(reply); i += 2 {
		item := decodeRecord(as[string](reply[i], &ok), []byte(as[string](reply[i+1], &ok)))
		a.Claims = append(a.Claims, store.Claim{Token: token, Item: item})
	}
	return a, ok
}

// as converts an element of a reply, and clears *ok if it has another type.
func as[V int64 | string](element any, ok *bool) V {
	value, matches := element.(V)
	*ok = *ok && matches
	return value
}
