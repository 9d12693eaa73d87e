package harness

import (
	"fmt"
	"slices"
)

// Table gathers the figures of several rounds. A column is usually a contender.
type Table struct {
	Title   string // the heading above the labels
	Columns []string
	Rows    []Row
}

// Row holds the values of one figure.
type Row struct {
	Label  string
	Unit   Unit
	Values map[int][]float64 // by column, with one value for each round
}

// Add records the figures of one round of a column.
func (t *Table) Add(column int, figures ...Figure) {
	for _, f := range figures {
		i := slices.IndexFunc(t.Rows, func(r Row) bool { return r.Label == f.Label })
		if i < 0 {
			i = len(t.Rows)
			t.Rows = append(t.Rows, Row{f.Label, f.Unit, map[int][]float64{}})
		}
		t.Rows[i].Values[column] = append(t.Rows[i].Values[column], f.Value)
	}
}

// TakeTurns measures every column in each round. A different column goes first
// each time, so that a change in the machine's speed affects all alike.
func (t *Table) TakeTurns(rounds int, measure func(column int) ([]Figure, error)) error {
	for round := range rounds {
		for turn := range t.Columns {
			column := (round + turn) % len(t.Columns)
			figures, err := measure(column)
			if err != nil {
				return fmt.Errorf("%s: %w", t.Columns[column], err)
			}
			t.Add(column, figures...)
		}
	}
	return nil
}

// Median returns the median of a column's rounds, and false if it has no value in this row.
func (r Row) Median(column int) (float64, bool) {
	if len(r.Values[column]) == 0 {
		return 0, false
	}
	return Percentile(r.Values[column], 50), true
}
