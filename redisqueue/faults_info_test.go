//go:build unix

package redisqueue_test

import (
	"strconv"
	"testing"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/require"

	"github.com/delayqueue/delayqueue/internal/tests/queuetest"
)

// info returns a field of INFO, or "" if there is none.
func info(t *testing.T, server *redis.Client, section, field string) string {
	reply := server.InfoMap(t.Context(), section)
	require.NoError(t, reply.Err())
	return reply.Item(section, field)
}

func infoNumber(t *testing.T, server *redis.Client, section, field string) int {
	n, err := strconv.Atoi(info(t, server, section, field))
	require.NoError(t, err)
	return n
}

// errorsSent returns a text that changes with each reply that has this error code.
func errorsSent(t *testing.T, server *redis.Client, code string) string {
	return info(t, server, "Errorstats", "errorstat_"+code)
}

func awaitLink(t *testing.T, replica *redis.Client) {
	queuetest.Await(t, "the replica is linked", func() bool { return info(t, replica, "Replication", "master_link_status") == "up" })
}

// awaitReplica returns once the replica has all that the master has now.
func awaitReplica(t *testing.T, master, replica *redis.Client) {
	offset := func(server *redis.Client) int { return infoNumber(t, server, "Replication", "master_repl_offset") }
	target := offset(master)
	queuetest.Await(t, "the replica has caught up", func() bool { return offset(replica) >= target })
}

func awaitPromotion(t *testing.T, replica *redis.Client) {
	queuetest.Await(t, "the replica is promoted", func() bool { return info(t, replica, "Replication", "role") == "master" })
}
