package redisqueue

import (
	"bytes"
	"encoding/json"
	"errors"
)

// Codec turns values into the bytes that are stored, and back. Its methods are
// called from several goroutines at once. Decode may keep the slice it is given.
//
// The default is encoding/json, with two differences: a number inside an
// interface value comes back as a [json.Number], so large integers stay exact,
// and a string that is not UTF-8 is refused rather than altered.
type Codec[T any] interface {
	Encode(value T) ([]byte, error)
	Decode(data []byte) (T, error)
}

type jsonCodec[T any] struct{}

func (c jsonCodec[T]) Encode(value T) ([]byte, error) {
	// By pointer, as in Decode, so that methods with pointer receivers apply.
	data, err := json.Marshal(&value)
	if err == nil && c.replacedBytes(data) {
		return nil, errors.New("a string is not valid UTF-8, which JSON cannot keep; use []byte or another Codec")
	}
	return data, err
}

// replacedBytes reports whether Marshal put \ufffd in place of invalid bytes.
// It writes a real U+FFFD unescaped, so then a second pass gives other output.
func (c jsonCodec[T]) replacedBytes(data []byte) bool {
	escape := []byte(`\ufffd`)
	if !bytes.Contains(data, escape) {
		return false
	}
	value, err := c.Decode(data)
	if err != nil {
		return false
	}
	again, err := json.Marshal(&value)
	return err == nil && bytes.Count(again, escape) < bytes.Count(data, escape)
}

func (jsonCodec[T]) Decode(data []byte) (T, error) {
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
