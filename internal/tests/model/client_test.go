package model

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/delayqueue/delayqueue"
)

// viaClient is a queue that sends each call through its Client, if that has the method.
type viaClient struct {
	queue
	t      *testing.T
	client *delayqueue.Client[int]
}

func (c *viaClient) mustSucceed(err error) {
	if err != nil {
		require.NoError(c.t, err, "a call of Client that only its context can fail")
	}
}

func (c *viaClient) Schedule(id string, value int, delay time.Duration, opts ...delayqueue.ItemOption) error {
	return c.client.Schedule(c.t.Context(), id, value, delay, opts...)
}

func (c *viaClient) ScheduleAt(id string, value int, at time.Time, opts ...delayqueue.ItemOption) error {
	return c.client.ScheduleAt(c.t.Context(), id, value, at, opts...)
}

func (c *viaClient) Add(value int, delay time.Duration, opts ...delayqueue.ItemOption) (string, error) {
	return c.client.Add(c.t.Context(), value, delay, opts...)
}

func (c *viaClient) Restore(items []item, opts ...delayqueue.ItemOption) error {
	return c.client.Restore(c.t.Context(), items, opts...)
}

func (c *viaClient) Reschedule(id string, delay time.Duration) error {
	return c.client.Reschedule(c.t.Context(), id, delay)
}

func (c *viaClient) RescheduleAt(id string, at time.Time) error {
	return c.client.RescheduleAt(c.t.Context(), id, at)
}

func (c *viaClient) Cancel(id string) bool {
	canceled, err := c.client.Cancel(c.t.Context(), id)
	c.mustSucceed(err)
	return canceled
}

func (c *viaClient) Clear() int {
	n, err := c.client.Clear(c.t.Context())
	c.mustSucceed(err)
	return n
}

func (c *viaClient) Get(id string) (item, bool) {
	it, found, err := c.client.Get(c.t.Context(), id)
	c.mustSucceed(err)
	return it, found
}

func (c *viaClient) Upcoming(n int) []item {
	items, err := c.client.Upcoming(c.t.Context(), n)
	c.mustSucceed(err)
	return items
}

func (c *viaClient) Running() []runningItem {
	items, err := c.client.Running(c.t.Context())
	c.mustSucceed(err)
	return items
}

func (c *viaClient) Len() int {
	n, err := c.client.Len(c.t.Context())
	c.mustSucceed(err)
	return n
}

func (c *viaClient) Stats() delayqueue.Stats {
	stats, err := c.client.Stats(c.t.Context())
	c.mustSucceed(err)
	return stats
}

func (c *viaClient) Pause()  { c.mustSucceed(c.client.Pause(c.t.Context())) }
func (c *viaClient) Resume() { c.mustSucceed(c.client.Resume(c.t.Context())) }

func (c *viaClient) Paused() bool {
	paused, err := c.client.Paused(c.t.Context())
	c.mustSucceed(err)
	return paused
}
