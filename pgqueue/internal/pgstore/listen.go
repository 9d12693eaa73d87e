package pgstore

import (
	"context"
	"errors"
	"strconv"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgconn/ctxwatch"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/delayqueue/delayqueue/internal/rules"
	"github.com/delayqueue/delayqueue/internal/store"
)

// pooledPoll is how often a consumer asks for items if a pooler keeps it from listening.
const pooledPoll = 250 * time.Millisecond

// lines has the connections that listen. Queues on one pool share one, unless their
// WithListenConfig leads elsewhere.
var lines store.Lines[lineKey]

type lineKey struct {
	pool                 *pgxpool.Pool
	host, database, user string
	port                 uint16
}

var (
	errPooled           = errors.New("the connection goes through a pooler")
	errListenerReadOnly = errors.New("the server is read-only")
)

// clockReading is a time that the server has shown, and the local time at which it was
// asked.
type clockReading struct{ shown, notBefore time.Time }

// Listen subscribes to the channel where writes announce due times.
func (c *consumer) Listen(ctx context.Context, wake func(time.Duration)) {
	_, release := c.useRenewals() // so that their connection stays open until the Run ends
	defer release()
	if c.commitsEarly {
		c.log.Warn("pgqueue: a crash of the server can undo the latest writes, as synchronous_commit is off")
	}
	key := lineKey{pool: c.Pool}
	if own := c.Config.Listen; own != nil {
		key = lineKey{c.Pool, own.Host, own.Database, own.User, own.Port}
	}
	subscriber := store.Subscriber{Channel: c.channel, Dial: c.dial, Hear: func(payload string) { wake(c.waitFor(payload)) }}
	for failures := 0; ; {
		listened, err := lines.Listen(ctx, key, subscriber)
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

// line is a [store.Line].
type line struct{ conn *pgx.Conn }

func (c *consumer) dial(ctx context.Context, announce func(channel, payload string)) (store.Line, error) {
	conn, err := c.connect(ctx, func(_ *pgconn.PgConn, n *pgconn.Notification) { announce(n.Channel, n.Payload) })
	if err != nil {
		return nil, err
	}
	if err := c.checkListener(ctx, conn); err != nil {
		line{conn}.Close()
		return nil, err
	}
	return line{conn}, nil
}

func (l line) Subscribe(ctx context.Context, channel string) error {
	return l.conn.PgConn().Exec(ctx, "LISTEN "+channel).Close()
}

func (l line) Unsubscribe(ctx context.Context, channel string) error {
	return l.conn.PgConn().Exec(ctx, "UNLISTEN "+channel).Close()
}

func (l line) Receive(ctx context.Context) (err error) {
	for err == nil {
		err = l.conn.PgConn().WaitForNotification(ctx)
	}
	if ctx.Err() != nil {
		return nil
	}
	return err
}

func (l line) Close() {
	ctx, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	_ = l.conn.Close(ctx) // it closes the socket in any case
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
	// A user's handler might send a cancel request when Receive is interrupted, which could hit the next statement.
	config.ConnConfig.BuildContextWatcherHandler = func(conn *pgconn.PgConn) ctxwatch.Handler {
		return &pgconn.DeadlineContextWatcherHandler{Conn: conn.Conn()}
	}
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
