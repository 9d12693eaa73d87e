//go:build unix

package faulttest

import (
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/require"

	"github.com/delayqueue/delayqueue/redisqueue"
)

// endpoint says how to reach a queue's server, in a form that a child can be given.
type endpoint struct {
	Addr       string
	MasterName string // if Addr is a sentinel
	IsCluster  bool
}

// client leaves retries and timeouts at their defaults, which is what users get.
func (e endpoint) client() redis.UniversalClient {
	if e.IsCluster {
		// By default it reads the slots anew each minute, which would hide a queue that never asks it to.
		return redis.NewClusterClient(&redis.ClusterOptions{Addrs: []string{e.Addr}, ClusterStateReloadInterval: time.Hour})
	}
	return redis.NewUniversalClient(&redis.UniversalOptions{Addrs: []string{e.Addr}, MasterName: e.MasterName})
}

// connect returns a client for the test's own commands to one server.
func connect(t *testing.T, addr string) *redis.Client {
	client := redis.NewClient(&redis.Options{Addr: addr, ReadTimeout: time.Minute})
	t.Cleanup(func() { require.NoError(t, client.Close()) })
	return client
}

// openQueue takes over client, and closes it when the test ends.
func openQueue(t *testing.T, client redis.UniversalClient) *redisqueue.Queue[string] {
	t.Cleanup(func() { require.NoError(t, client.Close()) })
	queue, err := redisqueue.New[string](client, queueName, nil)
	require.NoError(t, err)
	return queue
}
