package store

import (
	"fmt"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/delayqueue/delayqueue/internal/rules"
)

// MaxNameLen is the most bytes in the name of a queue in a database.
const MaxNameLen = 256

// CheckName refuses a name that does not fit a column of text or a log line. The
// error starts with what, as in "pgqueue: the queue's name".
func CheckName(what, name string, maxLen int) error {
	if name == "" || len(name) > maxLen || !utf8.ValidString(name) || strings.ContainsFunc(name, unicode.IsControl) {
		return fmt.Errorf("%s %.64q is not valid; use 1 to %d bytes of UTF-8 without control characters", what, name, maxLen)
	}
	return nil
}

// NotNull keeps a driver from sending an empty value as NULL.
func NotNull(value []byte) []byte {
	if value == nil {
		return []byte{}
	}
	return value
}

// ByTopic reports whether an SQL store finds the entries through its index of topics, and not that of ids.
func ByTopic(f rules.Filter) bool { return f.Topic != "" && f.IDPrefix == "" }
