//go:build unix

package faulttest

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/delayqueue/delayqueue/internal/tests/queuetest"
)

// Run runs the tests that every store must pass, whether it has a server or not.
func Run(t *testing.T, newStore func(*testing.T) Store) {
	runEach(t, newStore, map[string]func(*testing.T, Store){
		"WithoutFaultsAHandlerMayOutlastItsLease": withoutFaultsAHandlerMayOutlastItsLease,
		"OthersTakeOverFromAKilledConsumer":       othersTakeOver((*Rig).KillConsumer),
		"OthersTakeOverFromAFrozenConsumer":       othersTakeOver((*Rig).FreezeConsumer),
		"AKilledProducerLosesNothingAccepted":     aKilledProducerLosesNothingAccepted,
	})
}

// RunOrders runs the further tests for a store whose queue is a [Shop].
func RunOrders(t *testing.T, newStore func(*testing.T) Store) {
	runEach(t, newStore, map[string]func(*testing.T, Store){
		"ATimerSharesTheFateOfItsOrder":      aTimerSharesTheFateOfItsOrder,
		"AKillBeforeTheCommitUndoesComplete": effectsHappenOnce((*Rig).KillConsumerBeforeCommit),
		"AKillAfterTheCommitKeepsComplete":   effectsHappenOnce((*Rig).KillConsumerAfterCommit),
		"AnOpenCompleteMayOutlastItsLease":   effectsHappenOnce((*Rig).FreezeConsumerBeforeCommit),
	})
}

func runEach(t *testing.T, newStore func(*testing.T) Store, tests map[string]func(*testing.T, Store)) {
	for name, test := range tests {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, newStore(t))
		})
	}
}

func withoutFaultsAHandlerMayOutlastItsLease(t *testing.T, store Store) {
	const lease = 3 * ShortLease // no stall of a busy machine is that long
	r := Start(t, store, []time.Duration{lease, lease, lease})
	r.Meet(func() {
		require.Never(t, func() bool {
			return len(r.ledger.held(func(held *run) bool { return held.contextEnded })) > 0
		}, lease, queuetest.Tick, "a handler has lost its lease")
	})
	assert.Zero(t, r.Finish().Repeats)
	assert.Zero(t, r.Producer.Errors())
}

func othersTakeOver(fault func(*Rig)) func(*testing.T, Store) {
	return func(t *testing.T, store Store) {
		r := Start(t, store, FirstShort)
		r.Meet(func() { fault(r) })
		assert.GreaterOrEqual(t, r.Finish().Repeats, 2)
	}
}

func aKilledProducerLosesNothingAccepted(t *testing.T, store Store) {
	r := Start(t, store, AllLong)
	r.StartProducerProcess()
	r.Meet(r.KillProducer)
	assert.Zero(t, r.Finish().Repeats)
}

func aTimerSharesTheFateOfItsOrder(t *testing.T, store Store) {
	r := Start(t, store, AllLong)
	r.StartProducerProcess()
	r.Meet(func() {
		r.KillProducerBeforeCommit()
		r.KillProducerAfterCommit()
	})
	assert.Zero(t, r.Finish().Repeats)
}

func effectsHappenOnce(fault func(*Rig)) func(*testing.T, Store) {
	return func(t *testing.T, store Store) {
		r := Start(t, store, FirstShort)
		r.Meet(func() { fault(r) })
		r.Finish()
	}
}
