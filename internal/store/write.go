package store

import (
	"errors"
	"time"
)

// ErrStale refuses an Update or Edit of an id that has changed since it was read.
var ErrStale = errors.New("the id has changed")

// Batch is the writes that share one call.
type Batch struct {
	// Number counts the batches of this Store from 1. The engine sends each
	// batch once and has one in flight, but may stop waiting for it and send
	// the next. A batch must not be applied twice, or after a later one.
	Number uint64

	// Writes is the engine's again once Apply has returned.
	Writes []Write
}

// Write is one change. The engine has checked it.
type Write struct {
	Kind WriteKind

	// Item is whole for Schedule, Repeat, Update and Edit. The other kinds use at most ID and DueAt.
	Item Item

	// Delay stands in for a zero Item.DueAt. It counts from when the store
	// applies the write.
	Delay time.Duration

	// Expected is the [Snapshot.Version] that an Update or Edit has read. IfAbsent is set if that is empty.
	// For CancelInTopic it is the topic.
	Expected string

	IfAbsent         bool // refuse an id that is pending or running
	IgnoreMaxPending bool

	// Follows says that this write and the one before it come from one call of Restore, and
	// must keep their order. If the earlier write is blocked, this one is blocked too.
	Follows bool
}

// IsToID reports whether w is an operation on an id.
func (w *Write) IsToID() bool { return w.Kind <= Cancel || w.Kind == Rerun }

// WriteKind says which method of the queue a write is for. That method's
// documentation says what the write does.
type WriteKind uint8

// The kinds of write, with the refusals that each can meet.
const (
	Schedule      WriteKind = iota + 1 // ErrExists, ErrFull
	Repeat                             // likewise
	Update                             // ErrStale, ErrFull
	Edit                               // an Update that keeps the due time, or amends a running series; ErrStale
	Reschedule                         // ErrNotFound
	CancelInTopic                      // a Cancel that does nothing unless the pending item, or else the live run, has the topic
	Cancel                             // ErrNotFound, which still ends the retries of a running item
	Clear
	Requeue    // Item.ID is a letter's key; ErrNotFound, ErrExists, ErrFull
	DeleteDead // likewise; ErrNotFound
	Pause
	Resume

	// Rerun is what a store makes of a Requeue, if the letter has a rule. Its Item has that rule.
	Rerun
)

// Result is what became of a write.
type Result struct {
	// Refusal is nil, one of package delayqueue's errors unwrapped, or a reason
	// of the store's own for which this write alone was not made.
	Refusal error

	// Removed is how many pending items a Clear removed.
	Removed int

	// LeftToCancel has the pending ids that a Clear could not remove, because open
	// transactions held them. The engine cancels those one by one.
	LeftToCancel []string

	// Blocked says that the write was not made, because an open transaction holds
	// what it needs. The engine sends the write again a little later, and lets other
	// callers' writes pass meanwhile.
	Blocked bool
}
