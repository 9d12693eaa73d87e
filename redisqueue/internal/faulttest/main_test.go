//go:build unix

package faulttest_test

import (
	"os"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/logging"

	"github.com/delayqueue/delayqueue/durable"
	"github.com/delayqueue/delayqueue/internal/faulttest/child"
	"github.com/delayqueue/delayqueue/redisqueue"
)

const (
	queueName  = "faults"
	masterName = "queues"
)

// An address is a host and port, after one of these unless the server is standalone.
const (
	viaCluster  = "cluster "
	viaSentinel = "sentinel "
)

func TestMain(m *testing.M) {
	child.Main(func(address string, opts *durable.Options[string]) (child.Queue, error) {
		return redisqueue.New(clientOf(address), queueName, &redisqueue.Options[string]{
			Concurrency: opts.Concurrency, Lease: opts.Lease, MaxLostLeases: opts.MaxLostLeases,
			PollInterval: opts.PollInterval, Retry: opts.Retry, OnError: opts.OnError,
		})
	})
	logging.Disable() // go-redis would log every injected fault
	os.Exit(m.Run())
}

// clientOf leaves retries and timeouts at their defaults, which is what users get.
func clientOf(address string) redis.UniversalClient {
	if node, ok := strings.CutPrefix(address, viaCluster); ok {
		// By default it reads the slots anew each minute, which would hide a queue that never asks it to.
		return redis.NewClusterClient(&redis.ClusterOptions{Addrs: []string{node}, ClusterStateReloadInterval: time.Hour})
	}
	if sentinel, ok := strings.CutPrefix(address, viaSentinel); ok {
		return redis.NewFailoverClient(&redis.FailoverOptions{SentinelAddrs: []string{sentinel}, MasterName: masterName})
	}
	return redis.NewClient(&redis.Options{Addr: address})
}
