package pgqueue_test

import (
	"cmp"
	"context"
	"net"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgproto3"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/delayqueue/delayqueue"
	"github.com/delayqueue/delayqueue/internal/tests/contract"
	"github.com/delayqueue/delayqueue/internal/tests/queuetest"
	"github.com/delayqueue/delayqueue/pgqueue"
)

// This file has the cases in which a connection leads to the wrong place, or cannot be made.

func TestWorkGoesOnAfterTheAddressHasLedToAReadOnlyServer(t *testing.T) {
	for _, kind := range []string{"standby", "read-only"} {
		t.Run(kind, func(t *testing.T) {
			w := newWorld(t)
			w.schedule(w.queue(options{}), past, "long")
			other := queuetest.Must(site.LaunchStandby("max_connections=500", "default_transaction_read_only=on"))(t)
			t.Cleanup(func() { assert.NoError(t, other.Stop()) })
			if kind == "read-only" {
				require.NoError(t, other.Promote())
			}
			var misled atomic.Bool
			pool := newPool(t, site.DirectURL(w.Schema.Name)+"&application_name=misled", func(c *pgxpool.Config) {
				c.ConnConfig.DialFunc = func(ctx context.Context, network, addr string) (net.Conn, error) {
					if misled.Load() {
						addr = other.Addr()
					}
					return new(net.Dialer).DialContext(ctx, network, addr)
				}
			})
			q := queuetest.Must(pgqueue.Open(w.ctx, pool, contract.QueueName, w.withDefaults(options{Lease: 2 * shortLease})))(t)
			s := w.run(q)
			long := s.Expect("long")
			w.awaitListening()

			misled.Store(true)
			w.await("the primary has dropped the consumer", func() bool {
				return w.Rows(`SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE usename = current_user AND application_name = 'misled'`) == nil
			})
			w.await("a write and a renewal have met the other server", func() bool {
				_ = q.Schedule(w.ctx, "refused", "", 0)
				return strings.Contains(other.Log(), label("extend")) && strings.Contains(other.Log(), label("fence"))
			})
			misled.Store(false)

			w.awaitRenewal()
			w.awaitListening()
			w.schedule(w.queue(options{}), past, "announced")
			s.Expect("announced").End(nil)
			long.End(nil)
			w.awaitStats(q, delayqueue.Stats{Scheduled: 2, Succeeded: 2})
			assert.NotContains(t, w.log.String(), "lost a lease")
		})
	}
}

func TestLeasesAreRenewedThoughThePoolHasEveryConnectionThatIsAllowed(t *testing.T) {
	w := newWorld(t)
	role := queuetest.Must(site.NewRole(w.ctx))(t)
	producer := w.queue(options{})
	require.NoError(t, site.Admin(w.ctx, "GRANT "+w.Schema.Name+" TO "+role+"; ALTER ROLE "+role+" CONNECTION LIMIT 1"))
	pool := newPool(t, site.DirectURL(role), func(c *pgxpool.Config) { c.MaxConns = 1 })
	s := w.run(w.queueOn(pool, options{Lease: shortLease}, pgqueue.WithSchema(w.Schema.Name)))
	w.log.Await(t, "cannot listen")

	w.schedule(producer, past, "a")
	running := s.Expect("a")
	w.awaitRenewal()
	running.End(nil)
	w.awaitStats(producer, delayqueue.Stats{Scheduled: 1, Succeeded: 1})
}

func TestARotatingPasswordReachesTheListenerOfItsRole(t *testing.T) {
	for role, want := range map[string]string{"": "rotated", "another role": "own"} {
		t.Run(want, func(t *testing.T) {
			w := newWorld(t)
			pool := w.Pool(func(c *pgxpool.Config) {
				c.BeforeConnect = func(_ context.Context, c *pgx.ConnConfig) error {
					c.Password = "rotated"
					return nil
				}
			})
			listen, passwords := queuetest.Must(pgx.ParseConfig(site.DirectURL(cmp.Or(role, w.Schema.Name))+"&password=own"))(t), make(chan string, 1)
			listen.DialFunc = askForPassword(passwords)
			w.run(w.queueOn(pool, options{}, pgqueue.WithListenConfig(listen)))
			assert.Equal(t, want, queuetest.Receive(t, passwords))
		})
	}
}

// askForPassword dials a server that does nothing but read the client's password.
func askForPassword(passwords chan<- string) pgconn.DialFunc {
	return func(context.Context, string, string) (net.Conn, error) {
		client, conn := net.Pipe()
		go func() {
			defer conn.Close() //nolint:errcheck // closing a pipe cannot fail
			server := pgproto3.NewBackend(conn, conn)
			_, _ = server.ReceiveStartupMessage() // any error shows as a missing password
			server.Send(&pgproto3.AuthenticationCleartextPassword{})
			_ = server.Flush()
			message, _ := server.Receive()
			if sent, ok := message.(*pgproto3.PasswordMessage); ok && len(passwords) == 0 {
				passwords <- sent.Password
			}
		}()
		return client, nil
	}
}

func TestBehindAPoolerRunPollsAndLeavesNoListen(t *testing.T) {
	w := newWorld(t)
	pooler := queuetest.Must(site.LaunchPooler())(t)
	t.Cleanup(func() { assert.NoError(t, pooler.Stop()) })
	var isRevoked atomic.Bool
	pool := newPool(t, pooler.URLFor(w.Schema.Name, "postgres")+"&default_query_exec_mode=cache_describe", func(c *pgxpool.Config) {
		c.BeforeConnect = func(_ context.Context, c *pgx.ConnConfig) error {
			if isRevoked.Load() {
				c.User = "no such role"
			}
			return nil
		}
	})
	q, s := queuetest.Must(pgqueue.Open(w.ctx, pool, contract.QueueName, w.withDefaults(options{})))(t), queuetest.NewStage(t)
	stop := queuetest.Run(t, q, s.Handle)
	w.log.Await(t, "polling")
	require.NoError(t, q.WaitIdle(w.ctx))

	w.schedule(w.queue(options{}), past, "a")
	s.Expect("a").End(nil)
	stop()
	var channels int
	require.NoError(t, pool.QueryRow(w.ctx, "SELECT count(*) FROM pg_listening_channels()").Scan(&channels))
	assert.Zero(t, channels)

	isRevoked.Store(true)
	pool.Reset()
	assert.ErrorContains(t, q.Run(w.ctx, queuetest.Succeed), "the server refuses the login")
}
