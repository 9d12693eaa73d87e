package rules

import "log/slog"

// LogDead is the default OnDead. It leaves the value out, which may be large or private.
func LogDead(logger *slog.Logger, id, topic string, attempt int, err error) {
	logger.Error("delayqueue: gave up on an item", "id", id, "topic", topic, "attempt", attempt, "error", err)
}

// LogCrash reports a crash in the named hook, which has no caller to return it
// to. The logger is contained too, because it may be what crashed.
func LogCrash(logger *slog.Logger, hook, id string, crash *Crash) {
	Contain(func() {
		logger.Error("delayqueue: a hook panicked", "hook", hook, "id", id, "panic", crash.Value, "stack", string(crash.Stack))
	})
}
