//go:build unix

package faulttest

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/delayqueue/delayqueue"
	"github.com/delayqueue/delayqueue/internal/tests/faulttest/child"
)

// RunLimits has consumers with limits on each topic meet kills, freezes and forced stops, lost
// messages if the store is proxied, and a restart of the server unless that is nil. The topic
// "slow" has all its slots taken at each fault, and "fast" is held back by its rate.
func RunLimits(t *testing.T, store Store, server Server) {
	r := &Rig{t: t, store: store, ledger: newLedger(), observer: store.Open(store.Address), hasLimits: true}
	for range 3 {
		r.addConsumer(ShortLease)
	}
	faults := []func(victim *consumer){
		func(victim *consumer) { victim.kill(); r.replace(victim) },
		func(victim *consumer) { victim.stop(); r.replace(victim) }, // its handlers outlast ShutdownGrace
		func(victim *consumer) {
			r.freeze(victim)
			r.replace(victim)
			r.awaitAllSlotsTaken()
			victim.signal(syscall.SIGCONT)
			for _, late := range r.heldBy(victim) {
				r.ledger.end(late, child.Succeed) // which must not free the slot a second time
			}
			victim.stop()
		},
	}
	if store.Proxied != nil {
		faults = append(faults, func(*consumer) {
			ctx, stop := context.WithCancel(t.Context())
			var writing sync.WaitGroup
			defer writing.Wait()
			defer stop()
			writing.Go(func() { // so that each consumer keeps calling
				for i, ticks := 0, time.Tick(2*child.RatePerTopic.Every); ctx.Err() == nil; i++ {
					assert.NoError(t, r.observer.Schedule(t.Context(), fmt.Sprint(i%8), "", 0, delayqueue.WithTopic("fast")))
					<-ticks
				}
			})
			r.ledger.hold(noRun)
			r.LoseMessagesUntil(4)
		})
	}
	if server != nil {
		faults = append(faults, func(*consumer) { server.Kill(); require.NoError(t, server.Restart()) })
	}

	for round, fault := range append(faults, func(*consumer) {}) {
		r.ledger.hold(func(held *run) bool { return held.item.Topic == "slow" })
		for i := range 24 {
			topic := []string{"slow", "fast", "fast"}[i%3]
			r.await("a write is stored", func() bool { // the observer's connections may be from before a restart
				return r.observer.Schedule(t.Context(), fmt.Sprint(round, "-", i), "", 0, delayqueue.WithTopic(topic)) == nil
			})
		}
		fault(r.awaitAllSlotsTaken())
		r.Drain()
	}
	r.ledger.auditLimits(t)
}

// awaitAllSlotsTaken waits until the current consumers run as many slow items as they may, and returns one that does.
func (r *Rig) awaitAllSlotsTaken() *consumer {
	var held []*run
	r.await("no slot is left taken by a run that is over", func() bool {
		held = r.ledger.held(func(held *run) bool { return slices.Contains(r.consumers, held.consumer) })
		return len(held) >= child.SlotsPerTopic
	})
	return held[0].consumer
}

// auditLimits goes by the claims that the store showed to each handler as it started.
func (l *ledger) auditLimits(t *testing.T) {
	l.mu.Lock()
	defer l.mu.Unlock()
	type claim struct {
		id string
		at int64
	}
	claims, mostRunning := map[string]map[claim]bool{"slow": {}, "fast": {}}, 0
	for _, e := range l.entries {
		for _, r := range e.runs {
			running := make(map[string]int)
			for _, other := range r.running {
				running[other.Item.Topic]++
				mostRunning = max(mostRunning, running[other.Item.Topic])
				claims[other.Item.Topic][claim{other.Item.ID, other.StartedAt.UnixMicro()}] = true
			}
		}
	}
	assert.Equal(t, child.SlotsPerTopic, mostRunning, "the most claims that a topic had at once")

	for topic, seen := range claims {
		inOrder := slices.SortedFunc(maps.Keys(seen), func(a, b claim) int { return int(a.at - b.at) })
		assert.GreaterOrEqual(t, len(inOrder), 20, "claims of %s that were seen", topic)
		for i, first := range inOrder {
			for n, last := range inOrder[i:] {
				span := time.Duration(last.at-first.at) * time.Microsecond
				require.LessOrEqual(t, n+1, child.RatePerTopic.Burst+int(span/child.RatePerTopic.Every), "claims of %s within %v", topic, span)
			}
		}
	}
}
