package redisstore

import (
	"fmt"
	"strings"

	"github.com/delayqueue/delayqueue/internal/record"
)

// The scripts hold no rules. Their text has a table of what package record answers for each
// operation and state, and lua/perform.lua looks the answer up.

// The bits of an operation's code. The scripts add the first two themselves.
const (
	full                = 1 << iota
	matchesOrInSeries   // no kind has both
	ifAbsentOrKeepLease // likewise
	codesPerKind
)

func codeOf(op record.Op) byte {
	code := codesPerKind * byte(op.Kind)
	if op.InSeries {
		code += matchesOrInSeries
	}
	if op.IfAbsent || op.KeepLease {
		code += ifAbsentOrKeepLease
	}
	return code
}

// effectsInLua defines EFFECTS, and the operations that the scripts start by themselves.
func effectsInLua() string {
	var effects []byte
	for code := range codeOf(record.Op{Kind: record.TakeBack + 1}) {
		op := record.Op{
			Kind: record.Kind(code / codesPerKind), Number: 1, Full: code&full != 0,
			Matches: code&matchesOrInSeries != 0, InSeries: code&matchesOrInSeries != 0,
			IfAbsent: code&ifAbsentOrKeepLease != 0, KeepLease: code&ifAbsentOrKeepLease != 0,
		}
		for state := range record.StateCount {
			next, totals, result := record.Apply(state.Record(), op)
			var lostLease, counted byte
			if next.LostLease {
				lostLease = 1
			}
			for bit, n := range totals.Cumulative() { // one operation adds at most 1 to each
				counted |= byte(n << bit)
			}
			effects = append(effects, byte(result), byte(next.Pending), byte(next.Run),
				byte(next.ItemOf), byte(next.TimeOf), byte(next.PlanOf), byte(next.LetterOf), lostLease, counted)
		}
	}
	var text strings.Builder
	for _, b := range effects {
		fmt.Fprintf(&text, `\%d`, b)
	}
	return fmt.Sprintf("local EFFECTS, STATES, RERUN, TAKE_BACK = '%s', %d, %d, %d", &text, record.StateCount,
		codeOf(record.Op{Kind: record.Rerun, IfAbsent: true}), codeOf(record.Op{Kind: record.TakeBack}))
}
