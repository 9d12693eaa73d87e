//go:build unix

package faulttest

import (
	"flag"
	"strconv"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

var faultCount = flag.Int("faults", 0, "how many faults TestFaultsInRandomOrder injects (default: each kind once)")

func TestWithoutFaultsEverythingRunsOnce(t *testing.T) {
	t.Parallel()
	r := standaloneRig(t, allLong)
	r.meet(func(*rig) {})
	assert.Zero(t, r.finish().repeats)
	assert.Zero(t, r.producer.errors.Load())
}

func TestWithoutFaultsAHandlerMayOutlastItsLease(t *testing.T) {
	t.Parallel()
	const lease = 3 * shortLease // no stall of a busy machine is that long
	r := standaloneRig(t, leases{lease, lease, lease})
	r.meet(func(r *rig) {
		require.Never(t, func() bool {
			return len(r.ledger.held(func(held *run) bool { return held.contextEnded })) > 0
		}, lease+shortLease, tick, "a handler has lost its lease")
	})
	assert.Zero(t, r.finish().repeats)
}

func TestOthersTakeOverFromAConsumerThatIs(t *testing.T) {
	t.Parallel()
	for name, fault := range map[string]func(*rig){"killed": killConsumer, "frozen": freezeConsumer, "isolated": isolateConsumer} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := standaloneRig(t, firstShort)
			r.meet(fault)
			assert.GreaterOrEqual(t, r.finish().repeats, 2)
		})
	}
}

func TestEverythingRunsOnceDespite(t *testing.T) {
	t.Parallel()
	for _, test := range []struct {
		name       string
		fault      func(*rig)
		serverArgs []string
	}{
		{"a killed server", restartServer, durable},
		{"lost messages", loseMessages, nil},
		{"cut connections", cutConnections, nil},
		{"flushed scripts", flushScripts, nil},
	} {
		t.Run(test.name, func(t *testing.T) {
			t.Parallel()
			r := standaloneRig(t, allLong, test.serverArgs...)
			r.meet(test.fault)
			assert.Zero(t, r.finish().repeats)
		})
	}
}

func TestAnOutageLongerThanTheLeasesSpendsNoAttempt(t *testing.T) {
	t.Parallel()
	r := standaloneRig(t, allShort, durable...)
	r.meet(func(r *rig) {
		r.server.Kill()
		for _, c := range r.consumers {
			awaitContextsEnded(r, c)
		}
		r.ledger.hold(noRun)
		require.NoError(t, r.server.Restart())
	})
	assert.GreaterOrEqual(t, r.finish().repeats, 2*len(r.consumers))
}

func TestAFullServerRefusesItemsAndStillDrains(t *testing.T) {
	t.Parallel()
	r := standaloneRig(t, allLong)
	r.load(backlog)
	setMaxMemory(r, strconv.Itoa(infoNumber(t, r.admin, "Memory", "used_memory")+100_000))
	var err error
	await(t, "the items have filled the server", func() bool {
		for i := 0; i < 100 && err == nil; i++ {
			err = r.producer.schedule()
		}
		return err != nil
	})
	require.ErrorContains(t, err, "out of memory")
	setMaxMemory(r, "0")

	r.flow()
	exhaustMemory(r)
	assert.Zero(t, r.finish().repeats)
}

func TestFaultsInRandomOrder(t *testing.T) {
	t.Parallel()
	faults := []struct {
		name   string
		inject func(*rig)
	}{
		{"kill a consumer", killConsumer},
		{"freeze a consumer", freezeConsumer},
		{"isolate a consumer", isolateConsumer},
		{"restart the server", restartServer},
		{"lose messages", loseMessages},
		{"cut connections", cutConnections},
		{"flush scripts", flushScripts},
		{"exhaust memory", exhaustMemory},
	}
	count := *faultCount
	if count == 0 {
		count = len(faults)
	}

	r := standaloneRig(t, allShort, durable...)
	for i := range count {
		turn := i % len(faults)
		if turn == 0 {
			r.random.Shuffle(len(faults), func(a, b int) { faults[a], faults[b] = faults[b], faults[a] })
		}
		t.Logf("fault %d: %s", i+1, faults[turn].name)
		r.meet(faults[turn].inject)
	}
	assert.GreaterOrEqual(t, r.finish().accepted, count*backlog)
}
