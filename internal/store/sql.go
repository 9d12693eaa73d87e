package store

import (
	"fmt"
	"math"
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

// Position is what the cursor of an SQL store holds.
type Position struct {
	Due, Sequence int64  // of the entry that was read last
	ID            string // where a page by prefix goes on
	Newest        int64  // the highest sequence number that the page may have
}

const positionFormat = "%d %d %d %q"

// Position returns where the page begins. For the first page that is start, and readNewest
// fills in the queue's latest sequence number.
func (p Page) Position(start Position, readNewest func(*int64) error) (at Position, err error) {
	at = start
	at.ID = p.Filter.IDPrefix
	if p.After != "" {
		_, err = fmt.Sscanf(string(p.After), positionFormat, &at.Due, &at.Sequence, &at.Newest, &at.ID)
	} else if !p.IncludesLater {
		err = readNewest(&at.Newest)
	}
	if p.IncludesLater {
		at.Newest = math.MaxInt64
	}
	return at, err
}

// HasRoom reports whether the page takes more than so many entries and bytes.
func (p Page) HasRoom(entries, bytes int) bool { return entries < p.Size && bytes < MaxBytes }

// Next returns the cursor that follows a page which has ended at this position, with so many entries and bytes.
func (p Page) Next(at Position, entries, bytes int) Cursor {
	if p.HasRoom(entries, bytes) {
		return ""
	}
	return Cursor(fmt.Sprintf(positionFormat, at.Due, at.Sequence, at.Newest, at.ID))
}
