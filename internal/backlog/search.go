package backlog

import (
	"fmt"
	"iter"
	"math"
	"slices"

	"github.com/delayqueue/delayqueue/internal/rules"
	"github.com/delayqueue/delayqueue/internal/table"
)

const cursorFormat = "%d.%d"

// Cursor returns the text with which a [Search] goes on behind p.
func (p Place) Cursor() string { return fmt.Sprintf(cursorFormat, p.Due.Instant, p.sequence) }

// Search finds the first items that match a filter. It reads the backlog in short steps, between
// which that may change. It can miss an item that changes meanwhile, or that a shrinking table moves.
type Search struct {
	filter      rules.Filter
	size        int
	after, upTo rank // what is between these is wanted
	part        int  // of the table, which the next step reads
	found       []match
}

type match struct {
	rank
	key table.Key
}

// NewSearch looks for size items behind a cursor, which is empty for the start.
func NewSearch(filter rules.Filter, cursor string, size int) (*Search, error) {
	s := &Search{filter: filter, size: size, after: rank{due: math.MinInt64}, upTo: rank{Never, math.MaxUint64}}
	if cursor == "" {
		return s, nil
	}
	_, err := fmt.Sscanf(cursor, cursorFormat, &s.after.due, &s.after.order)
	return s, err
}

// Step reads one more part of the backlog, and reports whether there is another.
func (b *Backlog) Step(s *Search) (more bool) {
	for slot := range b.items.Part(s.part) {
		e := b.items.At(slot)
		at := rank{Instant(e.Due), order(e.Order).sequence()}
		if s.after.before(at) && at.before(s.upTo) && s.filter.Matches(e.ID, b.items.Extra(slot).Topic) {
			s.found = append(s.found, match{at, e.Key()})
		}
	}
	s.part++
	return s.part < b.items.Parts()
}

// Narrow follows each Step, and needs no access to the backlog.
func (s *Search) Narrow() {
	slices.SortFunc(s.found, func(a, b match) int { return a.compare(b.rank) })
	if s.found = slices.Compact(s.found); len(s.found) >= s.size {
		s.found, s.upTo = s.found[:s.size], s.found[s.size-1].rank
	}
}

// Result returns the keys of the first n items, and a cursor if more were found.
func (s *Search) Result(n int) (keys []table.Key, next string) {
	for _, m := range s.found[:min(n, len(s.found))] {
		keys = append(keys, m.key)
	}
	if len(s.found) > n {
		next = Place{Deadline{Instant: s.found[n-1].due}, s.found[n-1].order}.Cursor()
	}
	return keys, next
}

// FindAll yields the slots of those of the keys that are there.
func (b *Backlog) FindAll(keys []table.Key) iter.Seq[table.Slot] {
	return func(yield func(table.Slot) bool) {
		for _, key := range keys {
			if slot := b.Find(key); slot != table.None && !yield(slot) {
				return
			}
		}
	}
}
