package harness

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestColumnsTakeTurnsAndShowMediansAndRatios(t *testing.T) {
	var out strings.Builder
	report, columns := Report{Out: &out}, []string{"a", "b"}
	values := [][]float64{{900, 10, 20}, {5, 1, 70}}
	var order []int
	require.NoError(t, report.Compare("Workload", columns, 3, func(column int) ([]Figure, error) {
		value := values[column][len(order)/2]
		order = append(order, column)
		return []Figure{{"rate", value, PerSecond}, {"wait", value * 1e6, Nanoseconds}, {"allocations", value * float64(column), Count}}, nil
	}))
	assert.Equal(t, []int{0, 1, 1, 0, 0, 1}, order)

	next := &Table{Title: "Workload", Columns: columns}
	next.Add(1, Figure{"size", 3300, Bytes})
	require.NoError(t, report.Print(next))
	assert.Equal(t, `
| Workload | a | b |
|---|--:|--:|
| rate | 20/s | 5/s (4.00×) |
| wait | 20.0 ms | 5.00 ms (0.25×) |
| allocations | 0 | 5.00 |
| size | n/a | 3.30 kB |
`, out.String())
}
