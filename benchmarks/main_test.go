package main

import (
	"encoding/xml"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/delayqueue/delayqueue/benchmarks/internal/harness"
)

// TestMain lets the test binary stand in for the program as a child process.
func TestMain(m *testing.M) {
	if harness.IsChild() {
		main()
		return
	}
	m.Run()
}

// assertRows runs one round at the smallest size. For each label it expects a row with
// each kind of delay. In a pattern, # is a contender with a figure and - is one without.
func assertRows(t *testing.T, want map[string]string, args ...string) {
	t.Helper()
	t.Setenv("GORACE", "atexit_sleep_ms=0") // or each child waits a second as it ends under -race
	var out strings.Builder
	require.NoError(t, run(t.Context(), &out, append(args, "-rounds", "1", "-items", "1000")))
	cells := strings.NewReplacer("#", ` \d[^|]*\|`, "-", ` n/a \|`)
	for label, pattern := range want {
		assert.Regexp(t, `\| `+label+`, fixed \|`+cells.Replace(pattern)+"\n", out.String())
		assert.Regexp(t, `\| `+label+`, random \|`+cells.Replace(pattern)+"\n", out.String())
	}
	assert.Equal(t, 2*len(want), strings.Count(out.String(), "\n| ")-1, "the number of rows")
}

func TestComparisonFillsEveryCell(t *testing.T) {
	const all, writes, reschedules, exact = "######", "###-##", "###-#-", "####-#"
	chart := filepath.Join(t.TempDir(), "chart.svg")
	assertRows(t, map[string]string{
		"schedule, 1k": all, "cancel, 1k": writes, "cancel after replacing all, 1k": writes, "bytes an item, 1k": all, "held after canceling all": writes,
		"churn, 1k": writes, "churn, 10": writes, "churn, 100": writes,
		"override, 1k": writes, "override, 10": writes, "override, 100": writes,
		"reschedule, 10": reschedules, "reschedule, 100": reschedules,
		"allocations per churn, 10": writes, "allocations per churn, 100": writes,
		"allocations per reschedule, 10": reschedules, "allocations per reschedule, 100": reschedules,
		"heap with one item": all, "a full garbage collection": all,
		"1k due within 100 ms": all, "extra memory in the burst": all, "held after delivering all": all,
		"delivery, 10": exact, "delivery, 100": exact, "p99 lateness": all, "early deliveries of 10": all,
		"p99 lateness beside 8 writers": writes, "the writers' churns": writes, "the writers' p99 call": writes,
	}, "-chart", chart)

	data, err := os.ReadFile(chart)
	require.NoError(t, err)
	var svg struct {
		Panels []struct{} `xml:"g"`
	}
	require.NoError(t, xml.Unmarshal(data, &svg))
	assert.Len(t, svg.Panels, 9)
}

func TestGrowthFillsEveryCell(t *testing.T) {
	want := map[string]string{
		"longest recurring stall of a schedule": "#", "longest recurring stall of a cancel": "#",
		"Pending, 1k": "#", "longest schedule during Pending": "#",
	}
	for _, figure := range []string{"bytes an item", "schedule", "override", "churn", "cancel"} {
		want[figure+", 1k"], want[figure+", 10k"] = "#", "#"
	}
	for _, read := range []string{"Len", "Stats", "Upcoming of 10", "Get of the same 10 ids"} {
		want[read+", 10"], want[read+", 10k"] = "#", "#"
	}
	assertRows(t, want, "-growth")
}

func TestMemoryComesFromTheWarmUpAndTimesFromTheRest(t *testing.T) {
	p, err := parsePlan(strings.Fields("-items 1000 -workloads fill/fixed -contenders heap"))
	require.NoError(t, err)
	table, err := measure(t.Context(), p, p.workloads[0])
	require.NoError(t, err)
	rounds := map[string]int{}
	for _, row := range table.Rows {
		label, _, _ := strings.Cut(row.Label, ",")
		rounds[label] = len(row.Values[0])
	}
	assert.Equal(t, map[string]int{"bytes an item": 1, "held after canceling all": 1, "schedule": 3, "cancel": 3}, rounds)
}

func TestBadFlagsAreExplained(t *testing.T) {
	for args, want := range map[string]string{
		"-items 5":                 "at least -items 1000",
		"-rounds -1":               "-rounds 0",
		"-contenders heap,hep":     `no contender "hep"; choose from [delayqueue afterfunc`,
		"-workloads fil":           `no workload "fil"; choose from [fill/fixed`,
		"-growth -chart c.svg":     "cannot go with -growth",
		"-growth -contenders heap": `no contender "heap"; choose from [delayqueue]`,
		"-chart absent/c.svg":      "cannot write absent/c.svg",
		"fill":                     `unexpected argument "fill"`,
	} {
		assert.ErrorContains(t, run(t.Context(), io.Discard, strings.Fields(args)), want)
	}
}
