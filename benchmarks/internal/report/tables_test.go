package report_test

import (
	"strings"
	"testing"

	"github.com/delayqueue/delayqueue/benchmarks/internal/contender"
	"github.com/delayqueue/delayqueue/benchmarks/internal/report"
	"github.com/delayqueue/delayqueue/benchmarks/internal/workload"
)

func TestRowShowsMediansRatiosAndPeersAhead(t *testing.T) {
	results := report.Results{}
	for name, rounds := range map[string][]float64{
		"delayqueue":  {550, 450, 500},
		"afterfunc":   {2000, 1000, 1500},
		"heap":        {300, 300, 300},
		"timingwheel": {400, 400, 480},
		"ttlcache":    {3000, 3000, 3000},
	} {
		for _, value := range rounds {
			results.Add("w", name, workload.Figures{"m": value})
		}
	}
	got := report.Comparison{
		Rows:       []workload.Row{{Label: "cancel", Workload: "w", Metric: "m", Needs: contender.Cancel}},
		Contenders: contender.All(),
		Results:    results,
	}.Markdown()

	const want = "| cancel | 500 ns ±10% (3.00×) | 1.50 µs ±33% | **300 ns ±0%** (5.00×) | n/a | " +
		"400 ns ±10% (3.75×) | 3.00 µs ±0% (0.50×) | container/heap, go-zero (ranges overlap) |\n"
	if !strings.Contains(got, want) {
		t.Errorf("got\n%s\nwant the row\n%s", got, want)
	}
}
