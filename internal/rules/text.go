package rules

import (
	"fmt"
	"strings"
)

const maxLastErrorLen = 1 << 10

// TextOf returns err's text, and never an empty one. It survives a panic in err.Error, which is the user's code.
func TextOf(err error) (text string) {
	if Contain(func() { text = err.Error() }) != nil {
		return fmt.Sprintf("an error of type %T whose Error method panics", err)
	}
	if text == "" {
		return fmt.Sprintf("an error of type %T without a text", err)
	}
	return text
}

// LastError cuts an error's text down to what an item keeps.
func LastError(text string) string { return Cut(text, maxLastErrorLen) }

// Cut returns at most limit bytes of text. The result splits no character, and keeps no longer text alive.
func Cut(text string, limit int) string {
	if len(text) <= limit {
		return text
	}
	return strings.Clone(strings.ToValidUTF8(text[:limit], ""))
}
