package model

import (
	"context"
	"errors"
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

func errorOf[T any](_ T, err error) error { return err }

// callWithEndedContext is a step that the model ignores, as it must change nothing.
func (w *world) callWithEndedContext() {
	ctx, cancel := context.WithDeadline(context.Background(), time.Now().Add(pick(w.dice, -time.Hour, time.Hour)))
	cancel()
	c, id, value, at := w.subject.viaClient.client, w.pendingID(), w.dice.unique(), w.dice.goodTime(w.model.now)
	w.touched = id
	type method struct {
		name string
		call func() error
	}
	m := pick(w.dice,
		method{"Schedule", func() error { return c.Schedule(ctx, id, value, tick) }},
		method{"ScheduleAt", func() error { return c.ScheduleAt(ctx, id, value, at) }},
		method{"Add", func() error { return errorOf(c.Add(ctx, value, tick)) }},
		method{"Restore", func() error { return c.Restore(ctx, []item{{ID: id, Value: value, DueAt: at}}) }},
		method{"Reschedule", func() error { return c.Reschedule(ctx, id, tick) }},
		method{"RescheduleAt", func() error { return c.RescheduleAt(ctx, id, at) }},
		method{"Cancel", func() error { return errorOf(c.Cancel(ctx, id)) }},
		method{"Clear", func() error { return errorOf(c.Clear(ctx)) }},
		method{"Get", func() error { _, _, err := c.Get(ctx, id); return err }},
		method{"Upcoming", func() error { return errorOf(c.Upcoming(ctx, 1)) }},
		method{"Running", func() error { return errorOf(c.Running(ctx)) }},
		method{"Len", func() error { return errorOf(c.Len(ctx)) }},
		method{"Stats", func() error { return errorOf(c.Stats(ctx)) }},
		method{"Pause", func() error { return c.Pause(ctx) }},
		method{"Resume", func() error { return c.Resume(ctx) }},
		method{"Paused", func() error { return errorOf(c.Paused(ctx)) }},
	)
	w.log("Client.%s (id %.20q) with a context that has ended", m.name, id)
	w.reached.note("Client with an ended context")
	same(w, true, errors.Is(m.call(), ctx.Err()), "whether the call gives its context's error")
}
