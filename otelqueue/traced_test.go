package otelqueue_test

import (
	"context"
	"encoding/json"
	"math/big"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/otel/trace"

	"github.com/delayqueue/delayqueue"
	"github.com/delayqueue/delayqueue/durable"
	"github.com/delayqueue/delayqueue/internal/store"
	"github.com/delayqueue/delayqueue/internal/tests/queuetest"
	"github.com/delayqueue/delayqueue/otelqueue"
)

// slot is a store for the bytes of one item. They are all that passes between processes.
type slot struct {
	store.Store
	bytes []byte
}

func (s *slot) Apply(_ context.Context, batch store.Batch) ([]store.Result, error) {
	s.bytes = batch.Writes[0].Item.Value
	return make([]store.Result, 1), nil
}

func (s *slot) Get(context.Context, string) (store.Item, bool, error) {
	return store.Item{Value: s.bytes}, true, nil
}

func queueOn[T any](t *testing.T, s *slot) *durable.Queue[T] {
	open := func(store.Settings) (store.Store, error) { return s, nil }
	return queuetest.Must(durable.New[T](store.Driver{Package: "test", Open: open}, nil))(t)
}

func put[T any](t *testing.T, s *slot, value T) error {
	return queueOn[T](t, s).Schedule(t.Context(), "a", value, 0)
}

func take[T any](t *testing.T, s *slot) delayqueue.Item[T] {
	it, _, err := queueOn[T](t, s).Get(t.Context(), "a")
	require.NoError(t, err)
	return it
}

// linksOfAttempt runs the item with an SDK of its own.
func linksOfAttempt[T any](t *testing.T, it delayqueue.Item[T]) (links []trace.SpanContext) {
	s := newSDK()
	handler := queuetest.Must(otelqueue.Wrap("orders", func(context.Context, delayqueue.Item[T]) error { return nil }, s.opts))(t)
	require.NoError(t, handler(t.Context(), it))
	for _, link := range s.spans.Ended()[0].Links() {
		links = append(links, link.SpanContext)
	}
	return links
}

func TestAnAttemptLinksToTheRequestThatScheduledIt(t *testing.T) {
	s := new(slot)
	ctx, request := newSDK().opts.TracerProvider.Tracer("").Start(t.Context(), "request")
	require.NoError(t, put(t, s, otelqueue.WithTrace(ctx, 41)))
	it := take[otelqueue.Traced[int]](t, s)
	assert.Equal(t, 41, it.Value.Value)
	assert.Equal(t, []trace.SpanContext{request.SpanContext().WithRemote(true)}, linksOfAttempt(t, it))
	assert.Len(t, linksOfAttempt(t, take[*otelqueue.Traced[int]](t, s)), 1)
	assert.Empty(t, linksOfAttempt(t, delayqueue.Item[*otelqueue.Traced[int]]{}))

	it.Value.TraceParent = "damaged"
	assert.Empty(t, linksOfAttempt(t, it))
	it.Value = otelqueue.WithTrace(t.Context(), 41)
	assert.Empty(t, linksOfAttempt(t, it))
}

// The fixture has an envelope with a trace, one without, and a bare value. Users
// have stored such bytes, so never change it: a new format gets a new file.
func TestFormat1IsReadAndWritten(t *testing.T) {
	lines := strings.Fields(string(queuetest.Must(os.ReadFile("testdata/format1.jsonl"))(t)))
	require.Len(t, lines, 3)
	for i, line := range lines {
		s := &slot{bytes: []byte(line)}
		it := take[otelqueue.Traced[map[string]any]](t, s)
		assert.Equal(t, map[string]any{"id": json.Number("9007199254740993")}, it.Value.Value)

		ctx := t.Context()
		if links := linksOfAttempt(t, it); i == 0 {
			assert.Equal(t, "0af7651916cd43dd8448eb211c80319c", links[0].TraceID().String())
			ctx = trace.ContextWithSpanContext(ctx, links[0])
		}
		require.NoError(t, put(t, s, otelqueue.WithTrace(ctx, it.Value.Value)))
		assert.Equal(t, lines[min(i, 1)], string(s.bytes))
	}
}

func assertSurvives[T any](t *testing.T, value T) {
	t.Helper()
	s := new(slot)
	require.NoError(t, put(t, s, value))
	assert.Equal(t, value, take[otelqueue.Traced[T]](t, s).Value.Value, "stored bare")
	require.NoError(t, put(t, s, otelqueue.WithTrace(t.Context(), value)))
	assert.Equal(t, value, take[otelqueue.Traced[T]](t, s).Value.Value, "in an envelope")
}

func TestAValueComesBackWhetherItWasStoredBareOrNot(t *testing.T) {
	assertSurvives(t, 41)
	assertSurvives(t, "otelqueue.Traced")
	assertSurvives(t, []byte{0xff})
	assertSurvives(t, (*int)(nil))
	assertSurvives(t, struct{}{})
	assertSurvives(t, struct{ Value, TraceParent string }{"looks like", "an envelope"})
	assertSurvives(t, []string{"otelqueue.Traced", "value"})
	assertSurvives(t, []any{"otelqueue.Traced", map[string]any{"traceparent": "no value"}})
	assertSurvives(t, []any{"otelqueue.Traced", map[string]any{"value": "a"}, "a third part"})
	assertSurvives(t, []any{"another label", map[string]any{"value": "a"}})
	assertSurvives(t, []any{json.Number("18446744073709551615")})
	assertSurvives(t, *big.NewInt(41)) // whose methods have pointer receivers

	_, _, err := queueOn[otelqueue.Traced[int]](t, &slot{bytes: []byte(`["otelqueue.Traced",{"value":"text"}]`)}).Get(t.Context(), "a")
	assert.ErrorContains(t, err, "cannot decode")
}

func assertOldConsumerRefuses[T any](t *testing.T, value T) {
	t.Helper()
	s := new(slot)
	require.NoError(t, put(t, s, otelqueue.WithTrace(t.Context(), value)))
	_, _, err := queueOn[T](t, s).Get(t.Context(), "a")
	assert.ErrorContains(t, err, "cannot decode", "%T", value)
}

func TestAnOldConsumerDoesNotMistakeAnEnvelopeForItsValue(t *testing.T) {
	type order struct{ ID int }
	assertOldConsumerRefuses(t, order{41})
	assertOldConsumerRefuses(t, &order{41})
	assertOldConsumerRefuses(t, []order{{41}})
	assertOldConsumerRefuses(t, map[string]any{"id": 41})
	assertOldConsumerRefuses(t, []string{"41"})
	assertOldConsumerRefuses(t, "41")
	assertOldConsumerRefuses(t, 41)
}

func TestTheDefaultCodecStillChecksTheValue(t *testing.T) {
	ctx, s := t.Context(), new(slot)
	assert.ErrorContains(t, put(t, s, otelqueue.WithTrace(ctx, "a\xffb")), "not valid UTF-8")
	assert.ErrorContains(t, put(t, s, otelqueue.WithTrace(ctx, struct{ Cause error }{queuetest.ErrFailed})), "Cause")
	assert.ErrorContains(t, put(t, s, otelqueue.WithTrace(ctx, struct{ hidden int }{1})), "the field Value.hidden")
	assert.ErrorContains(t, put(t, s, &otelqueue.Traced[error]{Value: queuetest.ErrFailed}), "does not fit the type error")
	assert.ErrorContains(t, put(t, s, otelqueue.WithTrace(ctx, make(chan int))), "unsupported type")
	assert.Empty(t, s.bytes)

	assert.NoError(t, put(t, s, otelqueue.WithTrace(ctx, struct{ At time.Time }{time.Now()})))
}
