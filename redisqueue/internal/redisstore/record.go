package redisstore

import (
	"encoding/binary"
	"errors"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/delayqueue/delayqueue/internal/rules"
	"github.com/delayqueue/delayqueue/internal/store"
)

// The stored forms of format 2, which doc.go describes and the
// scripts share. Numbers are big-endian, and times are microseconds as doubles.
const (
	headLen      = 1 + 8 + 8 + 4 // lane, due time, sequence number, lost leases
	fixedBodyLen = 8 + 8 + 4     // attempt, timeout, length of the topic
)

var errDamaged = errors.New("the stored record is damaged")

// laneOf numbers the priorities from 1 for high to 3 for low.
func laneOf(priority int) byte { return byte(2 - priority) }

// appendBody appends the part of a record that follows the head.
func appendBody(data []byte, item *store.Item) []byte {
	data = binary.BigEndian.AppendUint64(data, uint64(item.Attempt))
	data = binary.BigEndian.AppendUint64(data, uint64(item.Timeout))
	data = binary.BigEndian.AppendUint32(data, uint32(len(item.Topic)))
	return append(append(data, item.Topic...), item.Value...)
}

// decodeRecord returns an item whose value shares data.
func decodeRecord(id string, data []byte) store.Item {
	damaged := store.Item{ID: id, Value: data, Damage: errDamaged}
	if len(data) < headLen+fixedBodyLen {
		return damaged
	}
	body := data[headLen:]
	attempt := binary.BigEndian.Uint64(body)
	topic, value, whole := cutSized(body[16:])
	due, timely := decodeTime(data[1:])
	item := store.Item{
		ID: id,
		Traits: rules.Traits{
			Topic:    string(topic),
			Priority: 2 - int(data[0]),
			Timeout:  time.Duration(binary.BigEndian.Uint64(body[8:])),
			Attempt:  int(attempt),
		},
		DueAt:      due,
		Value:      value,
		LostLeases: int(min(binary.BigEndian.Uint32(data[17:]), math.MaxInt32)),
	}
	switch {
	case attempt == 0 && whole: // the scripts' wrapping of bytes that were no record
		damaged.Value = value
		return damaged
	case !whole || !timely || attempt > math.MaxInt || item.Check() != nil:
		return damaged
	}
	return item
}

func decodeLetter(key string, data []byte) store.Letter {
	damaged := store.Letter{Key: key, Item: store.Item{Value: data}, Damage: errDamaged}
	if len(data) < 8 {
		return damaged
	}
	at, timely := decodeTime(data)
	id, rest, hasID := cutSized(data[8:])
	reason, record, hasReason := cutSized(rest)
	if !timely || !hasID || !hasReason {
		return damaged
	}
	return store.Letter{Key: key, Item: decodeRecord(string(id), record), Reason: string(reason), At: at}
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
	if math.IsNaN(micros) || math.Abs(micros) > -store.OldestMicros {
		return time.Time{}, false
	}
	return time.UnixMicro(int64(micros)), true
}

func appendDouble(data []byte, number float64) []byte {
	return binary.BigEndian.AppendUint64(data, math.Float64bits(number))
}

// scoreOf rounds up to a microsecond or, before 1685, to one that a double can hold.
func scoreOf(t time.Time) float64 {
	micros := store.UnixMicros(t)
	score := float64(micros)
	if int64(score) < micros {
		return math.Nextafter(score, math.Inf(1))
	}
	return score
}

func durationOf(micros int64) time.Duration {
	return time.Duration(min(micros, math.MaxInt64/1000)) * time.Microsecond
}

// claimTimeOf returns the time at the end of an owner's token. The format allows a
// token without one, and the result is then zero.
func claimTimeOf(owner string) time.Time {
	const tokenAt = 1 + 8
	_, digits, _ := strings.Cut(owner[min(tokenAt, len(owner)):], "@")
	micros, err := strconv.ParseInt(digits, 10, 64)
	if err != nil {
		return time.Time{}
	}
	return time.UnixMicro(micros)
}
