package delayqueue

import (
	"context"

	"github.com/delayqueue/delayqueue/internal/rules"
)

// Filter selects items or dead letters. Both Topic and IDPrefix must match, and an empty one
// matches any.
type Filter struct {
	Topic, IDPrefix string

	// All confirms that an empty filter is meant. Without it, a call that changes anything refuses
	// such a filter, so that a customer's missing name cannot cancel everybody's items.
	All bool
}

// CancelWhere cancels every item that matches, in one step, and returns how many were pending.
// Like [DelayQueue.CancelFunc], it looks at each item of the queue.
func (c *Client[T]) CancelWhere(ctx context.Context, f Filter) (int, error) {
	filter := rules.Filter(f)
	if err := filter.CheckForChange(); err != nil {
		return 0, err
	}
	if filter.IsEmpty() {
		return c.Clear(ctx)
	}
	return resultUnlessEnded(ctx, func() int {
		return c.queue.CancelFunc(func(item Item[T]) bool { return filter.Matches(item.ID, item.Topic) })
	})
}
