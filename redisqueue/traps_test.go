package redisqueue_test

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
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
)

// The tests here are of the ways in which Redis and Lua can mislead a queue.

func TestDoublesKeepEveryDigitOfATimeAndOfASequenceNumber(t *testing.T) {
	w := newWorld(t)
	w.do("HSET", stem+"meta", "format", 1, "sequence", 1<<52+1)
	q := w.queue(options{})
	exact := future.Add(123457 * time.Microsecond)
	for _, test := range []struct{ given, want time.Time }{
		{exact, exact},
		{time.Unix(-1, 1), time.Unix(-1, 1000)},
		{time.Time{}.Add(1), time.Time{}.Add(8 * time.Microsecond)}, // as close as a double gets
		{time.Unix(-1<<60, 0), time.UnixMicro(-1 << 62)},
	} {
		for range 2 { // as a new id and as a replacement
			require.NoError(t, q.ScheduleAt(w.ctx, "a", "", test.given))
			assert.Equal(t, test.want.UTC(), queuetest.Collect(t, q.Pending(w.ctx))[0].DueAt.UTC())
			assert.Equal(t, float64(test.want.UnixMicro()), w.admin.ZRangeWithScores(w.ctx, stem+"due:normal", 0, 0).Val()[0].Score)
		}
		assert.GreaterOrEqual(t, w.stats(q).Lag, time.Duration(0))
		require.True(t, queuetest.Must(q.Cancel(w.ctx, "a"))(t))
	}
	assert.Equal(t, fmt.Sprint(1<<52+9), w.admin.HGet(w.ctx, stem+"meta", "sequence").Val())
}

func TestLargeValuesMakeSmallBatches(t *testing.T) {
	const size, n = 300 << 10, 12
	w := newWorld(t)
	var calls atomic.Int64
	q := w.queue(options{Codec: queuetest.Verbatim{}, Retry: queuetest.RetryAtOnce(2)}, onScript(func(cmd *redis.Cmd, send func() error) error {
		calls.Add(1)
		err := send()
		assert.Less(t, len(fmt.Sprintf("%s%s", cmd.Args(), cmd.Val())), 3*size)
		return err
	}))
	items := queuetest.Numbered(n, past)
	for i := range items {
		items[i].Value = strings.Repeat("v", size)
	}
	require.NoError(t, q.Restore(w.ctx, items))
	assert.Len(t, queuetest.Collect(t, q.Pending(w.ctx)), n)

	s := queuetest.NewStage(t)
	stop := run(w, q, s.Handle)
	w.awaitStats(q, delayqueue.Stats{Scheduled: n, Running: n})
	assert.Len(t, queuetest.Must(q.Running(w.ctx))(t), n)
	for range 2 * n {
		queuetest.Receive(t, s.Calls).End(queuetest.ErrFailed)
	}
	w.awaitStats(q, delayqueue.Stats{Scheduled: n, Dead: n, Failed: 2 * n, Retried: n})
	stop()
	assert.Len(t, queuetest.Collect(t, q.Dead(w.ctx)), n)

	// Replacing has to read the old records, however small the new ones are.
	require.NoError(t, q.Restore(w.ctx, items))
	calls.Store(0)
	require.NoError(t, q.Restore(w.ctx, queuetest.Numbered(n, past)))
	assert.GreaterOrEqual(t, calls.Load(), int64(n/2))
	assert.Equal(t, queuetest.Numbered(n, past), queuetest.InUTC(queuetest.Collect(t, q.Pending(w.ctx))...))
}

func TestAMemberWithoutItsRecordStartsNothing(t *testing.T) {
	w, s := newWorld(t), queuetest.NewStage(t)
	q := w.queue(options{Concurrency: 1})
	require.NoError(t, q.Restore(w.ctx, []item{{ID: "gone", DueAt: past}, {ID: "back", DueAt: past}}))
	w.do("DEL", stem+"items")
	require.NoError(t, q.Restore(w.ctx, []item{{ID: "back", DueAt: future}, {ID: "due", DueAt: past}}))

	_, found, err := q.Get(w.ctx, "gone")
	require.NoError(t, err)
	assert.False(t, found)
	assert.Equal(t, []string{"due", "back"}, queuetest.IDs(queuetest.Collect(t, q.Pending(w.ctx))))
	run(w, q, s.Handle)
	s.Expect("due")
}

func TestScriptsNameTheirCommandsAndKeysAndReadTheClockOnce(t *testing.T) {
	var source strings.Builder
	for _, file := range queuetest.Must(filepath.Glob("internal/redisstore/lua/*.lua"))(t) {
		source.Write(queuetest.Must(os.ReadFile(file))(t))
	}
	assert.Equal(t, 1, strings.Count(source.String(), "'TIME'"))

	calls := regexp.MustCompile(`redis\.p?call\b.*`).FindAllString(source.String(), -1)
	require.NotEmpty(t, calls)
	for _, call := range calls {
		assert.Regexp(t, `^redis\.p?call\(('(TIME|INFO|SPUBLISH)'|'[A-Z]+', ([A-Z_]+|LANES\[\w+\]|key|lane)[,)])`, call)
	}
}

func TestAKeyOfTheWrongTypeDestroysNothing(t *testing.T) {
	t.Parallel()
	for _, name := range strings.Fields("meta items due:high due:normal due:low parked owners receipts receipts:old dead letters running leases timeouts") {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			key := w.kill(queuetest.Fail, item{ID: "dead", DueAt: past})[0].Key
			q := w.queue(options{Timeout: time.Hour})
			require.NoError(t, q.Schedule(w.ctx, "a", "", 0))
			saved := map[string]string{}
			for _, key := range w.admin.Keys(w.ctx, "*").Val() {
				saved[key] = w.admin.Dump(w.ctx, key).Val()
			}

			calls := contract.EveryCall(w.ctx, q, key)
			calls["Run"] = func() error {
				ctx, cancel := context.WithCancel(w.ctx)
				defer cancel()
				return q.Run(ctx, func(context.Context, item) error { cancel(); return nil })
			}
			refusals := 0
			for method, call := range calls {
				w.do("FLUSHALL")
				for key, content := range saved {
					w.do("RESTORE", key, 0, content)
				}
				w.do("SET", stem+name, "not ours")
				before := w.dump()
				if err := call(); err != nil && !strings.Contains(err.Error(), "not found") {
					refusals++
					assert.ErrorContains(t, err, fmt.Sprintf("%q has the wrong type", stem+name), method)
					assert.Equal(t, before, w.dump(), method)
				}
				assert.Equal(t, "not ours", w.admin.Get(w.ctx, stem+name).Val(), method)
			}
			assert.Positive(t, refusals)
		})
	}
}

func TestAFullServerRefusesNewItemsButDrains(t *testing.T) {
	w, s := newWorld(t), queuetest.NewStage(t)
	key := w.kill(queuetest.Fail, item{ID: "dead", DueAt: past})[0].Key
	q := w.queue(options{Retry: queuetest.RetryAtOnce(2)})
	require.NoError(t, q.Restore(w.ctx, []item{{ID: "a", DueAt: future}, {ID: "b", DueAt: future}, {ID: "c", DueAt: future}}))
	w.do("CONFIG", "SET", "maxmemory", 1)

	before := w.dump()
	for _, err := range []error{q.Schedule(w.ctx, "new", "", 0), q.Restore(w.ctx, queuetest.Numbered(300, past)), q.Requeue(w.ctx, key)} {
		assert.ErrorContains(t, err, "raise maxmemory")
	}
	assert.Equal(t, before, w.dump())

	assert.True(t, queuetest.Must(q.Cancel(w.ctx, "b"))(t))
	require.NoError(t, q.Reschedule(w.ctx, "a", 0))
	run(w, q, s.Handle)
	s.Expect("a").End(queuetest.ErrFailed)
	s.Expect("a").End(nil)
	assert.Equal(t, 1, queuetest.Must(q.Clear(w.ctx))(t))
	assert.True(t, queuetest.Must(q.DeleteDead(w.ctx, key))(t))
	w.awaitStats(q, delayqueue.Stats{Scheduled: 4, Succeeded: 1, Canceled: 2, Dead: 1, Failed: 2, Retried: 1})
}

func TestEvictionIsWarnedOfWithoutConfigAndNoKeyExpires(t *testing.T) {
	w, s := newWorld(t, "--maxmemory-policy", "allkeys-lru", "--rename-command", "CONFIG", ""), queuetest.NewStage(t)
	q := w.queue(options{})
	require.NoError(t, q.Restore(w.ctx, []item{{ID: "a", DueAt: past}, {ID: "b", DueAt: future}}))
	run(w, q, s.Handle)
	s.Expect("a")
	w.awaitLog("set maxmemory-policy to noeviction")
	w.awaitLog("set appendonly to yes")
	assert.Contains(t, w.admin.Info(w.ctx, "keyspace").Val(), ",expires=0,")
}

func TestACallWaitsForASlotThatIsMoving(t *testing.T) {
	w := newWorld(t)
	refusals := []string{"TRYAGAIN Multiple keys request", "ASK 1 " + w.server.Addr(), "MOVED 1 " + w.server.Addr()}
	client := w.client(redis.Options{}, onScript(func(_ *redis.Cmd, send func() error) error {
		if len(refusals) == 0 {
			return send()
		}
		defer func() { refusals = refusals[1:] }()
		return w.admin.Eval(w.ctx, "return redis.error_reply(ARGV[1])", nil, refusals[0]).Err()
	}))
	type notPlain struct{ redis.UniversalClient }
	require.NoError(t, open(w, notPlain{client}, options{}).Schedule(w.ctx, "a", "", 0))
	assert.Empty(t, refusals)
}

func TestOnlyANewHeadIsAnnouncedAndOnlyToItsShard(t *testing.T) {
	w := newWorld(t)
	q := w.queue(options{})
	for _, step := range []struct {
		id        string
		at        time.Time
		announced string
	}{
		{"first", future, "1"}, {"tied", future, "1"}, {"tied", future.Add(time.Hour), "1"},
		{"sooner", future.Add(-time.Hour), "2"}, {"tied", past, "3"},
	} {
		require.NoError(t, q.ScheduleAt(w.ctx, step.id, "", step.at))
		assert.Equal(t, step.announced, w.calls("spublish"), step.id)
	}
	assert.Empty(t, w.calls("publish"))
}

// channelless returns a client whose user may touch the queue's keys but no channel.
func (w *world) channelless() *redis.Client {
	w.do("ACL", "SETUSER", "app", "on", ">secret", "~"+stem+"*", "resetchannels", "+@all")
	return w.client(redis.Options{Username: "app", Password: "secret"})
}

func TestAConsumerThatStopsUnsubscribes(t *testing.T) {
	w := newWorld(t)
	stop := run(w, w.queue(options{}), queuetest.Succeed)
	w.awaitSubscribers(1)
	stop()
	w.awaitSubscribers(0)
}

func TestAConsumerLooksAgainWhenItResubscribes(t *testing.T) {
	w, s := newWorld(t), queuetest.NewStage(t)
	run(w, w.queue(options{Lease: time.Hour}), s.Handle)
	w.awaitSubscribers(1)
	require.NoError(t, w.queue(options{}).Schedule(w.ctx, "announced", "", 0))
	s.Expect("announced")

	require.NoError(t, open(w, w.channelless(), options{}).Schedule(w.ctx, "unannounced", "", 0))
	w.do("CLIENT", "KILL", "TYPE", "pubsub")
	s.Expect("unannounced")
	w.awaitSubscribers(1)
}

func TestPollingCoversForAForbiddenChannel(t *testing.T) {
	w, s := newWorld(t), queuetest.NewStage(t)
	q := open(w, w.channelless(), options{PollInterval: 20 * time.Millisecond, Lease: time.Hour})
	run(w, q, s.Handle)
	w.awaitLog("cannot subscribe")
	for _, id := range []string{"a", "b"} {
		require.NoError(t, q.Schedule(w.ctx, id, "", 0))
		s.Expect(id)
	}
}

func TestAScriptThatIsRefusedHalfwayLosesNoRecord(t *testing.T) {
	w := newWorld(t)
	require.NoError(t, w.queue(options{}).Schedule(w.ctx, "a", "", 0))
	for _, command := range []string{"hset", "zadd"} {
		w.do("ACL", "SETUSER", command, "on", ">secret", "~*", "&*", "+@all", "-"+command)
		q := open(w, w.client(redis.Options{Username: command, Password: "secret"}), options{})
		assert.ErrorContains(t, w.runToFailure(q), "ACL")
		assert.Equal(t, []string{"a"}, queuetest.IDs(queuetest.Collect(t, w.queue(options{}).Pending(w.ctx))))
	}
}
