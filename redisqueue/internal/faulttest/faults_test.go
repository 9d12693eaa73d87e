//go:build unix

package faulttest

import (
	"slices"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/delayqueue/delayqueue"
)

// Each fault is for rig.meet, and returns only once it has seen its effect. Those
// that hit one consumer take the oldest, which must have a short lease.

func killConsumer(r *rig) {
	victim := r.consumers[0]
	victim.kill()
	awaitTakeover(r, victim)
	r.replace(victim)
}

func freezeConsumer(r *rig) {
	victim := r.consumers[0]
	victim.signal(syscall.SIGSTOP)
	interrupted := awaitTakeover(r, victim)
	victim.signal(syscall.SIGCONT)

	awaitContextsEnded(r, victim)
	r.ledger.end(interrupted[0], succeed)
	r.ledger.end(interrupted[1], failForGood)
	retire(r, victim, interrupted)
}

// isolateConsumer cuts a consumer off just before a handler returns. The consumer
// still trusts its lease then, so it is the server that must refuse the result.
func isolateConsumer(r *rig) {
	victim := r.consumers[0]
	interrupted := r.heldBy(victim)
	victim.proxy.setRule(always(delay))
	r.ledger.end(interrupted[0], failForGood)
	awaitStartedElsewhere(r, interrupted)
	awaitContextsEnded(r, victim)

	victim.proxy.setRule(always(pass))
	require.Positive(r.t, victim.proxy.deliverDelayed())
	retire(r, victim, interrupted)
}

// awaitTakeover returns the runs that victim is stuck in, once others have their items.
func awaitTakeover(r *rig, victim *consumer) []*run {
	interrupted := r.heldBy(victim)
	awaitStartedElsewhere(r, interrupted)
	return interrupted
}

func awaitStartedElsewhere(r *rig, interrupted []*run) {
	require.GreaterOrEqual(r.t, len(interrupted), 2, "handlers that the fault has met")
	for _, lost := range interrupted {
		await(r.t, "another consumer has "+lost.item.ID, func() bool {
			return slices.ContainsFunc(r.consumers, func(c *consumer) bool {
				return c != lost.consumer && slices.ContainsFunc(r.heldBy(c), func(held *run) bool {
					return held.item.ID == lost.item.ID
				})
			})
		})
	}
}

func awaitContextsEnded(r *rig, victim *consumer) {
	await(r.t, "the handlers that lost their leases are told to stop", func() bool {
		return len(r.ledger.held(func(held *run) bool { return held.consumer == victim && !held.contextEnded })) == 0
	})
}

// retire has victim deliver all its late results, and checks that they did not
// end the runs that took over.
func retire(r *rig, victim *consumer, interrupted []*run) {
	for _, held := range r.heldBy(victim) {
		r.ledger.end(held, succeed)
	}
	victim.stop()
	for _, lost := range interrupted {
		err := r.observer.Schedule(r.t.Context(), lost.item.ID, "", time.Hour, delayqueue.IfAbsent())
		require.ErrorIs(r.t, err, delayqueue.ErrExists, "a late result has ended %s", lost.item.ID)
	}
	r.replace(victim)
}

// restartServer needs a durable server.
func restartServer(r *rig) {
	errorsBefore := r.producer.errors.Load()
	r.server.Kill()
	r.ledger.hold(noRun) // these results have nowhere to go yet
	await(r.t, "the producer notices the outage", func() bool { return r.producer.errors.Load() > errorsBefore })
	require.NoError(r.t, r.server.Restart())
}

func loseMessages(r *rig) {
	lostBefore := make(map[*proxy]int64)
	for _, p := range proxies(r) {
		lostBefore[p] = p.lostReplies.Load()
		var calls atomic.Int64
		pattern := []fate{loseReply, pass, loseRequest, pass, loseReply, loseReply, pass, pass}
		p.setRule(func() fate { return pattern[int(calls.Add(1))%len(pattern)] })
	}
	for p, before := range lostBefore {
		await(r.t, "every process has lost replies", func() bool { return p.lostReplies.Load() >= before+20 })
	}
	for p := range lostBefore {
		p.setRule(always(pass))
	}
}

// cutConnections hits the subscriptions too.
func cutConnections(r *rig) {
	for range 10 {
		for _, p := range proxies(r) {
			await(r.t, "there is a connection to cut", func() bool { return p.cutConnections() > 0 })
		}
		r.awaitRuns(10)
	}
}

func proxies(r *rig) []*proxy {
	all := []*proxy{r.producerProxy}
	for _, c := range r.consumers {
		all = append(all, c.proxy)
	}
	return all
}

func flushScripts(r *rig) {
	for range 10 {
		before := errorsSent(r.t, r.admin, "NOSCRIPT")
		require.NoError(r.t, r.admin.ScriptFlush(r.t.Context()).Err())
		await(r.t, "a call misses its script", func() bool { return errorsSent(r.t, r.admin, "NOSCRIPT") != before })
		r.awaitRuns(10)
	}
}

// exhaustMemory sets a limit that no draining gets the server below.
func exhaustMemory(r *rig) {
	decoy, err := r.producer.scheduleDecoy()
	require.NoError(r.t, err)
	setMaxMemory(r, "1")

	refused, err := r.producer.scheduleDecoy()
	require.ErrorContains(r.t, err, "out of memory")
	_, found, err := r.observer.Get(r.t.Context(), refused)
	require.NoError(r.t, err)
	require.False(r.t, found, "a refused item is pending")
	require.True(r.t, r.producer.cancel(decoy))

	require.Positive(r.t, r.stats().Running, "there is nothing to drain")
	r.drain()
	setMaxMemory(r, "0")
}

func setMaxMemory(r *rig, bytes string) {
	require.NoError(r.t, r.admin.ConfigSet(r.t.Context(), "maxmemory", bytes).Err())
}
