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
	seriesLen    = 8 + 8 + 2     // planned time, time to resume at, length of the rule

	// These are set in the length of the topic.
	hasSeries    = 1 << 31
	hasLastError = 1 << 30
)

var errDamaged = errors.New("the stored record is damaged")

// laneOf numbers the priorities from 1 for high to 3 for low.
func laneOf(priority int) byte { return byte(2 - priority) }

// appendBody appends the part of a record that follows the head.
func appendBody(data []byte, item *store.Item) []byte {
	data = binary.BigEndian.AppendUint64(data, uint64(item.Attempt))
	data = binary.BigEndian.AppendUint64(data, uint64(item.Timeout))
	topicLen := uint32(len(item.Topic))
	if item.LastError != "" {
		topicLen |= hasLastError
	}
	if item.PlannedAt.IsZero() {
		data = binary.BigEndian.AppendUint32(data, topicLen)
	} else {
		data = binary.BigEndian.AppendUint32(data, hasSeries|topicLen)
		resumesAt := math.Inf(1)
		if !item.ResumesAt.IsZero() {
			resumesAt = scoreOf(item.ResumesAt)
		}
		data = appendDouble(appendDouble(data, scoreOf(item.PlannedAt)), resumesAt)
		data = append(binary.BigEndian.AppendUint16(data, uint16(len(item.Rule))), item.Rule...)
	}
	if data = append(append(data, item.Topic...), item.Value...); item.LastError != "" {
		data = binary.BigEndian.AppendUint16(append(data, item.LastError...), uint16(len(item.LastError)))
	}
	return data
}

// decodeRecord returns an item whose value shares data.
func decodeRecord(id string, data []byte) store.Item {
	damaged := store.Item{ID: id, Value: data, Damage: errDamaged}
	if len(data) < headLen+fixedBodyLen {
		return damaged
	}
	body := data[headLen:]
	attempt := binary.BigEndian.Uint64(body)
	due, timely := decodeTime(data[1:])
	item := store.Item{
		ID: id,
		Traits: rules.Traits{
			Priority: 2 - int(data[0]),
			Timeout:  time.Duration(binary.BigEndian.Uint64(body[8:])),
			Attempt:  int(attempt),
		},
		DueAt:      due,
		LostLeases: int(min(binary.BigEndian.Uint32(data[17:]), math.MaxInt32)),
	}
	whole := decodeRest(&item, binary.BigEndian.Uint32(body[16:]), body[fixedBodyLen:])
	switch {
	case attempt == 0 && whole: // the scripts' wrapping of bytes that were no record
		damaged.Value = item.Value
		return damaged
	case !whole || !timely || attempt > math.MaxInt || item.Check() != nil:
		return damaged
	}
	return item
}

// decodeRest reads what follows the length of the topic, and reports whether it is whole.
func decodeRest(item *store.Item, topicLen uint32, data []byte) (whole bool) {
	if topicLen&hasLastError != 0 {
		end := len(data) - 2
		if end < 0 || end < int(binary.BigEndian.Uint16(data[end:])) {
			return false
		}
		start := end - int(binary.BigEndian.Uint16(data[end:]))
		item.LastError, data, topicLen = string(data[start:end]), data[:start:start], topicLen-hasLastError
	}
	if topicLen&hasSeries != 0 {
		if len(data) < seriesLen {
			return false
		}
		end := seriesLen + int(binary.BigEndian.Uint16(data[16:]))
		if item.PlannedAt, whole = decodeTime(data); !whole || end > len(data) {
			return false
		}
		item.ResumesAt, _ = decodeTime(data[8:]) // infinity gives the zero time
		item.Rule, data, topicLen = string(data[seriesLen:end]), data[end:], topicLen-hasSeries
	}
	if int(topicLen) > len(data) {
		return false
	}
	item.Topic, item.Value = string(data[:topicLen]), data[topicLen:]
	return true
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
