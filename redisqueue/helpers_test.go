package redisqueue_test

import (
	"context"
	"log/slog"
	"strings"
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

type (
	item    = delayqueue.Item[string]
	handler = delayqueue.Handler[string]
	options = redisqueue.Options[string]
	queue   = redisqueue.Queue[string]
)

const stem = "delayqueue:{test}:"

var past, future = queuetest.Past, queuetest.Future

var oneAttempt = delayqueue.RetryPolicy{MaxAttempts: 1}

// world is one test's own server.
type world struct {
	*testing.T
	ctx    context.Context
	server *redistest.Server
	admin  *redis.Client
	log    *queuetest.Log
}

func newWorld(t *testing.T, serverArgs ...string) *world {
	t.Parallel()
	return startWorld(t, serverArgs...)
}

func startWorld(t *testing.T, serverArgs ...string) *world {
	w := &world{T: t, ctx: t.Context(), server: redistest.Start(t, serverArgs...), log: new(queuetest.Log)}
	w.admin = w.client(redis.Options{})
	return w
}

func (w *world) client(opts redis.Options, hooks ...redis.Hook) *redis.Client {
	opts.Addr, opts.ReadTimeout = w.server.Addr(), -1
	client := redis.NewClient(&opts)
	for _, hook := range hooks {
		client.AddHook(hook)
	}
	w.Cleanup(func() { _ = client.Close() })
	return client
}

// queue stands for one process, with a client of its own.
func (w *world) queue(opts options, hooks ...redis.Hook) *queue {
	return open(w, w.client(redis.Options{}, hooks...), opts)
}

// open turns polling off unless the test asks for it, so a lost wake-up shows.
func open[T any](w *world, client redis.UniversalClient, opts redisqueue.Options[T]) *redisqueue.Queue[T] {
	if opts.PollInterval == 0 {
		opts.PollInterval = time.Hour
	}
	opts.Logger = slog.New(slog.NewTextHandler(w.log, nil))
	q, err := redisqueue.New(client, "test", &opts)
	require.NoError(w, err)
	w.Cleanup(func() { assert.NoError(w, q.Close()) })
	return q
}

func run[T any](w *world, q *redisqueue.Queue[T], h delayqueue.Handler[T]) (stop func()) {
	return queuetest.Run(w.T, q, h)
}

func (w *world) runToFailure(q *queue) error {
	ctx, cancel := context.WithTimeout(w.ctx, queuetest.Patience)
	defer cancel()
	return q.Run(ctx, queuetest.Succeed)
}

// kill makes dead letters of items, in order, and returns all that the queue has.
func (w *world) kill(h handler, items ...item) []redisqueue.DeadLetter[string] {
	return contract.Kill(w.T, w.queue(options{Concurrency: 1, Retry: oneAttempt}), h, items...)
}

func (w *world) do(args ...any) {
	w.Helper()
	require.NoError(w, w.admin.Do(w.ctx, args...).Err())
}

func (w *world) stats(q *queue) delayqueue.Stats { return queuetest.Must(q.Stats(w.ctx))(w.T) }

func (w *world) awaitStats(q *queue, want delayqueue.Stats) {
	w.Helper()
	queuetest.AwaitStats(w.T, q.Stats, want)
}

func (w *world) await(what string, condition func() bool) {
	w.Helper()
	queuetest.Await(w.T, what, condition)
}

func (w *world) awaitLog(text string) {
	w.Helper()
	w.log.Await(w.T, text)
}

func (w *world) awaitSubscribers(n int64) {
	w.Helper()
	w.await("subscribers", func() bool { return w.admin.PubSubShardNumSub(w.ctx, stem+"wake").Val()[stem+"wake"] == n })
}

// calls returns how often the server has run a command, inside scripts too.
func (w *world) calls(command string) string {
	stat := w.admin.InfoMap(w.ctx, "commandstats").Item("Commandstats", "cmdstat_"+command)
	calls, _, _ := strings.Cut(strings.TrimPrefix(stat, "calls="), ",")
	return calls
}

// dump returns the content of every key but the receipts.
func (w *world) dump() map[string]any {
	content := make(map[string]any)
	for _, key := range queuetest.Must(w.admin.Keys(w.ctx, "*").Result())(w.T) {
		switch kind := w.admin.Type(w.ctx, key).Val(); {
		case kind == "string":
			content[key] = w.admin.Get(w.ctx, key).Val()
		case kind == "zset":
			content[key] = w.admin.ZRangeWithScores(w.ctx, key, 0, -1).Val()
		case !strings.Contains(key, "receipts"):
			content[key] = w.admin.HGetAll(w.ctx, key).Val()
		}
	}
	return content
}

// onScript is a client hook around each script call. send passes the call on.
type onScript func(cmd *redis.Cmd, send func() error) error

func (onScript) DialHook(next redis.DialHook) redis.DialHook { return next }

func (onScript) ProcessPipelineHook(next redis.ProcessPipelineHook) redis.ProcessPipelineHook {
	return next
}

func (h onScript) ProcessHook(next redis.ProcessHook) redis.ProcessHook {
	return func(ctx context.Context, cmd redis.Cmder) error {
		if script, ok := cmd.(*redis.Cmd); ok && strings.HasPrefix(cmd.Name(), "eval") {
			return h(script, func() error { return next(context.WithoutCancel(ctx), cmd) })
		}
		return next(ctx, cmd)
	}
}
