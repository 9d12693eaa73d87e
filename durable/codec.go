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

	"github.com/delayqueue/delayqueue/internal/rules"
)

// Codec turns values into the bytes that are stored, and back. Its methods are
// called from several goroutines at once. Decode may keep the slice it is given.
//
// The default codec is encoding/json, with a check: it decodes each value that it
// has encoded, and refuses the write if the value did not come back as it was. The
// error names the field. Typical causes are an unexported field that is not zero,
// a string that is not UTF-8, and an embedded time.Time that hides the other fields.
//
// The check allows these differences:
//
//   - A field that is tagged `json:"-"` comes back zero. So do the locks of package
//     sync and the caches of a protobuf message. A message's unknown fields are data,
//     so they are refused.
//   - A time loses its zone's name and its monotonic reading.
//   - An empty slice or map may come back nil, and a [json.RawMessage] reformatted.
//   - Inside an interface value, a number comes back as a [json.Number], a slice as
//     a []any, and a map as a map[string]any. A struct or a pointer is refused there.
//   - A type that marshals itself may change its fields, if its own Equal or Cmp
//     method says that the value is the same.
type Codec[T any] interface {
	Encode(value T) ([]byte, error)
	Decode(data []byte) (T, error)
}

type jsonCodec[T any] struct{ typeFacts }

func newJSONCodec[T any]() *jsonCodec[T] {
	c := new(jsonCodec[T])
	c.learn(reflect.TypeFor[T](), make(map[reflect.Type]bool))
	return c
}

func (c *jsonCodec[T]) Encode(value T) ([]byte, error) {
	// By pointer, as in unmarshal, so that methods with pointer receivers apply.
	data, err := json.Marshal(&value)
	if err != nil {
		return nil, err
	}
	var decoded T
	rules.Guard(
		func() { err = c.unmarshal(data, &decoded) },
		func(crash *rules.Crash) { err = fmt.Errorf("decoding panics: %v", crash.Value) },
	)
	// Decoding stops at the field that fails, so the comparison names that field too.
	lost := findLoss(reflect.ValueOf(&value).Elem(), reflect.ValueOf(&decoded).Elem())
	switch {
	case lost != nil:
		return nil, errors.Join(lost, err)
	case err != nil:
		return nil, fmt.Errorf("JSON cannot read back what it wrote; change the type or use another Codec: %w", err)
	}
	return data, nil
}

func (c *jsonCodec[T]) Decode(data []byte) (value T, err error) {
	err = c.unmarshal(data, &value)
	return value, err
}

var errTrailingData = errors.New("there is more after the JSON value")

func (c *jsonCodec[T]) unmarshal(data []byte, into *T) error {
	if !c.hasInterface {
		// A Decoder would be most of what a small item allocates.
		if json.Unmarshal(data, into) == nil {
			return nil
		}
		*into = *new(T)
	}
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.UseNumber()
	if err := decoder.Decode(into); err != nil {
		return &discreetError{c.describe(err), err}
	}
	if len(bytes.TrimSpace(data[decoder.InputOffset():])) > 0 {
		return errTrailingData
	}
	return nil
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
		return fmt.Sprintf("the JSON %s for %s does not fit the type %v", kind, placeOf(path), mismatch.Type)
	case errors.As(err, &syntax):
		return fmt.Sprintf("the value is not valid JSON at byte %d", syntax.Offset)
	}
	return fmt.Sprintf("decoding failed with an error of type %T, whose text is left out since it may quote the value", err)
}
