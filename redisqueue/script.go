package redisqueue

import (
	"context"
	_ "embed"
	"fmt"
	"strings"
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

var (
	//go:embed lua/store.lua
	storeLua string
	//go:embed lua/stage.lua
	stageLua string
	//go:embed lua/pending.lua
	pendingLua string
	//go:embed lua/mutate.lua
	mutateLua string
	//go:embed lua/settle.lua
	settleLua string
	//go:embed lua/exchange.lua
	exchangeLua string
	//go:embed lua/extend.lua
	extendLua string
	//go:embed lua/get.lua
	getLua string
	//go:embed lua/stats.lua
	statsLua string
	//go:embed lua/page_pending.lua
	pagePendingLua string
	//go:embed lua/page_dead.lua
	pageDeadLua string
	//go:embed lua/settings.lua
	settingsLua string
)

// A server at maxmemory refuses a script unless its first line has one of these flags.
const (
	reads       = "#!lua flags=no-writes"
	alwaysWrite = "#!lua flags=allow-oom"
)

var (
	mutateScript      = join("#!lua", "local OUT_OF_MEMORY = false", storeLua, stageLua, pendingLua, mutateLua)
	mutateAtOOMScript = join(alwaysWrite, "local OUT_OF_MEMORY = true", storeLua, stageLua, pendingLua, mutateLua)
	exchangeScript    = join(alwaysWrite, storeLua, stageLua, pendingLua, settleLua, exchangeLua)
	extendScript      = join(alwaysWrite, storeLua, stageLua, pendingLua, settleLua, extendLua)
	getScript         = join(reads, storeLua, getLua)
	statsScript       = join(reads, storeLua, statsLua)
	pagePendingScript = join(reads, storeLua, pagePendingLua)
	pageDeadScript    = join(reads, storeLua, pageDeadLua)
	settingsScript    = join(reads, settingsLua)
)

func join(parts ...string) *redis.Script { return redis.NewScript(strings.Join(parts, "\n")) }

// keyNames is in the order in which lua/store.lua expects the keys.
var keyNames = []string{
	"meta", "items", "due:high", "due:normal", "due:low", "parked", "owners", "receipts", "receipts:old",
	"dead", "letters", "running", "leases", "timeouts",
}

// server runs scripts on the keys of one queue.
type server struct {
	client redis.UniversalClient
	stem   string // how each key starts
	keys   []string
}

func newServer(client redis.UniversalClient, prefix, name string) *server {
	s := &server{client: client, stem: prefix + ":{" + name + "}:"}
	for _, key := range keyNames {
		s.keys = append(s.keys, s.stem+key)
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
		go func() { done <- s.run(ctx, script, args) }()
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
		wait := rules.Doubling(5*time.Millisecond, 250*time.Millisecond, try)
		if waited += wait; !s.isMigrating(err) || waited > migrationPatience {
			return redis.NewCmdResult(nil, explain(err, s.stem))
		}
		if !sleep(ctx, wait) {
			return redis.NewCmdResult(nil, contextError(ctx))
		}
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
