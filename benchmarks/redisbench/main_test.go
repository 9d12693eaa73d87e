package main

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestEveryWorkloadReportsAtTheTinySize(t *testing.T) {
	var out strings.Builder
	require.NoError(t, run(t.Context(), &out, tiny, ""))

	for _, workload := range []string{
		"schedule from 50 goroutines", "schedule from one goroutine", "Concurrency 256", "default Concurrency",
		"p99 lateness", "memory per item", "PollInterval, idle", "PollInterval, paused", "items: Pending", "and Clear",
	} {
		assert.Regexp(t, workload+`[^|]*\| -?\d`, out.String())
	}
	assert.Contains(t, out.String(), "| round trips per lone schedule | 1.00 |")
}

func TestAnUnknownWorkloadIsRefused(t *testing.T) {
	assert.ErrorContains(t, run(t.Context(), new(strings.Builder), tiny, "nothing"), `no workload "nothing"`)
}
