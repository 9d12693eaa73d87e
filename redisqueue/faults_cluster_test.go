//go:build unix

package redisqueue_test

import (
	"strconv"
	"strings"
	"testing"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/delayqueue/delayqueue/internal/tests/faulttest"
	"github.com/delayqueue/delayqueue/internal/tests/queuetest"
	"github.com/delayqueue/delayqueue/internal/tests/redistest"
)

const slotCount = 16384

type clusterNode struct {
	*redis.Client
	server *redistest.Server
	id     string
	port   string
}

func TestEverythingRunsOnceWhileTheSlotMoves(t *testing.T) {
	t.Parallel()
	nodes, slot := startCluster(t)
	r := faulttest.Start(t, direct(t, viaCluster+nodes[0].server.Addr()), faulttest.AllLong)
	r.Meet(func() { moveSlot(t, slot, nodes[0], nodes[1], nodes[2]) })
	assert.Zero(t, r.Finish().Repeats)
	assert.Zero(t, r.Producer.Errors(), "a producer waits for the move to end")
}

// A dead master redirects nobody, so the queue must have its client look for the new one.
func TestEverythingRunsOnceAcrossAClusterFailover(t *testing.T) {
	t.Parallel()
	nodes, _ := startCluster(t)
	master, replica := nodes[0], startNode(t, nodes)
	for _, node := range nodes {
		queuetest.Await(t, "the new node and the masters know each other", func() bool {
			return strings.Contains(node.ClusterNodes(t.Context()).Val(), replica.id) &&
				strings.Contains(replica.ClusterNodes(t.Context()).Val(), node.id)
		})
	}
	require.NoError(t, replica.ClusterReplicate(t.Context(), master.id).Err())
	awaitLink(t, replica.Client)

	r := faulttest.Start(t, direct(t, viaCluster+nodes[1].server.Addr()), faulttest.AllLong)
	r.Load(faulttest.Backlog)
	awaitReplica(t, master.Client, replica.Client)
	r.OutliveMaster(master.server, func() {
		require.NoError(t, replica.Do(t.Context(), "cluster", "failover", "takeover").Err())
		awaitPromotion(t, replica.Client)
	})
	assert.Zero(t, r.Finish().Repeats)
}

// startCluster returns three masters, of which the first has the queue's slot.
func startCluster(t *testing.T) (nodes []clusterNode, slot int) {
	const masters, share = 3, slotCount/3 + 1
	for i := range masters {
		node := startNode(t, nodes)
		require.NoError(t, node.ClusterAddSlotsRange(t.Context(), i*share, min((i+1)*share, slotCount)-1).Err())
		nodes = append(nodes, node)
	}
	for _, node := range nodes {
		queuetest.Await(t, "the cluster has formed", func() bool {
			return strings.Contains(node.ClusterInfo(t.Context()).Val(), "cluster_state:ok")
		})
	}
	slot, err := nodes[0].Do(t.Context(), "cluster", "keyslot", "{"+queueName+"}").Int()
	require.NoError(t, err)
	nodes[0], nodes[slot/share] = nodes[slot/share], nodes[0]
	return nodes, slot
}

func startNode(t *testing.T, peers []clusterNode) clusterNode {
	server := redistest.Start(t, "--cluster-enabled", "yes", "--repl-diskless-sync-delay", "0")
	client := connect(t, server.Addr())
	id, err := client.ClusterMyID(t.Context()).Result()
	require.NoError(t, err)
	require.NoError(t, client.Do(t.Context(), "cluster", "set-config-epoch", len(peers)+1).Err())
	for _, peer := range peers {
		require.NoError(t, client.ClusterMeet(t.Context(), "127.0.0.1", peer.port).Err())
	}
	return clusterNode{Client: client, server: server, id: id, port: strconv.Itoa(server.Port())}
}

// moveSlot takes the steps of a resharding, and stays at each until clients have met it.
func moveSlot(t *testing.T, slot int, source, target, bystander clusterNode) {
	ctx := t.Context()
	setSlot := func(node clusterNode, state, id string) {
		require.NoError(t, node.Do(ctx, "cluster", "setslot", slot, state, id).Err())
	}
	moveKeys := func(count int) {
		keys, err := source.ClusterGetKeysInSlot(ctx, slot, count).Result()
		require.NoError(t, err)
		require.NotEmpty(t, keys)
		for _, key := range keys {
			require.NoError(t, source.Migrate(ctx, "127.0.0.1", target.port, key, 0, queuetest.Patience).Err())
		}
	}
	awaitReply := func(code string) {
		before := errorsSent(t, source.Client, code)
		queuetest.Await(t, "a client is told "+code, func() bool { return errorsSent(t, source.Client, code) != before })
	}

	setSlot(target, "importing", source.id)
	setSlot(source, "migrating", target.id)
	moveKeys(3)
	// More refusals than go-redis would try again by itself.
	for range 25 {
		awaitReply("TRYAGAIN")
	}
	moveKeys(100)
	awaitReply("ASK")
	for _, node := range []clusterNode{target, source, bystander} {
		setSlot(node, "node", target.id)
	}
}
