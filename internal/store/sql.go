package store

import (
	"fmt"
	"strings"
	"unicode"
	"unicode/utf8"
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

// FirstID returns the lowest id of a page that goes through the filter's prefix in order.
func (p Page) FirstID() []byte { return []byte(max(p.Filter.IDPrefix, string(p.After))) }

// AfterIDs returns the cursor that follows these ids in [Store.IDs]. By prefix, that is the next id. By
// topic there is no order in which items stay. So each page starts over, and finds what the caller
// has not canceled yet. One that is not full has all that was left.
func (p Page) AfterIDs(ids []string) Cursor {
	if len(ids) < p.Size {
		return ""
	}
	return Cursor(ids[len(ids)-1] + "\x00")
}

// ByTopic reports whether an SQL store finds the entries through its index of topics, and not that of ids.
func (p Page) ByTopic() bool { return p.Filter.Topic != "" && p.Filter.IDPrefix == "" }
