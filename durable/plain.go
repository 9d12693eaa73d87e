package durable

import (
	"cmp"
	"encoding"
	"encoding/json"
	"reflect"
	"regexp"
	"strings"
	"time"
	"unicode/utf8"
)

// This file recognizes the values that are sure to come back from JSON. The codec need
// not decode those, which would take four times as long as encoding them.

var plainTag = regexp.MustCompile(`^(\w*)(,omitempty)?$`)

// isPlainType reports whether t is made of times, and of types that neither a method
// nor a tag gives a special form. The limit on depth ends the search in a recursive type.
func isPlainType(t reflect.Type, depth int) bool {
	if t == reflect.TypeFor[time.Time]() {
		return true
	}
	if depth > 8 || t == reflect.TypeFor[json.Number]() || hasJSONMethods(t) {
		return false
	}
	switch kind := t.Kind(); kind {
	case reflect.Pointer: // a named one hides its target's methods, and one to a nil comes back nil
		return t.Name() == "" && t.Elem().Kind() == reflect.Struct && isPlainType(t.Elem(), depth+1)
	case reflect.Slice:
		return isPlainType(t.Elem(), depth+1)
	case reflect.Struct:
		names := make(map[string]bool)
		for i := range t.NumField() {
			field := t.Field(i)
			tag := plainTag.FindStringSubmatch(field.Tag.Get("json"))
			if tag == nil || !field.IsExported() || field.Anonymous || !isPlainType(field.Type, depth+1) {
				return false
			}
			names[strings.ToLower(cmp.Or(tag[1], field.Name))] = true
		}
		return len(names) == t.NumField()
	default:
		return kind == reflect.String || reflect.Bool <= kind && kind <= reflect.Float64
	}
}

func hasJSONMethods(t reflect.Type) bool {
	pointer := reflect.PointerTo(t)
	_, writesV2 := pointer.MethodByName("MarshalJSONTo")
	_, readsV2 := pointer.MethodByName("UnmarshalJSONFrom")
	return marshalsItself(t) || writesV2 || readsV2 || pointer.Implements(reflect.TypeFor[encoding.TextAppender]()) ||
		pointer.Implements(reflect.TypeFor[json.Unmarshaler]()) || pointer.Implements(reflect.TypeFor[encoding.TextUnmarshaler]())
}

// isPlainValue reports whether a value of a plain type has nothing that JSON changes:
// no invalid UTF-8, and no time whose zone is offset by a fraction of a minute.
func isPlainValue(v reflect.Value) bool {
	switch v.Kind() {
	case reflect.String:
		return utf8.ValidString(v.String())
	case reflect.Pointer:
		return v.IsNil() || isPlainValue(v.Elem())
	case reflect.Slice:
		for i := 0; i < v.Len() && v.Type().Elem().Kind() != reflect.Uint8; i++ {
			if !isPlainValue(v.Index(i)) {
				return false
			}
		}
	case reflect.Struct:
		if t, isTime := reflect.TypeAssert[time.Time](v); isTime {
			_, offset := t.Zone()
			return offset%60 == 0
		}
		for i := range v.NumField() {
			if !isPlainValue(v.Field(i)) {
				return false
			}
		}
	}
	return true
}
