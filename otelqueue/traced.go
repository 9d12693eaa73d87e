package otelqueue

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"

	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/trace"
)

// Traced is a value together with the trace of the request that scheduled it.
// Use it as a queue's value type, make values with [WithTrace], and [Wrap] links
// each attempt to that trace, in whichever process it runs.
//
// Its JSON is a stored format, which every later release reads. It also decodes a plain T
// that was stored earlier, so a durable queue can change from T to Traced[T] with items in
// it. The default codec's checks apply to Value as they did to T.
//
// A consumer that still expects a T cannot decode a Traced. Its attempt fails, and the item
// is retried until an upgraded consumer gets it. But if T is any or []any, such a
// consumer's handler gets the whole JSON of the Traced as its value, so upgrade those
// consumers first.
type Traced[T any] struct {
	Value T

	// TraceParent and TraceState are the W3C headers of those names. They are empty if there
	// was no span, or if the value was stored as a plain T.
	TraceParent string
	TraceState  string
}

// A Traced is stored as an array of the label and the contents. As an object it
// would pass for any struct, and an old consumer's handler would get a zero value.
const label = `"otelqueue.Traced"`

type contents[T any] struct {
	Value       T      `json:"value"`
	TraceParent string `json:"traceparent,omitempty"`
	TraceState  string `json:"tracestate,omitempty"`
}

// WithTrace returns value with the span that ctx has, if any. Baggage is left out.
func WithTrace[T any](ctx context.Context, value T) Traced[T] {
	headers := propagation.MapCarrier{}
	propagation.TraceContext{}.Inject(ctx, headers)
	return Traced[T]{Value: value, TraceParent: headers["traceparent"], TraceState: headers["tracestate"]}
}

// MarshalJSON writes ["otelqueue.Traced",{"value":…,"traceparent":…,"tracestate":…}],
// without the headers that are empty.
func (t Traced[T]) MarshalJSON() ([]byte, error) {
	// By pointer, so that the value's methods with pointer receivers apply.
	data, err := json.Marshal(&contents[T]{t.Value, t.TraceParent, t.TraceState})
	if err != nil {
		return nil, err
	}
	return fmt.Appendf(nil, "[%s,%s]", label, data), nil
}

// UnmarshalJSON reads what [Traced.MarshalJSON] writes, and anything else as a bare T.
// As in the default codec, a number inside an interface value becomes a [json.Number].
func (t *Traced[T]) UnmarshalJSON(data []byte) error {
	stored := contentsOf(data)
	*t = Traced[T]{TraceParent: stored.TraceParent, TraceState: stored.TraceState}
	decoder := json.NewDecoder(bytes.NewReader(stored.Value))
	decoder.UseNumber()
	return decoder.Decode(&t.Value)
}

func contentsOf(data []byte) contents[json.RawMessage] {
	var parts []json.RawMessage
	var stored contents[json.RawMessage]
	if json.Unmarshal(data, &parts) == nil && len(parts) == 2 && string(parts[0]) == label &&
		json.Unmarshal(parts[1], &stored) == nil && stored.Value != nil {
		return stored
	}
	return contents[json.RawMessage]{Value: data}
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
