package delayqueue

import (
	"cmp"
	"fmt"
	"log/slog"
	"math"
	"time"

	"github.com/benbjohnson/clock"

	"github.com/delayqueue/delayqueue/internal/clocks"
	"github.com/delayqueue/delayqueue/internal/rules"
)

const defaultConcurrency = 16

// Options configure a queue. [New] and [NewPull] copy them. A nil *Options, or
// a zero field, means the default.
type Options[T any] struct {
	// Clock is the source of time. Tests pass a [clock.Mock], and must keep it
	// within 250 years of where it stood at New. The default is the system's clock.
	Clock clock.Clock

	// WallClock makes pending items follow the time of day: after a suspend or
	// a step of the system clock they fall due by the new time, within a
	// second. For that the queue wakes once a second while an item waits. By
	// default the queue follows the monotonic clock, which no step moves.
	WallClock bool

	// Concurrency is the most handlers that run at once. The default is 16.
	Concurrency int

	// ConcurrencyPerTopic is the most handlers that run at once for any one topic, counting
	// each until its hooks have ended. A due item whose topic is at the limit stays pending,
	// keeps its place and holds up no other topic. Items without a topic are exempt. A topic
	// takes memory only while it has items, so a service can afford a topic for each of its
	// customers. The default is no limit.
	ConcurrencyPerTopic int

	// RatePerTopic limits how often the items of any one topic start, retries included. An item
	// that it holds back waits as under ConcurrencyPerTopic, and starts as soon as the rate
	// allows. Canceling items gives back no start. A topic without items takes a little memory
	// until it has saved up its Burst again. Items without a topic are exempt. The default is no limit.
	RatePerTopic Rate

	// MaxPending is the number of pending items at which a new id gets [ErrFull]. Retries,
	// snoozes, Restore and the scheduling of an id that is running may exceed it. The default
	// is no limit.
	MaxPending int

	// Timeout limits each attempt of an item that has no timeout of its own.
	// It ends the handler's context with [context.DeadlineExceeded], but the
	// attempt lasts until the handler returns, and a late nil is a success.
	// With an injected fake Clock the context shows no Deadline.
	//
	// The default is no limit. The queue logs a warning if items are due while Concurrency
	// handlers are running and none has returned for a minute.
	Timeout time.Duration

	// Retry says what follows a failed attempt. The default is 20 attempts,
	// spread over about seven hours.
	Retry RetryPolicy

	// OnError is called for each failed attempt, once its outcome is recorded.
	// It runs on the attempt's worker, and the id does not start again before
	// it returns. Like a handler, it may call any method but WaitIdle, Advance
	// and Shutdown. If it panics, that is logged and added to LastError.
	//
	// The default logs a warning for a failure that will be retried, with the
	// stack of a panic but without the item's value. It writes at most one line
	// a second, and each line says how many failures it stands for.
	OnError func(item Item[T], err error)

	// OnDead is called once for each item that is given up on. It runs after OnError, on the
	// same worker and under the same rules. The default logs one error line, which has the
	// stack of a panic but not the item's value.
	OnDead func(item Item[T], err error)

	// Logger gets the lines of the default OnError and OnDead, and those about stalled workers
	// or a panic in a hook or the backoff. The default is [slog.Default], looked up for each
	// line.
	Logger *slog.Logger
}

// Rate limits starts: in any span of time t there are at most Burst + t/Every. So
// Rate{Every: time.Second / 5} allows five a second, evenly spaced.
type Rate struct {
	// Every is the time in which one more start is earned. Zero means no limit.
	Every time.Duration

	// Burst is how many starts may be saved up, and then made at once. A new topic has them all.
	// The default is 1.
	Burst int
}

func (o *Options[T]) limits() rules.Limits {
	return rules.NewLimits(o.ConcurrencyPerTopic, o.RatePerTopic.Every, o.RatePerTopic.Burst)
}

// resolved returns a checked copy of o, which may be nil, with defaults filled in.
func (o *Options[T]) resolved() (Options[T], error) {
	var r Options[T]
	if o != nil {
		r = *o
	}
	r.Concurrency = cmp.Or(r.Concurrency, defaultConcurrency)
	r.MaxPending = cmp.Or(r.MaxPending, math.MaxInt)
	return r, cmp.Or(
		clocks.Check("delayqueue", r.Clock),
		rules.CheckCount("Options.Concurrency", r.Concurrency),
		r.limits().Check(),
		rules.CheckCount("Options.MaxPending", r.MaxPending),
		rules.CheckWait("Options.Timeout", r.Timeout),
		rules.CheckCount("Options.Retry.MaxAttempts", r.Retry.MaxAttempts),
	)
}

func failureOf[T any](item Item[T], err error) rules.Failure {
	return rules.Failure{ID: item.ID, Topic: item.Topic, Attempt: item.Attempt, Err: err, Stack: rules.StackIn[PanicError](err)}
}

func orDefault(logger *slog.Logger) *slog.Logger { return cmp.Or(logger, slog.Default()) }

// checkPull refuses the options that mean nothing without a handler.
func (o *Options[T]) checkPull() error {
	var name string
	switch {
	case o == nil:
		return nil
	case o.Concurrency != 0:
		name = "Concurrency"
	case o.ConcurrencyPerTopic != 0:
		name = "ConcurrencyPerTopic"
	case o.RatePerTopic != Rate{}:
		name = "RatePerTopic"
	case o.Timeout != 0:
		name = "Timeout"
	case o.Retry.MaxAttempts != 0 || o.Retry.Backoff != nil:
		name = "Retry"
	case o.OnError != nil:
		name = "OnError"
	case o.OnDead != nil:
		name = "OnDead"
	default:
		return nil
	}
	return fmt.Errorf("delayqueue: Options.%s needs a handler; leave it out or use New", name)
}

// ItemOption adjusts one call of Schedule, ScheduleAt, Add or Restore. Passing
// one allocates nothing. Of two options of one kind the later wins, and the
// zero ItemOption does nothing.
type ItemOption rules.Option

// WithTopic sets [Item.Topic]. Topics do not separate ids: scheduling an id
// under another topic replaces the item.
func WithTopic(topic string) ItemOption { return rules.WithTopic(topic) }

// WithPriority sets [Item.Priority].
func WithPriority(p Priority) ItemOption { return rules.WithPriority(int(p)) }

// WithTimeout sets [Item.Timeout].
func WithTimeout(d time.Duration) ItemOption { return rules.WithTimeout(d) }

// IfAbsent leaves an id that is pending or running as it is. Schedule and
// ScheduleAt then return [ErrExists], and Restore skips the item.
func IfAbsent() ItemOption { return rules.IfAbsent() }
