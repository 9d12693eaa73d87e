package redisqueue

import (
	"fmt"
	"log/slog"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/delayqueue/delayqueue"
	"github.com/delayqueue/delayqueue/durable"
)

const maxNameLen = 256

// Codec turns values into the bytes that are stored, and back. See
// [durable.Codec] for what the default, JSON, keeps.
type Codec[T any] = durable.Codec[T]

// Options configure one process's view of a queue; none is stored in Redis.
// [New] copies them. A nil *Options, or a zero field, means the default.
type Options[T any] struct {
	// Concurrency is the most handlers that this process runs at once. The
	// default is 16.
	Concurrency int

	// MaxPending is the number of pending items, in the whole queue, at which
	// a new id gets [delayqueue.ErrFull]. Retries, snoozes, successors of
	// running items and Restore may exceed it. The default is no limit.
	MaxPending int

	// Timeout limits each attempt of an item that has no timeout of its own.
	// It ends the handler's context, but the attempt and its lease last until
	// the handler returns. The default is no limit.
	Timeout time.Duration

	// Retry says what follows a failed attempt. The default is 20 attempts,
	// spread over about seven hours.
	Retry delayqueue.RetryPolicy

	// OnError is called for each failed attempt, once Redis has recorded the
	// outcome. The id starts nowhere before it returns. If the process dies in
	// between, the call is not made up for. A value that cannot be decoded fails its
	// attempt too, and the item then comes without its value.
	//
	// The default logs a warning for a failure that will be retried, with the
	// stack of a panic but without the item's value. It writes at most one line
	// a second, and each line says how many failures it stands for.
	OnError func(item delayqueue.Item[T], err error)

	// OnDead is called for each item that is given up on, after OnError and on
	// the same terms. That includes items which never reached the handler:
	// expired ones, and those that lost too many leases. The default
	// logs one error line, without the value.
	OnDead func(item delayqueue.Item[T], err error)

	// Prefix starts every key, under the same rules as a queue's name. The
	// default is "delayqueue".
	Prefix string

	// Codec encodes and decodes values. The default is JSON.
	Codec Codec[T]

	// Lease is how long the items of a dead consumer wait for another. It does
	// not limit a handler, since it is renewed while the handler runs. Keep it
	// well above any pause of the process or the network. The default is 30
	// seconds, and the least is 10 milliseconds.
	Lease time.Duration

	// MaxLostLeases is how many leases in a row an item may lose before it is
	// dead, which stops an item that crashes its consumers. So that the items
	// beside it survive, a consumer runs only one at a time of those that have
	// lost a lease and are on their last. Other items pass those that wait for
	// this. The default is 5.
	MaxLostLeases int

	// PollInterval is the longest that a consumer goes without asking for
	// items. Pub/sub wakes it sooner; polling covers for lost messages. The
	// default is 5 seconds.
	PollInterval time.Duration

	// ShutdownGrace is how long Run lets handlers go on once its context has
	// ended. The default is 10 seconds.
	ShutdownGrace time.Duration

	// MaxLateness is how long after its DueAt an item may still start. If its
	// turn comes later it is dead with [ErrExpired]. The default is no limit.
	MaxLateness time.Duration

	// MaxValueSize is the size in bytes above which an encoded value gets
	// [ErrTooLarge]. The default is 1 MiB.
	MaxValueSize int

	// MaxDead limits how many dead letters are kept. Beyond it the oldest are
	// deleted, values included, and that is logged. By default all are kept
	// until they are requeued or deleted.
	MaxDead int

	// Logger is told of outages, lost leases and server settings that can lose
	// items. The default is [slog.Default].
	Logger *slog.Logger
}

func (o *Options[T]) forEngine() *durable.Options[T] {
	return &durable.Options[T]{
		Concurrency:   o.Concurrency,
		MaxPending:    o.MaxPending,
		Timeout:       o.Timeout,
		Retry:         o.Retry,
		OnError:       o.OnError,
		OnDead:        o.OnDead,
		Codec:         o.Codec,
		Lease:         o.Lease,
		MaxLostLeases: o.MaxLostLeases,
		PollInterval:  o.PollInterval,
		ShutdownGrace: o.ShutdownGrace,
		MaxLateness:   o.MaxLateness,
		MaxValueSize:  o.MaxValueSize,
		MaxDead:       o.MaxDead,
		Logger:        o.Logger,
	}
}

// checkName refuses what cannot be part of a key. A brace, or an empty name,
// would spoil the hash tag that keeps a queue's keys on one cluster node.
func checkName(what, name string) error {
	switch {
	case name == "" || len(name) > maxNameLen:
		return fmt.Errorf("redisqueue: %s has %d bytes; use 1 to %d", what, len(name), maxNameLen)
	case strings.ContainsAny(name, "{}"), strings.ContainsFunc(name, unicode.IsControl), !utf8.ValidString(name):
		return fmt.Errorf("redisqueue: %s is %q; use text without braces or control characters", what, name)
	}
	return nil
}
