package redisqueue

import (
	"context"
	"strings"
)

// checkSettings warns of a server that is set up to lose items.
func (c *consumer[T]) checkSettings(ctx context.Context) {
	info, err := c.queue.server.call(ctx, settingsScript).Text()
	if err != nil {
		c.log.Debug("redisqueue: cannot read the server's settings", "error", err)
		return
	}
	settings := make(map[string]string)
	for line := range strings.Lines(info) {
		name, value, _ := strings.Cut(strings.TrimSpace(line), ":")
		settings[name] = value
	}
	if policy := settings["maxmemory_policy"]; strings.HasPrefix(policy, "allkeys-") {
		c.log.Warn("redisqueue: the server may evict the whole queue; set maxmemory-policy to noeviction", "maxmemory-policy", policy)
	}
	if settings["aof_enabled"] == "0" {
		c.log.Warn("redisqueue: a restart of the server loses what came after its last snapshot; set appendonly to yes")
	}
}
