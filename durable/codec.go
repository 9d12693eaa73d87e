package durable

import (
	"bytes"
	"encoding/json"
	"errors"
	"reflect"
	"sync/atomic"
)

// Codec turns values into the bytes that are stored, and back. Its methods are
// called from several goroutines at once. Decode may keep the slice it is given.
//
// The default is encoding/json, with these differences:
//
//   - A number inside an interface value comes back as a [json.Number], so large
//     integers stay exact.
//   - A string that is not UTF-8 is refused rather than altered. Use []byte.
//   - What JSON cannot bring back at all is refused: anything but nil in an
//     interface that has methods, such as an error, and a struct that holds data
//     but has no exported field. Package redisqueue accepts these and warns once:
//     the first kind of item is dead when due, and the second comes back zero.
//
// As always in JSON, an unexported field comes back zero, and a time with its
// offset but without its zone's name.
type Codec[T any] interface {
	Encode(value T) ([]byte, error)
	Decode(data []byte) (T, error)
}

type jsonCodec[T any] struct {
	risks  risks
	hasAny bool // T can hold a number in an interface

	// If warn is not nil, a value that cannot come back is accepted. warn is told
	// of the first.
	warn   func(loss error)
	warned atomic.Bool
}

func newJSONCodec[T any](warn func(loss error)) *jsonCodec[T] {
	t := reflect.TypeFor[T]()
	return &jsonCodec[T]{risks: risksOf(t), hasAny: hasInterface(t), warn: warn}
}

// Encode looks through the value only if its type or the output gives a reason.
func (c *jsonCodec[T]) Encode(value T) ([]byte, error) {
	// By pointer, as in Decode, so that methods with pointer receivers apply.
	data, err := json.Marshal(&value)
	if err != nil {
		return nil, err
	}
	if mayHoldReplacement(data) && holdsInvalidText(reflect.ValueOf(&value)) {
		return nil, errors.New("a string is not valid UTF-8, which JSON cannot keep; use []byte or another Codec")
	}
	if !c.risks.mayShowIn(data) || c.warned.Load() {
		return data, nil
	}
	switch loss := findLoss(reflect.ValueOf(&value)); {
	case loss == nil:
	case c.warn == nil:
		return nil, loss
	case !c.warned.Swap(true):
		c.warn(loss)
	}
	return data, nil
}

func (c *jsonCodec[T]) Decode(data []byte) (T, error) {
	if !c.hasAny {
		// This spares a Decoder, which is most of what a small item allocates.
		if value := new(T); json.Unmarshal(data, value) == nil {
			return *value, nil
		}
	}
	var value T
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.UseNumber()
	if err := decoder.Decode(&value); err != nil {
		return value, err
	}
	if len(bytes.TrimSpace(data[decoder.InputOffset():])) > 0 {
		return value, errors.New("there is more after the JSON value")
	}
	return value, nil
}
