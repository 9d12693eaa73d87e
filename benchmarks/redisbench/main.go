// Command redisbench measures redisqueue beside plain sorted-set commands, on a
// redis-server that it starts itself, and prints Markdown tables.
//
//	go run ./redisbench
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"log/slog"
	"runtime"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/delayqueue/delayqueue/benchmarks/internal/harness"
	"github.com/delayqueue/delayqueue/durable"
	"github.com/delayqueue/delayqueue/internal/tests/redistest"
	"github.com/delayqueue/delayqueue/redisqueue"
)

const (
	producers       = 50
	wideConcurrency = 256
)

// sizes say how much work each workload does.
type sizes struct {
	rounds     int // a figure beside the baseline's is the median of this many
	serial     int // schedules from one goroutine
	parallel   int // schedules from many
	due        int // items to drain
	paced      int // items at 1,000 a second
	stored     int // items whose memory is measured
	backlog    int // items under the longest script
	polls      int // poll intervals that an idle consumer is watched for
	pollPeriod time.Duration
}

var full = sizes{
	rounds: 3, serial: 10_000, parallel: 50_000, due: 50_000, paced: 3000,
	stored: 200_000, backlog: 1_000_000, polls: 20, pollPeriod: 200 * time.Millisecond,
}

// bench is one run of the command.
type bench struct {
	sizes
	client *redis.Client
	report harness.Report
}

type (
	options = redisqueue.Options[string]
	figures = []harness.Figure
)

type workload struct {
	name    string
	options options
	run     func(context.Context, queue) error
}

func (w workload) String() string { return w.name }

func (b *bench) workloads() []workload {
	wide := options{Concurrency: wideConcurrency}
	return []workload{
		{"schedule/1", options{}, b.compared(scheduleFrom(1, b.serial))},
		{"schedule/50", options{}, b.compared(scheduleFrom(producers, b.parallel))},
		{"drain/default", options{}, b.compared(drain("Drain", b.due))},
		{"drain/256", wide, b.compared(drain("Drain with Concurrency 256", b.due))},
		{"lateness", options{}, b.compared(b.lateness)},
		{"memory", options{}, b.compared(b.memory)},
		{"series", options{}, b.series},
		{"where", options{}, b.cancelWhere},
		{"full-topic", options{}, b.fullTopic},
		{"many-topics", options{}, b.manyTopics},
		{"dashboard", options{}, b.dashboard},
		{"idle", options{PollInterval: b.pollPeriod}, b.alone(b.idle)},
		{"scripts", wide, b.alone(b.longestScripts)},
	}
}

func main() { harness.Main(full.run) }

func (s sizes) run(ctx context.Context, out io.Writer, args []string) (err error) {
	flags := flag.NewFlagSet("redisbench", flag.ExitOnError)
	names := flags.String("workloads", "", "only these workloads, separated by commas")
	if err := flags.Parse(args); err != nil {
		return err
	}
	b := &bench{sizes: s, report: harness.Report{Out: out}}
	workloads, err := harness.Choose("workload", *names, b.workloads())
	if err != nil {
		return err
	}
	server, err := redistest.Launch()
	if err != nil {
		return err
	}
	b.client = redis.NewClient(&redis.Options{Addr: server.Addr(), PoolSize: producers})
	defer func() { err = errors.Join(err, b.client.Close(), server.Stop()) }()

	about := b.client.InfoMap(ctx, "server")
	_, err = fmt.Fprintf(out, "Redis %s, %s, %d CPUs\n", about.Item("Server", "redis_version"), runtime.Version(), runtime.NumCPU())
	if err := errors.Join(about.Err(), err); err != nil {
		return err
	}
	for _, w := range workloads {
		w.options.Logger = slog.New(slog.DiscardHandler)
		q, err := redisqueue.New(b.client, "bench", &w.options)
		if err == nil {
			err = w.run(ctx, queue{q})
		}
		if err != nil {
			return fmt.Errorf("%s: %w", w.name, err)
		}
	}
	return nil
}

// measurement takes the figures of one round of one contender.
type measurement func(context.Context, contender) (figures, error)

// compared measures redisqueue and the baseline in turns, each on an empty server.
func (b *bench) compared(measure measurement) func(context.Context, queue) error {
	return func(ctx context.Context, q queue) error {
		contenders := []contender{q, baseline{b.client}}
		return b.report.Compare("Workload", []string{"redisqueue", "baseline"}, b.rounds, func(column int) (figures, error) {
			if err := b.client.FlushAll(ctx).Err(); err != nil {
				return nil, err
			}
			return measure(ctx, contenders[column])
		})
	}
}

func (b *bench) series(ctx context.Context, q queue) error {
	return b.report.Compare(fmt.Sprint(b.backlog, " due"), harness.SeriesColumns, 1, func(column int) (figures, error) {
		if err := b.client.FlushAll(ctx).Err(); err != nil {
			return nil, err
		}
		return harness.Series(ctx, q.Queue.Queue, column, b.backlog, 10*b.pollPeriod, b.usedMemory)
	})
}

func (b *bench) cancelWhere(ctx context.Context, q queue) error {
	sizes, columns := harness.WhereSizes(b.backlog)
	return b.report.Compare("Pending items", columns, 1, func(column int) (got figures, err error) {
		if err := b.client.FlushAll(ctx).Err(); err != nil {
			return nil, err
		}
		longest, err := b.longestDuring(ctx, time.Millisecond, func() (err error) {
			got, err = harness.CancelWhere(ctx, q.Queue.Queue, sizes[column])
			return err
		})
		return append(got, harness.Time("Longest script", longest)), err
	})
}

func (b *bench) fullTopic(ctx context.Context, plain queue) error {
	return b.withLimits(ctx, plain, func(with harness.WithQueue) error { return harness.FullTopic(ctx, b.report, b.backlog, with) })
}

func (b *bench) manyTopics(ctx context.Context, plain queue) error {
	return b.withLimits(ctx, plain, func(with harness.WithQueue) error {
		return harness.ManyTopics(ctx, b.report, b.backlog, 100*b.pollPeriod, with)
	})
}

func (b *bench) dashboard(ctx context.Context, plain queue) error {
	return b.withLimits(ctx, plain, func(with harness.WithQueue) error { return harness.Dashboard(ctx, b.report, b.backlog, with) })
}

// withLimits runs a workload that makes its own queues, and adds the longest script of them all.
func (b *bench) withLimits(ctx context.Context, plain queue, workload func(harness.WithQueue) error) error {
	var longest time.Duration
	err := workload(func(limits harness.Limits, work func(q, plain *durable.Queue[string]) error) error {
		q, err := redisqueue.New(b.client, "bench", &options{
			ConcurrencyPerTopic: limits.Concurrency, RatePerTopic: limits.Rate, Logger: slog.New(slog.DiscardHandler),
		})
		if err := errors.Join(err, b.client.FlushAll(ctx).Err()); err != nil {
			return err
		}
		took, err := b.longestDuring(ctx, time.Millisecond, func() error { return work(q.Queue, plain.Queue.Queue) })
		longest = max(longest, took)
		return err
	})
	if err != nil {
		return err
	}
	return b.alone(func(context.Context, queue) (figures, error) {
		return figures{harness.Time("Longest script of that table", longest)}, nil
	})(ctx, plain)
}

// alone measures redisqueue once, on an empty server.
func (b *bench) alone(measure func(context.Context, queue) (figures, error)) func(context.Context, queue) error {
	return func(ctx context.Context, q queue) error {
		if err := b.client.FlushAll(ctx).Err(); err != nil {
			return err
		}
		return b.report.Compare("Workload", []string{"redisqueue"}, 1, func(int) (figures, error) { return measure(ctx, q) })
	}
}
