package dashboard

import (
	"cmp"
	"maps"
	"regexp"
	"slices"
	"strings"
)

const (
	// mostReasons is how many lines a summary has, apart from the one for the rest.
	mostReasons = 8

	// mostCodes is in how many forms a number may come and still tell reasons apart. A status code
	// has a few, and an order's number has many.
	mostCodes = 4
)

// numbered matches a word that has a digit, which may be a number, a hash or a UUID.
var numbered = regexp.MustCompile(`[\w-]*\d[\w-]*`)

// sumUp counts dead letters by the first lines of their errors, the commonest first. Where lines
// differ only in a number that takes many values, it writes # for that.
func sumUp[T any](letters []entry[T]) []deadReason {
	type gap struct {
		shape string
		index int
	}
	// replaceNumbers passes each number of a line, and its place in such lines, to replace.
	replaceNumbers := func(line string, replace func(gap, string) string) string {
		at := gap{shape: strings.Join(numbered.Split(line, -1), "\n")}
		return numbered.ReplaceAllStringFunc(line, func(number string) string { at.index++; return replace(at, number) })
	}

	lines, forms := make(map[string]int), make(map[gap]map[string]bool)
	for _, letter := range letters {
		lines[cmp.Or(cut(firstLine(letter.Reason), maxErrorLen), "(no reason is known)")]++
	}
	for line := range lines {
		replaceNumbers(line, func(at gap, number string) string {
			if forms[at] == nil {
				forms[at] = make(map[string]bool)
			}
			forms[at][number] = true
			return ""
		})
	}
	counts := make(map[string]int)
	for line, n := range lines {
		counts[replaceNumbers(line, func(at gap, number string) string {
			if len(forms[at]) > mostCodes {
				return "#"
			}
			return number
		})] += n
	}

	var reasons []deadReason
	for i, text := range slices.SortedFunc(maps.Keys(counts), func(a, b string) int { return cmp.Or(counts[b]-counts[a], cmp.Compare(a, b)) }) {
		if i <= mostReasons {
			reasons = append(reasons, deadReason{text, counts[text]})
		} else {
			reasons[mostReasons] = deadReason{"(other reasons)", reasons[mostReasons].Count + counts[text]}
		}
	}
	return reasons
}
