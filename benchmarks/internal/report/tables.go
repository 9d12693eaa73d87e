package report

import (
	"cmp"
	"slices"
	"strings"

	"github.com/delayqueue/delayqueue/benchmarks/internal/contender"
	"github.com/delayqueue/delayqueue/benchmarks/internal/workload"
)

const notApplicable = "n/a"

const comparisonKey = `
Each cell is the median of the rounds, ± half their range. Lower is better, and the best of a row is bold.
In brackets is how many times better that is than AfterFunc + map. n/a: the contender lacks the operation.
`

// Comparison is a set of rows, measured for a set of contenders.
type Comparison struct {
	Rows       []workload.Row
	Contenders []contender.Contender
	Results    Results
}

func (c Comparison) cell(row workload.Row, contenderName string) (summary, bool) {
	return c.Results.summarize(workload.Source{Workload: row.Workload, Contender: contenderName, Metric: row.Metric}, row.Unit)
}

// Markdown returns the comparison as a table.
func (c Comparison) Markdown() string {
	headings := []string{"Workload"}
	for _, each := range c.Contenders {
		headings = append(headings, each.Title)
	}
	table := tableHead(append(headings, "Ahead of delayqueue")...)
	for _, row := range c.Rows {
		cells := []string{row.Label}
		for _, each := range c.Contenders {
			cells = append(cells, c.formatCell(row, each))
		}
		table += tableRow(append(cells, c.peersAhead(row))...)
	}
	return table + comparisonKey
}

func (c Comparison) formatCell(row workload.Row, of contender.Contender) string {
	if !of.Has(row.Needs) {
		return notApplicable
	}
	s, ok := c.cell(row, of.Name)
	if !ok {
		return "missing"
	}
	text := s.String()
	if len(c.Contenders) > 1 && len(c.ahead(row, s)) == 0 {
		text = "**" + text + "**"
	}
	if baseline, ok := c.cell(row, contender.Baseline); ok && of.Name != contender.Baseline {
		if r := ratio(baseline, s); r != "" {
			text += " (" + r + ")"
		}
	}
	return text
}

// ahead returns the contenders whose figure in row beats s.
func (c Comparison) ahead(row workload.Row, s summary) []contender.Contender {
	return slices.DeleteFunc(slices.Clone(c.Contenders), func(each contender.Contender) bool {
		other, ok := c.cell(row, each.Name)
		return !ok || !other.beats(s)
	})
}

func (c Comparison) peersAhead(row workload.Row) string {
	subject, ok := c.cell(row, contender.Subject)
	if !ok {
		return notApplicable
	}
	var titles []string
	for _, peer := range c.ahead(row, subject) {
		title := peer.Title
		if s, _ := c.cell(row, peer.Name); s.high >= subject.low {
			title += " (ranges overlap)"
		}
		titles = append(titles, title)
	}
	return cmp.Or(strings.Join(titles, ", "), "none")
}

// Growth returns a table for each study, of the pairs of which either figure
// was measured.
func Growth(studies []workload.Study, results Results) string {
	var tables []string
	for _, study := range studies {
		var rows string
		for _, pair := range study.Pairs {
			reference, hasReference := results.summarize(pair.Reference, pair.Unit)
			subject, hasSubject := results.summarize(pair.Subject, pair.Unit)
			if hasReference || hasSubject {
				rows += tableRow(pair.Label, ifRun(reference), ifRun(subject), cmp.Or(ratio(subject, reference), notApplicable))
			}
		}
		if rows != "" {
			tables = append(tables, "### "+study.Title+"\n\n"+tableHead("Figure", study.Headings[0], study.Headings[1], "Ratio")+rows)
		}
	}
	return strings.Join(tables, "\n")
}

func ifRun(s summary) string {
	if s.rounds == 0 {
		return "not run"
	}
	return s.String()
}

func tableHead(headings ...string) string {
	return tableRow(headings...) + "|---|" + strings.Repeat("--:|", len(headings)-1) + "\n"
}

func tableRow(cells ...string) string { return "| " + strings.Join(cells, " | ") + " |\n" }
