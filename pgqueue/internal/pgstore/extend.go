package pgstore

import (
	"context"
	"errors"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/delayqueue/delayqueue/internal/store"
)

// maxRenewalConns lets a renewal go ahead while up to three earlier ones hang. As long as
// none hangs, only one connection is open.
const maxRenewalConns = 4

// renewals are the connections on which the queues of one pool and schema renew their leases.
// The schemas stay apart, or a lock on one's tables would hold up the renewals of all.
type renewals struct {
	pool *pgxpool.Pool
	err  error
	busy chan struct{} // has a token while a renewal is under way
}

type renewalsKey struct {
	pool   *pgxpool.Pool
	schema string
}

var sharedRenewals store.Shared[renewalsKey, renewals]

// useRenewals returns the connections, and what to call when they are no longer needed.
func (s *Store) useRenewals() (r renewals, release func()) {
	r, leave := sharedRenewals.Use(renewalsKey{s.Pool, s.Schema}, func() renewals {
		pool, err := s.newSidePool(maxRenewalConns)
		return renewals{pool, err, make(chan struct{}, 1)}
	})
	return r, func() {
		if wasLast := leave(); wasLast && r.err == nil {
			r.pool.Close()
		}
	}
}

func (c *consumer) Extend(ctx context.Context, leases []store.Lease) (renewed []bool, err error) {
	shared, release := c.useRenewals()
	defer release()
	pool := shared.pool
	if pool == nil {
		return nil, shared.err
	}
	select { // renewals take turns on one connection, unless one hangs
	case shared.busy <- struct{}{}:
		defer func() { <-shared.busy }()
		closeSpares(ctx, pool)
	case <-time.After(min(c.settings.Lease/20, 100*time.Millisecond)):
	}
	ids, tokens := make([][]byte, len(leases)), make([]string, len(leases))
	for i, lease := range leases {
		ids[i], tokens[i] = []byte(lease.ID), lease.Token
	}
	newCall := func() *call {
		return c.newCall(args{"ids": ids, "tokens": tokens}, variant{}).add(statement{name: "extend"}, into(&renewed))
	}
	err = newCall().sendOn(ctx, pool)
	switch {
	case sqlState(err) == readOnly:
		pool.Reset() // see reconnectIfReadOnly
	case errors.As(err, new(*pgconn.ConnectError)): // the role may be at its limit, so borrow a connection
		err = newCall().send(ctx)
	}
	return renewed, err
}

// closeSpares closes the connections that were opened while a renewal was slow, and keeps one.
func closeSpares(ctx context.Context, pool *pgxpool.Pool) {
	if pool.Stat().IdleConns() <= 1 {
		return
	}
	for i, conn := range pool.AcquireAllIdle(ctx) {
		if i > 0 {
			_ = conn.Conn().Close(ctx) // so the pool drops it
		}
		conn.Release()
	}
}
