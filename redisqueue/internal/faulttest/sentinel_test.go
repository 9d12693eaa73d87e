//go:build unix

package faulttest

import (
	"strconv"
	"syscall"
	"testing"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/delayqueue/delayqueue/internal/redistest"
)

const masterName = "queues"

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
	r := directRig(t, allLong, servers.endpoint())
	r.load(backlog)
	servers.awaitReplica()

	servers.master.Kill()
	r.ledger.hold(noRun) // these results must find the new master
	r.producer.trickle()
	servers.failOver()
	r.awaitRuns(100)
	r.producer.quiesce()
	r.drain()
	assert.Zero(t, r.finish().repeats)
}

func TestAFailoverToALaggingReplicaUndoesOnlyWhatItMissed(t *testing.T) {
	t.Parallel()
	servers := startReplicated(t)
	r := directRig(t, allShort, servers.endpoint())
	r.load(backlog)
	servers.awaitReplica()

	require.NoError(t, servers.replica.Signal(syscall.SIGSTOP))
	require.NoError(t, servers.masterAdmin.ClientKillByFilter(t.Context(), "type", "replica").Err())
	undone, err := r.producer.scheduleDecoy()
	require.NoError(t, err)
	r.flow()
	servers.master.Kill()
	require.NoError(t, servers.replica.Signal(syscall.SIGCONT))
	servers.failOver()
	r.drain()

	_, found, err := r.observer.Get(t.Context(), undone)
	require.NoError(t, err)
	assert.False(t, found, "the replica did not lag")
	assert.Greater(t, r.finish().repeats, len(r.consumers)*concurrency, "what ran after the link broke runs again")
}

func startReplicated(t *testing.T) *replicated {
	s := &replicated{t: t, master: redistest.Start(t, "--repl-diskless-sync-delay", "0")}
	port := strconv.Itoa(s.master.Port())
	s.replica = redistest.Start(t, "--replicaof", "127.0.0.1", port)
	s.masterAdmin, s.replicaAdmin = connect(t, s.master.Addr()), connect(t, s.replica.Addr())
	// A sentinel learns of replicas at once, and after that only every ten seconds.
	await(t, "the replica is linked", func() bool { return s.replication(s.replicaAdmin, "master_link_status") == "up" })

	s.sentinel = connect(t, redistest.Start(t, "--sentinel").Addr())
	require.NoError(t, s.sentinel.Do(t.Context(), "sentinel", "monitor", masterName, "127.0.0.1", port, 1).Err())
	await(t, "the sentinel knows the replica", func() bool {
		replicas, err := s.sentinel.Do(t.Context(), "sentinel", "replicas", masterName).Slice()
		return err == nil && len(replicas) == 1
	})
	return s
}

func (s *replicated) endpoint() endpoint {
	return endpoint{Addr: s.sentinel.Options().Addr, MasterName: masterName}
}

func (s *replicated) replication(server *redis.Client, field string) string {
	info := server.InfoMap(s.t.Context(), "replication")
	require.NoError(s.t, info.Err())
	return info.Item("Replication", field)
}

// awaitReplica returns once the replica has all that the master has now.
func (s *replicated) awaitReplica() {
	offset := func(server *redis.Client) int {
		n, err := strconv.Atoi(s.replication(server, "master_repl_offset"))
		require.NoError(s.t, err)
		return n
	}
	target := offset(s.masterAdmin)
	await(s.t, "the replica has caught up", func() bool { return offset(s.replicaAdmin) >= target })
}

// failOver waits for the sentinel to replace the dead master. Only now is the
// sentinel made impatient, so that a busy machine causes no failover before.
func (s *replicated) failOver() {
	require.NoError(s.t, s.sentinel.Do(s.t.Context(), "sentinel", "set", masterName,
		"down-after-milliseconds", 1500, "failover-timeout", 5000).Err())
	await(s.t, "the replica is promoted", func() bool { return s.replication(s.replicaAdmin, "role") == "master" })
}
