package dashboard

import (
	"fmt"
	"math"
	"strconv"
	"strings"
	"unicode/utf8"
)

// The most bytes that are shown. Ids are short enough to be shown whole.
const (
	maxTopicLen = 200
	maxValueLen = 500
	maxErrorLen = 4 << 10

	maxLinkedLen = 1 << 10 // of a topic in an address
)

// isPlain reports whether a reader can tell each byte of text from its looks.
func isPlain(text string) bool {
	return utf8.ValidString(text) && text == strings.TrimSpace(text) &&
		!strings.ContainsFunc(text, func(r rune) bool { return !strconv.IsPrint(r) })
}

// showID returns text that survives HTML, JSON and a form, and that parseID turns
// back into id: the id itself if that will do, and otherwise a Go string literal.
func showID(id string) string {
	if isPlain(id) && parseID(id) == id {
		return id
	}
	return strconv.Quote(id)
}

// parseID undoes showID. Any other text is taken as it is.
func parseID(text string) string {
	if id, err := strconv.Unquote(text); err == nil && strconv.Quote(id) == text && showID(id) != id {
		return id
	}
	return text
}

func showTopic(topic string) string {
	if topic = prefix(topic, maxTopicLen); isPlain(topic) {
		return topic
	}
	return strconv.Quote(topic)
}

// prefix ends text that is longer than limit with an ellipsis.
func prefix(text string, limit int) string {
	if len(text) <= limit {
		return text
	}
	end := limit
	for end > limit-utf8.UTFMax && !utf8.RuneStart(text[end]) {
		end--
	}
	return text[:end] + "…"
}

// cut makes any bytes into valid text of limited length.
func cut(text string, limit int) string { return strings.ToValidUTF8(prefix(text, limit), "\uFFFD") }

func firstLine(text string) string {
	line, _, _ := strings.Cut(text, "\n")
	return prefix(line, maxTopicLen)
}

// showError goes through fmt, which survives an Error method that panics.
func showError(err error) string {
	if err == nil {
		return ""
	}
	return cut(fmt.Sprint(err), maxErrorLen)
}

// showCount groups the digits of an int or a uint64 in threes.
func showCount(n any) string {
	digits := fmt.Sprint(n)
	for i := len(digits) - 3; i > 0; i -= 3 {
		digits = digits[:i] + "," + digits[i:]
	}
	return digits
}

func plural(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return showCount(n) + " " + noun + "s"
}

type seconds float64

// String gives the length, without a sign, as exactly as a reader cares.
func (s seconds) String() string {
	const minute, hour, day, year = 60, 3600, 86400, 31557600
	switch n := int64(math.Abs(float64(s))); {
	case n < 1:
		return fmt.Sprintf("%.0f ms", math.Floor(math.Abs(float64(s))*1000))
	case n < minute:
		return fmt.Sprintf("%d s", n)
	case n < hour:
		return fmt.Sprintf("%d min %d s", n/minute, n%minute)
	case n < 2*day:
		return fmt.Sprintf("%d h %d min", n/hour, n%hour/minute)
	case n < 10*day:
		return fmt.Sprintf("%d days %d h", n/day, n%day/hour)
	case n < 2*year:
		return fmt.Sprintf("%d days", n/day)
	default:
		return fmt.Sprintf("%d years", n/year)
	}
}
