package durable

import (
	"cmp"
	"log/slog"
	"time"

	"github.com/benbjohnson/clock"

	"github.com/delayqueue/delayqueue"
	"github.com/delayqueue/delayqueue/internal/clocks"
	"github.com/delayqueue/delayqueue/internal/rules"
)

const minLease = 10 * time.Millisecond

// Options configure one process's view of a queue; none is stored. The queue
// copies them. A nil *Options, or a zero field, means the default.
type Options[T any] struct {
	// Clock is the queue's clock, for due times, lateness and timeouts. Tests
	// pass a [clock.Mock] and move it with [Queue.Advance]. Leases, polling and
	// ShutdownGrace stay on real time. The default is the store's own clock.
	Clock clock.Clock

	// Concurrency is the most handlers that this process runs at once. The
	// default is 16.
	Concurrency int

	// ConcurrencyPerTopic is the most items of any one topic that run at once, in all processes
	// together. An item counts from its claim until its hooks have ended, or until its lease is
	// taken back. A due item whose topic is at the limit stays pending, keeps its place and holds
	// up no other topic. Items without a topic are exempt. Give every consumer of the queue the
	// same limits. The default is no limit.
	ConcurrencyPerTopic int

	// RatePerTopic limits how often the items of any one topic are claimed, by all processes
	// together and on the queue's clock. Retries count too. An item that it holds back waits as
	// under ConcurrencyPerTopic, and starts as soon as the rate allows. Every is rounded up to a
	// microsecond. After the rate is changed, a topic that is waiting still waits as long as the
	// old rate said. The default is no limit.
	RatePerTopic delayqueue.Rate

	// MaxPending is the number of pending items, in the whole queue, at which
	// a new id gets [delayqueue.ErrFull]. Retries, snoozes, successors of
	// running items, Restore and, on PostgreSQL, concurrent writers may exceed it.
	// The default is no limit.
	MaxPending int

	// Timeout limits each attempt of an item that has no timeout of its own.
	// It ends the handler's context, but the attempt and its lease last until
	// the handler returns. With a fake Clock the context shows no Deadline. The
	// default is no limit.
	Timeout time.Duration

	// Retry says what follows a failed attempt. The default is 20 attempts,
	// spread over about seven hours.
	Retry delayqueue.RetryPolicy

	// OnError is called for each failed attempt, once the outcome is stored. No process starts
	// the id again before OnError returns. If this process dies after storing the outcome,
	// OnError is not called for that attempt at all. A value that cannot be decoded fails its
	// attempt too, and the item then comes without its value.
	//
	// The default logs a warning for a failure that will be retried, with the
	// stack of a panic but without the item's value. It writes at most one line
	// a second, and each line says how many failures it stands for.
	OnError func(item delayqueue.Item[T], err error)

	// OnDead is called for each item that is given up on, under the same rules as OnError and
	// after it. Items that expired or lost too many leases had no failed attempt, so they
	// reach OnDead alone. The default logs one error line, without the value.
	OnDead func(item delayqueue.Item[T], err error)

	// Codec encodes and decodes values. The default is JSON.
	Codec Codec[T]

	// Lease is how long the running items of a consumer that has crashed stay reserved, before
	// another consumer may run them. It does not limit a handler, since it is renewed while
	// the handler runs. Keep it well above any pause of the process or the store. The default
	// is 30 seconds, and the least is 10 milliseconds.
	Lease time.Duration

	// MaxLostLeases is how many leases in a row an item may lose before it is dead, which
	// stops an item that crashes its consumers. A crash also costs the consumer's other
	// running items a lease. So a consumer runs only one item at a time that one more loss
	// would kill. While such an item waits its turn, later items may overtake it. The default
	// is 5.
	MaxLostLeases int

	// PollInterval is the longest that a consumer goes without asking for
	// items. The store wakes it sooner; polling covers for lost wake-ups. The
	// default is 5 seconds.
	PollInterval time.Duration

	// ShutdownGrace is how long Run lets handlers go on once its context has
	// ended. The default is 10 seconds.
	ShutdownGrace time.Duration

	// MaxLateness is how long after its DueAt an item may still start. If its
	// turn comes later it is dead with [ErrExpired]. The default is no limit.
	MaxLateness time.Duration

	// MaxValueSize is the size in bytes above which an encoded value gets
	// [ErrTooLarge]. The default is 1 MiB.
	MaxValueSize int

	// MaxDead limits how many dead letters are kept. Beyond it the oldest are
	// deleted, values included, and that is logged. By default all are kept
	// until they are requeued or deleted.
	MaxDead int

	// Logger is told of outages, lost leases and settings that can lose items.
	// The default is [slog.Default].
	Logger *slog.Logger
}

// resolved returns a checked copy of o, which may be nil, with the defaults of
// its numbers filled in.
func (o *Options[T]) resolved(pkg packageName) (Options[T], error) {
	var r Options[T]
	if o != nil {
		r = *o
	}
	r.Concurrency = cmp.Or(r.Concurrency, 16)
	r.Lease = cmp.Or(r.Lease, 30*time.Second)
	r.MaxLostLeases = cmp.Or(r.MaxLostLeases, 5)
	r.PollInterval = cmp.Or(r.PollInterval, 5*time.Second)
	r.ShutdownGrace = cmp.Or(r.ShutdownGrace, 10*time.Second)
	r.MaxValueSize = cmp.Or(r.MaxValueSize, 1<<20)
	return r, cmp.Or(
		clocks.Check(string(pkg), r.Clock),
		rules.CheckCount("Options.Concurrency", r.Concurrency),
		r.limits().Check(),
		rules.CheckCount("Options.MaxPending", r.MaxPending),
		rules.CheckWait("Options.Timeout", r.Timeout),
		rules.CheckCount("Options.Retry.MaxAttempts", r.Retry.MaxAttempts),
		checkLease(pkg, r.Lease),
		rules.CheckCount("Options.MaxLostLeases", r.MaxLostLeases),
		rules.CheckWait("Options.PollInterval", r.PollInterval),
		rules.CheckWait("Options.ShutdownGrace", r.ShutdownGrace),
		rules.CheckWait("Options.MaxLateness", r.MaxLateness),
		rules.CheckCount("Options.MaxValueSize", r.MaxValueSize),
		rules.CheckCount("Options.MaxDead", r.MaxDead),
	)
}

func (o *Options[T]) limits() rules.Limits {
	return rules.NewLimits(o.ConcurrencyPerTopic, o.RatePerTopic.Every, o.RatePerTopic.Burst)
}

func checkLease(pkg packageName, lease time.Duration) error {
	if lease > 0 && lease < minLease {
		return pkg.errorf("Options.Lease %v is too short to renew; use at least %v", lease, minLease)
	}
	return rules.CheckWait("Options.Lease", lease)
}
