//go:build unix

package redisqueue_test

import (
	"bufio"
	"bytes"
	"fmt"
	"io"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/logging"
	"github.com/stretchr/testify/require"

	"github.com/delayqueue/delayqueue/durable"
	"github.com/delayqueue/delayqueue/internal/tests/faulttest"
	"github.com/delayqueue/delayqueue/internal/tests/faulttest/child"
	"github.com/delayqueue/delayqueue/internal/tests/redistest"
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
			PollInterval: opts.PollInterval, Retry: opts.Retry, OnError: opts.OnError, ShutdownGrace: opts.ShutdownGrace,
			ConcurrencyPerTopic: opts.ConcurrencyPerTopic, RatePerTopic: opts.RatePerTopic,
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

// direct is the queue at an address, with no proxies.
func direct(t *testing.T, address string) faulttest.Store {
	return faulttest.Store{Address: address, Open: func(address string) child.Queue { return openQueue(t, clientOf(address)) }}
}

// proxied is the queue on a standalone server, which each process reaches through a proxy.
func proxied(t *testing.T, server *redistest.Server) faulttest.Store {
	store := direct(t, server.Addr())
	store.Proxied = func() (string, *faulttest.Proxy) {
		via := faulttest.StartProxy(t, server.Addr(), readCommand)
		return via.Addr(), via
	}
	return store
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

// readCommand reads an array of bulk strings. Faults are for the calls of scripts.
func readCommand(r *bufio.Reader) (command []byte, isScript bool, err error) {
	var count int
	if _, err := fmt.Fscanf(r, "*%d\n", &count); err != nil {
		return nil, false, err
	}
	command = fmt.Appendf(nil, "*%d\r\n", count)
	for i := range count {
		var size int
		if _, err := fmt.Fscanf(r, "$%d\n", &size); err != nil {
			return nil, false, err
		}
		argument := make([]byte, size+len("\r\n"))
		if _, err := io.ReadFull(r, argument); err != nil {
			return nil, false, err
		}
		if i == 0 {
			isScript = bytes.HasPrefix(argument, []byte("eval"))
		}
		command = fmt.Appendf(command, "$%d\r\n%s", size, argument)
	}
	return command, isScript, nil
}

func isPending(t *testing.T, address, id string) bool {
	_, found, err := openQueue(t, clientOf(address)).Get(t.Context(), id)
	require.NoError(t, err)
	return found
}
