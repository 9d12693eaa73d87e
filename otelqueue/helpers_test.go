package otelqueue_test

import (
	"context"
	"testing"

	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/otel/attribute"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"

	"github.com/delayqueue/delayqueue/otelqueue"
)

// sdk is one process's telemetry.
type sdk struct {
	opts   *otelqueue.Options
	spans  *tracetest.SpanRecorder
	reader *sdkmetric.ManualReader
}

func newSDK() sdk {
	spans, reader := tracetest.NewSpanRecorder(), sdkmetric.NewManualReader()
	return sdk{&otelqueue.Options{
		TracerProvider: sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(spans)),
		MeterProvider:  sdkmetric.NewMeterProvider(sdkmetric.WithReader(reader)),
	}, spans, reader}
}

func (s sdk) collect(ctx context.Context, t *testing.T) map[string]metricdata.Aggregation {
	var collected metricdata.ResourceMetrics
	require.NoError(t, s.reader.Collect(ctx, &collected))
	byName := make(map[string]metricdata.Aggregation)
	for _, scope := range collected.ScopeMetrics {
		for _, m := range scope.Metrics {
			byName[m.Name] = m.Data
		}
	}
	return byName
}

// sums returns a histogram's sum for each set of attributes.
func (s sdk) sums(t *testing.T, name string) map[string]float64 {
	sums := make(map[string]float64)
	for _, point := range s.collect(t.Context(), t)[name].(metricdata.Histogram[float64]).DataPoints {
		sums[text(point.Attributes)] = point.Sum
	}
	return sums
}

func text(set attribute.Set) string { return set.Encoded(attribute.DefaultEncoder()) }
