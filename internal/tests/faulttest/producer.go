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
	"github.com/delayqueue/delayqueue/internal/tests/faulttest/child"
	"github.com/delayqueue/delayqueue/internal/tests/queuetest"
)

// A trickle pauses after each write: for pace, or for longer after a slow one. A
// slow store with one lock would otherwise have no time left for its consumers.
const pace, slowestPace = 5 * time.Millisecond, 200 * time.Millisecond

// Producer writes to the queue and enters each write in the ledger.
type Producer struct {
	t       *testing.T
	ledger  *ledger
	hasShop bool
	serial  atomic.Int64
	errors  atomic.Int64

	// The writes go to the process or, if there is none, to queue.
	queue   child.Queue
	process atomic.Pointer[producerProcess]
}

// Errors returns how many calls have failed.
func (p *Producer) Errors() int { return int(p.errors.Load()) }

// Schedule adds an item, of a delay, priority and number of attempts that vary.
// In a [Shop] some are orders, and some of those are rolled back.
func (p *Producer) Schedule() error {
	_, err := p.schedule()
	return err
}

func (p *Producer) schedule() (accepted bool, err error) {
	n := int(p.serial.Add(1))
	attempts := 1
	if n%7 == 0 {
		attempts = 2
	}
	delay, priority := time.Duration(n%50)*time.Millisecond, delayqueue.Priority(n%3-1)
	w := child.Write{ID: fmt.Sprint("item-", n), Delay: delay, Priority: priority, IsOrder: p.isOrder(n)}
	w.RollBack = w.IsOrder && n%11 == 0
	err = p.submit(w, attempts, p.write)
	return err == nil && !w.RollBack, err
}

func (p *Producer) isOrder(serial int) bool { return p.hasShop && serial%5 == 0 }

// ScheduleDecoy adds an item that stays pending until it is canceled.
func (p *Producer) ScheduleDecoy() (id string, err error) {
	n := int(p.serial.Add(1))
	id = fmt.Sprint("decoy-", n)
	return id, p.submit(child.Write{ID: id, Delay: time.Hour, IsOrder: p.isOrder(n)}, 0, p.write)
}

func (p *Producer) submit(w child.Write, attempts int, write func(child.Write) (bool, error)) error {
	w.Value = fmt.Sprintf("%100s", w.ID)
	// The store's clock has whole microseconds.
	planned := plan{value: w.Value, notBefore: time.Now().Add(w.Delay).Truncate(time.Microsecond), attempts: attempts, isOrder: w.IsOrder}
	if w.RollBack || w.StallAt == child.BeforeCommit {
		planned.attempts, planned.rolledBack = 0, true
	}
	p.ledger.update(w.ID, func(e *entry) { e.plan = planned })
	if _, err := write(w); err != nil {
		return err
	}
	p.ledger.update(w.ID, func(e *entry) { e.accepted = !e.rolledBack })
	return nil
}

// Cancel tries until it gets an answer.
func (p *Producer) Cancel(id string) (canceled bool) {
	w := child.Write{Cancel: true, ID: id}
	p.ledger.update(id, func(e *entry) { w.IsOrder = e.isOrder })
	for try := 1; p.t.Context().Err() == nil; try++ {
		canceled, err := p.write(w)
		if err == nil {
			p.ledger.update(id, func(e *entry) { e.canceled, e.missed = canceled, !canceled && try == 1 })
			return canceled
		}
		time.Sleep(pace)
	}
	return false
}

func (p *Producer) write(w child.Write) (canceled bool, err error) {
	if process := p.process.Load(); process == nil {
		canceled, err = w.Apply(p.t.Context(), p.queue)
	} else {
		canceled, err = p.writeIn(process, w)
	}
	if err != nil {
		p.errors.Add(1)
	}
	return canceled, err
}

func (p *Producer) writeIn(process *producerProcess, w child.Write) (canceled bool, err error) {
	ctx, cancel := context.WithTimeout(p.t.Context(), queuetest.Patience)
	defer cancel()
	return process.write(ctx, w)
}

// fill returns once count more items, a multiple of 20, are accepted.
func (p *Producer) fill(count int) {
	const writers = 20
	ctx, cancel := context.WithTimeout(p.t.Context(), queuetest.Patience)
	defer cancel()
	var group sync.WaitGroup
	for range writers {
		group.Go(func() {
			for left := count / writers; left > 0 && ctx.Err() == nil; {
				if accepted, _ := p.schedule(); accepted {
					left--
				}
			}
		})
	}
	group.Wait()
	require.NoError(p.t, ctx.Err(), "the queue does not accept items")
}

// trickle keeps schedules and cancels coming until stop, which waits for the last
// call. Their errors are left to the ledger, which knows that such a write may or
// may not have happened.
func (p *Producer) trickle() (stop func()) {
	ctx, cancel := context.WithCancel(p.t.Context())
	var group sync.WaitGroup
	repeat := func(write func()) {
		group.Go(func() {
			for ctx.Err() == nil {
				began := time.Now()
				write()
				time.Sleep(min(max(2*time.Since(began), pace), slowestPace))
			}
		})
	}
	repeat(func() { _ = p.Schedule() })
	repeat(func() {
		id, _ := p.ScheduleDecoy()
		p.Cancel(id)
	})
	stop = func() {
		cancel()
		group.Wait()
	}
	p.t.Cleanup(stop)
	return stop
}
