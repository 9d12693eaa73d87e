package main

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/delayqueue/delayqueue/benchmarks/internal/harness"
)

func TestMain(m *testing.M) {
	if harness.IsChild() {
		main()
		return
	}
	m.Run()
}

func runTiny(t *testing.T, args string) string {
	t.Helper()
	t.Parallel()
	var out strings.Builder
	require.NoError(t, run(t.Context(), &out, strings.Fields("-rounds 1 -items 100 -backlog 200 -time 20ms -lead 0s "+args)))
	return out.String()
}

func assertRows(t *testing.T, out string, labels ...string) {
	t.Helper()
	for _, label := range labels {
		assert.Regexp(t, `\| `+label+`[^|]*\| -?\d`, out)
	}
}

var commonRows = []string{
	"Schedule from 1 ", "Schedule from 50", "Cancel at random", "Drain ", "Time that an item adds", "Orders with an item",
	"Median lateness, due at once ", "p99 lateness, due at once ", "p99 lateness, due at once, in an order", "p99 lateness, due at once, from another process",
	"p99 lateness, due after", "p99 time of an order", "Disk space", "Open and the first delivery", "Reschedule from 50",
	"Override from 50", "Orders that cancel", "One id from 8 pools", "Bytes for each", "Runs", "CancelWhere by topic", "CancelWhere by prefix",
	"From Schedule to start", "20 topics of 10", "A look-up",
}

func TestEveryWorkloadReportsOnSQLite(t *testing.T) {
	out := runTiny(t, "-db sqlite")
	assert.Contains(t, out, "journal_mode wal, synchronous 2")
	assert.Contains(t, out, "| Workload | sqlitequeue | river | goqite | poll |")
	assertRows(t, out, commonRows...)
	assert.Regexp(t, `\| Consumer processes \| 1 \| 4 \| 16 \|\n.*\n\| Drain \| [1-9]`, out)
}

func TestEveryWorkloadReportsOnPostgres(t *testing.T) {
	out := runTiny(t, "-db postgres")
	assert.Contains(t, out, "| Workload | pgqueue | river |")
	assertRows(t, out, commonRows...)
	assertRows(t, out, "Drain with 1,000 workers", "Statements of an idle consumer")
}

func TestChurnReportsEachTenth(t *testing.T) {
	out := runTiny(t, "-db postgres -workloads churn,churn-held -churn 2s")
	assert.Equal(t, 10+10+2, strings.Count(out, "| Cycles until "))
	assert.Regexp(t, `\| [1-9]\d*/s \|`, out)
}

func TestBadFlagsAreRefused(t *testing.T) {
	for args, want := range map[string]string{
		"-db oracle":            `no database "oracle"`,
		"-workloads drain,walk": `no workload "walk"`,
		"-contenders cron":      `no contender "cron"; choose from [sqlitequeue river goqite poll]`,
		"-rounds 0":             "at least -rounds 1",
	} {
		assert.ErrorContains(t, run(t.Context(), new(strings.Builder), strings.Fields(args)), want)
	}
}
