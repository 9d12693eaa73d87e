//go:build unix

package faulttest

import (
	"slices"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/delayqueue/delayqueue"
	"github.com/delayqueue/delayqueue/internal/tests/faulttest/child"
)

// Each fault is for Rig.Meet, and returns only once it has seen its effect. Those
// that hit one consumer take the oldest, which must have a short lease.

// KillConsumer ends a consumer with kill -9, and starts another.
func (r *Rig) KillConsumer() {
	victim := r.consumers[0]
	victim.kill()
	r.awaitStartedElsewhere(r.heldBy(victim))
	r.replace(victim)
}

// FreezeConsumer stops a consumer until others have its items.
func (r *Rig) FreezeConsumer() {
	victim := r.consumers[0]
	r.freeze(victim)
	interrupted := r.heldBy(victim)
	r.awaitStartedElsewhere(interrupted)
	victim.signal(syscall.SIGCONT)

	r.awaitContextsEnded(victim)
	r.ledger.end(interrupted[0], child.Succeed)
	r.ledger.end(interrupted[1], child.FailForGood)
	r.retire(victim, interrupted)
}

func (r *Rig) freeze(victim *consumer) {
	if r.store.WhileLocked != nil {
		r.store.WhileLocked(victim.freeze)
	} else {
		victim.freeze()
	}
}

// IsolateConsumer cuts a consumer off just before a handler returns. The consumer
// still trusts its lease then, so it is the store that must refuse the result.
// It needs proxies.
func (r *Rig) IsolateConsumer() {
	victim := r.consumers[0]
	interrupted := r.heldBy(victim)
	victim.proxy.SetRule(always(Delay))
	r.ledger.end(interrupted[0], child.FailForGood)
	r.awaitStartedElsewhere(interrupted)
	r.awaitContextsEnded(victim)

	victim.proxy.SetRule(always(Pass))
	require.Positive(r.t, victim.proxy.DeliverDelayed())
	r.retire(victim, interrupted)
}

func (r *Rig) awaitStartedElsewhere(interrupted []*run) {
	require.GreaterOrEqual(r.t, len(interrupted), 2, "handlers that the fault has met")
	for _, lost := range interrupted {
		r.await("another consumer has "+lost.item.ID, func() bool {
			return slices.ContainsFunc(r.consumers, func(c *consumer) bool {
				return c != lost.consumer && slices.ContainsFunc(r.heldBy(c), func(held *run) bool {
					return held.item.ID == lost.item.ID
				})
			})
		})
	}
}

func (r *Rig) awaitContextsEnded(victim *consumer) {
	r.await("the handlers that lost their leases are told to stop", func() bool {
		return len(r.ledger.held(func(held *run) bool { return held.consumer == victim && !held.contextEnded })) == 0
	})
}

// retire has victim deliver all its late results, and checks that they did not
// end the runs that took over.
func (r *Rig) retire(victim *consumer, interrupted []*run) {
	for _, held := range r.heldBy(victim) {
		r.ledger.end(held, child.Succeed)
	}
	victim.stop()
	for _, lost := range interrupted {
		err := r.observer.Schedule(r.t.Context(), lost.item.ID, "", time.Hour, delayqueue.IfAbsent())
		require.ErrorIs(r.t, err, delayqueue.ErrExists, "a late result has ended %s", lost.item.ID)
	}
	r.replace(victim)
}

// KillProducer ends the producer's process with kill -9 while it has writes to
// make, and starts another. It needs [Rig.StartProducerProcess].
func (r *Rig) KillProducer() {
	victim, errorsBefore := r.Producer.process.Load(), r.Producer.Errors()
	var burst sync.WaitGroup
	r.t.Cleanup(burst.Wait)
	for range 20 {
		burst.Go(func() {
			for r.Producer.Errors() == errorsBefore && r.t.Context().Err() == nil {
				_ = r.Producer.Schedule() // the ledger knows of an error
			}
		})
	}
	r.await("the producer is busy", func() bool { return victim.unanswered() >= 3 })
	victim.kill()
	r.await("a write is left unanswered", func() bool { return victim.unanswered() > 0 })
	r.replaceProducer(victim)
	burst.Wait()
}

func (r *Rig) replaceProducer(dead *producerProcess) {
	r.StartProducerProcess()
	close(dead.replaced)
}

// Server is a store's server.
type Server interface {
	// Kill ends it as kill -9 does, and keeps its files.
	Kill()

	// Restart starts it again on its files and its address.
	Restart() error
}

// RestartServer needs a server that writes to disk before it answers.
func (r *Rig) RestartServer(server Server) {
	errorsBefore := r.Producer.Errors()
	server.Kill()
	r.ledger.hold(noRun) // these results have nowhere to go yet
	r.await("the producer notices the outage", func() bool { return r.Producer.Errors() > errorsBefore })
	require.NoError(r.t, server.Restart())
}

// RestartServerAfterTheLeases is RestartServer with an outage that outlasts every lease.
func (r *Rig) RestartServerAfterTheLeases(server Server) {
	server.Kill()
	for _, c := range r.consumers {
		r.awaitContextsEnded(c)
	}
	r.ledger.hold(noRun)
	require.NoError(r.t, server.Restart())
}

// LoseMessages drops requests and replies of every process. It needs proxies.
func (r *Rig) LoseMessages() { r.LoseMessagesUntil(20) }

// LoseMessagesUntil is LoseMessages until each process has lost so many replies.
func (r *Rig) LoseMessagesUntil(replies int64) {
	lostBefore := make(map[*Proxy]int64)
	for _, p := range r.proxies() {
		lostBefore[p] = p.lostReplies.Load()
		var calls atomic.Int64
		pattern := []Fate{LoseReply, Pass, LoseRequest, Pass, LoseReply, LoseReply, Pass, Pass}
		p.SetRule(func() Fate { return pattern[int(calls.Add(1))%len(pattern)] })
	}
	for p, before := range lostBefore {
		r.await("every process has lost replies", func() bool { return p.lostReplies.Load() >= before+replies })
	}
	for p := range lostBefore {
		p.SetRule(always(Pass))
	}
}

// CutConnections hits those that listen for wake-ups too. It needs proxies.
func (r *Rig) CutConnections() {
	for range 10 {
		for _, p := range r.proxies() {
			r.await("there is a connection to cut", func() bool { return p.cutConnections() > 0 })
		}
		r.AwaitRuns(10)
	}
}

func (r *Rig) proxies() []*Proxy {
	var all []*Proxy
	if r.producerProxy != nil {
		all = append(all, r.producerProxy)
	}
	for _, c := range r.consumers {
		all = append(all, c.proxy)
	}
	return all
}
