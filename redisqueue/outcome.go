package redisqueue

import (
	"crypto/rand"
	"encoding/binary"
	"strings"
	"time"
)

const maxReasonLen = 4 << 10

// outcome is what a consumer reports about a claim.
type outcome struct {
	lease    *lease
	data     []byte    // as lua/settle.lua reads it
	recorded chan bool // if not nil, gets whether the lease was still good
}

// The outcomes without details.
var (
	succeeded  = []byte{'k'}
	handedBack = []byte{'b'} // after hooks, this only frees the id
)

// The kinds of ending.
const (
	retried    = 'r'
	snoozed    = 's'
	failedDead = 'f'
	unfitDead  = 'u' // dead without an attempt
)

// ending is an outcome with details.
type ending struct {
	kind        byte
	holdID      bool          // until the hooks have run
	wait        time.Duration // for retried and snoozed
	nextAttempt int           // likewise
	reason      string        // for the dead
}

func (e ending) dead() bool { return e.kind == failedDead || e.kind == unfitDead }

func (e ending) encode() []byte {
	data := []byte{e.kind, 0}
	if e.holdID {
		data[1] = 1
	}
	data = appendDouble(data, float64(microsOf(e.wait)))
	data = binary.BigEndian.AppendUint64(data, uint64(e.nextAttempt))
	if !e.dead() {
		return append(data, 0)
	}
	key, reason := rand.Text(), e.reason
	if len(reason) > maxReasonLen {
		reason = strings.ToValidUTF8(reason[:maxReasonLen], "")
	}
	data = append(data, byte(len(key)))
	return append(append(data, key...), reason...)
}
