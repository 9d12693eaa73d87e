// Package record says what an operation does to one id of a durable queue.
//
// [Apply] is a pure function. A store finds out what it holds under the id, asks Apply, and
// stores the answer. The rules never look at an item's contents, so a [Record] does not hold
// items. It says where the store gets them from, which spares it reading and rewriting values.
package record

import "slices"

// Record is what a queue holds under one id. The zero Record is an unknown id.
//
// In a record that a store has read, only Run is set, and Pending is None or Stored. The other
// fields say what operations have done since, and name them by [Op.Number]. Zero names none.
type Record struct {
	Pending Source
	Run     Run

	// ItemOf is the operation that brought a Written item. Otherwise it is a Repeat or Edit that has
	// amended a series: the Stored item, or that of the Live run once it comes back, takes its
	// value, topic, priority and timeout.
	ItemOf int

	// TimeOf is the operation that gave the pending item its due time. The item goes behind
	// all others that are due at that time. Without it, a Written item keeps the place of the one before.
	// If the item is Claimed, it also takes its attempt and last
	// error from that operation, and has lost no lease.
	TimeOf int

	// PlanOf is the operation that gave a Claimed or Stored item another planned time. A Claimed
	// item starts over at attempt 1. A Stored one is to resume at the planned time that it had.
	PlanOf int

	// LostLease says that a Claimed item has lost one more lease.
	LostLease bool

	// LetterOf is the outcome that made a dead letter of the run's item.
	LetterOf int
}

// Source says where an id's pending item comes from.
type Source uint8

// The sources of a pending item.
const (
	None    Source = iota // the id is not pending
	Stored                // the item was pending before
	Claimed               // the run's item has come back
	Written               // a write has brought it
)

// Run is the state of the run that holds an id. While there is one, no pending item starts.
type Run uint8

// The states of a run.
const (
	NoRun     Run = iota
	Live          // running, and the item may come back for another attempt
	Canceled      // running, but the item will not come back
	Replaced      // likewise, because the id was scheduled again
	Settled       // its outcome is stored, and hooks keep the id
	Completed     // it has succeeded in a transaction, and the handler keeps the id
	Withdrawn     // Replaced, and then its successor was canceled
	Merged        // running, and dead unless it succeeds, because an Update has made a successor
)

// RunNames has the text that a table holds for each [Run].
var RunNames = []string{"", "live", "canceled", "replaced", "settled", "completed", "withdrawn", "merged"}

// Read returns the record of an id as a table has it.
func Read(isPending bool, runName string) Record {
	r := Record{Run: Run(max(slices.Index(RunNames, runName), 0))}
	if isPending {
		r.Pending = Stored
	}
	return r
}

// State is a record that a store has read, as a number: 1 if the id is pending, plus twice its
// [Run]. There are so few that a store can ask about all of them before it knows which applies.
type State int32

// StateCount is the number of states.
const StateCount = 2 * (State(Merged) + 1)

// Record returns the record that s stands for.
func (s State) Record() Record { return Record{Pending: Source(s % 2), Run: Run(s / 2)} }

// State returns the number of a record that a store has read.
func (r Record) State() State { return State(r.Pending) + 2*State(r.Run) }

// IsRunning reports whether Stats.Running counts the run.
func (r Run) IsRunning() bool { return r != NoRun && r != Settled && r != Completed }

// Totals is a change to the numbers that a store keeps for its queue.
type Totals struct {
	Pending, Letters                                                int
	Scheduled, Replaced, Canceled, Succeeded, Dead, Failed, Retried int
}

// TotalColumns names the fields of [Totals] in a table.
const TotalColumns = "pending, letters, scheduled, replaced, canceled, succeeded, dead, failed, retried"

// Fields returns the fields in the order of [TotalColumns].
func (t *Totals) Fields() [9]*int {
	return [...]*int{&t.Pending, &t.Letters, &t.Scheduled, &t.Replaced, &t.Canceled, &t.Succeeded, &t.Dead, &t.Failed, &t.Retried}
}

// Cumulative returns the fields that only grow, which are those from Scheduled on.
func (t *Totals) Cumulative() []int {
	return []int{t.Scheduled, t.Replaced, t.Canceled, t.Succeeded, t.Dead, t.Failed, t.Retried}
}

// Add adds more to t.
func (t *Totals) Add(more Totals) {
	for i, n := range more.Fields() {
		*t.Fields()[i] += *n
	}
}
