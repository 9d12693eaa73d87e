package harness

import (
	"context"
	"errors"
	"time"
)

// While runs background until work returns, and then waits for it to stop.
// If background stops first, work's context ends.
func While(ctx context.Context, background, work func(context.Context) error) error {
	ctx, stop := context.WithCancel(ctx)
	stopped := make(chan error)
	go func() {
		err := background(ctx)
		stop()
		stopped <- err
	}()
	err := work(ctx)
	stop()
	return errors.Join(err, <-stopped)
}

// Sleep waits for d, or until ctx ends.
func Sleep(ctx context.Context, d time.Duration) error {
	_, err := Receive(ctx, time.After(d))
	return err
}

// Receive waits for a value, or until ctx ends.
func Receive[V any](ctx context.Context, from <-chan V) (value V, err error) {
	select {
	case value = <-from:
		return value, nil
	case <-ctx.Done():
		return value, ctx.Err()
	}
}
