package pgstore

import (
	"context"
	"errors"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/delayqueue/delayqueue/internal/store"
)

// maxRenewalConns lets a renewal go ahead while up to three earlier ones hang. As long as
// none hangs, only one connection is open.
const maxRenewalConns = 4

func (c *consumer) closeRenewalPool() {
	if pool, err := c.renewals(); err == nil {
		pool.Close()
	}
}

func (c *consumer) Extend(ctx context.Context, leases []store.Lease) (renewed []bool, err error) {
	pool, err := c.renewals()
	if err != nil {
		return nil, err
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
