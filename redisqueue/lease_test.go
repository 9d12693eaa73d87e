package redisqueue_test

import (
	"context"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/delayqueue/delayqueue"
	"github.com/delayqueue/delayqueue/internal/tests/queuetest"
)

// The timing of leases is tested in package durable. These tests are of the
// part that the scripts and the client play in it.

func (w *world) leaseEnd(id string) time.Time {
	return time.UnixMicro(int64(w.admin.ZScore(w.ctx, stem+"leases", id).Val()))
}

// wrapped hides a client's type, as tracing and mocking layers do.
type wrapped struct{ redis.UniversalClient }

// blockOn returns a handler that keeps one of client's connections until the
// list "{test}:go on" has an element for it.
func blockOn(client redis.UniversalClient, starts *atomic.Int64) handler {
	return func(context.Context, item) error {
		starts.Add(1)
		return client.BLPop(context.Background(), 0, "{test}:go on").Err()
	}
}

func TestLeasesAreKeptWhileHandlersFillThePool(t *testing.T) {
	t.Parallel()
	const poolSize, lease = 2, 3 * time.Second
	for name, connect := range map[string]func(*testing.T) (*world, redis.UniversalClient){
		"plain": func(t *testing.T) (*world, redis.UniversalClient) {
			w := newWorld(t)
			w.do("ACL", "SETUSER", "app", "on", ">secret", "~*", "&*", "+@all")
			w.do("ACL", "SETUSER", "default", "off")
			login := redis.Options{Username: "app", Password: "secret", DB: 1}
			w.admin, login.PoolSize = w.client(login), poolSize
			return w, w.client(login)
		},
		"cluster": func(t *testing.T) (*world, redis.UniversalClient) {
			w := newClusterWorld(t)
			return w, w.clusterClient(redis.ClusterOptions{PoolSize: poolSize})
		},
	} {
		t.Run(name, func(t *testing.T) {
			w, client := connect(t)
			var starts atomic.Int64
			observer := open(w, w.admin, options{})
			require.NoError(t, observer.Restore(w.ctx, queuetest.Numbered(poolSize, past)))
			run(w, open(w, client, options{Lease: lease}), blockOn(client, &starts))
			w.awaitStats(observer, delayqueue.Stats{Scheduled: poolSize, Running: poolSize})

			firstEnd := w.leaseEnd("1")
			w.await("the first lease to pass", func() bool { return time.Now().After(firstEnd) })
			assert.True(t, w.leaseEnd("1").After(firstEnd))
			w.do("RPUSH", "{test}:go on", "", "")
			w.awaitStats(observer, delayqueue.Stats{Scheduled: poolSize, Succeeded: poolSize})
			assert.EqualValues(t, poolSize, starts.Load())
			assert.NotContains(t, w.log.String(), "lease")
		})
	}
}

func TestTheLogNamesThePoolOfAWrappedClient(t *testing.T) {
	w := newWorld(t)
	client := wrapped{w.client(redis.Options{PoolSize: 1})}
	require.NoError(t, w.queue(options{}).Schedule(w.ctx, "a", "", 0))
	run(w, open(w, client, options{Lease: time.Second}), blockOn(client, new(atomic.Int64)))
	w.awaitLog("connection pool, raise PoolSize")
}

func TestMoreLeasesThanOneCallHoldsAreAllRenewed(t *testing.T) {
	const n = 1100
	w := newWorld(t)
	q := w.queue(options{Concurrency: n, Lease: 8 * time.Second})
	require.NoError(t, q.Restore(w.ctx, queuetest.Numbered(n, past)))
	run(w, q, func(ctx context.Context, _ item) error { <-ctx.Done(); return nil })
	w.awaitStats(q, delayqueue.Stats{Scheduled: n, Running: n})

	leaseEnd := func(rank int64) float64 {
		return w.admin.ZRangeWithScores(w.ctx, stem+"leases", rank, rank).Val()[0].Score
	}
	latest := leaseEnd(-1)
	w.await("every lease to be renewed", func() bool { return leaseEnd(0) > latest })
	assert.NotContains(t, w.log.String(), "lease")
}
