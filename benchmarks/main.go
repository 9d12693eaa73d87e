// Command benchmarks measures delayqueue beside its peers and prints the
// results as Markdown. README.md describes the contenders and the workloads.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"runtime"

	"github.com/delayqueue/delayqueue/benchmarks/internal/contender"
	"github.com/delayqueue/delayqueue/benchmarks/internal/harness"
	"github.com/delayqueue/delayqueue/benchmarks/internal/workload"
)

// plan is what the command line asks for.
type plan struct {
	items      int
	rounds     int // 0 leaves it to each workload
	chart      string
	contenders []contender.Contender
	workloads  []workload.Workload
}

func main() { harness.Main(run) }

func run(ctx context.Context, out io.Writer, args []string) error {
	if harness.IsChild() {
		return harness.Serve(job.run)
	}
	p, err := parsePlan(args)
	if err != nil {
		return err
	}
	caption := fmt.Sprintf("%s, %s/%s, GOMAXPROCS %d; items: %d",
		runtime.Version(), runtime.GOOS, runtime.GOARCH, runtime.GOMAXPROCS(0), p.items)
	if _, err := fmt.Fprintln(out, caption); err != nil {
		return err
	}
	report, rows := harness.Report{Out: out}, map[string][]harness.Row{}
	for _, w := range p.workloads {
		table, err := measure(ctx, p, w)
		if err != nil {
			return fmt.Errorf("%s: %w", w.Name, err)
		}
		if err := report.Print(table); err != nil {
			return err
		}
		rows[w.Name] = table.Rows
	}
	if p.chart == "" {
		return nil
	}
	return os.WriteFile(p.chart, []byte(drawChart(caption, p.contenders, rows)), 0o644)
}

func parsePlan(args []string) (p plan, err error) {
	flags := flag.NewFlagSet("benchmarks", flag.ExitOnError)
	flags.IntVar(&p.items, "items", 1_000_000, "the items in a full queue")
	flags.IntVar(&p.rounds, "rounds", 0, "the timed rounds of each workload (default 1 to 9, by workload)")
	flags.StringVar(&p.chart, "chart", "", "draw the comparison in this SVG `file`")
	growth := flags.Bool("growth", false, "measure how delayqueue's costs grow with its size")
	contenderNames := flags.String("contenders", "", "only these contenders, separated by commas")
	workloadNames := flags.String("workloads", "", "only these workloads, separated by commas: fill/fixed, fill or fixed")
	switch err := flags.Parse(args); {
	case err != nil:
		return p, err
	case flags.NArg() > 0:
		return p, fmt.Errorf("unexpected argument %q: there are only flags", flags.Arg(0))
	case p.items < workload.MinItems || p.rounds < 0:
		return p, fmt.Errorf("use at least -items %d and -rounds 0", workload.MinItems)
	case *growth && p.chart != "":
		return p, errors.New("-chart cannot go with -growth")
	}
	// The folder is checked now, so that a typing error does not cost minutes of measuring.
	if _, err := os.Stat(filepath.Dir(p.chart)); err != nil {
		return p, fmt.Errorf("cannot write %s: %w", p.chart, err)
	}

	contenders, workloads := contender.All(), workload.Comparison()
	if *growth {
		contenders, workloads = contenders[:1], workload.Growth()
	}
	if p.contenders, err = harness.Choose("contender", *contenderNames, contenders); err != nil {
		return p, err
	}
	p.workloads, err = harness.Choose("workload", *workloadNames, workloads)
	return p, err
}
