package otelqueue

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/trace"

	"github.com/delayqueue/delayqueue"
)

// buckets are in seconds, from the millisecond by which a healthy queue is late
// to the hour of an outage. They include those that the messaging conventions advise.
var buckets = metric.WithExplicitBucketBoundaries(
	0.001, 0.005, 0.01, 0.025, 0.05, 0.075, 0.1, 0.25, 0.5, 0.75, 1, 2.5, 5, 7.5, 10, 30, 60, 300, 3600)

var errPanic = errors.New("the handler panicked")

// Wrap returns handler with a span for each attempt, and with two histograms in seconds:
// delayqueue.lateness, from DueAt to the start, and messaging.process.duration. They have
// the attributes delayqueue.topic and delayqueue.outcome, which is success, snooze, failure
// or interrupted. An attempt is interrupted if it returns an error after the queue has
// stopped or has lost the lease; the queue ignores that error. A panic is a failure, and
// goes on to the queue.
//
// Each span starts a trace of its own, as an item may run long after the request that
// scheduled it. If T is a [Traced], the span links to the span of that request. The span of a
// repeating item has its rule in delayqueue.repeat, and its planned time in delayqueue.planned_at.
func Wrap[T any](queue string, handler delayqueue.Handler[T], opts *Options) (delayqueue.Handler[T], error) {
	switch {
	case queue == "":
		return nil, errNoName
	case handler == nil:
		return nil, errors.New("otelqueue: the handler is nil; pass the one to measure")
	}
	o := opts.resolved()
	tracer, meter := o.TracerProvider.Tracer(scope), o.MeterProvider.Meter(scope)
	lateness, latenessErr := meter.Float64Histogram("delayqueue.lateness", metric.WithUnit("s"), buckets,
		metric.WithDescription("How long after its due time an attempt started."))
	duration, durationErr := meter.Float64Histogram("messaging.process.duration", metric.WithUnit("s"), buckets,
		metric.WithDescription("Duration of processing operation."))
	if err := errors.Join(latenessErr, durationErr); err != nil {
		return nil, fmt.Errorf("otelqueue: %w", err)
	}
	spanName := "process " + valid(queue)
	common := slices.Clip(append(queueAttributes(queue),
		attribute.String("messaging.operation.name", "process"), attribute.String("messaging.operation.type", "process")))
	topics := &knownTopics{known: make(map[string]bool)}

	return func(ctx context.Context, item delayqueue.Item[T]) (err error) {
		topic := attribute.String("delayqueue.topic", valid(item.Topic))
		ctx, span := tracer.Start(ctx, spanName, trace.WithNewRoot(), trace.WithSpanKind(trace.SpanKindConsumer),
			trace.WithLinks(linksOf(&item.Value)...),
			trace.WithAttributes(append(common, topic,
				attribute.String("messaging.message.id", valid(item.ID)), attribute.Int("delayqueue.attempt", item.Attempt))...))
		if !item.PlannedAt.IsZero() {
			span.SetAttributes(attribute.String("delayqueue.repeat", item.Repeat.String()),
				attribute.String("delayqueue.planned_at", item.PlannedAt.UTC().Format(time.RFC3339Nano)))
		}
		started := o.Clock.Now()

		err = errPanic // unless the handler returns
		defer func() {
			took, name := o.Clock.Since(started), outcomeOf(ctx, err)
			outcome := []attribute.KeyValue{attribute.String("delayqueue.outcome", name)}
			if name == failure {
				outcome = append(outcome, attribute.String("error.type", typeOf(err)))
				span.SetStatus(codes.Error, valid(fmt.Sprintf("%.4096v", err))) // fmt survives an Error method that panics
			}
			span.SetAttributes(outcome...)
			span.End()

			if !o.OmitTopic {
				outcome = append(outcome, topics.attribute(topic))
			}
			series := metric.WithAttributeSet(attribute.NewSet(append(outcome, common...)...))
			lateness.Record(ctx, max(started.Sub(item.DueAt), 0).Seconds(), series)
			duration.Record(ctx, took.Seconds(), series)
		}()
		return handler(ctx, item)
	}, nil
}

// maxTopics bounds the series of one handler's metrics, even with a topic for each customer.
const maxTopics = 100

// knownTopics are those that have series of their own.
type knownTopics struct {
	mu    sync.Mutex
	known map[string]bool
}

// attribute returns what stands for a topic in the metrics.
func (t *knownTopics) attribute(topic attribute.KeyValue) attribute.KeyValue {
	t.mu.Lock()
	defer t.mu.Unlock()
	name := topic.Value.AsString()
	if !t.known[name] && len(t.known) == maxTopics {
		return topic.Key.String("_OTHER")
	}
	t.known[name] = true
	return topic
}

const failure = "failure"

func outcomeOf(ctx context.Context, err error) string {
	switch {
	case err == nil:
		return "success"
	case delayqueue.IsSnooze(err):
		return "snooze"
	case errors.Is(ctx.Err(), context.Canceled):
		return "interrupted"
	}
	return failure
}

// typeOf looks past what fmt.Errorf, Permanent and RetryAfter add, which all errors have in common.
func typeOf(err error) string {
	if err == errPanic { //nolint:errorlint // only Wrap sets it, and a handler's error may panic in Is
		return "panic"
	}
	name := fmt.Sprintf("%T", err)
	if strings.HasPrefix(name, "*fmt.") || strings.HasPrefix(name, "*rules.") {
		if inner := errors.Unwrap(err); inner != nil {
			return typeOf(inner)
		}
	}
	return name
}
