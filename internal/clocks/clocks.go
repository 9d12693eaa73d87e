// Package clocks has what both engines need to accept a fake clock.
package clocks

import (
	"context"
	"fmt"
	"reflect"
	"time"

	"github.com/benbjohnson/clock"
)

// Check refuses a clock that would panic. The error starts with the package's name.
func Check(pkg string, c clock.Clock) error {
	if mock, ok := c.(*clock.Mock); ok && mock == nil {
		return fmt.Errorf("%s: Options.Clock is a nil *clock.Mock; use clock.NewMock, or leave it unset", pkg)
	}
	return nil
}

// IsSystem reports whether c is what [clock.New] returns.
func IsSystem(c clock.Clock) bool { return reflect.TypeOf(c) == reflect.TypeOf(clock.New()) }

// WithFakeTimeout is [context.WithTimeout] on a fake clock. The context has no
// Deadline, since one in fake time would fail every real dial that is made with it.
func WithFakeTimeout(parent context.Context, fake clock.Clock, d time.Duration) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancelCause(parent)
	timer := fake.AfterFunc(d, func() { cancel(context.DeadlineExceeded) })
	return timeoutContext{ctx, parent}, func() {
		timer.Stop()
		cancel(nil)
	}
}

type timeoutContext struct {
	context.Context
	parent context.Context
}

func (c timeoutContext) Err() error {
	if err := c.Context.Err(); err == nil || context.Cause(c.Context) != context.DeadlineExceeded { //nolint:errorlint // only the timer gives this very value
		return err
	}
	return context.DeadlineExceeded
}

// Value skips the inner context. Derived contexts would otherwise attach to it
// directly, and end with Canceled.
func (c timeoutContext) Value(key any) any { return c.parent.Value(key) }
