package main

import (
	"bufio"
	"context"
	"io"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/require"

	"github.com/delayqueue/delayqueue/internal/tests/redistest"
	"github.com/delayqueue/delayqueue/redisqueue"
)

func TestAnUnpaidOrderIsClosed(t *testing.T) {
	ctx, stop := context.WithTimeout(t.Context(), time.Minute)
	defer stop()
	addr := redistest.Start(t).Addr()
	client := redis.NewClient(&redis.Options{Addr: addr})
	defer func() { require.NoError(t, client.Close()) }()
	queue, err := redisqueue.New[Order](client, "unpaid-orders", nil)
	require.NoError(t, err)
	require.NoError(t, queue.Schedule(ctx, "order-1", Order{"order-1", 1999}, time.Millisecond))

	output, out := io.Pipe()
	go func() { out.CloseWithError(consume(ctx, addr, out)) }()
	lines := bufio.NewScanner(output)
	require.True(t, lines.Scan())
	require.Equal(t, "closed order-1, 1999 cents unpaid", lines.Text())

	stop()
	require.False(t, lines.Scan())
	require.NoError(t, lines.Err())
}
