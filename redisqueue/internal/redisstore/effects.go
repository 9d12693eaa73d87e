package redisstore

import (
	"fmt"
	"strings"

	"github.com/delayqueue/delayqueue/internal/record"
)

// The scripts hold no rules. Their text has a table of what package record answers for each
// operation and state, and lua/perform.lua looks the answer up.

// codeOf numbers the operations. One that is Full has the number after its counterpart's.
func codeOf(op record.Op) byte {
	code := 4 * byte(op.Kind)
	if op.IfAbsent || op.KeepLease { // no kind has both
		code += 2
	}
	return code
}

// effectsInLua defines EFFECTS, and the operations that the scripts start by themselves.
func effectsInLua() string {
	var effects []byte
	for code := range codeOf(record.Op{Kind: record.TakeBack + 1}) {
		op := record.Op{Kind: record.Kind(code / 4), Number: 1, IfAbsent: code&2 != 0, KeepLease: code&2 != 0, Full: code&1 != 0}
		for state := range record.StateCount {
			next, totals, result := record.Apply(state.Record(), op)
			var lostLease, counted byte
			if next.LostLease {
				lostLease = 1
			}
			for bit, n := range totals.Cumulative() { // one operation adds at most 1 to each
				counted |= byte(n << bit)
			}
			effects = append(effects, byte(result), byte(next.Pending), byte(next.Run), byte(next.TimeOf), byte(next.LetterOf), lostLease, counted)
		}
	}
	var text strings.Builder
	for _, b := range effects {
		fmt.Fprintf(&text, `\%d`, b)
	}
	return fmt.Sprintf("local EFFECTS, STATES, REQUEUE, TAKE_BACK = '%s', %d, %d, %d", &text, record.StateCount,
		codeOf(record.Op{Kind: record.Schedule, IfAbsent: true}), codeOf(record.Op{Kind: record.TakeBack}))
}
