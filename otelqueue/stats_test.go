package otelqueue_test

import (
	"context"
	"strconv"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"

	"github.com/delayqueue/delayqueue"
	"github.com/delayqueue/delayqueue/internal/tests/queuetest"
	"github.com/delayqueue/delayqueue/otelqueue"
)

func silentStats(ctx context.Context) (delayqueue.Stats, error) {
	<-ctx.Done()
	return delayqueue.Stats{}, ctx.Err()
}

func (s sdk) observed(t *testing.T) map[string]float64 { return s.observedWithin(t.Context(), t) }

// observedWithin returns each value under its queue, kind and name.
func (s sdk) observedWithin(ctx context.Context, t *testing.T) map[string]float64 {
	values := make(map[string]float64)
	note := func(attributes attribute.Set, name string, value float64) {
		queue, _ := attributes.Value("messaging.destination.name")
		values[queue.AsString()+" "+name] = value
	}
	for name, data := range s.collect(ctx, t) {
		switch data := data.(type) {
		case metricdata.Gauge[int64]:
			for _, point := range data.DataPoints {
				note(point.Attributes, name, float64(point.Value))
			}
		case metricdata.Gauge[float64]:
			note(data.DataPoints[0].Attributes, name, data.DataPoints[0].Value)
		case metricdata.Sum[float64]:
			note(data.DataPoints[0].Attributes, "total "+name, data.DataPoints[0].Value)
		}
	}
	return values
}

func TestStatsAreExportedBesideAQueueThatIsDown(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newSDK()
		queuetest.Must(otelqueue.ObserveStats("down", silentStats, s.opts))(t)
		registration := queuetest.Must(otelqueue.ObserveStats("a", func(context.Context) (delayqueue.Stats, error) {
			return delayqueue.Stats{
				Pending: 2, Running: 3, Overrun: 4, Lag: 1500 * time.Millisecond,
				Scheduled: 5, Replaced: 6, Canceled: 7, Succeeded: 8, Dead: 9, Failed: 10, Retried: 11,
			}, nil
		}, s.opts))(t)

		assert.Equal(t, map[string]float64{
			"down delayqueue.up": 0, "a delayqueue.up": 1,
			"a delayqueue.pending": 2, "a delayqueue.running": 3, "a delayqueue.overrun": 4, "a delayqueue.lag": 1.5,
			"a total delayqueue.scheduled": 5, "a total delayqueue.replaced": 6, "a total delayqueue.canceled": 7,
			"a total delayqueue.succeeded": 8, "a total delayqueue.dead": 9, "a total delayqueue.failed": 10, "a total delayqueue.retried": 11,
		}, s.observed(t))

		require.NoError(t, registration.Unregister())
		assert.Equal(t, map[string]float64{"down delayqueue.up": 0}, s.observed(t))
	})
}

func TestAnOutageLeavesNoGapInTheTotals(t *testing.T) {
	s := newSDK()
	stats, err := delayqueue.Stats{Pending: 2, Scheduled: 5}, error(nil)
	queuetest.Must(otelqueue.ObserveStats("a", func(context.Context) (delayqueue.Stats, error) { return stats, err }, s.opts))(t)
	assert.Contains(t, s.observed(t), "a delayqueue.pending")

	stats, err = delayqueue.Stats{}, queuetest.ErrFailed
	observed := s.observed(t)
	assert.NotContains(t, observed, "a delayqueue.pending")
	assert.Subset(t, observed, map[string]float64{"a delayqueue.up": 0, "a total delayqueue.scheduled": 5})
}

func TestManySilentQueuesLeaveTimeForTheRestOfTheExport(t *testing.T) {
	for _, timeout := range []time.Duration{30 * time.Second, time.Second} {
		synctest.Test(t, func(t *testing.T) {
			s, want := newSDK(), map[string]float64{"healthy delayqueue.up": 1, " own": 7}
			for i := range 10 {
				queuetest.Must(otelqueue.ObserveStats(strconv.Itoa(i), silentStats, s.opts))(t)
				want[strconv.Itoa(i)+" delayqueue.up"] = 0
			}
			queuetest.Must(otelqueue.ObserveStats("healthy", func(ctx context.Context) (delayqueue.Stats, error) {
				time.Sleep(100 * time.Millisecond)
				return delayqueue.Stats{}, ctx.Err()
			}, s.opts))(t)
			queuetest.Must(s.opts.MeterProvider.Meter("shop").Int64Gauge("own"))(t).Record(t.Context(), 7)

			ctx, cancel := context.WithTimeout(t.Context(), timeout)
			defer cancel()
			assert.Subset(t, s.observedWithin(ctx, t), want)
		})
	}
}
