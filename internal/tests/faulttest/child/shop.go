package child

import "context"

// Shop is a Queue in an SQL database that also has tables of orders. Each method
// is one transaction. It calls reached at each Point, and waits for it.
type Shop interface {
	Queue

	// Place writes an order and schedules its timer.
	Place(ctx context.Context, w Write, reached func(Point)) error

	// Pay cancels an order's timer and, if there was one, writes down the payment.
	Pay(ctx context.Context, id string) (canceled bool, err error)

	// Expire writes down that the order has expired, and completes its timer. It
	// repeats the transaction until that commits or the lease is lost.
	Expire(handlerCtx context.Context, id string, reached func(Point)) error
}

// Point is where a test can have a transaction stall.
type Point int

// The points.
const (
	Nowhere      Point = iota
	BeforeCommit       // all is written
	AfterCommit
)
