package pgstore

import (
	"context"
	"errors"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/delayqueue/delayqueue/internal/store"
)

const (
	extendSQL = `SELECT @extend($1, $2, $3, $4)`

	// maxRenewalConns lets a renewal go ahead while up to three earlier ones hang. As long as
	// none hangs, only one connection is open.
	maxRenewalConns = 4
)

// newRenewalPool returns a pool like the user's that handlers cannot fill.
func (s *Store) newRenewalPool() (*pgxpool.Pool, error) {
	config := s.Pool.Config()
	config.MaxConns, config.MinConns, config.MinIdleConns = maxRenewalConns, 0, 0
	pool, err := pgxpool.NewWithConfig(context.Background(), config)
	return pool, explain(err)
}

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
	args := []any{c.Queue, store.Micros(c.settings.Lease), ids, tokens}
	err = query(ctx, pool, c.sql.extend, args, into(&renewed))
	switch {
	case sqlState(err) == readOnly:
		pool.Reset() // see reconnectIfReadOnly
	case errors.As(err, new(*pgconn.ConnectError)): // the role may be at its limit, so borrow a connection
		err = query(ctx, c.Pool, c.sql.extend, args, into(&renewed))
		c.reconnectIfReadOnly(err)
	}
	return renewed, err
}
