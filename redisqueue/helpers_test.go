package redisqueue_test

import (
	"context"
	"log/slog"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/delayqueue/delayqueue"
	"github.com/delayqueue/delayqueue/internal/redistest"
	"github.com/delayqueue/delayqueue/redisqueue"
)

type (
	item    = delayqueue.Item[string]
	handler = delayqueue.Handler[string]
	options = redisqueue.Options[string]
	queue   = redisqueue.Queue[string]
)

const (
	patience = time.Minute // for anything that must happen, however busy the machine is
	tick     = 2 * time.Millisecond

	stem = "delayqueue:{test}:"
)

var (
	past   = time.Date(2020, 1, 1, 0, 0, 0, 0, time.UTC)
	future = time.Now().Add(24 * time.Hour).Truncate(time.Second)
)

// world is one test's own server.
type world struct {
	*testing.T
	ctx    context.Context
	server *redistest.Server
	admin  *redis.Client
	log    *logBuffer
}

func newWorld(t *testing.T, serverArgs ...string) *world {
	t.Parallel()
	w := &world{T: t, ctx: t.Context(), server: redistest.Start(t, serverArgs...), log: new(logBuffer)}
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

// run starts a consumer. stop ends its context and waits for Run.
func run[T any](w *world, q *redisqueue.Queue[T], h delayqueue.Handler[T]) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	result := make(chan error, 1)
	go func() { result <- q.Run(ctx, h) }()
	stop = sync.OnceFunc(func() {
		cancel()
		assert.NoError(w, receive(w.T, result))
	})
	w.Cleanup(func() {
		assert.NoError(w, q.Close())
		stop()
	})
	return stop
}

func (w *world) do(args ...any) {
	w.Helper()
	require.NoError(w, w.admin.Do(w.ctx, args...).Err())
}

func (w *world) stats(q *queue) delayqueue.Stats { return must(q.Stats(w.ctx))(w.T) }

func (w *world) awaitStats(q *queue, want delayqueue.Stats) {
	w.Helper()
	awaitStats(w.T, func() (delayqueue.Stats, error) { return q.Stats(w.ctx) }, want)
}

// awaitStats compares everything but Lag.
func awaitStats(t *testing.T, read func() (delayqueue.Stats, error), want delayqueue.Stats) {
	t.Helper()
	require.EventuallyWithT(t, func(c *assert.CollectT) {
		got, err := read()
		got.Lag = 0
		assert.NoError(c, err)
		assert.Equal(c, want, got)
	}, patience, tick)
}

func (w *world) await(what string, condition func() bool) {
	w.Helper()
	require.Eventually(w, condition, patience, tick, what)
}

func (w *world) awaitLog(text string) {
	w.Helper()
	w.await("a log line with "+text, func() bool { return strings.Contains(w.log.String(), text) })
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
	for _, key := range must(w.admin.Keys(w.ctx, "*").Result())(w.T) {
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

func must[V any](value V, err error) func(*testing.T) V {
	return func(t *testing.T) V {
		t.Helper()
		require.NoError(t, err)
		return value
	}
}

func collect[E any](t *testing.T, seq func(func(E, error) bool)) []E {
	t.Helper()
	all := []E{}
	for element, err := range seq {
		require.NoError(t, err)
		all = append(all, element)
	}
	return all
}

func receive[V any](t *testing.T, from <-chan V) (value V) {
	t.Helper()
	select {
	case value = <-from:
	case <-time.After(patience):
		require.FailNow(t, "nothing arrived")
	}
	return value
}

func idsOf(items []item) []string {
	ids := []string{}
	for _, it := range items {
		ids = append(ids, it.ID)
	}
	return ids
}

func succeed(context.Context, item) error { return nil }

// stage lets a test play the handler: each attempt arrives as a call, and lasts
// until the test ends it.
type stage struct {
	t     *testing.T
	calls chan *call
}

type call struct {
	item
	ctx    context.Context
	result chan error
}

func newStage(t *testing.T) *stage { return &stage{t, make(chan *call, 1000)} }

func (s *stage) handle(ctx context.Context, it item) error {
	c := &call{it, ctx, make(chan error, 1)}
	s.calls <- c
	select {
	case err := <-c.result:
		return err
	case <-s.t.Context().Done():
		return nil
	}
}

// expect returns the next attempt, which must be of this id.
func (s *stage) expect(id string) *call {
	s.t.Helper()
	c := receive(s.t, s.calls)
	require.Equal(s.t, id, c.ID)
	return c
}

func (c *call) end(err error) { c.result <- err }

type logBuffer struct {
	mu   sync.Mutex
	text strings.Builder
}

func (b *logBuffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.Write(p)
}

func (b *logBuffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.String()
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
