package main

import (
	"fmt"
	"html"
	"strings"

	"github.com/delayqueue/delayqueue/benchmarks/internal/contender"
	"github.com/delayqueue/delayqueue/benchmarks/internal/harness"
)

// The chart's measures, in pixels.
const (
	chartColumns = 3
	chartMargin  = 20
	headerHeight = 64
	panelWidth   = 296
	panelGap     = 22
	lineHeight   = 19
	nameWidth    = 118
	longestBar   = 105
)

// The chart paints its own background, so it is readable on a page of any color.
const (
	paperColor   = "#ffffff"
	borderColor  = "#d1d9e0"
	inkColor     = "#1f2328"
	mutedColor   = "#59636e"
	subjectColor = "#0969da"
	peerColor    = "#aab4bf"
)

// charted names the row of each panel, by its workload and the start of its label.
var charted = []struct{ workload, label string }{
	{"fill/fixed", "schedule"}, {"steady/fixed", "churn"}, {"fill/fixed", "cancel"},
	{"burst/random", "due within"}, {"small/fixed", "churn"}, {"small/fixed", "override"},
	{"tiny/fixed", "churn"}, {"fill/fixed", "bytes"}, {"writers/fixed", "p99 lateness"},
}

// drawChart returns an SVG image with a panel of bars for each charted row that was measured.
func drawChart(caption string, contenders []contender.Contender, byWorkload map[string][]harness.Row) string {
	var rows []harness.Row
	for _, want := range charted {
		for _, row := range byWorkload[want.workload] {
			// A label may begin with a size, as in "1M due within 100 ms".
			if strings.HasPrefix(strings.TrimLeft(row.Label, "0123456789kM "), want.label) {
				rows = append(rows, row)
			}
		}
	}
	panelHeight := (1+len(contenders))*lineHeight + panelGap
	width := 2*chartMargin + chartColumns*panelWidth
	height := chartMargin + headerHeight + (len(rows)+chartColumns-1)/chartColumns*panelHeight

	var svg strings.Builder
	fmt.Fprintf(&svg, `<svg xmlns="http://www.w3.org/2000/svg" role="img" width="%d" height="%d" viewBox="0 0 %[1]d %[2]d" font-family="Helvetica, Arial, sans-serif" font-size="13">`+"\n", width, height)
	svg.WriteString("<title>Benchmarks of delayqueue and its peers</title>\n")
	fmt.Fprintf(&svg, `<rect x="0.5" y="0.5" width="%d" height="%d" rx="8" fill="%s" stroke="%s"/>`+"\n", width-1, height-1, paperColor, borderColor)
	svg.WriteString(text(chartMargin, chartMargin+10, inkColor, `font-size="16" font-weight="bold"`, "Shorter is better. Each panel has its own linear scale."))
	svg.WriteString(text(chartMargin, chartMargin+30, mutedColor, "", caption))
	for i, row := range rows {
		x, y := chartMargin+i%chartColumns*panelWidth, chartMargin+headerHeight+i/chartColumns*panelHeight
		fmt.Fprintf(&svg, "<g transform=\"translate(%d %d)\">\n%s</g>\n", x, y, drawPanel(contenders, row))
	}
	svg.WriteString("</svg>\n")
	return svg.String()
}

func drawPanel(contenders []contender.Contender, row harness.Row) string {
	highest := 1.0
	for i := range contenders {
		value, _ := row.Median(i)
		highest = max(highest, value)
	}
	panel := text(0, 0, inkColor, `font-weight="bold"`, row.Label)
	for i, each := range contenders {
		y := (i + 1) * lineHeight
		ink, paint := mutedColor, peerColor
		if each.Name == "delayqueue" {
			ink, paint = subjectColor, subjectColor
		}
		panel += text(0, y, ink, "", each.Title)
		value, ok := row.Median(i)
		if !ok {
			panel += text(nameWidth, y, ink, "", harness.NotApplicable)
			continue
		}
		length := max(1, longestBar*value/highest)
		panel += fmt.Sprintf(`<rect x="%d" y="%d" width="%.1f" height="13" fill="%s"/>`+"\n", nameWidth, y-11, length, paint)
		panel += text(nameWidth+int(length)+5, y, ink, "", row.Unit.Format(value))
	}
	return panel
}

func text(x, y int, color, attributes, content string) string {
	return fmt.Sprintf(`<text x="%d" y="%d" fill="%s" %s>%s</text>`+"\n", x, y, color, attributes, html.EscapeString(content))
}
