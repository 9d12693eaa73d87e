package store

import (
	"context"
	"time"
)

// Consumer is the store's side of one Run.
type Consumer interface {
	// Exchange stores outcomes, then takes back lapsed leases, then claims due
	// items, in one atomic step.
	//
	// The engine repeats a request until it is answered. A repeat of one that
	// was applied changes nothing and extends no lease: it reports the same
	// outcomes as stored, and returns those of the claims that still stand.
	Exchange(ctx context.Context, request Request) (Answer, error)

	// Extend renews each lease that still stands, even if its time has passed,
	// and reports for each whether it did. It should not need anything that
	// handlers can use up, such as a connection of the user's pool.
	Extend(ctx context.Context, leases []Lease) (renewed []bool, err error)

	// Listen calls wake with the time until an item may be due, whenever that
	// may be sooner than the last answer said. It returns when ctx ends, which
	// has no deadline, and Run waits for that. Polling covers what it misses.
	Listen(ctx context.Context, wake func(wait time.Duration))
}

// Lease is a consumer's right to an id. Its token differs from that of every other lease on
// the id, even after a failover or a restored backup has undone writes.
type Lease struct {
	ID, Token string
}

// Request is a consumer's side of an exchange.
type Request struct {
	// Number counts the requests of this Consumer from 1. A repeat has the same
	// number and content, except that Wanted may have dropped to zero.
	Number uint64

	// Outcomes are stored in order. A store may stop after any of them, and
	// then neither takes back a lease nor claims.
	Outcomes []Outcome

	// TakeBackUpTo, unless it is zero, has the store take back leases that
	// ended no later than this. Each counts as a HandBack and a lost lease.
	TakeBackUpTo time.Time

	// Wanted is the most items to claim. A paused queue gives none.
	Wanted int

	// Suspects are the items whose LostLeases equals SuspectAt, unless that is
	// zero. The store claims at most SuspectsWanted of them. It leaves the
	// others in their places and goes on to the items behind them.
	SuspectAt, SuspectsWanted int
}

// Answer is the store's side of an exchange.
type Answer struct {
	// Stored has an element for each outcome that the store has processed. It is false if the
	// outcome was ignored because its lease had been taken back.
	Stored []bool

	// Completed has the leases of those outcomes that came after [Tx.Complete].
	// Such an outcome does not count. It only frees the id, even with KeepLease.
	Completed []Lease

	// Buried has the leases whose outcomes made a dead letter although they were to bring the item
	// back, because an Update had made a successor. After a Retry or Snooze the lease is kept.
	Buried []Lease

	// Blocked has the leases whose outcomes were not stored, because an open transaction
	// holds the id or the disk is full. The engine sends them again in a later request.
	Blocked []Lease

	TakenBack      int // leases
	LettersDeleted int // to stay within MaxDead
	Claims         []Claim

	// PassedOver says that a due item, or a lease to take back, had to be left where it is.
	// The consumer must then poll, as Listen may not announce that item or the new ones behind
	// it.
	PassedOver bool

	// Now and NextDue are on the queue's clock. NextDue is when there may next
	// be an item to claim, apart from those passed over. It is zero if there is
	// none or the queue is paused, and no later than Now if more may be due. On the
	// store's own clock it may leave out what is more than two polls away.
	Now, NextDue time.Time

	// LeaseNow and NextLapse are on the clock of the leases. NextLapse is the
	// earliest end of any consumer's lease, apart from those passed over, or zero
	// if there is none. A store that has not looked gives the time at which it will.
	LeaseNow, NextLapse time.Time
}

// Claim is a due item under a new lease.
type Claim struct {
	Token string
	Item  Item
}

// Outcome is how a claim ended.
type Outcome struct {
	Lease Lease
	Kind  OutcomeKind

	// KeepLease stores the outcome but leaves the id taken, until a HandBack or
	// the lease's end. Meanwhile the item is not running, and IfAbsent admits
	// the id unless it is pending.
	KeepLease bool

	Wait      time.Duration // for Retry and Snooze: from now until the item is due
	Attempt   int           // for Retry and Snooze: the one that comes next
	LastError string        // for Retry and Snooze: what the item comes back with
	Reason    string        // for Fail and Reject: any bytes

	// Next is for the Succeed, Fail or Reject of a repeating item: its next planned time.
	Next time.Time

	// AfterRefusal says that [Tx.Complete] has found the series canceled. If that still holds, the
	// run counts as canceled, and the outcome is not stored.
	AfterRefusal bool
}

// OutcomeKind says what the store does with the item, and what it counts.
type OutcomeKind uint8

// The kinds of outcome. An item that was canceled or replaced while it ran is not pending
// again after a Retry, Snooze or HandBack, and is counted as Canceled or Replaced.
const (
	Succeed  OutcomeKind = iota + 1 // counts Succeeded
	Retry                           // counts Failed, and Retried if it is pending again
	Snooze                          // counts nothing
	Fail                            // makes a dead letter; counts Failed and Dead
	Reject                          // makes a dead letter of an item that never started; counts Dead
	HandBack                        // gives the item its old place; after KeepLease, only frees the id
)
