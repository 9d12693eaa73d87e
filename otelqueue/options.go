// Package otelqueue gives OpenTelemetry traces and metrics for any of the queues.
//
// [Wrap] measures a handler, [ObserveStats] exports a queue's Stats, and [Traced]
// links an attempt to the request that scheduled it. Names follow the messaging
// conventions where those have one, and otherwise start with "delayqueue.". No
// metric has an item's id.
package otelqueue

import (
	"cmp"
	"errors"
	"strings"

	"github.com/benbjohnson/clock"
	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/trace"
)

const scope = "github.com/delayqueue/delayqueue/otelqueue"

var errNoName = errors.New("otelqueue: the queue's name is empty; pass one, to tell its data from that of other queues")

// Options are for [Wrap]. [ObserveStats] reads only MeterProvider. A nil *Options,
// or a zero field, means the default.
type Options struct {
	// TracerProvider and MeterProvider default to the global ones.
	TracerProvider trace.TracerProvider
	MeterProvider  metric.MeterProvider

	// OmitTopic leaves the topic out of the metrics. Without it, the first 100 topics that a
	// handler meets get their own series, and all others share the topic "_OTHER". Spans always
	// have the real topic.
	OmitTopic bool

	// Clock is what lateness and duration are measured on. Set it if the queue
	// has a mock. The default is the system's clock.
	Clock clock.Clock
}

func (o *Options) resolved() Options {
	r := *cmp.Or(o, &Options{})
	if r.TracerProvider == nil {
		r.TracerProvider = otel.GetTracerProvider()
	}
	if r.MeterProvider == nil {
		r.MeterProvider = otel.GetMeterProvider()
	}
	if r.Clock == nil {
		r.Clock = clock.New()
	}
	return r
}

func queueAttributes(name string) []attribute.KeyValue {
	return []attribute.KeyValue{
		attribute.String("messaging.system", "delayqueue"),
		attribute.String("messaging.destination.name", valid(name)),
	}
}

// valid makes any bytes fit for export. One invalid string can fail a whole batch.
func valid(text string) string { return strings.ToValidUTF8(text, "\uFFFD") }
