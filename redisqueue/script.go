package redisqueue

import (
	"context"
	"embed"
	"errors"
	"fmt"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/delayqueue/delayqueue/internal/rules"
)

// A script blocks the server, and Lua cannot unpack many thousands of values, so
// one call handles at most this many items and starts none beyond this many bytes.
const (
	batchSize  = 128
	batchBytes = 512 << 10
)

// migrationPatience is how long a call waits for the queue's cluster slot to move.
const migrationPatience = time.Minute

//go:embed lua
var luaFiles embed.FS

// A server at maxmemory refuses a script unless its header has one of these flags.
const (
	reads       = "#!lua flags=no-writes"
	alwaysWrite = "#!lua flags=allow-oom"
)

var (
	mutateScript      = assemble("#!lua\nlocal OUT_OF_MEMORY = false", "open", "quick", "read", "stage", "pending", "mutate")
	mutateAtOOMScript = assemble(alwaysWrite+"\nlocal OUT_OF_MEMORY = true", "open", "read", "stage", "pending", "mutate")
	exchangeScript    = assemble(alwaysWrite, "open", "read", "stage", "pending", "settle", "exchange")
	extendScript      = assemble(alwaysWrite, "open", "read", "stage", "pending", "settle", "extend")
	getScript         = assemble(reads, "open", "read", "get")
	statsScript       = assemble(reads, "open", "read", "stats")
	pagePendingScript = assemble(reads, "open", "read", "page_pending")
	pageDeadScript    = assemble(reads, "open", "read", "page_dead")
	settingsScript    = assemble(reads, "settings")
)

// assemble joins files from lua/, each of which sees the locals of those before it.
func assemble(header string, files ...string) *redis.Script {
	source := header
	for _, name := range files {
		text, err := luaFiles.ReadFile("lua/" + name + ".lua")
		if err != nil {
			panic(err) // a misspelled name above
		}
		source += "\n" + string(text)
	}
	return redis.NewScript(source)
}

// layout lists a queue's keys in the order in which lua/open.lua expects them.
var layout = []struct{ name, kind string }{
	{"meta", "hash"}, {"items", "hash"},
	{"due:high", "zset"}, {"due:normal", "zset"}, {"due:low", "zset"}, {"parked", "zset"},
	{"owners", "hash"}, {"receipts", "hash"}, {"receipts:old", "hash"},
	{"dead", "zset"}, {"letters", "hash"},
	{"running", "hash"}, {"leases", "zset"}, {"timeouts", "zset"},
}

// server runs scripts on the keys of one queue.
type server struct {
	client  redis.UniversalClient
	stem    string // how each key starts
	keys    []string
	callers crew
}

func newServer(client redis.UniversalClient, prefix, name string) *server {
	s := &server{client: client, stem: prefix + ":{" + name + "}:", callers: make(crew)}
	for _, key := range layout {
		s.keys = append(s.keys, s.stem+key.name)
	}
	return s
}

func (s *server) wakeChannel() string { return s.stem + "wake" }

// call runs a script and returns when ctx ends, which go-redis does not do while
// it reads. The script may then still run.
func (s *server) call(ctx context.Context, script *redis.Script, args ...any) *redis.Cmd {
	if ctx.Done() == nil {
		return s.run(ctx, script, args)
	}
	if ctx.Err() == nil {
		done := make(chan *redis.Cmd, 1)
		s.callers.start(func() { done <- s.run(ctx, script, args) })
		select {
		case cmd := <-done:
			return cmd
		case <-ctx.Done():
		}
	}
	return redis.NewCmdResult(nil, contextError(ctx))
}

// run runs a script on the calling goroutine, loading it if the server lacks it.
func (s *server) run(ctx context.Context, script *redis.Script, args []any) *redis.Cmd {
	var waited time.Duration
	for try := 1; ; try++ {
		cmd := script.Run(ctx, s.client, s.keys, args...)
		err := cmd.Err()
		if err == nil {
			return cmd
		}
		s.lookForNewMaster(ctx, err)
		wait := rules.Doubling(5*time.Millisecond, 250*time.Millisecond, try)
		if waited += wait; !s.isMigrating(err) || waited > migrationPatience {
			return redis.NewCmdResult(nil, s.explain(ctx, err))
		}
		if !sleep(ctx, wait) {
			return redis.NewCmdResult(nil, contextError(ctx))
		}
	}
}

// lookForNewMaster has a cluster client reload its map of slots after a network
// error, in the background. A dead master redirects nobody, so the client would
// keep to it until its next routine reload, a minute later.
func (s *server) lookForNewMaster(ctx context.Context, err error) {
	cluster, isCluster := s.client.(interface{ ReloadState(context.Context) })
	if isCluster && !errors.As(err, new(redis.Error)) {
		cluster.ReloadState(ctx)
	}
}

// isMigrating reports whether err comes from a slot on the move. That lasts
// longer than the few redirections that a cluster client follows.
func (s *server) isMigrating(err error) bool {
	if _, isPlain := s.client.(*redis.Client); isPlain {
		return false
	}
	_, moved := redis.IsMovedError(err)
	_, asked := redis.IsAskError(err)
	return moved || asked || redis.IsTryAgainError(err)
}

func contextError(ctx context.Context) error { return fmt.Errorf("redisqueue: %w", ctx.Err()) }

// sleep reports false if ctx ends first.
func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-ctx.Done():
		return false
	}
}
