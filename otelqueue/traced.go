package otelqueue

import (
	"bytes"
	"context"
	"encoding/json"
	"strings"

	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/trace"
)

// Traced is a value together with the trace of the request that scheduled it.
// Use it as a queue's value type, make values with [WithTrace], and [Wrap] links
// each attempt to that trace, in whichever process it runs.
//
// Its JSON is a stored format, which every later release reads. It also decodes
// a T that was stored bare, so a durable queue can change from T to Traced[T]
// with items in it. The default codec's checks apply to Value as they did to T.
//
// Deploy the consumers first. One that still expects a T fails to decode a Traced
// or, if T is a struct, runs its handler on the zero value.
type Traced[T any] struct {
	// It has no MarshalJSON, since the default codec does not look into a type that has.

	Value T `json:"otelqueue.value"`

	// TraceParent and TraceState are the W3C headers of those names. They are
	// empty if there was no span, or if the value was stored bare.
	TraceParent string `json:"otelqueue.traceparent,omitempty"`
	TraceState  string `json:"otelqueue.tracestate,omitempty"`
}

// WithTrace returns value with the span that ctx has, if any. Baggage is left out.
func WithTrace[T any](ctx context.Context, value T) Traced[T] {
	headers := propagation.MapCarrier{}
	propagation.TraceContext{}.Inject(ctx, headers)
	return Traced[T]{Value: value, TraceParent: headers["traceparent"], TraceState: headers["tracestate"]}
}

// UnmarshalJSON reads an object as a Traced if it has the key "otelqueue.value" and
// all its keys start with "otelqueue.", and anything else as a bare T. As in the
// default codec, a number inside an interface value becomes a [json.Number].
func (t *Traced[T]) UnmarshalJSON(data []byte) error {
	stored := envelope[json.RawMessage]{Value: data}
	if isEnvelope(data) {
		stored.Value = nil // or the decoder would write into data
		if err := json.Unmarshal(data, &stored); err != nil {
			return err
		}
	}
	*t = Traced[T]{TraceParent: stored.TraceParent, TraceState: stored.TraceState}
	decoder := json.NewDecoder(bytes.NewReader(stored.Value))
	decoder.UseNumber()
	return decoder.Decode(&t.Value)
}

// envelope is a Traced without its methods.
type envelope[T any] Traced[T]

// isEnvelope reads the keys as they are. A struct would ignore their case, and any others.
func isEnvelope(data []byte) bool {
	var fields map[string]json.RawMessage
	if json.Unmarshal(data, &fields) != nil || fields["otelqueue.value"] == nil {
		return false
	}
	for key := range fields {
		if !strings.HasPrefix(key, "otelqueue.") {
			return false
		}
	}
	return true
}

func (t *Traced[T]) origin() trace.SpanContext {
	if t == nil {
		return trace.SpanContext{}
	}
	headers := propagation.MapCarrier{"traceparent": t.TraceParent, "tracestate": t.TraceState}
	return trace.SpanContextFromContext(propagation.TraceContext{}.Extract(context.Background(), headers))
}

// linksOf returns the link to the request that scheduled value, if that is a Traced,
// or a pointer to one, and knows it.
func linksOf[T any](value *T) []trace.Link {
	type traced interface{ origin() trace.SpanContext }
	found, ok := any(value).(traced)
	if !ok {
		found, ok = any(*value).(traced)
	}
	if ok {
		if origin := found.origin(); origin.IsValid() {
			return []trace.Link{{SpanContext: origin}}
		}
	}
	return nil
}
