package redisqueue

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"time"

	"github.com/delayqueue/delayqueue/internal/rules"
)

// exchange is one call of lua/exchange.lua, which may be sent many times.
type exchange struct {
	number   uint64
	token    string // random, since a counter on the server could be rewound by a failover
	outcomes []*outcome
	wanted   int
}

// answer is the reply to an exchange.
type answer struct {
	sentAt   time.Time // the leases began no earlier
	now      time.Time // on the server's clock
	wait     time.Duration
	reaped   int64
	accepted string // a '1' or '0' for each of the first outcomes
	claims   []claim
}

type claim struct {
	id     string
	record string
}

// exchangeLoop returns nil once the consumer has stopped and has nothing to report.
func (c *consumer[T]) exchangeLoop(ctx context.Context) error {
	timer := time.NewTimer(0)
	defer timer.Stop()
	var pollAt time.Time
	for number := uint64(1); ; number++ {
		e, err := c.awaitExchange(ctx, timer, pollAt)
		if e == nil {
			return err
		}
		e.number, e.token = number, c.id+strconv.FormatUint(number, 36)
		a, err := c.insist(ctx, e)
		if err == nil && len(a.claims) > 0 && time.Since(a.sentAt) > c.opts.Lease/4 {
			// The leases may be nearly spent. Asking again renews them.
			a, err = c.insist(ctx, e)
		}
		if err != nil {
			return err
		}
		c.accept(e, a)
		pollAt = time.Now().Add(c.opts.PollInterval)

		if number == 1 {
			go c.checkSettings(ctx)
		}
	}
}

// awaitExchange waits until there is an outcome to report, an item to claim or
// a poll to make. It returns nil if the loop is to end.
func (c *consumer[T]) awaitExchange(ctx context.Context, timer *time.Timer, pollAt time.Time) (*exchange, error) {
	for {
		e, wait, finished := c.plan(pollAt)
		if e != nil || finished {
			return e, nil
		}
		timer.Reset(wait)
		select {
		case <-c.poke:
		case <-timer.C:
		case <-ctx.Done():
			return nil, contextError(ctx)
		}
	}
}

// plan returns the exchange to make now, or else how long to wait.
func (c *consumer[T]) plan(pollAt time.Time) (e *exchange, wait time.Duration, finished bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.finishedLocked() {
		return nil, 0, true
	}
	// An outcome that has to wait for the next call still takes up its worker.
	reported := min(len(c.outbox), batchSize)
	free := c.opts.Concurrency - c.busy - (len(c.outbox) - reported)
	if c.claiming.Err() != nil {
		free = 0
	}
	if reported == 0 {
		wait = time.Until(pollAt)
		if free > 0 && !c.wakeAt.IsZero() {
			wait = min(wait, time.Until(c.wakeAt))
		}
		if wait > 0 {
			return nil, wait, false
		}
	}
	c.wakeAt = time.Time{}
	return &exchange{outcomes: slices.Clone(c.outbox[:reported]), wanted: min(max(free, 0), batchSize)}, 0, false
}

// insist sends e until it is answered. It keeps its number, so if only a reply
// was lost, the server hands out the same claims again.
func (c *consumer[T]) insist(ctx context.Context, e *exchange) (*answer, error) {
	for try := 1; ; try++ {
		a, err := c.send(ctx, e)
		switch {
		case err == nil && try > 1:
			c.log.Info("redisqueue: the server answers again")
			return a, nil
		case err == nil, ctx.Err() != nil, errors.As(err, new(lastingError)):
			return a, err
		case try == 1:
			c.log.Warn("redisqueue: a call to the server failed; trying again until it answers", "error", err)
		}
		if !sleep(ctx, reconnectWait(try)) {
			return nil, contextError(ctx)
		}
	}
}

func reconnectWait(try int) time.Duration {
	return rules.Doubling(10*time.Millisecond, time.Second, try)
}

func (c *consumer[T]) send(ctx context.Context, e *exchange) (*answer, error) {
	wanted := e.wanted
	if c.claiming.Err() != nil {
		wanted = 0
	}
	args := append(make([]any, 0, 8+3*len(e.outcomes)),
		c.id, e.number, e.token, batchSize, wanted, microsOf(c.opts.Lease), microsOf(c.opts.Timeout), c.opts.MaxDead)
	for _, o := range e.outcomes {
		args = append(args, o.lease.id, o.lease.token, o.data)
	}

	// The client may have no read timeout of its own.
	ctx, cancel := context.WithTimeout(ctx, max(c.opts.Lease, 5*time.Second))
	defer cancel()
	sentAt := time.Now()
	reply, err := c.queue.server.call(ctx, exchangeScript, args...).Slice()
	if err != nil {
		return nil, err
	}
	a, ok := parseAnswer(reply)
	if !ok || len(a.accepted) > len(e.outcomes) {
		return nil, errBadReply
	}
	if a.reaped > 0 {
		c.log.Warn("redisqueue: took back items whose leases had run out", "items", a.reaped)
	}
	a.sentAt = sentAt
	return a, nil
}

func parseAnswer(reply []any) (*answer, bool) {
	if len(reply) < 4 || len(reply)%2 != 0 {
		return nil, false
	}
	ok := true
	a := &answer{
		now:      time.UnixMicro(as[int64](reply[0], &ok)),
		wait:     time.Duration(as[int64](reply[1], &ok)) * time.Microsecond,
		reaped:   as[int64](reply[2], &ok),
		accepted: as[string](reply[3], &ok),
		claims:   make([]claim, 0, len(reply)/2-2),
	}
	for i := 4; i < len(reply); i += 2 {
		a.claims = append(a.claims, claim{id: as[string](reply[i], &ok), record: as[string](reply[i+1], &ok)})
	}
	return a, ok
}

// as converts an element of a reply, and clears *ok if it has another type.
func as[V int64 | string](element any, ok *bool) V {
	value, matches := element.(V)
	*ok = *ok && matches
	return value
}

// accept tells workers what became of their outcomes, and starts the claims.
func (c *consumer[T]) accept(e *exchange, a *answer) {
	var refused []string
	c.mu.Lock()
	for i, o := range e.outcomes[:len(a.accepted)] {
		recorded := a.accepted[i] == '1'
		if o.recorded != nil {
			o.recorded <- recorded
		}
		if !recorded {
			refused = append(refused, o.lease.id)
		}
	}
	c.outbox = slices.Delete(c.outbox, 0, len(a.accepted))
	if a.wait >= 0 {
		c.wakeInLocked(a.wait)
	}
	for _, claim := range a.claims {
		if c.claiming.Err() != nil {
			c.outbox = append(c.outbox, &outcome{lease: &lease{id: claim.id, token: e.token}, data: handedBack})
			continue
		}
		c.busy++
		l := c.holdLocked(claim.id, e.token, a.sentAt)
		c.workers.start(func() { c.work(l, claim.record, a.now) })
	}
	c.mu.Unlock()

	for _, id := range refused {
		c.log.Warn("redisqueue: an outcome came after its lease was taken back, and is ignored", "id", id)
	}
}
