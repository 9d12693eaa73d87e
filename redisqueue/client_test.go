package redisqueue_test

import (
	"context"
	"log/slog"
	"os"
	"regexp"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/delayqueue/delayqueue"
	"github.com/delayqueue/delayqueue/internal/tests/contract"
	"github.com/delayqueue/delayqueue/internal/tests/queuetest"
	"github.com/delayqueue/delayqueue/internal/tests/redistest"
	"github.com/delayqueue/delayqueue/redisqueue"
)

// The tests here are of the kinds and settings of go-redis's clients.

var clusterNodeArgs = []string{"--cluster-enabled", "yes", "--cluster-node-timeout", "2000", "--repl-diskless-sync-delay", "0"}

// newClusterWorld has a cluster of one master.
func newClusterWorld(t *testing.T) *world {
	w := newWorld(t, clusterNodeArgs...)
	w.do("CLUSTER", "ADDSLOTSRANGE", 0, 16383)
	w.awaitClusterUp()
	return w
}

func (w *world) awaitClusterUp() {
	w.await("the cluster to be up", func() bool { return strings.Contains(w.admin.ClusterInfo(w.ctx).Val(), "cluster_state:ok") })
}

// addNode returns another node of w's cluster, which has no slot.
func (w *world) addNode() *world {
	node := *w
	node.server = redistest.Start(w.T, clusterNodeArgs...)
	node.admin = node.client(redis.Options{})
	node.do("CLUSTER", "MEET", "127.0.0.1", w.server.Port())
	node.awaitClusterUp()
	return &node
}

func (w *world) addReplica() *world {
	replica := w.addNode()
	replica.do("CLUSTER", "REPLICATE", w.admin.ClusterMyID(w.ctx).Val())
	w.await("the master to list its replica", func() bool {
		w.do("SET", "replicas are listed once they have had a write", "")
		return len(w.admin.ClusterSlots(w.ctx).Val()[0].Nodes) == 2 //nolint:staticcheck // it is what a cluster client asks
	})
	return replica
}

func (w *world) clusterClient(opts redis.ClusterOptions) *redis.ClusterClient {
	opts.Addrs, opts.ReadTimeout = append(opts.Addrs, w.server.Addr()), queuetest.Patience
	client := redis.NewClusterClient(&opts)
	w.Cleanup(func() { _ = client.Close() })
	return client
}

func TestWritesThatWereGivenUpOnReturnTheirConnections(t *testing.T) {
	const poolSize = 4
	w := newWorld(t)
	client := w.client(redis.Options{ContextTimeoutEnabled: true, PoolSize: poolSize})
	q := open(w, client, options{})
	require.NoError(t, q.Schedule(w.ctx, "loads the script", "", 0))
	w.do("CLIENT", "PAUSE", time.Hour.Milliseconds(), "WRITE")
	for range poolSize {
		ctx, cancel := context.WithTimeout(w.ctx, 50*time.Millisecond)
		assert.ErrorIs(t, q.Schedule(ctx, "a", "", 0), context.DeadlineExceeded)
		cancel()
	}
	w.await("the pool to be free", func() bool { stats := client.PoolStats(); return stats.TotalConns == stats.IdleConns })
}

func TestRunOutlastsCredentialsThatAreBehindARotation(t *testing.T) {
	w, s := newWorld(t), queuetest.NewStage(t)
	var password atomic.Pointer[string]
	rotate := func(to string) (catchUp func()) {
		w.do("ACL", "SETUSER", "app", "on", "resetpass", ">"+to, "~*", "&*", "+@all")
		w.do("CLIENT", "KILL", "USER", "app")
		return func() { password.Store(&to) }
	}
	rotate("old")()
	client := w.client(redis.Options{CredentialsProvider: func() (string, string) { return "app", *password.Load() }})
	producer := w.queue(options{})
	run(w, open(w, client, options{}), s.Handle)
	require.NoError(t, producer.Schedule(w.ctx, "before", "", 0))
	running := s.Expect("before")

	catchUp := rotate("new")
	running.End(nil)
	w.await("a refusal", func() bool { return regexp.MustCompile("trying again.*WRONGPASS").MatchString(w.log.String()) })
	catchUp()
	require.NoError(t, producer.Schedule(w.ctx, "after", "", 0))
	s.Expect("after")
}

// While a slot moves to a node that has none, a cluster client drops its link to
// that node once a minute, and the calls on it fail as if the client were closed.
func TestOnlyAClientThatReallyIsClosedEndsRun(t *testing.T) {
	w, s := newClusterWorld(t), queuetest.NewStage(t)
	client := w.clusterClient(redis.ClusterOptions{})
	var calls atomic.Int64
	client.AddHook(onScript(func(_ *redis.Cmd, send func() error) error {
		if calls.Add(1)%3 == 1 {
			return redis.ErrClosed
		}
		return send()
	}))
	q, result := open(w, client, options{}), make(chan error, 1)
	go func() { result <- q.Run(w.ctx, s.Handle) }()
	require.NoError(t, q.Schedule(w.ctx, "a", "", 0))
	running := s.Expect("a")

	require.NoError(t, client.Close())
	running.End(nil)
	assert.ErrorContains(t, queuetest.Receive(t, result), "the client is closed")
}

func TestRunEndsOnAClientThatDoesNotFitTheServer(t *testing.T) {
	t.Parallel()
	t.Run("a lone server", func(t *testing.T) {
		w := newWorld(t)
		assert.ErrorContains(t, w.runToFailure(open(w, w.clusterClient(redis.ClusterOptions{}), options{})), "use a plain client")
		assert.ErrorContains(t, w.runToFailure(open(w, w.client(redis.Options{DB: 99}), options{})), "check the client's DB")
	})
	t.Run("a cluster", func(t *testing.T) {
		w := newClusterWorld(t)
		assert.ErrorContains(t, w.runToFailure(w.addNode().queue(options{})), "use a cluster client")
		assert.ErrorContains(t, w.runToFailure(open(w, w.client(redis.Options{DB: 1}), options{})), "check the client's DB")
	})
}

func TestRunEndsOnWhatWaitingCannotMend(t *testing.T) {
	w := newWorld(t)
	w.do("ACL", "SETUSER", "app", "on", ">right", "~*", "&*", "+@all")
	w.do("ACL", "SETUSER", "no-keys", "on", ">right", "~other:*", "+@all")
	w.do("ACL", "SETUSER", "no-hashes", "on", ">right", "~*", "+@all", "-@hash")
	closed := w.client(redis.Options{})
	require.NoError(t, closed.Close())

	// Before 7.0 a script's first line is Lua like any other, and # is a syntax error.
	tooOld := w.client(redis.Options{}, onScript(func(*redis.Cmd, func() error) error {
		return w.admin.Eval(w.ctx, " #!lua", nil).Err()
	}))

	for _, test := range []struct {
		client *redis.Client
		want   string
	}{
		{w.client(redis.Options{Username: "app", Password: "wrong"}), "credentials"},
		{w.client(redis.Options{Username: "no-keys", Password: "right"}), "ACL"},
		{w.client(redis.Options{Username: "no-hashes", Password: "right"}), "ACL"},
		{closed, "client is closed"},
		{tooOld, "Redis 7.0 or later"},
	} {
		assert.ErrorContains(t, w.runToFailure(open(w, test.client, options{})), test.want)
	}
}

func TestRunWaitsForAServerThatIsNotReadyYet(t *testing.T) {
	w, s := newWorld(t, clusterNodeArgs...), queuetest.NewStage(t)
	q := w.queue(options{PollInterval: time.Second})
	run(w, q, s.Handle)
	w.awaitLog("trying again until it answers")
	w.do("CLUSTER", "ADDSLOTSRANGE", 0, 16383)
	w.awaitClusterUp()
	require.NoError(t, q.Schedule(w.ctx, "a", "", 0))
	s.Expect("a")
}

func TestAnErrorFromTheServerCanFollowAWriteThatWasApplied(t *testing.T) {
	w := newWorld(t)
	q := w.queue(options{}, resend(func() { w.do("CONFIG", "SET", "min-replicas-to-write", 1) }))
	assert.ErrorContains(t, q.Schedule(w.ctx, "a", "", 0), "NOREPLICAS")
	assert.Equal(t, 1, w.stats(w.queue(options{})).Pending)
}

func TestAReadOnlyClientSubscribesElsewhereWhenItsReplicaDies(t *testing.T) {
	w := newClusterWorld(t)
	replica := w.addReplica()
	w.addNode() // a node counts as failed only once another has said so too
	run(w, open(w, w.clusterClient(redis.ClusterOptions{ReadOnly: true, ClusterStateReloadInterval: time.Hour}), options{}), queuetest.Succeed)
	replica.awaitSubscribers(1)
	replica.server.Kill()
	w.awaitSubscribers(1)
}

func TestAWrappedClusterClientFindsTheNewMasterWithTheDocumentedSetting(t *testing.T) {
	w, s := newClusterWorld(t), queuetest.NewStage(t)
	replica := w.addReplica()
	client := wrapped{w.clusterClient(redis.ClusterOptions{ClusterStateReloadInterval: time.Second})}
	run(w, open(w, client, options{}), s.Handle)
	w.awaitSubscribers(1)

	w.server.Kill()
	replica.do("CLUSTER", "FAILOVER", "TAKEOVER")
	w.await("a write on the new master", func() bool { return replica.queue(options{}).Schedule(w.ctx, "a", "", 0) == nil })
	s.Expect("a")
}

// applyDocumentedACL runs the lines of docs/redis.md whose comment has one of these words.
func (w *world) applyDocumentedACL(words string) {
	page := queuetest.Must(os.ReadFile("../docs/redis.md"))(w.T)
	lines := regexp.MustCompile(`(?m)^# .*(?:`+words+`).*\n((?:ACL SETUSER .*\n)+)`).FindAllSubmatch(page, -1)
	require.Len(w, lines, strings.Count(words, "|")+1)
	for _, match := range lines {
		for line := range strings.Lines(strings.ReplaceAll(string(match[1]), "{orders}", "{test}")) {
			var command []any
			for _, word := range strings.Fields(line) {
				command = append(command, word)
			}
			w.do(command...)
		}
	}
}

func TestTheDocumentedACLAllowsEverything(t *testing.T) {
	t.Parallel()
	const user, password = "app", "PASSWORD"
	t.Run("plain", func(t *testing.T) {
		w := newWorld(t)
		w.applyDocumentedACL("Every")
		w.useEverything(w.client(redis.Options{Username: user, Password: password}), w)
	})
	t.Run("with a name and a database", func(t *testing.T) {
		w := newWorld(t)
		w.applyDocumentedACL("Every|ClientName")
		w.admin = w.client(redis.Options{DB: 1})
		w.useEverything(w.client(redis.Options{Username: user, Password: password, ClientName: "shop", DB: 1}), w)
	})
	for _, readOnly := range []bool{false, true} {
		t.Run("cluster, ReadOnly "+strconv.FormatBool(readOnly), func(t *testing.T) {
			w := newClusterWorld(t)
			replica, subscribed := w.addReplica(), w
			if readOnly {
				subscribed = replica
			}
			w.applyDocumentedACL("Every|cluster")
			replica.applyDocumentedACL("Every|cluster")
			w.useEverything(w.clusterClient(redis.ClusterOptions{Username: user, Password: password, ReadOnly: readOnly}), subscribed)
			assert.Equal(t, "OK", w.admin.ACLDryRun(w.ctx, user, "asking").Val(), "for a slot on the move")
		})
	}
}

// useEverything takes every script down its paths, and checks that the server denied nothing.
func (w *world) useEverything(client redis.UniversalClient, subscribed *world) {
	s := queuetest.NewStage(w.T)
	q := open(w, client, options{Timeout: time.Hour, Lease: 4 * time.Second, MaxPending: 100, Retry: oneAttempt})
	stop := run(w, q, s.Handle)
	subscribed.awaitSubscribers(1)
	w.awaitLog("set appendonly to yes")

	require.NoError(w, q.Schedule(w.ctx, "dies", "", 0))
	call, firstEnd := s.Expect("dies"), w.leaseEnd("dies")
	w.await("a renewal", func() bool { return w.leaseEnd("dies").After(firstEnd) })
	assert.Len(w, queuetest.Must(q.Running(w.ctx))(w.T), 1)
	call.End(queuetest.ErrFailed)
	w.awaitStats(q, delayqueue.Stats{Scheduled: 1, Dead: 1, Failed: 1})
	stop()

	w.do("HSET", stem+"meta", "rotate", 1)
	for name, call := range contract.EveryCall(w.ctx, q, queuetest.Must(q.RecentDead(w.ctx, 1))(w.T)[0].Key) {
		if err := call(); err != nil {
			assert.ErrorIs(w, err, delayqueue.ErrNotFound, name)
		}
	}
	w.do("SET", stem+"items", "not ours")
	assert.ErrorContains(w, q.Schedule(w.ctx, "a", "", 0), stem+"items")

	for _, denied := range queuetest.Must(w.admin.ACLLog(w.ctx, 100).Result())(w.T) {
		// go-redis offers these, and carries on without.
		assert.Contains(w, []string{"client|setinfo", "client|maint_notifications"}, denied.Object)
	}
}

func TestSevenQueuesOnAClientShareOneSubscription(t *testing.T) {
	w, stage := newWorld(t), queuetest.NewStage(t)
	w.do("ACL", "SETUSER", "app", "on", ">secret", "~*", "+@all", "&delayqueue:{[0-6]}:wake")
	client, queues := w.client(redis.Options{Username: "app", Password: "secret"}), make([]*queue, 8)
	for i := range queues {
		opts := &options{PollInterval: time.Hour, Logger: slog.New(slog.NewTextHandler(w.log, nil))}
		queues[i] = queuetest.Must(redisqueue.New(client, strconv.Itoa(i), opts))(t)
		run(w, queues[i], stage.Handle)
	}
	w.awaitLog("cannot subscribe") // of the eighth, which takes no other with it
	wakeEach := func(id string, queues []*queue) {
		w.await("one connection has all channels", func() bool {
			list := w.admin.ClientList(w.ctx).Val()
			return strings.Count(list, "flags=P") == 1 && strings.Contains(list, " ssub="+strconv.Itoa(len(queues))+" ")
		})
		for _, q := range queues {
			require.NoError(t, q.ScheduleAt(w.ctx, id, "", past))
			stage.Expect(id)
		}
	}
	wakeEach("a", queues[:7])
	require.NoError(t, queues[0].Close())
	wakeEach("b", queues[1:7])
	w.do("CLIENT", "KILL", "TYPE", "pubsub")
	wakeEach("c", queues[1:7])
	assert.Equal(t, 1, strings.Count(w.log.String(), "cannot subscribe"))

	for _, q := range queues {
		require.NoError(t, q.Close())
	}
	w.await("none is left", func() bool { return !strings.Contains(w.admin.ClientList(w.ctx).Val(), "flags=P") })
}
