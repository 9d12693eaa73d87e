package harness

import (
	"fmt"
	"io"
	"strings"
)

// NotApplicable stands for a figure that a contender does not have.
const NotApplicable = "n/a"

// Report prints tables as Markdown while a run goes on.
type Report struct {
	Out      io.Writer
	lastHead string
}

// Compare measures the columns in turns, and prints their medians.
func (r *Report) Compare(title string, columns []string, rounds int, measure func(column int) ([]Figure, error)) error {
	t := &Table{Title: title, Columns: columns}
	if err := t.TakeTurns(rounds, measure); err != nil {
		return err
	}
	return r.Print(t)
}

// Print prints a table's medians. It continues the last table if the headings are the same.
func (r *Report) Print(t *Table) error {
	var text strings.Builder
	head := fmt.Sprintf("\n| %s | %s |\n|---|%s\n", t.Title, strings.Join(t.Columns, " | "), strings.Repeat("--:|", len(t.Columns)))
	if head != r.lastHead {
		r.lastHead = head
		text.WriteString(head)
	}
	for _, row := range t.Rows {
		cells := []string{row.Label}
		for column := range t.Columns {
			cells = append(cells, row.cell(column))
		}
		fmt.Fprintf(&text, "| %s |\n", strings.Join(cells, " | "))
	}
	_, err := io.WriteString(r.Out, text.String())
	return err
}

// cell gives a column's median, and says how many times better the first column is.
func (r Row) cell(column int) string {
	const tooSmallToDivide = 0.005
	value, ok := r.Median(column)
	if !ok {
		return NotApplicable
	}
	first, _ := r.Median(0)
	if column == 0 || min(first, value) < tooSmallToDivide {
		return r.Unit.Format(value)
	}
	ratio := value / first
	if r.Unit == PerSecond {
		ratio = first / value
	}
	return fmt.Sprintf("%s (%s×)", r.Unit.Format(value), threeDigits(ratio))
}
