package pgstore

import (
	"context"
	"errors"
	"strconv"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/delayqueue/delayqueue/internal/rules"
	"github.com/delayqueue/delayqueue/internal/store"
)

const (
	// setupTimeout bounds connecting and LISTEN.
	setupTimeout = 30 * time.Second

	// pooledPoll is how often a consumer asks for items if a pooler keeps it from listening.
	pooledPoll = 250 * time.Millisecond
)

var (
	errPooled           = errors.New("the connection goes through a pooler")
	errListenerReadOnly = errors.New("the server is read-only")
)

// clockReading is a time that the server has shown, and the local time at which it was
// asked.
type clockReading struct{ shown, notBefore time.Time }

// Listen keeps a connection on the channel where writes announce due times.
func (c *consumer) Listen(ctx context.Context, wake func(time.Duration)) {
	defer c.closeRenewalPool() // ctx ends with the Run
	if c.commitsEarly {
		c.log.Warn("pgqueue: a crash of the server can undo the latest writes, as synchronous_commit is off")
	}
	for failures := 0; ; {
		listened, err := c.listen(ctx, wake)
		switch {
		case ctx.Err() != nil:
			return
		case errors.Is(err, errPooled):
			c.log.Info("pgqueue: polling, since LISTEN is not safe through a pooler; to listen instead, pass WithListenConfig", "every", pooledPoll)
			for store.Sleep(ctx, pooledPoll) {
				wake(0)
			}
			return
		case listened:
			failures = 0
		default:
			if failures++; failures == 1 {
				c.log.Warn("pgqueue: cannot listen, so new items may start late", "error", err)
			}
			wake(0)
		}
		if !store.Sleep(ctx, store.ReconnectWait(failures)) {
			return
		}
	}
}

// listen passes on announcements until the connection fails, and reports whether
// it ever listened. It sends no pings: TCP keep-alive finds a dead connection, and
// polling covers the meantime.
func (c *consumer) listen(ctx context.Context, wake func(time.Duration)) (listened bool, err error) {
	setup, endSetup := context.WithTimeout(ctx, setupTimeout)
	defer endSetup()
	conn, err := c.connect(setup, func(_ *pgconn.PgConn, n *pgconn.Notification) { wake(c.waitFor(n.Payload)) })
	if err != nil {
		return false, err
	}
	defer func() { _ = conn.Close(setup) }() // it closes the socket in any case
	if err := c.checkListener(setup, conn); err != nil {
		return false, err
	}
	if _, err := conn.Exec(setup, "LISTEN "+c.channel); err != nil {
		return false, err
	}

	wake(0) // announcements from before the LISTEN are lost
	for err == nil {
		err = conn.PgConn().WaitForNotification(ctx)
	}
	return true, err
}

// checkListener refuses a connection that would hear nothing. Behind a pooler, a LISTEN
// would also stay on a server connection that other clients share, and flood them.
func (c *consumer) checkListener(ctx context.Context, conn *pgx.Conn) error {
	var pid uint32
	var isReadOnly bool
	err := conn.QueryRow(ctx, "SELECT pg_backend_pid(), current_setting('transaction_read_only')::boolean", pgx.QueryExecModeExec).Scan(&pid, &isReadOnly)
	switch {
	case err != nil:
		return err
	case pid != conn.PgConn().PID() && c.Config.Listen == nil: // at login a pooler reports an invented process id
		return errPooled
	case isReadOnly:
		return errListenerReadOnly
	}
	return nil
}

// listenerConfig returns the config of WithListenConfig, or else the pool's. The former
// takes only a password from the pool's BeforeConnect, and only if both are for the same
// role.
func (c *consumer) listenerConfig(ctx context.Context) (config *pgxpool.Config, err error) {
	config, own := c.Pool.Config(), c.Config.Listen
	if own != nil {
		role := config.ConnConfig.User
		config.ConnConfig = own.Copy() // a password may be made for one host
		config.ConnConfig.User = role
	}
	if config.BeforeConnect != nil {
		err = config.BeforeConnect(ctx, config.ConnConfig)
	}
	if own == nil {
		return config, err
	}
	if own = own.Copy(); own.User == config.ConnConfig.User {
		own.Password = config.ConnConfig.Password
	}
	return &pgxpool.Config{ConnConfig: own}, err
}

// connect makes a connection as the pool would, unless the user has said how.
func (c *consumer) connect(ctx context.Context, onNotification pgconn.NotificationHandler) (*pgx.Conn, error) {
	config, err := c.listenerConfig(ctx)
	if err != nil {
		return nil, err
	}
	config.ConnConfig.OnNotification = onNotification
	conn, err := pgx.ConnectConfig(ctx, config.ConnConfig)
	if err != nil || config.AfterConnect == nil {
		return conn, err
	}
	if err := config.AfterConnect(ctx, conn); err != nil {
		_ = conn.Close(ctx)
		return nil, err
	}
	return conn, nil
}

// waitFor returns the time until an announced due time. It errs on the short side.
func (c *consumer) waitFor(payload string) time.Duration {
	micros, err := strconv.ParseInt(payload, 10, 64)
	dueAt, reading := time.UnixMicro(micros), c.serverClock.Load()
	switch {
	case err != nil, reading == nil:
		return 0
	case c.settings.Clock != nil:
		return rules.ClampWait(dueAt.Sub(c.settings.Clock.Now()))
	}
	return rules.ClampWait(dueAt.Sub(reading.shown.Add(time.Since(reading.notBefore))))
}
