package redisqueue

import (
	"bytes"
	"encoding/binary"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/delayqueue/delayqueue/internal/rules"
)

// encodeRecord writes the head as the scripts do.
func encodeRecord(r record, sequence []byte) []byte {
	head := append(appendDouble([]byte{laneOf(r.Priority)}, scoreOf(r.due)), sequence...)
	return append(binary.BigEndian.AppendUint32(head, r.lostLeases), encodeBody(r.Traits, r.value)...)
}

func sampleRecord() []byte {
	return encodeRecord(record{
		Traits: rules.Traits{Topic: "topic", Priority: 1, Timeout: time.Minute, Attempt: 2},
		due:    time.Unix(1_800_000_000, 0), lostLeases: 1, value: []byte("value"),
	}, make([]byte, 8))
}

func addPrefixes(f *testing.F, data []byte) {
	for n := range len(data) + 1 {
		f.Add(data[:n])
	}
}

func FuzzDecodeRecord(f *testing.F) {
	addPrefixes(f, sampleRecord())
	f.Fuzz(func(t *testing.T, data []byte) {
		r, err := decodeRecord(data)
		require.True(t, bytes.HasSuffix(data, r.value))
		if err != nil {
			require.ErrorIs(t, err, errDamaged)
			return
		}
		require.NoError(t, r.Check())
		require.Positive(t, r.Attempt)

		// Only a due time with a fraction comes out differently, as a whole one.
		again := encodeRecord(r, data[9:17])
		require.Equal(t, data[0], again[0])
		require.Equal(t, data[9:], again[9:])
		same, err := decodeRecord(again)
		require.NoError(t, err)
		require.Equal(t, r, same)
	})
}

func encodeLetterFields(l letter) []byte {
	var data []byte
	for _, field := range []string{l.id, l.reason} {
		data = append(binary.BigEndian.AppendUint32(data, uint32(len(field))), field...)
	}
	return append(data, l.record...)
}

func FuzzDecodeLetter(f *testing.F) {
	addPrefixes(f, append(appendDouble(nil, 1.8e15), encodeLetterFields(letter{id: "id", reason: "why", record: []byte("record")})...))
	f.Fuzz(func(t *testing.T, data []byte) {
		l, err := decodeLetter(data)
		if err != nil {
			require.ErrorIs(t, err, errDamaged)
			return
		}
		require.Equal(t, data[8:], encodeLetterFields(l))
	})
}

func FuzzJSONCodecKeepsAStringOrRefusesIt(f *testing.F) {
	for _, seed := range []string{"", "text", "\xff", "\ufffd", `\ufffd`, "\\\xff", "\\ufffd\xff"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, value string) {
		var codec jsonCodec[string]
		data, err := codec.Encode(value)
		require.Equal(t, string([]rune(value)) != value, err != nil)
		if err == nil {
			decoded, err := codec.Decode(data)
			require.NoError(t, err)
			require.Equal(t, value, decoded)
		}
	})
}
