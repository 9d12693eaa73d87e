package redisqueue

import (
	"cmp"
	"errors"
	"reflect"

	"github.com/redis/go-redis/v9"

	"github.com/delayqueue/delayqueue/durable"
	"github.com/delayqueue/delayqueue/internal/store"
	"github.com/delayqueue/delayqueue/redisqueue/internal/redisstore"
)

// Errors to test for with [errors.Is]. They are those of package durable.
var (
	// ErrExpired is the cause of death of an item that could not start within MaxLateness.
	ErrExpired = durable.ErrExpired

	// ErrTooLarge reports a value that encodes to more than MaxValueSize, or a
	// topic of more than 1 MiB. The call has changed nothing.
	ErrTooLarge = durable.ErrTooLarge
)

// DeadLetter is an item that the queue has given up on.
type DeadLetter[T any] = durable.DeadLetter[T]

// Queue is one process's handle on a queue in Redis. Make one with [New] and
// share it: all methods are safe for concurrent use, and concurrent writes
// share round trips. [durable.Queue] documents the methods.
type Queue[T any] struct {
	*durable.Queue[T]
}

// New returns a handle on the queue with this name, which has 1 to 256 bytes of
// text without braces or control characters. opts may be nil.
//
// New does not talk to the server, and the queue needs no setting up: its keys
// appear with the first write. The client stays the caller's to close.
func New[T any](client redis.UniversalClient, name string, opts *Options[T]) (*Queue[T], error) {
	var o Options[T]
	if opts != nil {
		o = *opts
	}
	prefix := cmp.Or(o.Prefix, "delayqueue")
	if err := cmp.Or(checkClient(client), checkName("the queue's name", name), checkName("Options.Prefix", prefix)); err != nil {
		return nil, err
	}
	engine, err := durable.New(store.Driver{
		Package: "redisqueue",
		Queue:   name,
		Open: func(settings store.Settings) (store.Store, error) {
			return redisstore.New(client, prefix, name, settings), nil
		},
	}, o.forEngine())
	if err != nil {
		return nil, err
	}
	return &Queue[T]{engine}, nil
}

func checkClient(client redis.UniversalClient) error {
	if v := reflect.ValueOf(client); !v.IsValid() || v.Kind() == reflect.Pointer && v.IsNil() {
		return errors.New("redisqueue: the client is nil; pass one from go-redis")
	}
	if _, isRing := client.(*redis.Ring); isRing {
		return errors.New("redisqueue: a Ring would split the queue when a shard is down; use a plain, failover or cluster client")
	}
	return nil
}
