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

	// IfAbsent refuses an id that is pending or running. For an Update or Edit it says
	// that the id was unknown when it was read.
	IfAbsent bool
	Full     bool // the queue has no room for another id

	// Matches is what a store finds out for the kinds that [Kind.Compares]:
	//   - Repeat: the pending item, or else the run, has an equal rule.
	//   - Rerun: the pending item has the letter's rule and is at rest. That is at attempt 1, not for a
	//     requeued letter, and with its due and planned times still to come.
	//   - Update and Edit: the id has the version that was read.
	//   - CancelInTopic: the pending item, or else the live run, has the topic.
	Matches bool

	// InSeries says that an outcome or a Complete brings the next planned time.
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
	Update
	Edit // an Update that keeps the due time
	CancelInTopic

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
	writeKinds = [...]Kind{
		store.Schedule: Schedule, store.Reschedule: Reschedule, store.Cancel: Cancel, store.Repeat: Repeat, store.Rerun: Rerun,
		store.Update: Update, store.Edit: Edit, store.CancelInTopic: CancelInTopic,
	}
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
func (k Kind) BringsItem() bool { return k == Schedule || k >= Repeat && k <= Edit }

// Compares reports whether a store must find out [Op.Matches] for this kind.
func (k Kind) Compares() bool { return k >= Repeat && k < Complete }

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
	Stale                 // nothing has changed, since the id is no longer as it was read
	Buried                // the outcome counts, but has made a Merged run dead
)

var refusals = map[Result]error{Exists: delayqueue.ErrExists, NoRoom: delayqueue.ErrFull, NotFound: delayqueue.ErrNotFound, Stale: store.ErrStale}

// OfWrite returns what the engine is told of a write.
func (r Result) OfWrite() store.Result { return store.Result{Refusal: refusals[r]} }

// AddTo tells the engine of the next outcome in its request, which is for this lease.
func (r Result) AddTo(a *store.Answer, lease store.Lease) {
	switch a.Stored = append(a.Stored, r == Done || r == Buried); r {
	case AfterComplete:
		a.Completed = append(a.Completed, lease)
	case Buried:
		a.Buried = append(a.Buried, lease)
	}
}

// Snapshot returns what an Update is shown of an id with this record. The item is the pending one,
// or else that of the run as it would come back.
func (r Record) Snapshot(item store.Item, version string) store.Snapshot {
	s := store.Snapshot{IsPending: r.Pending != None, IsRunning: r.Run.IsRunning(), Version: version}
	if s.IsPending || r.Run == Live && item.Rule != "" {
		s.Item = &item
	}
	return s
}

// OfComplete returns what the engine is told of a Complete.
func (r Result) OfComplete() store.Completion {
	return map[Result]store.Completion{Done: store.Completed, SeriesCanceled: store.SeriesCanceled}[r]
}
