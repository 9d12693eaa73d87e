package pgstore

import (
	"slices"
	"strconv"
	"strings"

	"github.com/delayqueue/delayqueue/internal/record"
)

// A call may hold no lock between round trips, so it cannot read an id's record and then ask
// package record what to store. But an id has only sixteen states. So the call asks about each
// of them first, and sends the answers along. The server picks the one that applies.

// heldByAnother stands for the state of an id that another transaction has locked.
const heldByAnother record.State = -1

// What becomes of an id's row.
const (
	keepRow = iota
	insertRow
	updateRow
	deleteRow
)

var (
	totalColumns = strings.Split(record.TotalColumns, ", ")

	// effectFields names the numbers that describe an effect, in the order of appendEffect.
	effectFields = slices.Concat([]string{"action", "source", "run", "item of", "time of", "plan of", "letter of", "lost lease"}, totalColumns)
)

func appendEffect(effects []int32, old, next record.Record, totals record.Totals) []int32 {
	var action, lostLease int32
	switch {
	case next == old && totals == record.Totals{}:
		action = keepRow
	case next.Pending == record.None && next.Run == record.NoRun:
		action = deleteRow
	case old == record.Record{}:
		action = insertRow
	default:
		action = updateRow
	}
	if next.LostLease {
		lostLease = 1
	}
	effects = append(effects, action, int32(next.Pending), int32(next.Run),
		int32(next.ItemOf), int32(next.TimeOf), int32(next.PlanOf), int32(next.LetterOf), lostLease)
	for _, n := range totals.Fields() {
		effects = append(effects, int32(*n))
	}
	return effects
}

// totalsOf returns what op adds to the totals of an id with this record. It is the text of an
// array, which any driver can send.
func totalsOf(old record.Record, op record.Op) string {
	_, totals, _ := record.Apply(old, op)
	text := []byte{'{'}
	for _, n := range totals.Fields() {
		text = append(strconv.AppendInt(text, int64(*n), 10), ',')
	}
	text[len(text)-1] = '}'
	return string(text)
}

// changes are the operations of one statement, grouped by what they are about.
type changes struct {
	groups     []group
	byTarget   map[target]int
	operations int

	// extra is added to the totals of a group that changes anything.
	extra record.Totals
}

// newChanges has room for about so many operations.
func newChanges(operations int) *changes {
	return &changes{groups: make([]group, 0, operations), byTarget: make(map[target]int, operations)}
}

// target is an id, and for outcomes a lease on it.
type target struct{ id, token string }

// group is the operations on one target, in order. They are numbered from the first, so
// groups that do the same can share their effects.
type group struct {
	target
	base int // how many of the statement's operations come before the first
	ops  []record.Op
}

// add numbers op as the statement's next. op.Full says how it fares if the queue is at its limit.
func (c *changes) add(t target, op record.Op) {
	i, ok := c.byTarget[t]
	if !ok {
		i, c.byTarget[t], c.groups = len(c.groups), len(c.groups), append(c.groups, group{target: t, base: c.operations})
	}
	c.operations++
	op.Number = c.operations - c.groups[i].base
	c.groups[i].ops = append(c.groups[i].ops, op)
}

// play applies the group to an id in some state, which is StateCount higher if the id
// matches what a write expects. It tells report, unless that is nil, the
// result of each operation by its position in the statement.
func (g *group) play(from record.State, atLimit bool, report func(position int, result record.Result)) (r record.Record, sum record.Totals) {
	r = (from % record.StateCount).Record()
	for _, op := range g.ops {
		op.Full, op.Matches = op.Full && atLimit, from >= record.StateCount
		next, totals, result := record.Apply(r, op)
		r = next
		sum.Add(totals)
		if report != nil {
			report(g.base+op.Number-1, result)
		}
	}
	return r, sum
}

// args returns the targets and their effects. If v is Limited, each group's effects are followed
// by those for a queue that is at its limit.
func (c *changes) args(v variant) args {
	n := len(c.groups)
	ids, bases, effectsOf := make([][]byte, n), make([]int32, n), make([]int32, n)
	var effects []int32
	shared, states := make(map[record.Op]int32), record.StateCount
	if v.Compares {
		states *= 2
	}
	cases := states
	if v.Limited {
		cases *= 2
	}
	for i := range c.groups {
		g := &c.groups[i]
		ids[i], bases[i], effectsOf[i] = []byte(g.id), int32(g.base), int32(len(effects))
		if len(g.ops) == 1 {
			if at, ok := shared[g.ops[0]]; ok {
				effectsOf[i] = at
				continue
			}
			shared[g.ops[0]] = effectsOf[i]
		}
		for s := range cases {
			old := (s % record.StateCount).Record()
			next, totals := g.play(s%states, s >= states, nil)
			if next != old {
				totals.Add(c.extra)
			}
			effects = appendEffect(effects, old, next, totals)
		}
	}
	return args{"ids": ids, "bases": bases, "effects_of": effectsOf, "effects": effects, "operations": c.operations}
}
