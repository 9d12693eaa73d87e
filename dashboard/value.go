package dashboard

import (
	"bytes"
	"encoding/json"
	"fmt"
	"reflect"
	"strings"
	"time"

	"github.com/delayqueue/delayqueue/internal/rules"
)

// showValue returns a value as JSON. If the value is a shallow copy of one that a
// handler may be changing, it reads only the copy: to read a map while it is written
// ends the process.
func showValue[T any](value T, isShared bool) (text string) {
	v, note := reflect.ValueOf(&value).Elem(), ""
	if isShared && refersToMemory(v) {
		if v.Kind() != reflect.Struct || !dropReferences(v) {
			return fmt.Sprintf("(not shown, as a handler may be changing this %T)", value)
		}
		note = " (without its pointers, slices and maps, which a handler may be changing)"
	}
	text = fmt.Sprintf("(JSON cannot show this %T)", value)
	rules.Guard(func() {
		var data bytes.Buffer
		encoder := json.NewEncoder(&data)
		encoder.SetEscapeHTML(false) // the template does that
		if encoder.Encode(&value) == nil {
			text = cut(strings.TrimSpace(data.String()), maxValueLen) + note
		}
	}, func(*rules.Crash) {})
	return text
}

// refersToMemory reports whether v leads to memory that other copies of v can change.
func refersToMemory(v reflect.Value) bool {
	switch v.Kind() {
	case reflect.Pointer, reflect.Map, reflect.Slice, reflect.Func, reflect.Chan, reflect.UnsafePointer:
		return !v.IsNil()
	case reflect.Interface:
		return refersToMemory(v.Elem())
	case reflect.Array:
		for i := range v.Len() {
			if refersToMemory(v.Index(i)) {
				return true
			}
		}
	case reflect.Struct:
		for i := range v.NumField() {
			if v.Type() != reflect.TypeFor[time.Time]() && refersToMemory(v.Field(i)) { // a time's zone never changes
				return true
			}
		}
	}
	return false
}

// dropReferences zeroes the fields of a struct that refer to memory. It reports
// false if one of them is unexported, and so cannot be zeroed.
func dropReferences(v reflect.Value) bool {
	for i := range v.NumField() {
		switch field := v.Field(i); {
		case !refersToMemory(field):
		case field.Kind() == reflect.Struct:
			if !dropReferences(field) {
				return false
			}
		case field.CanSet():
			field.SetZero()
		default:
			return false
		}
	}
	return true
}
