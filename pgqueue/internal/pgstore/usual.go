package pgstore

import (
	"context"
	"slices"
	"sync"

	"github.com/jackc/pgx/v5"

	"github.com/delayqueue/delayqueue/internal/record"
	"github.com/delayqueue/delayqueue/internal/store"
)

// This file tries the short cuts of sql/usual.sql. They guess the state of the ids, and a wrong
// guess costs a round trip. They change only how long a call takes, and never its result.

// The states that are guessed.
var (
	unknownID     = record.Record{}.State()
	onlyPending   = record.Record{Pending: record.Stored}.State()
	onlyLive      = record.Record{Run: record.Live}.State()
	onlyCompleted = record.Record{Run: record.Completed}.State()
)

// unusual stands for states that no short cut fits.
const unusual record.State = -2

// habit remembers in which state one kind of call has found its ids. It expects a state that
// two calls in a row have found.
type habit struct {
	mu               sync.Mutex
	expected, latest record.State
}

func (h *habit) guess() record.State {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.expected
}

// note is told the states that a call has found, which are at least one.
func (h *habit) note(found ...record.State) {
	common := found[0]
	if slices.Max(found) != slices.Min(found) {
		common = unusual
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.expected = unusual; common == h.latest {
		h.expected = common
	}
	h.latest = common
}

// makeUsual tries the short cut for a batch that only schedules or only cancels, and has no id
// twice. It returns the writes that are left.
func (b *idWrites) makeUsual(ctx context.Context, all []int) (rest []int, err error) {
	kind, ids, seen := b.Writes[0].Kind, make([][]byte, len(all)), make(map[string]bool, len(all))
	from := b.schedules.guess()
	if kind == store.Cancel {
		from = b.cancels.guess()
	}
	for i := range b.Writes {
		w := &b.Writes[i]
		if w.Kind != kind || seen[w.Item.ID] || kind == store.Cancel && w.Follows || w.IfAbsent && from != unknownID {
			return all, nil
		}
		ids[i], seen[w.Item.ID] = []byte(w.Item.ID), true
	}
	if b.letter != 0 || from != unknownID && from != onlyPending || b.turns.isWanted(toWrite, seen) {
		return all, nil
	}

	given := args{"ids": ids, "totals": totalsOf(from.Record(), record.OfWrite(&b.Writes[0], 1, false))}
	switch {
	case kind == store.Schedule:
		var areStored bool
		b.describeItems(all, given)
		v := variant{Draws: true, Replaces: from == onlyPending, Limited: b.settings.MaxPending > 0}
		err = b.callFor(all, given).add(statement{"put", v}, into(&areStored, nil, nil)).send(ctx)
		if isContention(err) {
			return all, nil
		} else if areStored {
			return nil, err
		}
	case kind == store.Cancel && from == onlyPending:
		var removed []int
		err = b.callFor(all, given).add(statement{name: "remove"}, into(&removed)).send(ctx)
		for _, i := range removed {
			all[i] = -1
		}
		all = slices.DeleteFunc(all, func(i int) bool { return i < 0 })
	}
	return all, err
}

// noteWhatIsUsual is told the states that a whole batch has found.
func (b *idWrites) noteWhatIsUsual(found []record.State) {
	switch b.Writes[0].Kind {
	case store.Schedule:
		b.schedules.note(found...)
	case store.Cancel:
		b.cancels.note(found...)
	}
}

// sendUsual tries the short cut for a request that has no outcomes but plain successes.
func (e *exchange) sendUsual(ctx context.Context) error {
	from, op := e.outcomes.guess(), record.Op{Kind: record.Succeed, Number: 1}
	if from != onlyLive && from != onlyCompleted || e.isRepeat || !e.request.TakeBackUpTo.IsZero() || e.turns.isOffered() ||
		e.bytes > largestMessage { // a client that froze halfway through a long request would keep the gate
		return nil
	}
	ids, tokens := make([][]byte, len(e.changes.groups)), make([]string, len(e.changes.groups))
	for i, g := range e.changes.groups {
		if len(g.ops) > 1 || g.ops[0] != op {
			return nil
		}
		ids[i], tokens[i] = []byte(g.id), g.token
	}
	given := args{
		"ids": ids, "tokens": tokens, "state": from, "totals": totalsOf(from.Record(), op),
		"clock": e.now().micros, "token": e.token, "wanted": e.request.Wanted,
	}
	c := e.numberedCall(e.sender, e.request.Number, e.request.Number, given, variant{SharesGate: true})
	return c.add(statement{"cycle", variant{Settles: len(ids) > 0}}, func(row pgx.Row) error {
		e.isUsual, e.states = true, slices.Repeat([]record.State{from}, len(ids))
		return e.scanClaim(row)
	}).send(ctx)
}

// noteWhatIsUsual also sees to it that the whole statement "claim" looks at any due items
// that were left behind. Only that can tell the engine to poll for them.
func (e *exchange) noteWhatIsUsual() {
	a := &e.answer
	leftDueItems := len(a.Claims) < e.request.Wanted && !a.NextDue.IsZero() && !a.NextDue.After(a.Now)
	switch {
	case a.PassedOver, leftDueItems:
		e.outcomes.note(unusual)
	case len(e.states) > 0:
		e.outcomes.note(e.states...)
	case e.outcomes.guess() == unusual:
		e.outcomes.note(onlyLive)
	}
}
