// Package inspect is how package dashboard sees more of a queue than the queue's API shows.
//
// Its types take the item's type as a parameter, since the package of that type imports this one.
package inspect

import (
	"context"
	"time"

	"github.com/delayqueue/delayqueue/internal/rules"
)

// Source is one queue. Each call is short, and none holds up the queue for long.
type Source[Item any] interface {
	Status(ctx context.Context) (Status, error)

	// CheckWrites returns why the queue would refuse a new item now, or nil. It changes nothing.
	CheckWrites(ctx context.Context) error

	// Running lists the attempts, the longest running first.
	Running(ctx context.Context, withValues bool) ([]Entry[Item], error)

	// Pending and Dead return some entries and where to go on, which is empty at the end. They
	// may return none before the end, and a few more than were asked for. Without a filter, items
	// come by due time and letters newest first.
	Pending(ctx context.Context, q Query) (entries []Entry[Item], next string, err error)
	Dead(ctx context.Context, q Query) (entries []Entry[Item], next string, err error)

	// Change acts on some of what the filter matches, going on from an earlier call's Next.
	// It leaves out what has appeared since the first call.
	Change(ctx context.Context, action Action, filter rules.Filter, after string) (Progress, error)
}

// Status is what a queue knows of its state beside its Stats. Times are on the queue's clock.
type Status struct {
	Now              time.Time
	FailedAt, DiedAt time.Time // of the latest failed attempt, and of the newest dead item; zero for none

	// LagWithinLimits is the Lag of the items that no limit on their topic holds back.
	HasLimits       bool
	LagWithinLimits time.Duration

	Letters   int
	DeadItems Destination
}

// Destination is where a queue's dead items go.
type Destination uint8

// The destinations.
const (
	Unknown Destination = iota
	Letters
	Hook // Options.OnDead
	Log
)

// Query asks for a page.
type Query struct {
	Filter     rules.Filter
	IsExact    bool // the filter's IDPrefix is a whole id
	After      string
	Size       int
	WithValues bool
}

// Entry is a pending item, an attempt or a dead letter.
type Entry[Item any] struct {
	Item          Item
	IsUndecodable bool

	// These are for an attempt. Either may be zero: a store may not know the start, and an attempt may have no timeout.
	StartedAt, OverrunsAt time.Time

	// These are for a letter. A damaged one has only its Key and Raw.
	Key, Reason string
	DiedAt      time.Time
	Raw         []byte
}

// Action is what Change does to each match.
type Action uint8

// The actions. Cancel is for pending items, and the others are for letters.
const (
	Cancel Action = iota
	Requeue
	Delete
)

// Progress is what a Change is known to have done, also after an error.
type Progress struct {
	Made, Refused int
	Next          string // empty at the end
}

// Handle carries a Source. A queue embeds it under an unexported name, and so adds nothing to its API.
type Handle[Item any] struct{ carried Source[Item] }

// NewHandle returns a Handle that carries s.
func NewHandle[Item any](s Source[Item]) Handle[Item] { return Handle[Item]{s} }

func (h Handle[Item]) source() Source[Item] { return h.carried }

// SourceOf returns the Source of a queue that embeds a Handle, or nil.
func SourceOf[Item, Queue any](q Queue) Source[Item] {
	if h, ok := any(q).(interface{ source() Source[Item] }); ok {
		return h.source()
	}
	return nil
}
