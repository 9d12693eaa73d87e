package durable

import (
	"bytes"
	"encoding"
	"encoding/json"
	"reflect"
	"strings"
	"sync"
	"time"

	"github.com/delayqueue/delayqueue/internal/rules"
)

// This file knows the types that roundtrip.go must not simply compare field by field.

// structFacts says how to compare the values of a struct type.
type structFacts struct {
	isTime         bool                  // it is time.Time, or is defined as that
	locksToMarshal bool                  // it has a lock, and a marshaling method of its own
	dataFields     []reflect.StructField // the fields that must come back
}

// knownFacts caches factsOf, because listing a struct's fields costs more than comparing them.
var knownFacts sync.Map

func factsOf(t reflect.Type) *structFacts {
	if known, ok := knownFacts.Load(t); ok {
		return known.(*structFacts)
	}
	facts := &structFacts{isTime: t.ConvertibleTo(reflect.TypeFor[time.Time]())}
	hasLock, inheritsMarshaling := false, false
	for i := range t.NumField() {
		field := t.Field(i)
		target := field.Type
		if target.Kind() == reflect.Pointer {
			target = target.Elem()
		}
		hasLock = hasLock || target.PkgPath() == "sync"
		inheritsMarshaling = inheritsMarshaling || field.Anonymous && marshalsItself(target)

		isLock := target.PkgPath() == "sync" && target.Name() != "Map" // a sync.Map holds data
		isProtobufCache := (field.Name == "state" || field.Name == "sizeCache") &&
			strings.HasPrefix(t.Field(0).Type.PkgPath(), "google.golang.org/protobuf/")
		if field.Name != "_" && field.Tag.Get("json") != "-" && !isLock && !isProtobufCache {
			facts.dataFields = append(facts.dataFields, field)
		}
	}
	facts.locksToMarshal = hasLock && marshalsItself(t) && !inheritsMarshaling
	knownFacts.Store(t, facts)
	return facts
}

func marshalsItself(t reflect.Type) bool {
	pointer := reflect.PointerTo(t)
	return pointer.Implements(reflect.TypeFor[json.Marshaler]()) || pointer.Implements(reflect.TypeFor[encoding.TextMarshaler]())
}

// instantOf returns a time's seconds since the year 1, and its nanoseconds. It reads
// the fields that package time describes, because reflection cannot call the methods
// of a time in an unexported field.
func instantOf(t reflect.Value) [2]int64 {
	const year1885 = 59453308800
	wall, seconds := t.Field(0).Uint(), t.Field(1).Int()
	if hasMonotonic := wall>>63 == 1; hasMonotonic {
		seconds = year1885 + int64(wall<<1>>31)
	}
	return [2]int64{seconds, int64(wall % (1 << 30))}
}

// keepsItsJSON reports whether v, once it has been through JSON, encodes as it did before.
func keepsItsJSON(v reflect.Value) bool {
	before, decoded, err := throughJSON(v)
	if err != nil {
		return false
	}
	after, _, err := throughJSON(decoded.Elem())
	return err == nil && bytes.Equal(before, after)
}

// isEqualByItsOwnRules is for types that have several forms of one value, as
// big.Rat, net.IP and json.RawMessage do.
func isEqualByItsOwnRules(sent, got reflect.Value) (equal bool) {
	t := sent.Type()
	a, b := reflect.New(t), reflect.New(t)
	for _, other := range []reflect.Value{b, b.Elem()} {
		method := a.MethodByName("Equal")
		if !takes(method, other, reflect.Bool) {
			method = a.MethodByName("Cmp")
		}
		if sent.CanInterface() && (takes(method, other, reflect.Bool) || takes(method, other, reflect.Int)) {
			a.Elem().Set(sent)
			b.Elem().Set(got)
			rules.Guard(func() {
				result := method.Call([]reflect.Value{other})[0]
				equal = result.Equal(reflect.ValueOf(true)) || result.Equal(reflect.ValueOf(0))
			}, func(*rules.Crash) {}) // a method may panic on a value that came back empty
			return equal
		}
	}
	if t.Kind() != reflect.Slice || t.Elem().Kind() != reflect.Uint8 {
		return false
	}
	// These bytes are the same if they are raw JSON that differs only in its layout.
	normal, err := json.Marshal(json.RawMessage(sent.Bytes()))
	return err == nil && bytes.Equal(normal, got.Bytes())
}

// takes reports whether method exists, takes just this argument and gives one result of this kind.
func takes(method, argument reflect.Value, result reflect.Kind) bool {
	if !method.IsValid() {
		return false
	}
	t := method.Type()
	return t.NumIn() == 1 && t.In(0) == argument.Type() && t.NumOut() == 1 && t.Out(0).Kind() == result
}
