package redisqueue_test

import (
	"strings"
	"testing"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/delayqueue/delayqueue"
	"github.com/delayqueue/delayqueue/internal/tests/contract"
	"github.com/delayqueue/delayqueue/internal/tests/queuetest"
	"github.com/delayqueue/delayqueue/redisqueue"
)

func TestNewRefusesBadArgumentsAndMakesNoCall(t *testing.T) {
	w := newWorld(t)
	w.server.Kill()
	_, err := redisqueue.New[string](w.admin, "orders: eu/1 *ü", nil)
	require.NoError(t, err)

	for _, name := range []string{"", "{", "a}b", "line\n", "\xff", strings.Repeat("x", 257)} {
		_, err := redisqueue.New[string](w.admin, name, nil)
		assert.ErrorContains(t, err, "redisqueue: the queue's name", "%q", name)
	}
	_, err = redisqueue.New(w.admin, "q", &options{Prefix: "a{}"})
	assert.ErrorContains(t, err, "Options.Prefix")
	for _, client := range []redis.UniversalClient{nil, (*redis.Client)(nil), new(redis.Ring)} {
		_, err := redisqueue.New[string](client, "q", nil)
		assert.ErrorContains(t, err, "client")
	}
}

func TestNamesAndPrefixesKeepQueuesApart(t *testing.T) {
	w := newWorld(t)
	for _, parts := range [][2]string{{"a", "b:c"}, {"a:b", "c"}, {"a", "c"}} {
		q := queuetest.Must(redisqueue.New(w.admin, parts[1], &options{Prefix: parts[0]}))(t)
		assert.NoError(t, q.Schedule(w.ctx, "id", "", 0, delayqueue.IfAbsent()))
		assert.EqualValues(t, 1, w.admin.HLen(w.ctx, parts[0]+":{"+parts[1]+"}:items").Val())
	}
}

func TestADamagedRecordBecomesADeadLetter(t *testing.T) {
	t.Parallel()
	for name, stored := range map[string]string{"short": "junk", "long": strings.Repeat("junk", 50)} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			q := w.queue(options{Retry: queuetest.RetryAtOnce(3)})
			require.NoError(t, q.Restore(w.ctx, []item{{ID: "bad", DueAt: past}, {ID: "good", DueAt: past}}))
			w.do("HSET", stem+"items", "bad", stored)
			contract.AssertUndecodableItemDies(t, q, stored, 0)
		})
	}
}

func TestAnUnknownFormatIsLeftAlone(t *testing.T) {
	w := newWorld(t)
	q := w.queue(options{})
	require.NoError(t, q.Schedule(w.ctx, "a", "", 0))
	w.do("HSET", stem+"meta", "format", "3")
	before := w.dump()

	calls := contract.EveryCall(w.ctx, q, "key")
	calls["Run"] = func() error { return w.runToFailure(q) }
	for name, call := range calls {
		err := call()
		assert.ErrorContains(t, err, "upgrade redisqueue", name)
		assert.ErrorContains(t, err, `"3"`, name)
	}
	assert.Equal(t, before, w.dump())
}
