package redisqueue

import (
	"fmt"
	"log/slog"
	"strings"
	"time"

	"github.com/delayqueue/delayqueue"
	"github.com/delayqueue/delayqueue/durable"
	"github.com/delayqueue/delayqueue/internal/store"
)

// Codec turns values into the bytes that are stored, and back. See
// [durable.Codec] for what the default, JSON, keeps.
type Codec[T any] = durable.Codec[T]

// Options configure one process's view of a queue; none is stored in Redis.
// [New] copies them. A nil *Options, or a zero field, means the default.
type Options[T any] struct {
	// Prefix starts every key, under the same rules as a queue's name. The
	// default is "delayqueue".
	Prefix string

	// Each of these means what the field of the same name in [durable.Options] does.
	Concurrency         int
	ConcurrencyPerTopic int
	RatePerTopic        delayqueue.Rate
	MaxPending          int
	Timeout             time.Duration
	Retry               delayqueue.RetryPolicy
	OnError             func(item delayqueue.Item[T], err error)
	OnDead              func(item delayqueue.Item[T], err error)
	Codec               Codec[T]
	Lease               time.Duration
	MaxLostLeases       int
	PollInterval        time.Duration
	ShutdownGrace       time.Duration
	MaxLateness         time.Duration
	MaxValueSize        int
	MaxDead             int
	Logger              *slog.Logger
}

func (o *Options[T]) forEngine() *durable.Options[T] {
	return &durable.Options[T]{
		Concurrency:         o.Concurrency,
		ConcurrencyPerTopic: o.ConcurrencyPerTopic,
		RatePerTopic:        o.RatePerTopic,
		MaxPending:          o.MaxPending,
		Timeout:             o.Timeout,
		Retry:               o.Retry,
		OnError:             o.OnError,
		OnDead:              o.OnDead,
		Codec:               o.Codec,
		Lease:               o.Lease,
		MaxLostLeases:       o.MaxLostLeases,
		PollInterval:        o.PollInterval,
		ShutdownGrace:       o.ShutdownGrace,
		MaxLateness:         o.MaxLateness,
		MaxValueSize:        o.MaxValueSize,
		MaxDead:             o.MaxDead,
		Logger:              o.Logger,
	}
}

// checkName refuses what cannot be part of a key. A brace, or an empty name,
// would spoil the hash tag that keeps a queue's keys on one cluster node.
func checkName(what, name string) error {
	if strings.ContainsAny(name, "{}") {
		return fmt.Errorf("redisqueue: %s is %.64q; use text without braces", what, name)
	}
	return store.CheckName("redisqueue: "+what, name, store.MaxNameLen)
}
