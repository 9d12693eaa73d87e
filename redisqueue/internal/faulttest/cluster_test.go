//go:build unix

package faulttest

import (
	"strconv"
	"strings"
	"testing"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/delayqueue/delayqueue/internal/redistest"
)

const slotCount = 16384

type clusterNode struct {
	*redis.Client
	id   string
	port string
}

func TestEverythingRunsOnceWhileTheSlotMoves(t *testing.T) {
	t.Parallel()
	nodes := startCluster(t)
	slot, err := nodes[0].ClusterKeySlot(t.Context(), "{"+queueName+"}").Result()
	require.NoError(t, err)
	owner := int(slot) * len(nodes) / slotCount

	r := directRig(t, allLong, endpoint{Addr: nodes[0].Options().Addr, IsCluster: true})
	for range 2 {
		source, target, bystander := nodes[owner%3], nodes[(owner+1)%3], nodes[(owner+2)%3]
		r.meet(func(*rig) { moveSlot(t, int(slot), source, target, bystander) })
		owner++
	}
	assert.Zero(t, r.finish().repeats)
	assert.Zero(t, r.producer.errors.Load(), "a producer waits for the move to end")
}

// startCluster returns three masters, each with a third of the slots, in order.
func startCluster(t *testing.T) []clusterNode {
	ctx, nodes := t.Context(), make([]clusterNode, 3)
	firstSlot := func(node int) int { return (node*slotCount + len(nodes) - 1) / len(nodes) }
	for i := range nodes {
		server := redistest.Start(t, "--cluster-enabled", "yes")
		client := connect(t, server.Addr())
		id, err := client.ClusterMyID(ctx).Result()
		require.NoError(t, err)
		nodes[i] = clusterNode{Client: client, id: id, port: strconv.Itoa(server.Port())}

		require.NoError(t, client.Do(ctx, "cluster", "set-config-epoch", i+1).Err())
		require.NoError(t, client.Do(ctx, "cluster", "addslotsrange", firstSlot(i), firstSlot(i+1)-1).Err())
		for _, earlier := range nodes[:i] {
			require.NoError(t, client.ClusterMeet(ctx, "127.0.0.1", earlier.port).Err())
		}
	}
	for _, node := range nodes {
		await(t, "the cluster has formed", func() bool {
			return strings.Contains(node.ClusterInfo(ctx).Val(), "cluster_state:ok")
		})
	}
	return nodes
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
			require.NoError(t, source.Migrate(ctx, "127.0.0.1", target.port, key, 0, patience).Err())
		}
	}
	awaitReply := func(code string) {
		before := errorsSent(t, source.Client, code)
		await(t, "a client is told "+code, func() bool { return errorsSent(t, source.Client, code) != before })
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
