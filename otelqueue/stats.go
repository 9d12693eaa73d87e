package otelqueue

import (
	"context"
	"errors"

	"go.opentelemetry.io/otel/metric"

	"github.com/delayqueue/delayqueue"
)

// statsMetrics are the fields of Stats.
var statsMetrics = []struct {
	name, unit, description string
	isTotal                 bool
	read                    func(*delayqueue.Stats) float64
}{
	{"pending", "{item}", "Items that wait, due or not.", false, func(s *delayqueue.Stats) float64 { return float64(s.Pending) }},
	{"running", "{attempt}", "Attempts in progress.", false, func(s *delayqueue.Stats) float64 { return float64(s.Running) }},
	{"overrun", "{attempt}", "Attempts that are past their timeout.", false, func(s *delayqueue.Stats) float64 { return float64(s.Overrun) }},
	{"lag", "s", "How long the oldest due item has waited.", false, func(s *delayqueue.Stats) float64 { return s.Lag.Seconds() }},
	{"scheduled", "{item}", "Items accepted.", true, func(s *delayqueue.Stats) float64 { return float64(s.Scheduled) }},
	{"replaced", "{item}", "Items superseded under their id.", true, func(s *delayqueue.Stats) float64 { return float64(s.Replaced) }},
	{"canceled", "{item}", "Items canceled.", true, func(s *delayqueue.Stats) float64 { return float64(s.Canceled) }},
	{"succeeded", "{item}", "Items handled without an error.", true, func(s *delayqueue.Stats) float64 { return float64(s.Succeeded) }},
	{"dead", "{item}", "Items given up on.", true, func(s *delayqueue.Stats) float64 { return float64(s.Dead) }},
	{"failed", "{attempt}", "Attempts that failed.", true, func(s *delayqueue.Stats) float64 { return float64(s.Failed) }},
	{"retried", "{attempt}", "Failed attempts that get another.", true, func(s *delayqueue.Stats) float64 { return float64(s.Retried) }},
}

// ObserveStats exports each field of a queue's Stats, from delayqueue.pending to
// delayqueue.retried. Pass the Stats method of a durable queue or of a [delayqueue.Client].
// That method is called once for each collection, until you unregister the returned
// Registration.
//
// All queues of one MeterProvider are asked at the same time. They get three
// seconds, or half the time that the collection has left if that is less. For a queue
// that fails or is too slow, delayqueue.up is 0, its gauges are left out, its totals
// stay as they were, and the error goes to OpenTelemetry's error handler.
//
// A durable queue's Stats cover all its processes, so do not add up what several report.
// For the same reason, a process that exports deltas starts with one spike: its first
// collection has the queue's totals since the queue was created.
func ObserveStats(queue string, stats func(context.Context) (delayqueue.Stats, error), opts *Options) (metric.Registration, error) {
	switch {
	case queue == "":
		return nil, errNoName
	case stats == nil:
		return nil, errors.New("otelqueue: stats is nil; pass the queue's Stats method")
	}
	c, err := collectorFor(opts.resolved().MeterProvider.Meter(scope))
	if err != nil {
		return nil, err
	}
	return c.add(queue, stats), nil
}
