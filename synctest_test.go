package delayqueue_test

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/delayqueue/delayqueue"
)

// docs/testing.md points to this test, so it uses no fixture.
func TestOrderClosesAfter30Minutes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		closed := make(chan int, 1)
		q, err := delayqueue.New(func(_ context.Context, item delayqueue.Item[int]) error {
			closed <- item.Value
			return nil
		}, nil)
		require.NoError(t, err)
		defer func() { require.NoError(t, q.Close()) }()

		start := time.Now()
		require.NoError(t, q.Schedule("close:41", 41, 30*time.Minute))
		require.Equal(t, 41, <-closed)
		require.Equal(t, 30*time.Minute, time.Since(start))
	})
}
