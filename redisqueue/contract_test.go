package redisqueue_test

import (
	"strings"
	"testing"

	"github.com/redis/go-redis/v9"

	"github.com/delayqueue/delayqueue/durable"
	"github.com/delayqueue/delayqueue/internal/store"
	"github.com/delayqueue/delayqueue/internal/tests/contract"
	"github.com/delayqueue/delayqueue/redisqueue"
	"github.com/delayqueue/delayqueue/redisqueue/internal/redisstore"
)

func TestContract(t *testing.T) {
	t.Parallel()
	contract.Run(t, func(t *testing.T) contract.Store { return contractStore{startWorld(t)} })
	contract.RunRaw(t, func(t *testing.T) contract.RawStore {
		s := contractStore{startWorld(t)}
		return contract.RawStore{Store: s, OpenRaw: s.OpenRaw}
	})
}

type contractStore struct{ w *world }

func (s contractStore) Open(o durable.Options[string]) (contract.Queue, error) {
	return redisqueue.New(s.w.client(redis.Options{}), "test", &options{
		Concurrency: o.Concurrency, MaxPending: o.MaxPending, Timeout: o.Timeout, Retry: o.Retry,
		OnError: o.OnError, OnDead: o.OnDead, Codec: o.Codec, Lease: o.Lease, MaxLostLeases: o.MaxLostLeases,
		PollInterval: o.PollInterval, ShutdownGrace: o.ShutdownGrace, MaxLateness: o.MaxLateness,
		MaxValueSize: o.MaxValueSize, MaxDead: o.MaxDead, Logger: o.Logger,
		ConcurrencyPerTopic: o.ConcurrencyPerTopic, RatePerTopic: o.RatePerTopic,
	})
}

func (s contractStore) OpenRaw(settings store.Settings) store.Store {
	return redisstore.New(s.w.client(redis.Options{}), "delayqueue", "test", settings)
}

func (s contractStore) ExpireLease(id string) { s.w.do("ZADD", stem+"leases", "XX", 1, id) }

func (s contractStore) Dump() map[string]any {
	dump := make(map[string]any)
	for key, content := range s.w.dump() {
		dump[strings.TrimPrefix(key, stem)] = content
	}
	return dump
}
