//go:build unix

package faulttest

import (
	"fmt"
	"slices"
	"syscall"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/delayqueue/delayqueue/internal/tests/faulttest/child"
	"github.com/delayqueue/delayqueue/internal/tests/queuetest"
)

// These faults are like those in faults.go, and need a Shop.

// Kills returns every kind of kill -9. The rig needs a producer process.
func (r *Rig) Kills() []Fault {
	return []Fault{
		{"kill a busy producer", r.KillProducer},
		{"kill a producer before its commit", r.KillProducerBeforeCommit},
		{"kill a producer after its commit", r.KillProducerAfterCommit},
		{"kill a consumer in its handlers", r.KillConsumer},
		{"kill a consumer before it commits Complete", r.KillConsumerBeforeCommit},
		{"kill a consumer after it has committed Complete", r.KillConsumerAfterCommit},
	}
}

// KillProducerBeforeCommit ends the producer's process with kill -9 when it has
// written an order and its timer, which is due at once, and starts another.
func (r *Rig) KillProducerBeforeCommit() { r.killProducerAt(child.BeforeCommit) }

// KillProducerAfterCommit is KillProducerBeforeCommit just after the commit.
func (r *Rig) KillProducerAfterCommit() { r.killProducerAt(child.AfterCommit) }

func (r *Rig) killProducerAt(point child.Point) {
	p := r.Producer
	victim := p.process.Load()
	r.await("the producer stalls", func() bool {
		w := child.Write{ID: fmt.Sprint("stalled-", p.serial.Add(1)), IsOrder: true, StallAt: point}
		return p.submit(w, 1, func(w child.Write) (bool, error) { return p.writeIn(victim, w) }) == nil
	})
	victim.kill()
	r.replaceProducer(victim)
}

// KillConsumerBeforeCommit ends a consumer with kill -9 when a handler has written
// its effect and called Complete, and starts another.
func (r *Rig) KillConsumerBeforeCommit() {
	victim := r.consumers[0]
	id := r.stallOne(victim, child.BeforeCommit).item.ID
	runs := r.ledger.runsOf(id)
	victim.kill()
	r.replace(victim)
	r.await(id+" starts again", func() bool { return r.ledger.runsOf(id) > runs })
}

// KillConsumerAfterCommit is KillConsumerBeforeCommit between the commit and the handler's return.
func (r *Rig) KillConsumerAfterCommit() {
	victim := r.consumers[0]
	id := r.stallOne(victim, child.AfterCommit).item.ID
	r.ledger.update(id, func(e *entry) { e.lastRun = len(e.runs) })
	victim.kill()
	r.replace(victim)
	r.outlast(victim.lease)
}

// FreezeConsumerBeforeCommit stops a consumer for longer than its lease, with the
// transaction of a Complete open. That may then commit or not.
func (r *Rig) FreezeConsumerBeforeCommit() {
	victim := r.consumers[0]
	stalled := r.stallOne(victim, child.BeforeCommit)
	victim.freeze()
	r.ledger.end(stalled, child.Succeed)
	r.outlast(victim.lease)
	victim.signal(syscall.SIGCONT)
}

// ExhaustPool has handlers keep all of a consumer's connections for longer than
// its lease. It returns how many of its handlers lost theirs meanwhile.
func (r *Rig) ExhaustPool(connections int) (leasesLost int) {
	victim := r.consumers[0]
	others := r.heldBy(victim)
	require.NotEmpty(r.t, others, "handlers with a lease to lose")
	var stalled []*run
	r.withOrders(victim, connections, func(runs []*run) bool {
		for _, candidate := range runs {
			if queuetest.Receive(r.t, r.ledger.stall(candidate, child.BeforeCommit)) {
				stalled = append(stalled, candidate)
			}
		}
		return true
	})
	r.outlast(victim.lease)
	kept := r.ledger.held(func(held *run) bool { return slices.Contains(others, held) && !held.contextEnded })
	for _, s := range stalled {
		r.ledger.end(s, child.Succeed)
	}
	return len(others) - len(kept) + connections - len(stalled)
}

// stallOne returns a run of victim's that waits at a point of its Complete.
func (r *Rig) stallOne(victim *consumer, at child.Point) (stalled *run) {
	r.withOrders(victim, 1, func(runs []*run) bool {
		stalled = runs[0]
		return queuetest.Receive(r.t, r.ledger.stall(stalled, at))
	})
	return stalled
}

// withOrders gathers count of victim's runs that are to end with Complete, and
// does so again until use returns true. It leaves alone those that are held already.
func (r *Rig) withOrders(victim *consumer, count int, use func([]*run) bool) {
	pinned := r.heldBy(victim)
	wanted := func(held *run) bool {
		return held.consumer == victim && held.completes && !slices.Contains(pinned, held)
	}
	// The other consumers fill up, so they cannot keep every item from the victim.
	defer r.ledger.holdAlso(func(held *run) bool { return held.consumer != victim || wanted(held) })()
	r.await("the consumer has orders to expire", func() bool {
		for _, stale := range r.ledger.held(func(held *run) bool { return held.consumer == victim && held.contextEnded }) {
			r.ledger.end(stale, child.Succeed) // on a busy machine these could take all its workers
		}
		runs := r.ledger.held(wanted)
		return len(runs) >= count && use(runs[:count])
	})
}

// outlast returns when a lease that began before the call has ended, and others have had time to see that.
func (r *Rig) outlast(lease time.Duration) {
	end := time.Now().Add(lease + ShortLease/4)
	r.await("the lease has run out", func() bool { return time.Now().After(end) })
}
