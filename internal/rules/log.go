package rules

import (
	"errors"
	"log/slog"
)

// LogDead is LogDeadWithStack without a stack. The released redisqueue calls it.
func LogDead(logger *slog.Logger, id, topic string, attempt int, err error) {
	LogDeadWithStack(logger, id, topic, attempt, err, nil)
}

// LogDeadWithStack is the default OnDead. It leaves the value out, which may be
// large or private. stack is what StackIn found in err.
func LogDeadWithStack(logger *slog.Logger, id, topic string, attempt int, err error, stack []byte) {
	attrs := []any{"id", id, "topic", topic, "attempt", attempt, "error", err}
	if len(stack) > 0 {
		attrs = append(attrs, "stack", string(stack))
	}
	logger.Error("delayqueue: gave up on an item", attrs...)
}

// LogCrash reports a crash in the named hook, which has no caller to return it
// to. The logger is contained too, because it may be what crashed.
func LogCrash(logger *slog.Logger, hook, id string, crash *Crash) {
	Contain(func() {
		logger.Error("delayqueue: a hook panicked", "hook", hook, "id", id, "panic", crash.Value, "stack", string(crash.Stack))
	})
}

// StackIn returns the stack of the panic that err is or wraps, or nil. Call it
// as StackIn[delayqueue.PanicError](err): this package cannot import that type.
func StackIn[C ~crashFields, P interface {
	*C
	error
}](err error) (stack []byte) {
	Guard(func() {
		var panicked P
		if errors.As(err, &panicked) {
			stack = Crash(*panicked).Stack
		}
	}, func(*Crash) {}) // an error whose Unwrap panics has no stack to show
	return stack
}

type crashFields = struct {
	Value any
	Stack []byte
}
