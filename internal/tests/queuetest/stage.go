package queuetest

import (
	"context"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/delayqueue/delayqueue"
)

// Stage lets a test play a handler or a hook. Each call arrives on Calls, and
// lasts until the test ends it.
type Stage struct {
	Calls chan *Call
	t     *testing.T
}

// Call is one call of a handler or a hook.
type Call struct {
	delayqueue.Item[string]
	Ctx    context.Context
	result chan error
}

// NewStage returns a stage whose calls all return when the test ends.
func NewStage(t *testing.T) *Stage { return &Stage{Calls: make(chan *Call, 1000), t: t} }

// Handle is the handler. It ignores the end of its context.
func (s *Stage) Handle(ctx context.Context, it item) error {
	c := &Call{it, ctx, make(chan error, 1)}
	s.Calls <- c
	select {
	case err := <-c.result:
		return err
	case <-s.t.Context().Done():
		return nil
	}
}

// Hook is an OnError or OnDead. The call's Value is the error's text.
func (s *Stage) Hook(it item, err error) {
	it.Value = err.Error()
	_ = s.Handle(context.Background(), it) // A hook has no result.
}

// Expect returns the next call, which must be for this id.
func (s *Stage) Expect(id string) *Call {
	s.t.Helper()
	c := Receive(s.t, s.Calls)
	require.Equal(s.t, id, c.ID)
	return c
}

// End makes the call return err.
func (c *Call) End(err error) { c.result <- err }

// Consumer is the consuming side of a durable queue.
type Consumer[T any] interface {
	Run(ctx context.Context, handler delayqueue.Handler[T]) error
	Close() error
}

// Run starts a consumer, and closes it when the test ends. Calling stop ends its
// context and waits for Run, which must return nil.
func Run[T any](t *testing.T, q Consumer[T], handler delayqueue.Handler[T]) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	result := make(chan error, 1)
	go func() { result <- q.Run(ctx, handler) }()
	stop = sync.OnceFunc(func() {
		cancel()
		assert.NoError(t, Receive(t, result))
	})
	t.Cleanup(func() {
		assert.NoError(t, q.Close())
		stop()
	})
	return stop
}
