package otelqueue_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/benbjohnson/clock"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"
	"go.opentelemetry.io/otel/trace"

	"github.com/delayqueue/delayqueue"
	"github.com/delayqueue/delayqueue/internal/rules"
	"github.com/delayqueue/delayqueue/internal/tests/queuetest"
	"github.com/delayqueue/delayqueue/otelqueue"
	"github.com/delayqueue/delayqueue/repeat"
)

type item = delayqueue.Item[string]

const common = "messaging.destination.name=orders,messaging.operation.name=process,messaging.operation.type=process,messaging.system=delayqueue"

func TestEachOutcomeIsMeasuredAndPassedOn(t *testing.T) {
	snooze := delayqueue.Snooze(time.Hour)
	for name, test := range map[string]struct {
		result             error
		crash              func()
		outcome, errorType string
		status             string
	}{
		"success":   {outcome: "success"},
		"snooze":    {result: fmt.Errorf("later: %w", snooze), outcome: "snooze"},
		"failure":   {result: errors.New("bad \xff"), outcome: "failure", errorType: "error.type=*errors.errorString,", status: "bad \ufffd"},
		"no snooze": {result: errors.Join(delayqueue.Permanent(snooze)), outcome: "failure", errorType: "error.type=*errors.joinError,", status: snooze.Error()},
		"wrapped":   {result: fmt.Errorf("a: %w", delayqueue.Permanent(os.ErrDeadlineExceeded)), outcome: "failure", errorType: "error.type=*poll.DeadlineExceededError,", status: "a: i/o timeout"},
		"long":      {result: errors.New(strings.Repeat("x", 5000)), outcome: "failure", errorType: "error.type=*errors.errorString,", status: strings.Repeat("x", 4096)},
		"panic":     {crash: func() { panic("bug") }, outcome: "failure", errorType: "error.type=panic,", status: "the handler panicked"},
		"Goexit":    {crash: runtime.Goexit, outcome: "failure", errorType: "error.type=panic,", status: "the handler panicked"},
	} {
		t.Run(name, func(t *testing.T) {
			s, mock := newSDK(), clock.NewMock()
			s.opts.Clock = mock
			var inHandler trace.SpanContext
			handler := queuetest.Must(otelqueue.Wrap("orders", func(ctx context.Context, _ item) error {
				inHandler = trace.SpanContextFromContext(ctx)
				if mock.Add(2 * time.Second); test.crash != nil {
					test.crash()
				}
				return test.result
			}, s.opts))(t)

			ctx, _ := s.opts.TracerProvider.Tracer("").Start(t.Context(), "main") // as a Run's context may have
			crash := rules.Contain(func() {
				assert.Equal(t, test.result, handler(ctx, item{ID: "a\xff", Topic: "mail", Attempt: 3, DueAt: mock.Now().Add(-time.Minute)}))
			})
			assert.Equal(t, test.crash != nil, crash != nil)

			series := "delayqueue.outcome=" + test.outcome + ",delayqueue.topic=mail," + test.errorType + common
			assert.Equal(t, map[string]float64{series: 60}, s.sums(t, "delayqueue.lateness"))
			assert.Equal(t, map[string]float64{series: 2}, s.sums(t, "messaging.process.duration"))

			require.Len(t, s.spans.Ended(), 1)
			span := s.spans.Ended()[0]
			assert.Equal(t, inHandler, span.SpanContext())
			assert.Equal(t, "process orders", span.Name())
			assert.Equal(t, trace.SpanKindConsumer, span.SpanKind())
			assert.False(t, span.Parent().IsValid())
			assert.Equal(t, test.status != "", span.Status().Code == codes.Error)
			assert.Equal(t, test.status, span.Status().Description)
			assert.Subset(t, span.Attributes(), []attribute.KeyValue{
				attribute.String("messaging.message.id", "a\ufffd"), attribute.Int("delayqueue.attempt", 3),
				attribute.String("delayqueue.outcome", test.outcome), attribute.String("messaging.destination.name", "orders"),
			})
		})
	}
}

func TestAStopIsNoFailureAndATimeoutIs(t *testing.T) {
	s := newSDK()
	handler := queuetest.Must(otelqueue.Wrap("orders", func(ctx context.Context, _ item) error { return ctx.Err() }, s.opts))(t)
	stopped, stop := context.WithCancel(t.Context())
	stop()
	late, cancel := context.WithTimeout(t.Context(), 0)
	defer cancel()

	require.ErrorIs(t, handler(stopped, item{}), context.Canceled)
	require.ErrorIs(t, handler(late, item{}), context.DeadlineExceeded)
	spans := s.spans.Ended()
	assert.Contains(t, spans[0].Attributes(), attribute.String("delayqueue.outcome", "interrupted"))
	assert.Equal(t, []codes.Code{codes.Unset, codes.Error}, []codes.Code{spans[0].Status().Code, spans[1].Status().Code})
}

func TestOnlyTheSpanOfARepeatingItemHasARuleAndAPlannedTime(t *testing.T) {
	s := newSDK()
	handler := queuetest.Must(otelqueue.Wrap("orders", queuetest.Succeed, s.opts))(t)
	hourly, planned := repeat.Every(time.Hour), time.Date(2030, 1, 2, 3, 4, 5, 0, time.UTC)

	require.NoError(t, handler(t.Context(), item{Repeat: hourly, PlannedAt: planned, DueAt: planned.Add(time.Minute)}))
	require.NoError(t, handler(t.Context(), item{DueAt: planned}))

	series, single := s.spans.Ended()[0].Attributes(), s.spans.Ended()[1].Attributes()
	assert.Subset(t, series, []attribute.KeyValue{
		attribute.String("delayqueue.repeat", hourly.String()), attribute.String("delayqueue.planned_at", "2030-01-02T03:04:05Z"),
	})
	assert.Len(t, single, len(series)-2)
}

func TestTopicsBeyondAHundredShareOneSeries(t *testing.T) {
	s, mock := newSDK(), clock.NewMock()
	s.opts.Clock = mock
	handler := queuetest.Must(otelqueue.Wrap("orders", queuetest.Succeed, s.opts))(t)
	for i := range 2 * 150 {
		require.NoError(t, handler(t.Context(), item{Topic: fmt.Sprint(i % 150), DueAt: mock.Now().Add(-time.Second)}))
	}

	lateness := s.sums(t, "delayqueue.lateness")
	assert.Len(t, lateness, 101)
	assert.InDelta(t, 2, lateness["delayqueue.outcome=success,delayqueue.topic=99,"+common], 0)
	assert.InDelta(t, 100, lateness["delayqueue.outcome=success,delayqueue.topic=_OTHER,"+common], 0)
	assert.Contains(t, s.spans.Ended()[149].Attributes(), attribute.String("delayqueue.topic", "149"))
}

func TestOmitTopicLeavesOneSeries(t *testing.T) {
	s := newSDK()
	s.opts.OmitTopic = true
	q := queuetest.Must(delayqueue.New(queuetest.Must(otelqueue.Wrap("orders", queuetest.Succeed, s.opts))(t), nil))(t)
	defer func() { assert.NoError(t, q.Close()) }()
	for i := range 100 {
		require.NoError(t, q.Schedule(fmt.Sprint(i), "", 0, delayqueue.WithTopic(fmt.Sprint("tenant ", i))))
	}
	require.NoError(t, q.WaitIdle(t.Context()))

	sums := s.sums(t, "delayqueue.lateness")
	assert.Len(t, sums, 1)
	assert.Contains(t, sums, "delayqueue.outcome=success,"+common)
	for _, span := range s.spans.Ended() {
		attributes := attribute.NewSet(span.Attributes()...)
		id, _ := attributes.Value("messaging.message.id")
		assert.Contains(t, span.Attributes(), attribute.String("delayqueue.topic", "tenant "+id.AsString()))
	}
}

func TestMissingArgumentsAreRefused(t *testing.T) {
	_, err := otelqueue.Wrap("", queuetest.Succeed, nil)
	assert.ErrorContains(t, err, "name is empty")
	_, err = otelqueue.Wrap[int]("orders", nil, nil)
	assert.ErrorContains(t, err, "handler is nil")
	_, err = otelqueue.ObserveStats("", nil, nil)
	assert.ErrorContains(t, err, "name is empty")
	_, err = otelqueue.ObserveStats("orders", nil, nil)
	assert.ErrorContains(t, err, "stats is nil")
}

func TestTheDurationHasTheBucketsThatTheConventionsAdvise(t *testing.T) {
	s := newSDK()
	handler := queuetest.Must(otelqueue.Wrap("orders", queuetest.Succeed, s.opts))(t)
	require.NoError(t, handler(t.Context(), delayqueue.Item[string]{}))
	duration := s.collect(t.Context(), t)["messaging.process.duration"].(metricdata.Histogram[float64])
	assert.Subset(t, duration.DataPoints[0].Bounds, []float64{0.005, 0.01, 0.025, 0.05, 0.075, 0.1, 0.25, 0.5, 0.75, 1, 2.5, 5, 7.5, 10})
}
