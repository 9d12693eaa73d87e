//go:build unix

package redisqueue_test

import (
	"strconv"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/delayqueue/delayqueue/internal/tests/faulttest"
	"github.com/delayqueue/delayqueue/internal/tests/queuetest"
	"github.com/delayqueue/delayqueue/internal/tests/redistest"
)

// onDisk makes a server write to disk before it answers.
var onDisk = []string{"--appendonly", "yes", "--appendfsync", "always"}

// standalone is a rig on one server, with the faults that are particular to Redis.
type standalone struct {
	*faulttest.Rig
	t      *testing.T
	server *redistest.Server
	admin  *redis.Client
}

func startStandalone(t *testing.T, leases []time.Duration, serverArgs ...string) *standalone {
	server := redistest.Start(t, serverArgs...)
	return &standalone{faulttest.Start(t, proxied(t, server), leases), t, server, connect(t, server.Addr())}
}

func TestCommon(t *testing.T) {
	t.Parallel()
	faulttest.Run(t, func(t *testing.T) faulttest.Store { return proxied(t, redistest.Start(t)) })
}

func TestSeriesOutlastFaults(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t, onDisk...)
	faulttest.RunSeries(t, proxied(t, server), server)
}

func TestLimitsOutlastFaults(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t, onDisk...)
	faulttest.RunLimits(t, proxied(t, server), server)
}

func TestOthersTakeOverFromAnIsolatedConsumer(t *testing.T) {
	t.Parallel()
	r := startStandalone(t, faulttest.FirstShort)
	r.Meet(r.IsolateConsumer)
	assert.GreaterOrEqual(t, r.Finish().Repeats, 2)
}

func TestEverythingRunsOnceDespite(t *testing.T) {
	t.Parallel()
	for _, test := range []struct {
		name       string
		fault      func(*standalone)
		serverArgs []string
	}{
		{"a killed server", (*standalone).restartServer, onDisk},
		{"lost messages", (*standalone).LoseMessages, nil},
		{"cut connections", (*standalone).CutConnections, nil},
		{"flushed scripts", (*standalone).flushScripts, nil},
	} {
		t.Run(test.name, func(t *testing.T) {
			t.Parallel()
			r := startStandalone(t, faulttest.AllLong, test.serverArgs...)
			r.Meet(func() { test.fault(r) })
			assert.Zero(t, r.Finish().Repeats)
		})
	}
}

func TestAnOutageLongerThanTheLeasesSpendsNoAttempt(t *testing.T) {
	t.Parallel()
	r := startStandalone(t, faulttest.AllShort, onDisk...)
	r.Meet(func() { r.RestartServerAfterTheLeases(r.server) })
	assert.GreaterOrEqual(t, r.Finish().Repeats, 2*len(faulttest.AllShort))
}

func TestAFullServerRefusesItemsAndStillDrains(t *testing.T) {
	t.Parallel()
	r := startStandalone(t, faulttest.AllLong)
	r.Load(faulttest.Backlog)
	r.setMaxMemory(strconv.Itoa(infoNumber(t, r.admin, "Memory", "used_memory") + 30_000))
	var err error
	queuetest.Await(t, "the items have filled the server", func() bool {
		for i := 0; i < 100 && err == nil; i++ {
			err = r.Producer.Schedule()
		}
		return err != nil
	})
	require.ErrorContains(t, err, "out of memory")
	r.setMaxMemory("0")

	r.Flow()
	r.exhaustMemory()
	assert.Zero(t, r.Finish().Repeats)
}

func TestFaultsInRandomOrder(t *testing.T) {
	faulttest.SkipUnlessLongRun(t)
	t.Parallel()
	r := startStandalone(t, faulttest.AllShort, onDisk...)
	kinds := []faulttest.Fault{
		{Name: "kill a consumer", Inject: r.KillConsumer},
		{Name: "freeze a consumer", Inject: r.FreezeConsumer},
		{Name: "isolate a consumer", Inject: r.IsolateConsumer},
		{Name: "restart the server", Inject: r.restartServer},
		{Name: "lose messages", Inject: r.LoseMessages},
		{Name: "cut connections", Inject: r.CutConnections},
		{Name: "flush scripts", Inject: r.flushScripts},
		{Name: "exhaust memory", Inject: r.exhaustMemory},
	}
	r.MeetInRandomOrder(kinds)
}

func (r *standalone) restartServer() { r.RestartServer(r.server) }

func (r *standalone) flushScripts() {
	for range 10 {
		before := errorsSent(r.t, r.admin, "NOSCRIPT")
		require.NoError(r.t, r.admin.ScriptFlush(r.t.Context()).Err())
		queuetest.Await(r.t, "a call misses its script", func() bool { return errorsSent(r.t, r.admin, "NOSCRIPT") != before })
		r.AwaitRuns(10)
	}
}

// exhaustMemory sets a limit that no draining gets the server below.
func (r *standalone) exhaustMemory() {
	decoy, err := r.Producer.ScheduleDecoy()
	require.NoError(r.t, err)
	r.setMaxMemory("1")

	refused, err := r.Producer.ScheduleDecoy()
	require.ErrorContains(r.t, err, "out of memory")
	require.False(r.t, isPending(r.t, r.server.Addr(), refused), "a refused item is pending")
	require.True(r.t, r.Producer.Cancel(decoy))

	require.Positive(r.t, r.Stats().Running, "there is nothing to drain")
	r.Drain()
	r.setMaxMemory("0")
}

func (r *standalone) setMaxMemory(bytes string) {
	require.NoError(r.t, r.admin.ConfigSet(r.t.Context(), "maxmemory", bytes).Err())
}
