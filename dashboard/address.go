package dashboard

import (
	"encoding/base64"
	"net/url"
	"strings"
	"unicode/utf8"

	"github.com/delayqueue/delayqueue/internal/rules"
)

// maxSoughtLen is where a searched id is cut. It is longer than any id, so a search that
// was cut cannot match an item by accident.
const maxSoughtLen = rules.MaxIDLen + utf8.UTFMax

// address is the view of a queue that a URL's query asks for.
type address struct {
	id               string // to look up
	filter           rules.Filter
	after, deadAfter string // the cursors of the two lists
}

func addressOf(query url.Values) address {
	return address{
		id: prefix(parseID(query.Get("id")), maxSoughtLen), filter: filterOf(query),
		after: parseCursor(query.Get("after")), deadAfter: parseCursor(query.Get("dead_after")),
	}
}

// filterOf drops the blanks that come with pasted text. A topic or prefix that has some is written in quotes.
func filterOf(values url.Values) rules.Filter {
	return rules.Filter{
		Topic:    parseID(strings.TrimSpace(values.Get("topic"))),
		IDPrefix: prefix(parseID(strings.TrimSpace(values.Get("prefix"))), maxSoughtLen),
	}
}

func showCursor(cursor string) string { return base64.RawURLEncoding.EncodeToString([]byte(cursor)) }

// parseCursor passes on text that is no cursor, so that the queue refuses it.
func parseCursor(text string) string {
	if cursor, err := base64.RawURLEncoding.DecodeString(text); err == nil {
		return string(cursor)
	}
	return text
}

// link returns a reference to the view, from the queue's page.
func (a address) link() string {
	query := url.Values{}
	for name, value := range map[string]string{
		"id": showID(a.id), "topic": showID(a.filter.Topic), "prefix": showID(a.filter.IDPrefix),
		"after": showCursor(a.after), "dead_after": showCursor(a.deadAfter),
	} {
		if value != "" {
			query.Set(name, value)
		}
	}
	return "?" + query.Encode()
}

// describe ends a sentence about what a filter matches. It is empty for all.
func describe(f rules.Filter) (text string) {
	if f.Topic != "" {
		text = " in the topic " + showTopic(f.Topic)
	}
	if f.IDPrefix != "" {
		text += " with an id that starts with " + showID(f.IDPrefix)
	}
	return text
}
