package durable

import (
	"context"
	"errors"
	"fmt"
)

// Errors to test for with [errors.Is], beside those of package delayqueue.
var (
	// ErrExpired is the cause of death of an item that could not start within MaxLateness.
	ErrExpired = errors.New("durable: the item expired before it could start")

	// ErrTooLarge reports a value that encodes to more than MaxValueSize, or a
	// topic of more than 1 MiB. The call has changed nothing.
	ErrTooLarge = errors.New("durable: the item is too large")

	// ErrLeaseLost says that an attempt is no longer this consumer's. It is the
	// [context.Cause] of a handler's context that has ended for that reason.
	ErrLeaseLost = errors.New("durable: the attempt has lost its lease")
)

var errInterrupted = errors.New("durable: the consumer has stopped, so another may run the item")

// packageName is the name of a store's package. Users called that package, so
// its name starts the engine's errors and log lines.
type packageName string

func (p packageName) errorf(format string, args ...any) error {
	return fmt.Errorf(p.says(format), args...)
}

func (p packageName) says(text string) string { return string(p) + ": " + text }

func (p packageName) contextError(ctx context.Context) error { return p.errorf("%w", ctx.Err()) }
