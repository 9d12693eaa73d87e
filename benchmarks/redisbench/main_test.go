package main

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

var tiny = sizes{
	rounds: 1, serial: 20, parallel: 100, due: 200, paced: 20,
	stored: 200, backlog: 300, polls: 5, pollPeriod: 40 * time.Millisecond,
}

func TestEveryWorkloadReportsAtTheTinySize(t *testing.T) {
	var out strings.Builder
	require.NoError(t, tiny.run(t.Context(), &out, nil))

	for _, rate := range []string{"Schedule from 1", "Schedule from 50", "Drain", "Drain with Concurrency 256"} {
		assert.Regexp(t, `\| `+rate+` \| [1-9]\d*/s \| [1-9]\d*/s \(`, out.String())
	}
	for _, workload := range []string{
		"p99 lateness", "memory per item", "per PollInterval", "items: Restore", "items: Pending", "items: Run", "and Clear",
		"Bytes for each", "CancelWhere by topic", "CancelWhere by prefix", "From Schedule to start", "30 topics of 10", "A look-up", "Longest script of that table",
	} {
		assert.Regexp(t, workload+`[^|]*\| -?\d`, out.String())
	}
}

func TestAnUnknownWorkloadIsRefused(t *testing.T) {
	assert.ErrorContains(t, tiny.run(t.Context(), new(strings.Builder), []string{"-workloads", "nothing"}), `no workload "nothing"`)
}
