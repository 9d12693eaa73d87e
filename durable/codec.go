package durable

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/delayqueue/delayqueue"
	"github.com/delayqueue/delayqueue/internal/rules"
)

// Codec turns values into the bytes that are stored, and back. Its methods are
// called from several goroutines at once. Decode may keep the slice it is given.
//
// The default codec is encoding/json, with a check: it refuses the write if the value would
// not come back as it was. The error names the field. Typical causes are an unexported
// field that is not zero, a string that is not UTF-8, and an embedded time.Time that hides
// the other fields.
//
// The check allows these differences:
//
//   - A field that is tagged `json:"-"` comes back zero. So do the locks of package sync
//     and the caches of a protobuf message. (A message that has unknown fields is refused.)
//   - A time loses its zone's name and its monotonic reading.
//   - An empty slice or map may come back nil, an empty [json.Number] as 0, and a
//     [json.RawMessage] reformatted.
//   - Inside an interface value, a number comes back as a [json.Number], a slice as
//     a []any, and a map as a map[string]any. A struct or a pointer is refused there.
//   - A type that marshals itself may come back with different fields, if its own Equal or
//     Cmp method says that the value is the same.
//   - A type that marshals itself and has a lock is compared only by its JSON, because
//     the check cannot take that lock to read its fields.
type Codec[T any] interface {
	Encode(value T) ([]byte, error)
	Decode(data []byte) (T, error)
}

type jsonCodec[T any] struct{ typeFacts }

func newJSONCodec[T any]() *jsonCodec[T] {
	c := &jsonCodec[T]{typeFacts{isPlain: isPlainType(reflect.TypeFor[T](), 0)}}
	c.learn(reflect.TypeFor[T](), make(map[reflect.Type]bool))
	return c
}

func (c *jsonCodec[T]) Encode(value T) ([]byte, error) {
	// By pointer, as in unmarshal, so that methods with pointer receivers apply.
	data, err := json.Marshal(&value)
	sent := reflect.ValueOf(&value).Elem()
	if err == nil && c.isPlain && isPlainValue(sent) {
		return data, nil
	}
	var decoded T
	if err == nil {
		err = c.unmarshal(data, &decoded)
	}
	if err != nil {
		return nil, fmt.Errorf("%s does not get through JSON; change its type or use another Codec: %w", placeOf(failingPath(sent, 0)), err)
	}
	if lost := findLoss(sent, reflect.ValueOf(&decoded).Elem()); lost != nil {
		return nil, lost
	}
	return data, nil
}

// failingPath returns the fields that lead to the part of v which JSON cannot encode or decode.
func failingPath(v reflect.Value, depth int) []string {
	const maxDepth = 16 // a value may fail because it contains itself
	if depth == maxDepth || marshalsItself(v.Type()) {
		return nil
	}
	fails := func(part reflect.Value) bool {
		if !part.IsValid() || !part.CanInterface() {
			return false
		}
		_, _, err := throughJSON(part)
		return err != nil
	}
	switch v.Kind() {
	case reflect.Pointer, reflect.Interface:
		if fails(v.Elem()) {
			return failingPath(v.Elem(), depth+1)
		}
	case reflect.Slice, reflect.Array, reflect.Map:
		for _, element := range v.Seq2() {
			if fails(element) {
				return failingPath(element, depth+1)
			}
		}
	case reflect.Struct:
		for _, field := range factsOf(v.Type()).dataFields {
			if part := v.FieldByIndex(field.Index); fails(part) {
				return append([]string{field.Name}, failingPath(part, depth+1)...)
			}
		}
	}
	return nil
}

// throughJSON encodes a part of a value, and decodes it into a new one.
func throughJSON(v reflect.Value) (data []byte, decoded reflect.Value, err error) {
	decoded = reflect.New(v.Type())
	if v.CanAddr() {
		v = v.Addr()
	}
	rules.Guard(func() {
		if data, err = json.Marshal(v.Interface()); err == nil {
			err = json.Unmarshal(data, decoded.Interface())
		}
	}, func(crash *rules.Crash) { err = (*delayqueue.PanicError)(crash) })
	return data, decoded, err
}

func (c *jsonCodec[T]) Decode(data []byte) (value T, err error) {
	err = c.unmarshal(data, &value)
	return value, err
}

var errTrailingData = errors.New("there is more after the JSON value")

// unmarshal turns a panic into an error too, and keeps the value out of any error's text.
func (c *jsonCodec[T]) unmarshal(data []byte, into *T) (err error) {
	rules.Guard(
		func() { err = decodeJSON(data, into, c.hasInterface) },
		func(crash *rules.Crash) { err = (*delayqueue.PanicError)(crash) },
	)
	if err != nil {
		return &discreetError{c.describe(err), err}
	}
	return nil
}

func decodeJSON[T any](data []byte, into *T, hasInterface bool) error {
	if !hasInterface {
		// Unmarshal comes first, because a Decoder would be most of what a small item allocates.
		if json.Unmarshal(data, into) == nil {
			return nil
		}
		*into = *new(T)
	}
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.UseNumber()
	err := decoder.Decode(into)
	if err == nil && len(bytes.TrimSpace(data[decoder.InputOffset():])) > 0 {
		return errTrailingData
	}
	return err
}

// discreetError hides the text of a decoding error, which may quote the value.
// The text ends up in logs, dead letters and the dashboard.
type discreetError struct {
	text  string
	cause error
}

func (e *discreetError) Error() string { return e.text }
func (e *discreetError) Unwrap() error { return e.cause }

// typeFacts is what the codec needs to know of the type of its values.
type typeFacts struct {
	isPlain      bool     // see isPlainType
	hasInterface bool     // a number may have to be decoded into an interface
	fieldNames   []string // of all structs, as JSON writes them
}

func (f *typeFacts) learn(t reflect.Type, seen map[reflect.Type]bool) {
	if seen[t] {
		return
	}
	seen[t] = true
	switch t.Kind() {
	case reflect.Interface:
		f.hasInterface = true
	case reflect.Pointer, reflect.Slice, reflect.Array, reflect.Map:
		f.learn(t.Elem(), seen)
	case reflect.Struct:
		for i := range t.NumField() {
			if field := t.Field(i); field.IsExported() || field.Anonymous {
				name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
				f.fieldNames = append(f.fieldNames, cmp.Or(name, field.Name))
				f.learn(field.Type, seen)
			}
		}
	}
}

// describe says why a value cannot be decoded, using only words from its type.
func (f *typeFacts) describe(err error) string {
	var mismatch *json.UnmarshalTypeError
	var syntax *json.SyntaxError
	switch {
	case errors.As(err, &mismatch):
		// The path can also have the keys of maps, which are part of the value.
		path := slices.DeleteFunc(strings.Split(mismatch.Field, "."), func(name string) bool { return !slices.Contains(f.fieldNames, name) })
		kind, _, _ := strings.Cut(mismatch.Value, " ")
		if !slices.Contains([]string{"string", "number", "bool", "array", "object"}, kind) {
			kind = "value" // an UnmarshalJSON method may have put anything there
		}
		return fmt.Sprintf("the JSON %s for %s does not fit the type %v", kind, placeOf(path), mismatch.Type)
	case errors.Is(err, errTrailingData):
		return err.Error()
	case errors.As(err, &syntax):
		return fmt.Sprintf("the value is not valid JSON at byte %d", syntax.Offset)
	}
	return fmt.Sprintf("decoding failed with an error of type %T, whose text is left out since it may quote the value", err)
}
