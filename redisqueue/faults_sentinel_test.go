//go:build unix

package redisqueue_test

import (
	"strconv"
	"syscall"
	"testing"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/delayqueue/delayqueue/internal/tests/faulttest"
	"github.com/delayqueue/delayqueue/internal/tests/faulttest/child"
	"github.com/delayqueue/delayqueue/internal/tests/queuetest"
	"github.com/delayqueue/delayqueue/internal/tests/redistest"
)

// replicated is a master, its replica and the sentinel that watches them.
type replicated struct {
	t                         *testing.T
	master, replica           *redistest.Server
	masterAdmin, replicaAdmin *redis.Client
	sentinel                  *redis.Client
}

func TestEverythingRunsOnceAcrossAFailoverToACurrentReplica(t *testing.T) {
	t.Parallel()
	servers := startReplicated(t)
	r := faulttest.Start(t, direct(t, servers.address()), faulttest.AllLong)
	r.Load(faulttest.Backlog)
	awaitReplica(t, servers.masterAdmin, servers.replicaAdmin)
	r.OutliveMaster(servers.master, servers.failOver)
	assert.Zero(t, r.Finish().Repeats)
}

func TestAFailoverToALaggingReplicaUndoesOnlyWhatItMissed(t *testing.T) {
	t.Parallel()
	servers := startReplicated(t)
	r := faulttest.Start(t, direct(t, servers.address()), faulttest.AllShort)
	r.Load(faulttest.Backlog)
	awaitReplica(t, servers.masterAdmin, servers.replicaAdmin)

	require.NoError(t, servers.replica.Signal(syscall.SIGSTOP))
	require.NoError(t, servers.masterAdmin.ClientKillByFilter(t.Context(), "type", "replica").Err())
	undone, err := r.Producer.ScheduleDecoy()
	require.NoError(t, err)
	r.Flow()
	servers.master.Kill()
	require.NoError(t, servers.replica.Signal(syscall.SIGCONT))
	servers.failOver()
	r.Drain()

	assert.False(t, isPending(t, servers.address(), undone), "the replica did not lag")
	assert.Greater(t, r.Finish().Repeats, len(faulttest.AllShort)*child.Concurrency, "what ran after the link broke runs again")
}

func startReplicated(t *testing.T) *replicated {
	s := &replicated{t: t, master: redistest.Start(t, "--repl-diskless-sync-delay", "0")}
	port := strconv.Itoa(s.master.Port())
	s.replica = redistest.Start(t, "--replicaof", "127.0.0.1", port)
	s.masterAdmin, s.replicaAdmin = connect(t, s.master.Addr()), connect(t, s.replica.Addr())
	// A sentinel learns of replicas at once, and after that only every ten seconds.
	awaitLink(t, s.replicaAdmin)

	s.sentinel = connect(t, redistest.Start(t, "--sentinel").Addr())
	require.NoError(t, s.sentinel.Do(t.Context(), "sentinel", "monitor", masterName, "127.0.0.1", port, 1).Err())
	queuetest.Await(t, "the sentinel knows the replica", func() bool {
		replicas, err := s.sentinel.Do(t.Context(), "sentinel", "replicas", masterName).Slice()
		return err == nil && len(replicas) == 1
	})
	return s
}

func (s *replicated) address() string { return viaSentinel + s.sentinel.Options().Addr }

// failOver waits for the sentinel to replace the dead master. Only now is the
// sentinel made impatient, so that a busy machine causes no failover before.
func (s *replicated) failOver() {
	require.NoError(s.t, s.sentinel.Do(s.t.Context(), "sentinel", "set", masterName,
		"down-after-milliseconds", 1500, "failover-timeout", 5000).Err())
	awaitPromotion(s.t, s.replicaAdmin)
}
