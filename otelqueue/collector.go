package otelqueue

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"
	"weak"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/metric/embedded"

	"github.com/delayqueue/delayqueue"
)

// statsTimeout keeps a silent store from using up a collection that other metrics share.
const statsTimeout = 3 * time.Second

// collector is the one callback for all queues of a meter. The SDK runs callbacks one
// after another, so with one for each queue the timeouts of an outage would add up.
type collector struct {
	meter  metric.Meter
	up     metric.Int64Observable
	fields []metric.Float64Observable // in the order of statsMetrics

	mu     sync.RWMutex // held during a collection, so that Unregister waits for it
	queues []*observedQueue
}

// collectors are weak, so that each is freed together with its meter.
var collectors struct {
	sync.Mutex
	all []weak.Pointer[collector]
}

func collectorFor(meter metric.Meter) (*collector, error) {
	collectors.Lock()
	defer collectors.Unlock()
	collectors.all = slices.DeleteFunc(collectors.all, func(p weak.Pointer[collector]) bool { return p.Value() == nil })
	for _, p := range collectors.all {
		if c := p.Value(); c != nil && c.meter == meter {
			return c, nil
		}
	}
	c, err := newCollector(meter)
	if err != nil {
		return nil, fmt.Errorf("otelqueue: %w", err)
	}
	collectors.all = append(collectors.all, weak.Make(c))
	return c, nil
}

func newCollector(meter metric.Meter) (*collector, error) {
	up, err := meter.Int64ObservableGauge("delayqueue.up", metric.WithDescription("1 if the queue answered, and otherwise 0."))
	c, all := &collector{meter: meter, up: up}, []metric.Observable{up}
	for _, m := range statsMetrics {
		name, unit, description := "delayqueue."+m.name, metric.WithUnit(m.unit), metric.WithDescription(m.description)
		var field metric.Float64Observable
		var refusal error
		if m.isTotal {
			field, refusal = meter.Float64ObservableCounter(name, unit, description)
		} else {
			field, refusal = meter.Float64ObservableGauge(name, unit, description)
		}
		c.fields, all, err = append(c.fields, field), append(all, field), errors.Join(err, refusal)
	}
	if err == nil {
		_, err = meter.RegisterCallback(c.collect, all...)
	}
	return c, err
}

// observedQueue is the registration of one queue.
type observedQueue struct {
	embedded.Registration
	collector *collector
	name      string
	stats     func(context.Context) (delayqueue.Stats, error)
	latest    atomic.Pointer[delayqueue.Stats] // from the latest call that succeeded
}

func (c *collector) add(name string, stats func(context.Context) (delayqueue.Stats, error)) *observedQueue {
	q := &observedQueue{collector: c, name: name, stats: stats}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.queues = append(c.queues, q)
	return q
}

func (q *observedQueue) Unregister() error {
	c := q.collector
	c.mu.Lock()
	defer c.mu.Unlock()
	c.queues = slices.DeleteFunc(c.queues, func(other *observedQueue) bool { return other == q })
	return nil
}

func (c *collector) collect(ctx context.Context, observer metric.Observer) error {
	timeout := statsTimeout
	if deadline, ok := ctx.Deadline(); ok {
		timeout = min(timeout, time.Until(deadline)/2)
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()

	c.mu.RLock()
	defer c.mu.RUnlock()
	errs := make([]error, len(c.queues))
	var asking sync.WaitGroup
	for i, q := range c.queues {
		asking.Go(func() {
			stats, err := q.stats(ctx)
			if errs[i] = err; err == nil {
				q.latest.Store(&stats)
			}
		})
	}
	asking.Wait()
	for i, q := range c.queues {
		c.observe(observer, q, errs[i])
	}
	return nil // an error would cost the whole collection
}

func (c *collector) observe(observer metric.Observer, q *observedQueue, err error) {
	series, up := metric.WithAttributes(queueAttributes(q.name)...), int64(1)
	if err != nil {
		up = 0
		otel.Handle(fmt.Errorf("otelqueue: cannot read the Stats of %q: %w", q.name, err))
	}
	observer.ObserveInt64(c.up, up, series)
	known := q.latest.Load()
	for i, m := range statsMetrics {
		// A total is repeated during an outage. After a gap, delta temporality would report all of it as new.
		if err == nil || m.isTotal && known != nil {
			observer.ObserveFloat64(c.fields[i], m.read(known), series)
		}
	}
}
