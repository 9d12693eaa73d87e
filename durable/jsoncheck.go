package durable

import (
	"bytes"
	"encoding"
	"encoding/json"
	"fmt"
	"reflect"
	"slices"
	"unicode/utf8"

	"github.com/delayqueue/delayqueue/internal/rules"
)

// This file finds what encoding/json accepts but does not bring back.

var (
	jsonMarshaler = reflect.TypeFor[json.Marshaler]()
	textMarshaler = reflect.TypeFor[encoding.TextMarshaler]()
)

// mayHoldReplacement reports whether data may have U+FFFD, which an encoder puts
// in place of invalid bytes, in any of the spellings that JSON allows.
func mayHoldReplacement(data []byte) bool {
	return bytes.Contains(data, []byte(string(utf8.RuneError))) || bytes.Contains(data, []byte(`\uf`)) || bytes.Contains(data, []byte(`\uF`))
}

// holdsInvalidText reports whether JSON would write a string of root that is not UTF-8.
func holdsInvalidText(root reflect.Value) (found bool) {
	walk(root, func(v reflect.Value, w *walker) step {
		isStringKey := w.atMapKey && v.Kind() == reflect.String // JSON writes these as they are
		if self, ok := as[json.Marshaler](v); ok && !isEnvelope(v.Type()) {
			// There is no telling which fields it writes, so its output decides
			// whether to look at all of them.
			if data, err := self.MarshalJSON(); err != nil || !mayHoldReplacement(data) {
				return skip
			}
			if v.Kind() != reflect.String {
				return enterAllFields
			}
		} else if self, ok := as[encoding.TextMarshaler](v); ok && !isStringKey {
			text, _ := self.MarshalText()
			found = found || !utf8.Valid(text)
			return skip
		}
		found = found || v.Kind() == reflect.String && !utf8.ValidString(v.String())
		return enter
	})
	return found
}

// findLoss returns an error that names a part of root which cannot come back, or nil.
func findLoss(root reflect.Value) (loss error) {
	walk(root, func(v reflect.Value, w *walker) step {
		switch {
		case loss != nil, v.IsZero():
			return skip
		case v.Kind() == reflect.Interface && v.NumMethod() > 0:
			loss = fmt.Errorf("%s has the interface type %v, which JSON cannot decode; use a concrete type or another Codec", w.place(), v.Type())
		case marshalsItself(v.Type()):
			return skip
		case isOpaque(v.Type()):
			loss = fmt.Errorf("%s has the type %v, which JSON stores as {} since it has no exported field; export %s or use another Codec",
				w.place(), v.Type(), v.Type().Field(v.NumField()-1).Name)
		}
		return enter
	})
	return loss
}

// risks says which kinds of loss the values of a type can have.
type risks struct {
	undecodable bool // it has an interface with methods
	opaque      bool // it has a struct without exported fields, or an any that could hold one
}

// mayShowIn reports whether the value that was encoded as data may have a loss.
func (r risks) mayShowIn(data []byte) bool {
	return r.undecodable || r.opaque && bytes.Contains(data, []byte("{}"))
}

func risksOf(root reflect.Type) (r risks) {
	walkTypes(root, func(t reflect.Type) step {
		switch {
		case t.Kind() == reflect.Interface && t.NumMethod() > 0:
			r.undecodable = true
		case marshalsItself(t):
			return skip
		case t.Kind() == reflect.Interface, isOpaque(t):
			r.opaque = true
		}
		return enter
	})
	return r
}

func hasInterface(root reflect.Type) (found bool) {
	walkTypes(root, func(t reflect.Type) step {
		found = found || t.Kind() == reflect.Interface
		return enter
	})
	return found
}

func marshalsItself(t reflect.Type) bool {
	pointer := reflect.PointerTo(t)
	return !isEnvelope(t) &&
		(t.Implements(jsonMarshaler) || t.Implements(textMarshaler) || pointer.Implements(jsonMarshaler) || pointer.Implements(textMarshaler))
}

// isEnvelope reports whether t, or what it points at, is marked with [rules.Envelope].
func isEnvelope(t reflect.Type) bool {
	if t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	return t.Kind() == reflect.Struct && t.NumField() > 0 && t.Field(0).Type == reflect.TypeFor[rules.Envelope]()
}

// isOpaque reports whether t is a struct that can hold data but has no exported
// field, of its own or from a struct that it embeds.
func isOpaque(t reflect.Type) bool {
	return t.Kind() == reflect.Struct && t.Size() > 0 && !slices.ContainsFunc(reflect.VisibleFields(t), func(field reflect.StructField) bool {
		return field.IsExported() && embeddedStruct(field) == nil
	})
}

// isEncoded reports whether encoding/json looks at the field.
func isEncoded(field reflect.StructField) bool {
	return field.Tag.Get("json") != "-" && (field.IsExported() || embeddedStruct(field) != nil)
}

// embeddedStruct returns the struct that field embeds, directly or by pointer, or nil.
func embeddedStruct(field reflect.StructField) reflect.Type {
	t := field.Type
	if t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	if !field.Anonymous || t.Kind() != reflect.Struct {
		return nil
	}
	return t
}

// as returns v as the interface I, if encoding/json would use it as that.
func as[I any](v reflect.Value) (self I, ok bool) {
	if v.Kind() == reflect.Pointer || v.Kind() == reflect.Interface || !v.CanInterface() {
		return self, false // the walk comes to what it points at
	}
	if v.CanAddr() {
		v = v.Addr()
	}
	return reflect.TypeAssert[I](v)
}
