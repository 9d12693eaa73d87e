//go:build unix

package faulttest

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/delayqueue/delayqueue"
	"github.com/delayqueue/delayqueue/redisqueue"
)

// producer writes to a queue and enters each write in the ledger.
type producer struct {
	t       *testing.T
	queue   *redisqueue.Queue[string]
	ledger  *ledger
	serial  atomic.Int64
	errors  atomic.Int64 // calls that returned one
	quiesce func()       // ends the trickle, if there is one, and waits for its last call
}

// schedule adds an item, of a delay, priority and number of attempts that vary.
func (p *producer) schedule() error {
	n := int(p.serial.Add(1))
	attempts := 1
	if n%7 == 0 {
		attempts = 2
	}
	delay, priority := time.Duration(n%50)*time.Millisecond, delayqueue.Priority(n%3-1)
	return p.submit(fmt.Sprint("item-", n), delay, attempts, delayqueue.WithPriority(priority))
}

// scheduleDecoy adds an item that stays pending until it is canceled.
func (p *producer) scheduleDecoy() (id string, err error) {
	id = fmt.Sprint("decoy-", p.serial.Add(1))
	return id, p.submit(id, time.Hour, 0)
}

func (p *producer) submit(id string, delay time.Duration, attempts int, opts ...delayqueue.ItemOption) error {
	// The server's clock has whole microseconds.
	planned := plan{value: fmt.Sprintf("%100s", id), notBefore: time.Now().Add(delay).Truncate(time.Microsecond), attempts: attempts}
	p.ledger.update(id, func(e *entry) { e.plan = planned })
	if err := p.queue.Schedule(p.t.Context(), id, planned.value, delay, opts...); err != nil {
		p.errors.Add(1)
		return err
	}
	p.ledger.update(id, func(e *entry) { e.accepted = true })
	return nil
}

// cancel tries until it gets an answer.
func (p *producer) cancel(id string) (canceled bool) {
	for try := 1; p.t.Context().Err() == nil; try++ {
		canceled, err := p.queue.Cancel(p.t.Context(), id)
		if err == nil {
			p.ledger.update(id, func(e *entry) { e.canceled, e.missed = canceled, !canceled && try == 1 })
			return canceled
		}
		p.errors.Add(1)
		time.Sleep(tick)
	}
	return false
}

// fill returns once count more items, a multiple of 20, are accepted.
func (p *producer) fill(count int) {
	const writers = 20
	ctx, cancel := context.WithTimeout(p.t.Context(), patience)
	defer cancel()
	var group sync.WaitGroup
	for range writers {
		group.Go(func() {
			for left := count / writers; left > 0 && ctx.Err() == nil; {
				if p.schedule() == nil {
					left--
				}
			}
		})
	}
	group.Wait()
	require.NoError(p.t, ctx.Err(), "the queue does not accept items")
}

// trickle keeps schedules and cancels coming until quiesce is called. Their errors
// are left to the ledger, which knows that such a write may or may not have happened.
func (p *producer) trickle() {
	ctx, cancel := context.WithCancel(p.t.Context())
	var group sync.WaitGroup
	repeat := func(write func()) {
		group.Go(func() {
			for ; ctx.Err() == nil; time.Sleep(tick) {
				write()
			}
		})
	}
	repeat(func() { _ = p.schedule() })
	repeat(func() {
		id, _ := p.scheduleDecoy()
		p.cancel(id)
	})
	p.quiesce = func() {
		cancel()
		group.Wait()
	}
	p.t.Cleanup(p.quiesce)
}
