package main

import (
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/require"

	"github.com/delayqueue/delayqueue/internal/tests/redistest"
	"github.com/delayqueue/delayqueue/redisqueue"
)

func TestTheUnpaidOrdersStayInTheQueue(t *testing.T) {
	addr := redistest.Start(t).Addr()
	require.NoError(t, produce(t.Context(), addr, time.Hour))

	client := redis.NewClient(&redis.Options{Addr: addr})
	defer func() { require.NoError(t, client.Close()) }()
	queue, err := redisqueue.New[Order](client, "unpaid-orders", nil)
	require.NoError(t, err)
	var unpaid []Order
	for item, err := range queue.Pending(t.Context()) {
		require.NoError(t, err)
		unpaid = append(unpaid, item.Value)
	}
	require.Equal(t, []Order{{"order-1", 1999}, {"order-3", 12000}}, unpaid)
}
