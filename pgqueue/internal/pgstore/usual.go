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

// habitOf returns the habit of a kind of write.
func (s *Store) habitOf(kind store.WriteKind) *habit {
	if kind == store.Cancel || kind == store.CancelInTopic || kind == store.Reschedule {
		return &s.changes
	}
	return &s.schedules
}

// makeUsual tries the short cut for a batch whose writes are of one kind, and that has no id
// twice. It returns the writes that are left.
func (b *idWrites) makeUsual(ctx context.Context, all []int) (rest []int, err error) {
	op, ids, seen := record.OfWrite(&b.Writes[0], 1, false), make([][]byte, len(all)), make(map[string]bool, len(all))
	from := b.habitOf(b.Writes[0].Kind).guess()
	for i := range b.Writes {
		w := &b.Writes[i]
		if w.Kind != b.Writes[0].Kind || op.Kind > record.Repeat || seen[w.Item.ID] || (w.IfAbsent || w.Kind == store.Repeat) && from != unknownID {
			return all, nil
		}
		ids[i], seen[w.Item.ID] = []byte(w.Item.ID), true
	}
	if b.letter != 0 || from != onlyPending && (from != unknownID || !op.Kind.BringsItem()) || b.turns.isWanted(toWrite, seen) {
		return all, nil
	}

	given, v := args{"ids": ids, "operations": len(ids), "totals": totalsOf(from.Record(), op)}, variant{Draws: op.Kind != record.Cancel}
	if op.Kind.BringsItem() {
		v.Replaces, v.Limited, v.Series = from == onlyPending, b.settings.MaxPending > 0, slices.ContainsFunc(b.Writes, isRare)
	}
	if v.Draws {
		b.describeItems(all, given, v)
	}
	if op.Kind.BringsItem() {
		var areStored bool
		if err = b.callFor(all, given).add(statement{"put", v}, into(&areStored, nil, nil)).send(ctx); isContention(err) {
			return all, nil
		} else if areStored {
			return nil, err
		}
		return all, err
	}
	var changed []int
	err = b.callFor(all, given).add(statement{"remove or move", v}, into(&changed, nil)).send(ctx)
	for _, i := range changed {
		all[i] = -1
	}
	return slices.DeleteFunc(all, func(i int) bool { return i < 0 }), err
}

// sendUsual tries the short cut for a request that has no outcomes but plain successes.
func (e *exchange) sendUsual(ctx context.Context) error {
	from, op := e.outcomes.guess(), record.Op{Kind: record.Succeed, Number: 1}
	if from != onlyLive && from != onlyCompleted || e.isRepeat || !e.request.TakeBackUpTo.IsZero() || e.turns.isOffered() || e.settings.Limits.Any() ||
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
	scan := e.intoAnswer()
	e.addClaim(c, statement{"cycle", variant{Settles: len(ids) > 0}}, func(row pgx.Row) error {
		if !e.isUsual {
			e.isUsual, e.states = true, slices.Repeat([]record.State{from}, len(ids))
		}
		return scan(row)
	})
	return c.send(ctx)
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
