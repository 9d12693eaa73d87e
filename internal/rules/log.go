package rules

import (
	"errors"
	"log/slog"
	"sync"
	"time"
)

// Failure is a failed attempt as the log shows it. It lacks the item's value,
// which may be large or private.
type Failure struct {
	ID, Topic string
	Attempt   int
	Err       error
	Stack     []byte // of the panic in Err, if there was one
}

func (f Failure) attrs() []any {
	attrs := []any{"id", f.ID, "topic", f.Topic, "attempt", f.Attempt, "error", f.Err}
	if len(f.Stack) > 0 {
		attrs = append(attrs, "stack", string(f.Stack))
	}
	return attrs
}

// LogDead is the default OnDead.
func LogDead(logger *slog.Logger, f Failure) {
	logger.Error("delayqueue: gave up on an item", f.attrs()...)
}

// retryLogInterval is in real time, because it protects whoever reads the log.
const retryLogInterval = time.Second

// RetryLog is the default OnError of one queue. It logs the first failure at once,
// and then at most one line a second, which counts the failures since the last line.
// The zero RetryLog is ready for use.
type RetryLog struct {
	mu      sync.Mutex
	quiet   *time.Timer // not nil during the second that follows a line
	waiting retryLine
}

// retryLine is a line to log: one failure, and the number of failures that it stands for.
type retryLine struct {
	logger   *slog.Logger
	shown    Failure
	failures int
}

// Add notes a failure that will be retried.
func (l *RetryLog) Add(logger *slog.Logger, f Failure) {
	l.mu.Lock()
	if len(l.waiting.shown.Stack) > 0 {
		f = l.waiting.shown // ordinary errors must not crowd out a panic
	}
	l.waiting = retryLine{logger, f, l.waiting.failures + 1}
	var line retryLine
	if l.quiet == nil {
		line = l.takeLocked()
	}
	l.mu.Unlock()
	line.write()
}

// takeLocked returns the waiting line, and begins a quiet second if there is one.
func (l *RetryLog) takeLocked() (line retryLine) {
	line, l.waiting, l.quiet = l.waiting, retryLine{}, nil
	if line.failures > 0 {
		l.quiet = time.AfterFunc(retryLogInterval, func() {
			l.mu.Lock()
			next := l.takeLocked()
			l.mu.Unlock()
			next.write()
		})
	}
	return line
}

// Flush logs the failures that wait for their line. A queue calls it when it stops,
// so it waits only briefly for a logger that is blocked.
func (l *RetryLog) Flush() {
	const patience = 100 * time.Millisecond
	l.mu.Lock()
	line := l.waiting
	l.waiting = retryLine{}
	if l.quiet != nil && l.quiet.Stop() {
		l.quiet = nil
	}
	l.mu.Unlock()
	if line.failures == 0 {
		return
	}
	written := make(chan struct{})
	go func() {
		defer close(written)
		line.write()
	}()
	select {
	case <-written:
	case <-time.After(patience):
	}
}

func (line retryLine) write() {
	if line.failures > 0 {
		warn(line.logger, "delayqueue: an attempt failed, and will be retried unless its item was canceled or replaced",
			append([]any{"failures", line.failures}, line.shown.attrs()...)...)
	}
}

// StallAfter is how long all workers must be busy with the same attempts, while
// items are due, for a queue to call LogStall.
const StallAfter = time.Minute

// LogStall names the id that has been running longest.
func LogStall(logger *slog.Logger, oldestID string, runningFor time.Duration) {
	warn(logger, "delayqueue: due items wait, because no handler has returned for a minute; if handlers hang, set a Timeout",
		"id", oldestID, "running_for", runningFor)
}

// warn survives a logger that panics, since the queue's own goroutines call it.
func warn(logger *slog.Logger, message string, attrs ...any) {
	Contain(func() { logger.Warn(message, attrs...) })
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
