package record

import (
	"github.com/delayqueue/delayqueue"
	"github.com/delayqueue/delayqueue/internal/store"
)

// Op is an operation on an id, without the item, time or reason that it may bring.
type Op struct {
	Kind Kind

	// Number is how a [Record] refers to this operation. It is above zero.
	Number int

	IfAbsent bool // for a write that brings an item: refuse an id that is pending or running
	Full     bool // likewise: the queue has no room for another id

	// InSeries says that the operation is about a series that the id has. A store sets it for a
	// Repeat if the pending item, or else the run, has an equal rule. It sets it for a Rerun if
	// the pending item has the letter's rule and is at rest: at attempt 1, not for a requeued letter,
	// and with its due and planned times still to come. An outcome or a Complete has it if it
	// brings the next planned time.
	InSeries bool

	KeepLease, AfterRefusal bool // for an outcome: see [store.Outcome]
}

// Kind names an operation.
type Kind uint8

// The operations. Those from Complete on are about one lease. If the id's run has another
// token, a store applies them to the zero Record.
const (
	Schedule Kind = iota
	Reschedule
	Cancel
	Repeat
	Rerun // brings back a dead run of a series

	Complete
	Succeed
	Retry
	Snooze
	Fail
	Reject
	HandBack
	TakeBack // a HandBack of a lease that has run out
)

var (
	writeKinds   = [...]Kind{store.Schedule: Schedule, store.Reschedule: Reschedule, store.Cancel: Cancel, store.Repeat: Repeat, store.Rerun: Rerun}
	outcomeKinds = [...]Kind{
		store.Succeed: Succeed, store.Retry: Retry, store.Snooze: Snooze, store.Fail: Fail, store.Reject: Reject, store.HandBack: HandBack,
	}
)

// OfWrite returns the operation for a write to an id. atLimit says that
// MaxPending items are pending.
func OfWrite(w *store.Write, number int, atLimit bool) Op {
	return Op{Kind: writeKinds[w.Kind], Number: number, IfAbsent: w.IfAbsent, Full: atLimit && !w.IgnoreMaxPending}
}

// OfOutcome returns the operation for an outcome.
func OfOutcome(o *store.Outcome, number int) Op {
	return Op{Kind: outcomeKinds[o.Kind], Number: number, InSeries: !o.Next.IsZero(), KeepLease: o.KeepLease, AfterRefusal: o.AfterRefusal}
}

// BringsItem reports whether operations of this kind come with a whole item.
func (k Kind) BringsItem() bool { return k == Schedule || k.ComparesRule() }

// ComparesRule reports whether a store must find out [Op.InSeries] for this kind.
func (k Kind) ComparesRule() bool { return k == Repeat || k == Rerun }

// Requeue returns the write that brings a dead letter's item back. The store deletes the letter
// unless that is refused. If a Rerun's item is Written, the store leaves out its rule.
func Requeue(dead store.Item) store.Write {
	w := store.Write{Kind: store.Schedule, IfAbsent: true}
	w.Item = store.Item{ID: dead.ID, Traits: dead.Traits, Value: dead.Value, Rule: dead.Rule, PlannedAt: dead.PlannedAt}
	if w.Item.Attempt = 1; dead.Rule != "" {
		w.Kind = store.Rerun
	}
	return w
}

// Result is how an operation went.
type Result uint8

// The results.
const (
	Done           Result = iota
	Exists                // nothing has changed
	NoRoom                // nothing has changed
	NotFound              // nothing was pending; a Cancel has still ended the retries of a run
	LeaseLost             // nothing has changed
	AfterComplete         // the outcome does not count, and has only freed the id
	SeriesCanceled        // Complete has changed nothing; an outcome has ended the run as canceled
)

var refusals = map[Result]error{Exists: delayqueue.ErrExists, NoRoom: delayqueue.ErrFull, NotFound: delayqueue.ErrNotFound}

// OfWrite returns what the engine is told of a write.
func (r Result) OfWrite() store.Result { return store.Result{Refusal: refusals[r]} }

// AddTo tells the engine of the next outcome in its request, which is for this lease.
func (r Result) AddTo(a *store.Answer, lease store.Lease) {
	a.Stored = append(a.Stored, r == Done)
	if r == AfterComplete {
		a.Completed = append(a.Completed, lease)
	}
}

// OfComplete returns what the engine is told of a Complete.
func (r Result) OfComplete() store.Completion {
	return map[Result]store.Completion{Done: store.Completed, SeriesCanceled: store.SeriesCanceled}[r]
}
