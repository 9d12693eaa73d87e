package durable

import (
	"bytes"
	"encoding"
	"encoding/json"
	"fmt"
	"reflect"
	"strings"
	"sync"
	"unicode/utf8"
)

// This file compares a value that was sent through JSON with the one that came back.

// loss is a part of a value that did not come back. Its text never quotes the value.
type loss struct {
	path   []string // the fields that lead to it
	advice string
}

func (l *loss) Error() string {
	return fmt.Sprintf("%s would not come back from JSON as it is; %s, or use another Codec", placeOf(l.path), l.advice)
}

func placeOf(path []string) string {
	if len(path) == 0 {
		return "the value"
	}
	return "the field " + strings.Join(path, ".")
}

func lossUnless(same bool) *loss {
	if same {
		return nil
	}
	return &loss{advice: "check its tag, and any MarshalJSON or MarshalText method of its type or of an embedded one"}
}

// findLoss returns the first part of sent that got lacks, or nil. [Codec] lists the
// differences that do not count.
func findLoss(sent, got reflect.Value) *loss { return new(comparison).values(sent, got) }

type comparison struct {
	// entered has the pairs of pointers, maps and slices that are being compared or
	// have been. A type that unmarshals itself can rebuild a cycle.
	entered map[pair]bool
}

type pair struct {
	typ       reflect.Type
	sent, got uintptr
	length    int
}

// enter reports whether this is the first time that the comparison meets the pair.
func (c *comparison) enter(sent, got reflect.Value, length int) bool {
	p := pair{sent.Type(), sent.Pointer(), got.Pointer(), length}
	if c.entered[p] {
		return false
	}
	if c.entered == nil {
		c.entered = make(map[pair]bool)
	}
	c.entered[p] = true
	return true
}

// values compares two values of one type.
func (c *comparison) values(sent, got reflect.Value) *loss {
	if sent.Kind() == reflect.Struct {
		switch facts := factsOf(sent.Type()); {
		case facts.isTime:
			return lossUnless(instantOf(sent) == instantOf(got))
		case facts.locksToMarshal && sent.CanInterface():
			return lossUnless(keepsItsJSON(sent))
		}
	}
	lost := c.parts(sent, got)
	if lost != nil && marshalsItself(sent.Type()) && isEqualByItsOwnRules(sent, got) {
		return nil
	}
	return lost
}

func (c *comparison) parts(sent, got reflect.Value) *loss {
	switch sent.Kind() {
	case reflect.Struct:
		return c.fields(sent, got)
	case reflect.Slice, reflect.Array:
		return c.elements(sent, got, c.values)
	case reflect.Map:
		return c.entries(sent, got, c.values)
	case reflect.Interface:
		return c.untyped(sent, got)
	case reflect.Pointer:
		if sent.IsNil() || got.IsNil() || !c.enter(sent, got, 0) {
			return lossUnless(sent.IsNil() == got.IsNil())
		}
		return c.values(sent.Elem(), got.Elem())
	case reflect.Func, reflect.Chan:
		return lossUnless(sent.IsNil() == got.IsNil())
	case reflect.String:
		if sent.Len() == 0 && sent.Type() == reflect.TypeFor[json.Number]() {
			return nil
		}
		return texts(sent.String(), got.String())
	}
	return lossUnless(sent.Equal(got))
}

func texts(sent, got string) *loss {
	if sent != got && !utf8.ValidString(sent) {
		return &loss{advice: "it is not valid UTF-8, so make it a []byte"}
	}
	return lossUnless(sent == got)
}

func (c *comparison) fields(sent, got reflect.Value) *loss {
	for _, field := range factsOf(sent.Type()).dataFields {
		lost := c.values(sent.Field(field.Index[0]), got.Field(field.Index[0]))
		if lost == nil {
			continue
		}
		if !field.IsExported() && !field.Anonymous && !marshalsItself(sent.Type()) {
			lost = &loss{advice: `export it, or tag it json:"-" if it may be dropped`}
		}
		lost.path = append([]string{field.Name}, lost.path...)
		return lost
	}
	return nil
}

func (c *comparison) elements(sent, got reflect.Value, compare func(sent, got reflect.Value) *loss) *loss {
	isSlice := sent.Kind() == reflect.Slice
	switch {
	case sent.Len() != got.Len():
		return lossUnless(false)
	case isSlice && sent.Type().Elem().Kind() == reflect.Uint8 && sent.Type() == got.Type():
		return lossUnless(bytes.Equal(sent.Bytes(), got.Bytes()))
	case isSlice && !c.enter(sent, got, sent.Len()):
		return nil
	}
	for i := range sent.Len() {
		if lost := compare(sent.Index(i), got.Index(i)); lost != nil {
			return lost
		}
	}
	return nil
}

func (c *comparison) entries(sent, got reflect.Value, compare func(sent, got reflect.Value) *loss) *loss {
	if sent.Len() != got.Len() || !c.enter(sent, got, 0) {
		return lossUnless(sent.Len() == got.Len())
	}
	// A key such as a time can come back as the same and yet not be ==.
	keysByText := sync.OnceValue(func() map[string]reflect.Value {
		keys := make(map[string]reflect.Value)
		for key := range got.Seq() {
			keys[textOf(key)] = key
		}
		return keys
	})
	for key, element := range sent.Seq2() {
		gotElement := got.MapIndex(key.Convert(got.Type().Key()))
		if !gotElement.IsValid() {
			gotKey, found := keysByText()[textOf(key)]
			if !found || gotKey.Type() != key.Type() || c.values(key, gotKey) != nil {
				return &loss{advice: "give it keys that are valid UTF-8, integers, or of a type that UnmarshalText restores"}
			}
			gotElement = got.MapIndex(gotKey)
		}
		if lost := compare(element, gotElement); lost != nil {
			return lost
		}
	}
	return nil
}

// textOf returns what MarshalText gives for a map's key, or "" if it has no such method.
func textOf(key reflect.Value) string {
	var text []byte
	if key.CanInterface() {
		if marshaler, ok := reflect.TypeAssert[encoding.TextMarshaler](key); ok {
			text, _ = marshaler.MarshalText() // json.Marshal has made this call without an error
		}
	}
	return string(text)
}

// untyped compares what was inside an interface, where JSON restores only its own kinds of
// value. got is an interface value. sent is an interface value too, or an element of a
// slice or map that was inside one.
func (c *comparison) untyped(sent, got reflect.Value) *loss {
	if sent.Kind() == reflect.Interface {
		sent = sent.Elem()
	}
	got = got.Elem()
	switch kind := sent.Kind(); {
	case !sent.IsValid():
		return lossUnless(!got.IsValid())
	case !got.IsValid():
		if (kind == reflect.Pointer || kind == reflect.Slice || kind == reflect.Map) && sent.IsNil() {
			return nil
		}
	case sent.Type() == got.Type():
		return c.values(sent, got)
	case marshalsItself(sent.Type()):
	case got.Type() == reflect.TypeFor[json.Number]():
		return lossUnless(sent.CanInt() || sent.CanUint() || sent.CanFloat())
	case got.Type() == reflect.TypeFor[[]any]() && (kind == reflect.Slice || kind == reflect.Array):
		return c.elements(sent, got, c.untyped)
	case got.Type() == reflect.TypeFor[map[string]any]() && kind == reflect.Map && sent.Type().Key().Kind() == reflect.String:
		return c.entries(sent, got, c.untyped)
	case got.Kind() == kind && (kind == reflect.String || kind == reflect.Bool):
		return c.parts(sent.Convert(got.Type()), got)
	}
	return &loss{advice: fmt.Sprintf("an interface does not keep the type %v, so use a field of that type", sent.Type())}
}
