package rules

import (
	"errors"
	"strings"
)

// Filter has the fields of the public type of that name.
type Filter struct {
	Topic, IDPrefix string
	All             bool
}

// IsEmpty reports whether f matches everything.
func (f Filter) IsEmpty() bool { return f.Topic == "" && f.IDPrefix == "" }

// Matches reports whether f selects an item with this id and topic.
func (f Filter) Matches(id, topic string) bool {
	return strings.HasPrefix(id, f.IDPrefix) && (f.Topic == "" || f.Topic == topic)
}

// LastID returns the highest id that has the prefix.
func (f Filter) LastID() string {
	return f.IDPrefix + strings.Repeat("\xff", max(MaxIDLen-len(f.IDPrefix), 0))
}

// CheckForChange refuses a filter that may match everything by mistake.
func (f Filter) CheckForChange() error {
	if f.IsEmpty() && !f.All {
		return errors.New("delayqueue: the filter has no Topic and no IDPrefix; set one, or set All to change everything")
	}
	return nil
}
