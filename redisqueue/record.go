package redisqueue

import (
	"encoding/binary"
	"errors"
	"math"
	"time"

	"github.com/delayqueue/delayqueue/internal/rules"
)

// The stored forms of format 1, which docs/redis-layout.md describes and the
// scripts share. Numbers are big-endian, and times are microseconds as doubles.
const (
	headLen      = 1 + 8 + 8 + 4 // lane, due time, sequence number, lost leases
	fixedBodyLen = 8 + 8 + 4     // attempt, timeout, length of the topic

	// oldestMicros is some 146,000 years ago. Earlier times are stored as this.
	oldestMicros = -1 << 62
)

var errDamaged = errors.New("the stored record is damaged")

// record is an item as stored, without its id.
type record struct {
	rules.Traits
	due        time.Time
	lostLeases uint32
	value      []byte
}

// laneOf numbers the priorities from 1 for high to 3 for low.
func laneOf(priority int) byte { return byte(2 - priority) }

// encodeBody returns the part of a record that follows the head.
func encodeBody(traits rules.Traits, value []byte) []byte {
	body := make([]byte, 0, fixedBodyLen+len(traits.Topic)+len(value))
	body = binary.BigEndian.AppendUint64(body, uint64(traits.Attempt))
	body = binary.BigEndian.AppendUint64(body, uint64(traits.Timeout))
	body = binary.BigEndian.AppendUint32(body, uint32(len(traits.Topic)))
	return append(append(body, traits.Topic...), value...)
}

// decodeRecord returns a record that shares data. Beside errDamaged it still
// returns as the value whatever may be one.
func decodeRecord(data []byte) (record, error) {
	if len(data) < headLen+fixedBodyLen {
		return record{value: data}, errDamaged
	}
	body := data[headLen:]
	attempt := binary.BigEndian.Uint64(body)
	topic, value, whole := cutSized(body[16:])
	due, timely := decodeTime(data[1:])
	r := record{
		Traits: rules.Traits{
			Topic:    string(topic),
			Priority: 2 - int(data[0]),
			Timeout:  time.Duration(binary.BigEndian.Uint64(body[8:])),
			Attempt:  int(attempt),
		},
		due:        due,
		lostLeases: binary.BigEndian.Uint32(data[17:]),
		value:      value,
	}
	switch {
	case attempt == 0 && whole: // the scripts' wrapping of bytes that were no record
		return record{value: value}, errDamaged
	case !whole || !timely || attempt > math.MaxInt || r.Check() != nil:
		return record{value: data}, errDamaged
	}
	return r, nil
}

// letter is a dead letter as stored, without its key.
type letter struct {
	at         time.Time
	id, reason string
	record     []byte
}

func decodeLetter(data []byte) (letter, error) {
	if len(data) < 8 {
		return letter{}, errDamaged
	}
	at, timely := decodeTime(data)
	id, rest, hasID := cutSized(data[8:])
	reason, rest, hasReason := cutSized(rest)
	if !timely || !hasID || !hasReason {
		return letter{}, errDamaged
	}
	return letter{at: at, id: string(id), reason: string(reason), record: rest}, nil
}

// cutSized splits off a field that starts with its length in four bytes.
func cutSized(data []byte) (field, rest []byte, ok bool) {
	if len(data) < 4 {
		return nil, nil, false
	}
	size, data := binary.BigEndian.Uint32(data), data[4:]
	if uint64(size) > uint64(len(data)) {
		return nil, nil, false
	}
	return data[:size], data[size:], true
}

func decodeTime(data []byte) (t time.Time, ok bool) {
	micros := math.Float64frombits(binary.BigEndian.Uint64(data))
	if math.IsNaN(micros) || math.Abs(micros) > -oldestMicros {
		return time.Time{}, false
	}
	return time.UnixMicro(int64(micros)), true
}

func appendDouble(data []byte, number float64) []byte {
	return binary.BigEndian.AppendUint64(data, math.Float64bits(number))
}

// microsOf rounds up, so that nothing is early. d is within 0..rules.MaxWait.
func microsOf(d time.Duration) int64 { return (d + time.Microsecond - 1).Microseconds() }

// scoreOf rounds up to a microsecond or, before 1685, to one that a double can hold.
func scoreOf(t time.Time) float64 {
	if t.Before(time.UnixMicro(oldestMicros)) {
		return oldestMicros
	}
	micros := t.Add(time.Microsecond - 1).UnixMicro()
	score := float64(micros)
	if int64(score) < micros {
		return math.Nextafter(score, math.Inf(1))
	}
	return score
}
