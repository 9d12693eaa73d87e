package browser_test

import (
	"log/slog"
	"testing"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/delayqueue/delayqueue/dashboard"
	"github.com/delayqueue/delayqueue/internal/tests/contract"
	"github.com/delayqueue/delayqueue/internal/tests/queuetest"
	"github.com/delayqueue/delayqueue/internal/tests/redistest"
	"github.com/delayqueue/delayqueue/redisqueue"
)

func TestAServerThatGoesDownAndComesBack(t *testing.T) {
	server := redistest.Start(t)
	client := redis.NewClient(&redis.Options{Addr: server.Addr()})
	t.Cleanup(func() { assert.NoError(t, client.Close()) })
	q := queuetest.Must(redisqueue.New(client, "orders", &redisqueue.Options[string]{Logger: slog.New(slog.DiscardHandler)}))(t)
	contract.Kill(t, q, queuetest.Reject, item{ID: "close:41", DueAt: past})
	queues := []dashboard.Watched{dashboard.Watch("redis", q), dashboard.Watch("sqlite", openQueue[int](t, openDatabase(t)))}

	p := visit(t, "", queues...)
	assert.Contains(t, p.text("#reasons-0"), "The queue has 1 dead letter.")
	assert.Equal(t, "Look at redis", p.text("#attention"))
	server.Kill()
	p.await("#health-0", "down")
	assert.Contains(t, p.text("#health-1"), "healthy")
	require.NoError(t, server.Restart())
	p.await("#health-0", "healthy")
}
