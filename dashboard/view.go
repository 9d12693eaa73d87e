package dashboard

import (
	"net/url"
	"strconv"

	"github.com/delayqueue/delayqueue/internal/inspect"
	"github.com/delayqueue/delayqueue/internal/rules"
)

// This file has what a response shows. The JSON names are part of the API.

type listView struct {
	Queues []summary `json:"queues"`
}

// Troubled counts the queues that need attention.
func (v listView) Troubled() (n int) {
	for _, q := range v.Queues {
		if q.NeedsAttention() {
			n++
		}
	}
	return n
}

type summary struct {
	Name        string     `json:"name"`
	Health      health     `json:"health"`
	Reasons     []reason   `json:"reasons"`
	Problem     string     `json:"problem,omitempty"` // why it is down
	Paused      bool       `json:"paused"`
	LastError   string     `json:"last_error,omitempty"`
	Stats       *statsView `json:"stats,omitempty"`
	DeadLetters *int       `json:"dead_letters,omitempty"` // nil for a queue that keeps none

	status inspect.Status
}

// reason is one thing that is wrong with a queue.
type reason struct {
	Health health `json:"health"`
	Text   string `json:"text"`
}

func (s summary) NeedsAttention() bool { return s.Health != healthy && s.Health != limited }

func (s summary) Letters() int { return s.status.Letters }

// ChangesMany is false for a user's own implementation of [Queue].
func (s summary) ChangesMany() bool { return s.status.DeadItems != inspect.Unknown }

// WhereDeadItemsGo is for a queue that keeps no letters.
func (s summary) WhereDeadItemsGo() string {
	const none = "This queue is in memory, and keeps no dead letters. "
	return map[inspect.Destination]string{
		inspect.Hook: none + "It passes each dead item to the service's OnDead hook.",
		inspect.Log:  none + "It writes the id and the error of each dead item to the service's log.",
	}[s.status.DeadItems]
}

// Link starts with a dot, or a name with a colon would be read as a scheme.
func (s summary) Link() string { return "./" + url.PathEscape(s.Name) }

type statsView struct {
	Pending   int     `json:"pending"`
	Running   int     `json:"running"`
	Overrun   int     `json:"overrun"`
	Lag       seconds `json:"lag_seconds"`
	Scheduled uint64  `json:"scheduled"`
	Replaced  uint64  `json:"replaced"`
	Canceled  uint64  `json:"canceled"`
	Succeeded uint64  `json:"succeeded"`
	Dead      uint64  `json:"dead"`
	Failed    uint64  `json:"failed"`
	Retried   uint64  `json:"retried"`
}

type queueView struct {
	summary
	Result   string      `json:"result,omitempty"` // of the change that was asked for
	Progress *progress   `json:"progress,omitempty"`
	Filter   *filterView `json:"filter,omitempty"`
	Lookup   *lookup     `json:"lookup,omitempty"`
	Running  *list       `json:"running,omitempty"`
	Upcoming *list       `json:"upcoming,omitempty"`
	Dead     *list       `json:"dead,omitempty"`

	Failed       bool `json:"-"`
	AllowChanges bool `json:"-"`

	address address
}

// ItemButtons is false in the answer to a form that no script has sent. The lists have moved
// by then, and a second press would land on another item.
func (v queueView) ItemButtons() bool { return v.AllowChanges && v.Result == "" }

func (v queueView) SoughtID() string { return showID(v.address.id) }
func (v queueView) Matching() string { return describe(v.address.filter) }
func (v queueView) Link() string     { return v.address.link() }

// LettersLink leads to a list that has all the letters of the id that was looked up.
func (v queueView) LettersLink() string {
	return address{filter: rules.Filter{IDPrefix: parseID(v.Lookup.ID)}}.link()
}

// pager has the links of a list, which are empty if they would lead nowhere.
type pager struct{ First, Next string }

func (v queueView) UpcomingPager() pager { return pagerOf(&v.address, &v.address.after, v.Upcoming) }
func (v queueView) DeadPager() pager     { return pagerOf(&v.address, &v.address.deadAfter, v.Dead) }

// pagerOf changes the cursor, which is a field of at.
func pagerOf(at *address, cursor *string, l *list) (p pager) {
	if *cursor != "" {
		*cursor = ""
		p.First = at.link()
	}
	if *cursor = parseCursor(l.Next); l.Next != "" {
		p.Next = at.link()
	}
	return p
}

type filterView struct {
	Topic  string `json:"topic,omitempty"`
	Prefix string `json:"prefix,omitempty"`
}

type lookup struct {
	ID          string `json:"id"`
	Pending     *row   `json:"pending,omitempty"`
	Running     *row   `json:"running,omitempty"`
	Dead        []row  `json:"dead,omitempty"`
	HasMoreDead bool   `json:"has_more_dead,omitempty"`
	Problem     string `json:"problem,omitempty"`
}

func (l lookup) IsUnknown() bool { return l.Pending == nil && l.Running == nil && len(l.Dead) == 0 }

type list struct {
	Rows []row `json:"items"`
	tally
	Next    string `json:"next,omitempty"` // the cursor of the next page
	Problem string `json:"problem,omitempty"`

	// Reasons sums up the first SummedUp of a list of dead letters.
	Reasons  []deadReason `json:"reasons,omitempty"`
	SummedUp int          `json:"summed_up,omitempty"`
}

// tally is how many entries match.
type tally struct {
	Total   int  `json:"total"`
	HasMore bool `json:"total_is_incomplete,omitempty"` // the count has stopped at Total
}

func (t tally) Count(noun string) string {
	switch {
	case !t.HasMore:
		return plural(t.Total, noun)
	case t.Total == 0:
		return "an unknown number of " + noun + "s"
	case t.Total == mostCounted:
		return "more than " + plural(t.Total, noun)
	}
	return "at least " + plural(t.Total, noun)
}

// Exact is the count for a form, and empty if it is not known.
func (t tally) Exact() string {
	if t.HasMore {
		return ""
	}
	return strconv.Itoa(t.Total)
}

// MayHaveAny reports whether a change to all that match makes sense.
func (l list) MayHaveAny() bool { return l.Problem == "" && (l.Total > 0 || l.HasMore) }

type deadReason struct {
	Text  string `json:"text"`
	Count int    `json:"count"`
}

// row is a pending item, an attempt or a dead letter.
type row struct {
	ID          string  `json:"id"`
	Topic       string  `json:"topic,omitempty"`
	TopicLink   string  `json:"-"` // empty for a topic that is too long for an address
	Priority    int     `json:"priority"`
	Attempt     int     `json:"attempt"`
	LastError   string  `json:"last_error,omitempty"`
	Due         *moment `json:"due"`
	Rule        string  `json:"rule,omitempty"`
	Planned     *moment `json:"planned,omitempty"`
	Value       string  `json:"value,omitempty"`
	Undecodable bool    `json:"undecodable,omitempty"`

	Started *moment `json:"started,omitempty"`
	Trouble health  `json:"trouble,omitempty"` // overrun or stuck

	Key    string  `json:"key,omitempty"`
	Reason string  `json:"reason,omitempty"`
	Died   *moment `json:"died,omitempty"`
}

type moment struct {
	At      string  `json:"at"`
	FromNow seconds `json:"seconds_from_now"`

	Text string `json:"-"` // for people, to the second
}
