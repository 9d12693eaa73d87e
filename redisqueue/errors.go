package redisqueue

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/redis/go-redis/v9"
)

// Errors to test for with [errors.Is], beside those of package delayqueue.
var (
	// ErrExpired is why an item is dead that could not start within MaxLateness.
	ErrExpired = errors.New("redisqueue: the item expired before it could start")

	// ErrTooLarge reports a value that encodes to more than MaxValueSize, or a
	// topic of more than 1 MiB. The call has changed nothing.
	ErrTooLarge = errors.New("redisqueue: the item is too large")
)

var (
	errOutOfMemory = errors.New("redisqueue: the server is out of memory (OOM) and takes no new items; let the queue drain or raise maxmemory")
	errLeaseLost   = errors.New("redisqueue: the lease could not be renewed, so another consumer may run the item")
	errInterrupted = errors.New("redisqueue: the consumer has stopped, so another may run the item")
	errBadReply    = errors.New("redisqueue: the server's reply has an unexpected form")
)

// lastingError is a failure that waiting cannot mend, so it ends Run.
type lastingError struct{ error }

func (e lastingError) Unwrap() error { return e.error }

// explain says what an error from the client means for the queue.
func (s *server) explain(ctx context.Context, err error) error {
	lasting := func(advice string) error {
		return lastingError{fmt.Errorf("redisqueue: %s: %w", advice, err)}
	}
	switch {
	case redis.HasErrorPrefix(err, "QUEUEFORMAT"):
		return lasting(fmt.Sprintf("%q has a storage format that this version does not know; upgrade redisqueue", s.stem+"meta"))
	case redis.HasErrorPrefix(err, "WRONGTYPE"):
		return lasting(fmt.Sprintf("the key %q has the wrong type; move it away, or use another name or Prefix", s.foreignKey(ctx)))
	case redis.HasErrorPrefix(err, "Error compiling script"), redis.HasErrorPrefix(err, "unknown command"):
		return lasting("the server cannot run the queue's scripts; use Redis 7.0 or later, or Valkey")
	case redis.IsAuthError(err), redis.IsPermissionError(err), isDeniedInScript(err):
		return lasting("the server refuses this user; check the credentials and the ACL")
	case errors.Is(err, redis.ErrClosed):
		return lasting("the client is closed; close it only after the queue")
	}
	return fmt.Errorf("redisqueue: %w", err)
}

// foreignKey looks for the key that a WRONGTYPE error does not name. Failing
// that it returns the pattern of all the queue's keys.
func (s *server) foreignKey(ctx context.Context) string {
	for i, key := range s.keys {
		if kind, err := s.client.Type(ctx, key).Result(); err == nil && kind != "none" && kind != layout[i].kind {
			return key
		}
	}
	return s.stem + "*"
}

// isDeniedInScript knows the words of Redis 7.0 and of later versions, none of
// which uses the code NOPERM there.
func isDeniedInScript(err error) bool {
	text := err.Error()
	return strings.Contains(text, "The user executing the script") || strings.Contains(text, "ACL failure in script")
}
