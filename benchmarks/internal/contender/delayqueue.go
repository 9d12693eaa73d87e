package contender

import (
	"context"
	"time"

	"github.com/delayqueue/delayqueue"
)

// DelayQueue is the queue under test, with default options.
type DelayQueue struct {
	// API is for the workloads that go beyond what the peers offer.
	API *delayqueue.DelayQueue[int64]
}

// OpenDelayQueue starts the queue under test.
func OpenDelayQueue(c Config) *DelayQueue {
	api, err := delayqueue.New(func(_ context.Context, item delayqueue.Item[int64]) error {
		c.Deliver(item.Value)
		return nil
	}, nil)
	must(err)
	return &DelayQueue{API: api}
}

// Schedule implements [Queue].
func (q *DelayQueue) Schedule(id string, value int64, delay time.Duration) {
	must(q.API.Schedule(id, value, delay))
}

// Reschedule implements [Queue].
func (q *DelayQueue) Reschedule(id string, delay time.Duration) {
	must(q.API.Reschedule(id, delay))
}

// Cancel implements [Queue].
func (q *DelayQueue) Cancel(id string) {
	if !q.API.Cancel(id) {
		panic("delayqueue did not find the pending id " + id)
	}
}

// Settle implements [Queue]. Every call does its own work.
func (q *DelayQueue) Settle() {}

// Close implements [Queue].
func (q *DelayQueue) Close() { must(q.API.Close()) }
