package delayqueue

import (
	"errors"
	"fmt"

	"github.com/delayqueue/delayqueue/internal/rules"
)

// Errors to test for with [errors.Is]. A call that the queue refuses has changed nothing.
var (
	// ErrClosed reports that the queue has stopped. The calls that add, change, take or wait
	// for items return it.
	ErrClosed = errors.New("delayqueue: the queue is closed")

	// ErrFull reports a new id when MaxPending items are pending.
	ErrFull = errors.New("delayqueue: the queue is full; try later or raise MaxPending")

	// ErrExists reports that IfAbsent met an id that is pending or running.
	ErrExists = errors.New("delayqueue: the id already exists")

	// ErrNotFound reports that there is no pending item to reschedule.
	ErrNotFound = errors.New("delayqueue: item not found")

	// ErrInvalidID reports an id that is empty or longer than 1024 bytes, and an Update whose
	// function returns an item with a different id.
	ErrInvalidID = rules.ErrInvalidID

	// ErrInvalidDelay reports a negative delay or timeout, the zero time, and a delay, timeout
	// or time that reaches more than 100 years ahead. Repeat gives it for a rule that it refuses.
	ErrInvalidDelay = rules.ErrInvalidDelay

	// ErrUnknownTopic fails the attempt of an item whose topic has no handler in ByTopic.
	ErrUnknownTopic = errors.New("delayqueue: unknown topic")
)

// HandlerError is a failed attempt, as LastError reports it.
type HandlerError struct {
	ID      string
	Attempt int
	Err     error // what the handler returned, or a *PanicError
}

// Error names the item, the attempt and the cause.
func (e *HandlerError) Error() string {
	return fmt.Sprintf("delayqueue: item %q failed on attempt %d: %v", e.ID, e.Attempt, e.Err)
}

// Unwrap returns Err.
func (e *HandlerError) Unwrap() error { return e.Err }

// PanicError is a panic or a [runtime.Goexit] in a handler, hook or backoff.
type PanicError struct {
	Value any    // the argument of panic, or an error that names Goexit
	Stack []byte // where it happened
}

// Error gives the value and leaves out the stack.
func (e *PanicError) Error() string { return fmt.Sprintf("delayqueue: panic: %v", e.Value) }
