package pgstore

import (
	"sync"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/delayqueue/delayqueue/internal/store"
)

// While any transaction of the database keeps an old snapshot, the server cannot remove the index
// entries of finished items and leases. A search from the start of an index then passes them all.
//
// So a consumer that finds itself passing many remembers a floor in each lane, and searches from
// there: see sql/floors.sql. It also stops asking for the end of the next lease. Now and then it makes
// one exchange from the start again, which reads the leases and shows whether the entries are still there.
const (
	// measureEvery is how often a consumer without floors counts the entries that an exchange reads.
	measureEvery = 16

	// manyEntries take about as long to pass as the rest of an exchange does.
	manyEntries = 2000

	// restPerEntry is some twenty times what it takes to pass an entry. It and shortestRest
	// say how long the floors stand until the next exchange from the start.
	restPerEntry = 8 * time.Microsecond
	shortestRest = time.Second
)

// floors is what a consumer remembers. It has none unless isNeeded.
type floors struct {
	mu       sync.Mutex // an exchange that has timed out may still be running
	isNeeded bool
	mark     mark
	until    time.Time
}

// mark says that at a snapshot no ready item came before these places, one for each lane. The zero mark says nothing.
type mark struct {
	places   []int64
	snapshot *string
}

// search is how one exchange looks for items and leases.
type search struct {
	hasFloors, measures   bool
	from, to              mark
	readBefore, readAfter int64
}

// planSearch starts over after a failure, as the server may be another by now.
func (e *exchange) planSearch() search {
	f := &e.floors
	f.mu.Lock()
	defer f.mu.Unlock()
	switch {
	case e.settings.Limits.Any():
		return search{}
	case !f.isNeeded:
		return search{measures: e.request.Number%measureEvery == 0}
	case e.isRepeat, !e.request.TakeBackUpTo.IsZero(), !time.Now().Before(f.until):
		return search{hasFloors: true, measures: true}
	}
	return search{hasFloors: true, from: f.mark}
}

// addClaim appends a statement that claims, with what the search needs around it.
func (e *exchange) addClaim(c *call, claim statement, scan func(pgx.Row) error) {
	s := &e.search
	if s.measures {
		c.add(statement{name: "count reads"}, into(&s.readBefore))
	}
	if claim.HasFloors = s.hasFloors; s.hasFloors {
		c.args["floors"], c.args["snapshot"], c.args["reads_leases"], c.args["oldest"] = s.from.places, s.from.snapshot, s.measures, int64(store.OldestMicros)
	}
	if c.add(claim, scan); s.hasFloors {
		c.add(statement{name: "read floors"}, into(&s.to.places, &s.to.snapshot))
	}
	if s.measures {
		c.add(statement{name: "count reads"}, into(&s.readAfter))
	}
}

// noteSearch follows noteResults. If that has not read the leases, the answer
// gets the time of the next one that will.
func (e *exchange) noteSearch() {
	f, s, a := &e.floors, &e.search, &e.answer
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.mark = s.to; s.to.places == nil { // the statement had no use for floors
		f.mark = s.from
	}
	switch read := s.readAfter - s.readBefore; {
	case s.measures && s.hasFloors:
		rest := min(max(time.Duration(read)*restPerEntry, shortestRest), e.settings.Lease) // a lease that begins meanwhile ends after that
		if !a.NextLapse.IsZero() {
			rest = min(rest, a.NextLapse.Sub(a.LeaseNow))
		}
		if e.lapses > 0 && a.PassedOver { // a lease could not be taken back, and the engine polls for it
			rest = 0
		}
		f.isNeeded, f.until = read > manyEntries, time.Now().Add(rest)
	case s.measures:
		f.isNeeded = read > manyEntries
	case s.hasFloors:
		a.NextLapse = a.LeaseNow.Add(max(time.Until(f.until), time.Millisecond))
	}
}
