package store

import (
	"context"
	"time"

	"github.com/delayqueue/delayqueue/internal/rules"
)

// Tx is a queue inside a transaction of the user's. Only a store in a database
// has one. Nothing that it writes has any effect before the commit, and nobody
// tells the store how the transaction ends.
//
// The engine calls it on the user's goroutine, with the user's context, and
// waits for it. A refusal leaves the transaction usable, and an error wraps the
// database's.
type Tx interface {
	// Write makes an operation on an id.
	Write(ctx context.Context, w Write) (Result, error)

	// Get is [Store.Get] as the transaction sees it.
	Get(ctx context.Context, id string) (item Item, found bool, err error)

	// Hold is [Store.Look], and keeps all others from changing the id until the transaction ends.
	Hold(ctx context.Context, id string) (Snapshot, error)

	// IDs is [Store.IDs] as the transaction sees it.
	IDs(ctx context.Context, filter rules.Filter) ([]string, error)

	// Now is [Store.Now] on the transaction's connection.
	Now(ctx context.Context) (time.Time, error)

	// Complete stores a Succeed with KeepLease and this Next, and marks the lease for
	// [Answer.Completed]. If it cannot, it changes nothing.
	Complete(ctx context.Context, lease Lease, next time.Time) (Completion, error)
}

// Completion is what became of a [Tx.Complete].
type Completion uint8

// The results of Complete.
const (
	LeaseLost Completion = iota // the lease does not stand, or has an outcome already
	Completed
	SeriesCanceled
)
