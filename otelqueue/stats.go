package otelqueue

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/metric"

	"github.com/delayqueue/delayqueue"
)

// statsTimeout keeps a silent store from using up a collection that other metrics share.
const statsTimeout = 3 * time.Second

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
// delayqueue.retried. Pass the Stats method of a durable queue or of a
// [delayqueue.Client]. It is called once for each collection, until the result
// is unregistered.
//
// If it fails or takes three seconds, delayqueue.up is 0, the queue's gauges are
// left out, its totals stay as they were, and the error goes to [otel.Handle]. The
// SDK asks one queue after another, so those seconds add up.
//
// A durable queue's Stats cover all its processes, so do not add up what several report.
// With delta temporality, a process's first collection has the totals of all time.
func ObserveStats(queue string, stats func(context.Context) (delayqueue.Stats, error), opts *Options) (metric.Registration, error) {
	switch {
	case queue == "":
		return nil, errNoName
	case stats == nil:
		return nil, errors.New("otelqueue: stats is nil; pass the queue's Stats method")
	}
	meter := opts.resolved().MeterProvider.Meter(scope)
	up, err := meter.Int64ObservableGauge("delayqueue.up", metric.WithDescription("1 if the queue answered, and otherwise 0."))
	fields, all := make([]metric.Float64Observable, len(statsMetrics)), []metric.Observable{up}
	for i, m := range statsMetrics {
		name, unit, description := "delayqueue."+m.name, metric.WithUnit(m.unit), metric.WithDescription(m.description)
		var refusal error
		if m.isTotal {
			fields[i], refusal = meter.Float64ObservableCounter(name, unit, description)
		} else {
			fields[i], refusal = meter.Float64ObservableGauge(name, unit, description)
		}
		all, err = append(all, fields[i]), errors.Join(err, refusal)
	}
	if err != nil {
		return nil, fmt.Errorf("otelqueue: %w", err)
	}

	series := metric.WithAttributes(queueAttributes(queue)...)
	var latest atomic.Pointer[delayqueue.Stats]
	return meter.RegisterCallback(func(ctx context.Context, observer metric.Observer) error {
		ctx, cancel := context.WithTimeout(ctx, statsTimeout)
		defer cancel()
		now, err := stats(ctx)
		if err == nil {
			observer.ObserveInt64(up, 1, series)
			latest.Store(&now)
		} else {
			observer.ObserveInt64(up, 0, series)
			otel.Handle(fmt.Errorf("otelqueue: cannot read the Stats of %q: %w", queue, err))
		}
		known := latest.Load()
		for i, m := range statsMetrics {
			// After a gap, delta temporality would report a whole total as new.
			if err == nil || m.isTotal && known != nil {
				observer.ObserveFloat64(fields[i], m.read(known), series)
			}
		}
		return nil // an error would cost the whole collection
	}, all...)
}
