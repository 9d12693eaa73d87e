package dashboard_test

import (
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/delayqueue/delayqueue"
	"github.com/delayqueue/delayqueue/dashboard"
	"github.com/delayqueue/delayqueue/internal/tests/queuetest"
)

// BenchmarkRefresh makes a queue's page. Meanwhile another goroutine calls the queue, and
// the benchmark reports how many of its calls in a million wait for over a millisecond.
func BenchmarkRefresh(b *testing.B) {
	for _, n := range []int{1000, 1_000_000} {
		q, err := delayqueue.New(queuetest.Succeed, nil)
		require.NoError(b, err)
		for i := range n {
			require.NoError(b, q.Schedule(fmt.Sprint(i), "", time.Hour, delayqueue.WithTopic(fmt.Sprint(i/100))))
		}
		page, err := dashboard.New(nil, dashboard.Watch("orders", q.Client()))
		require.NoError(b, err)
		for _, view := range []string{"all", "topic=7"} {
			b.Run(fmt.Sprint(view, "/", n), func(b *testing.B) {
				ctx, stop := context.WithCancel(b.Context())
				slowShare := make(chan float64)
				go func() {
					var calls, slow float64
					for ; calls == 0 || ctx.Err() == nil; calls++ {
						if began := time.Now(); q.Len() > 0 && time.Since(began) > time.Millisecond {
							slow++
						}
					}
					slowShare <- slow / calls
				}()
				for b.Loop() {
					get(page, "/orders?"+view)
				}
				stop()
				b.ReportMetric(1e6*<-slowShare, "slow/Mcalls")
			})
		}
		require.NoError(b, q.Close())
	}
}
