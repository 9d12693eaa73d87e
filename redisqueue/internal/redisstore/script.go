package redisstore

import (
	"context"
	"embed"
	"errors"
	"fmt"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/delayqueue/delayqueue/internal/rules"
	"github.com/delayqueue/delayqueue/internal/store"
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

// defines returns what the scripts with perform.lua need from Go.
func defines(isOutOfMemory, hasLimits bool) string {
	return fmt.Sprintf("\nlocal OUT_OF_MEMORY, HAS_LIMITS = %t, %t\n%s", isOutOfMemory, hasLimits, effectsInLua())
}

var (
	// mutateScripts are by whether the writer's options have limits.
	mutateScripts = map[bool]*redis.Script{
		false: assemble("#!lua"+defines(false, false), "open", "quick", "read", "id", "stage", "turns", "perform", "mutate"),
		true:  assemble("#!lua"+defines(false, true), "open", "quick", "read", "id", "stage", "turns", "perform", "mutate"),
	}
	mutateAtOOMScript = assemble(alwaysWrite+defines(true, false), "open", "read", "id", "stage", "turns", "perform", "mutate")
	exchangeScript    = assemble(alwaysWrite+defines(false, false), "open", "read", "id", "stage", "turns", "perform", "owners", "limits", "exchange")
	extendScript      = assemble(alwaysWrite, "open", "read", "stage", "owners", "extend")
	nowScript         = assemble(reads, "open", "now")
	getScript         = assemble(reads, "open", "read", "get")
	lookScript        = assemble(reads, "open", "read", "id", "look")
	statsScript       = assemble(reads, "open", "read", "stats")
	healthScript      = assemble(reads, "open", "read", "health")
	checkWritesScript = assemble("#!lua", "open", "now") // without flags, the server takes it for a write
	runningScript     = assemble(reads, "open", "read", "id", "brief", "running")
	pagePendingScript = assemble(reads, "open", "read", "id", "brief", "page_pending")
	pageDeadScript    = assemble(reads, "open", "read", "id", "brief", "page_dead")
	whereScript       = assemble(reads, "open", "read", "id", "brief", "scan", "where")
	indexScript       = assemble(alwaysWrite, "open", "read", "id", "stage", "scan", "index")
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

// run runs a script on the queue's keys, loading it if the server lacks it.
func (s *Store) run(ctx context.Context, script *redis.Script, args ...any) *redis.Cmd {
	var waited time.Duration
	for try := 1; ; try++ {
		cmd := script.Run(ctx, s.client, s.keys, args...)
		err := cmd.Err()
		if err == nil {
			return cmd
		}
		s.reloadSlotsAfter(ctx, err)
		wait := rules.Doubling(5*time.Millisecond, 250*time.Millisecond, try)
		if waited += wait; waited > migrationPatience || !s.isMigrating(ctx, err) {
			return redis.NewCmdResult(nil, s.explain(ctx, err))
		}
		if !store.Sleep(ctx, wait) {
			return redis.NewCmdResult(nil, fmt.Errorf("redisqueue: %w", ctx.Err()))
		}
	}
}

// reloadSlotsAfter has a cluster client reload its map of slots after a network
// error, in the background. A dead node redirects nobody, so the client would
// keep to it until its next routine reload, a minute later.
func (s *Store) reloadSlotsAfter(ctx context.Context, err error) {
	cluster, isCluster := s.client.(interface{ ReloadState(context.Context) })
	if isCluster && !errors.As(err, new(redis.Error)) {
		cluster.ReloadState(ctx)
	}
}

// isMigrating reports whether err comes from a slot on the move. That lasts
// longer than the few redirections that a cluster client follows.
func (s *Store) isMigrating(ctx context.Context, err error) bool {
	if s.isPlain() {
		return false
	}
	// A cluster client closes its link to a node that has no slot yet, even while
	// a redirected call is using it.
	linkClosed := errors.Is(err, redis.ErrClosed) && !s.isClosed(ctx)
	return linkClosed || isRedirection(err) || redis.IsTryAgainError(err)
}

// isPlain reports whether the client is, or embeds, one that talks to one node.
func (s *Store) isPlain() bool {
	_, isPlain := s.client.(interface{ Options() *redis.Options })
	return isPlain
}

func isRedirection(err error) bool {
	_, moved := redis.IsMovedError(err)
	_, asked := redis.IsAskError(err)
	return moved || asked
}

// isClosed asks with a command that has no key, and so is never redirected.
func (s *Store) isClosed(ctx context.Context) bool {
	return errors.Is(s.client.Time(ctx).Err(), redis.ErrClosed)
}
