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

	IfAbsent  bool // for Schedule: refuse an id that is pending or running
	Full      bool // for Schedule: the queue has no room for another id
	KeepLease bool // for an outcome: see [store.Outcome]
}

// Kind names an operation.
type Kind uint8

// The operations. Those from Complete on are about one lease. If the id's run has another
// token, a store applies them to the zero Record.
const (
	Schedule Kind = iota
	Reschedule
	Cancel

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
	writeKinds   = [...]Kind{store.Schedule: Schedule, store.Reschedule: Reschedule, store.Cancel: Cancel}
	outcomeKinds = [...]Kind{
		store.Succeed: Succeed, store.Retry: Retry, store.Snooze: Snooze, store.Fail: Fail, store.Reject: Reject, store.HandBack: HandBack,
	}
)

// OfWrite returns the operation for a Schedule, Reschedule or Cancel. atLimit says that
// MaxPending items are pending.
func OfWrite(w *store.Write, number int, atLimit bool) Op {
	return Op{Kind: writeKinds[w.Kind], Number: number, IfAbsent: w.IfAbsent, Full: atLimit && !w.IgnoreMaxPending}
}

// OfOutcome returns the operation for an outcome.
func OfOutcome(o *store.Outcome, number int) Op {
	return Op{Kind: outcomeKinds[o.Kind], Number: number, KeepLease: o.KeepLease}
}

// Requeue returns the Schedule that brings a dead letter's item back. The store deletes the
// letter unless that is refused.
func Requeue(dead store.Item) store.Write {
	item := store.Item{ID: dead.ID, Traits: dead.Traits, Value: dead.Value}
	item.Attempt = 1
	return store.Write{Kind: store.Schedule, Item: item, IfAbsent: true}
}

// Result is how an operation went.
type Result uint8

// The results.
const (
	Done          Result = iota
	Exists               // nothing has changed
	NoRoom               // nothing has changed
	NotFound             // nothing was pending; a Cancel has still ended the retries of a run
	LeaseLost            // nothing has changed
	AfterComplete        // the outcome does not count, and has only freed the id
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
