// Command sqlbench measures sqlitequeue or pgqueue beside its peers, and prints
// Markdown tables. Its files, and the server that it starts, are in TMPDIR.
//
//	go run ./sqlbench -db sqlite
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"runtime"
	"slices"
	"time"

	"github.com/delayqueue/delayqueue/benchmarks/internal/harness"
)

// bench is one run of the command.
type bench struct {
	db         database
	host       host
	contenders []contender
	report     harness.Report

	// These say how much work each workload does. The flags describe them.
	rounds, items, backlog, rate int
	period, lead, churn          time.Duration
}

type workload struct {
	name string
	run  func(context.Context, *bench) error
}

// commonWorkloads run on both databases. To add rows, write a function that
// returns the figures of one trial, and list it here.
var commonWorkloads = []workload{
	{"schedule/1", compared(scheduleFrom(1))},
	{"schedule/50", compared(scheduleFrom(manyCallers))},
	{"cancel", compared(cancelAtRandom)},
	{"override", ofOurs(override)},
	{"one-id", ofOurs(oneID)},
	{"drain", compared(drain)},
	{"tx/1", compared(timeAddedToOrder)},
	{"tx/16", compared(ordersWithItems)},
	{"lateness/direct", compared(latenessDirect)},
	{"lateness/order", compared(latenessInOrders)},
	{"lateness/process", compared(latenessFromChild)},
	{"timers", compared(latenessOfTimers)},
	{"neighbor", compared(ordersDuringDrain)},
	{"size", compared(diskSpace)},
	{"series", series},
	{"where", cancelWhere},
	{"full-topic", fullTopic},
	{"many-topics", manyTopics},
	{"dashboard", dashboardViews},
	{"scale", scale},
	{"processes", processes},
}

var databases = []database{sqlite, postgres}

func (w workload) String() string  { return w.name }
func (c contender) String() string { return c.name }
func (d database) String() string  { return d.name }

func main() { harness.Main(run) }

func run(ctx context.Context, out io.Writer, args []string) (err error) {
	if harness.IsChild() {
		return serveTask(ctx)
	}
	b := &bench{report: harness.Report{Out: out}}
	flags := flag.NewFlagSet("sqlbench", flag.ExitOnError)
	db := flags.String("db", "sqlite", "the database: sqlite or postgres")
	workloadNames := flags.String("workloads", "", "only these workloads, separated by commas (default all but churn and churn-held)")
	contenderNames := flags.String("contenders", "", "only these contenders, separated by commas")
	flags.IntVar(&b.rounds, "rounds", 3, "a figure is the median of this many rounds")
	flags.IntVar(&b.items, "items", 20_000, "the items to cancel, drain or weigh")
	flags.IntVar(&b.backlog, "backlog", 1_000_000, "the pending items in the largest queue of scale")
	flags.IntVar(&b.rate, "rate", 500, "the items a second in lateness and timers")
	flags.DurationVar(&b.period, "time", 2*time.Second, "how long a round measures")
	flags.DurationVar(&b.lead, "lead", 6*time.Second, "the delay of the items in timers")
	flags.DurationVar(&b.churn, "churn", 10*time.Minute, "the length of churn and churn-held")
	if err := flags.Parse(args); err != nil {
		return err
	}
	if min(b.rounds, b.rate) < 1 || min(b.items, b.backlog) < 100 || b.period < 10*time.Millisecond {
		return errors.New("use at least -rounds 1, -rate 1, -items 100, -backlog 100 and -time 10ms")
	}

	if b.db, err = harness.Find("database", *db, databases); err != nil {
		return err
	}
	if b.contenders, err = harness.Choose("contender", *contenderNames, b.db.contenders()); err != nil {
		return err
	}
	workloads := b.db.workloads
	if *workloadNames != "" {
		if workloads, err = harness.Choose("workload", *workloadNames, slices.Concat(workloads, b.db.onRequest)); err != nil {
			return err
		}
	}
	return b.run(ctx, workloads)
}

func (b *bench) run(ctx context.Context, workloads []workload) (err error) {
	if b.host, err = b.db.start(); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, b.host.stop()) }()

	version, versionErr := b.host.version(ctx)
	fsync, err := fsyncTime()
	if err := errors.Join(versionErr, err); err != nil {
		return err
	}
	if _, err := fmt.Fprintf(b.report.Out, "%s, %s, %d CPUs, fsync %v\n", version, runtime.Version(), runtime.NumCPU(), fsync); err != nil {
		return err
	}
	for _, w := range workloads {
		if err := w.run(ctx, b); err != nil {
			return fmt.Errorf("%s: %w", w.name, err)
		}
	}
	return nil
}
