package repeat

import (
	"errors"
	"fmt"
	"path"
	"sync"
	"time"
)

// A wall time, in this package, is what a clock on the wall shows, held as a time in UTC.

const (
	// longestJump is more than any zone's clocks have been moved, or have differed from UTC.
	longestJump = 48 * time.Hour

	// longestWait is more years than any day that a cron spec matches can be away. The rarest
	// is 29 February on one day of the week.
	longestWait = 50
)

// zones keeps what has been loaded, as time.LoadLocation reads a file each time.
var zones = struct {
	sync.RWMutex
	byName map[string]*time.Location
}{byName: make(map[string]*time.Location)}

func loadZone(name string) (*time.Location, error) {
	zones.RLock()
	zone := zones.byName[name]
	zones.RUnlock()
	if zone != nil {
		return zone, nil
	}
	if name == "Local" || name == "localtime" || name != path.Clean(name) {
		return nil, fmt.Errorf("repeat: the zone %.64q does not mean the same in every process; use time.UTC, or one from time.LoadLocation", name)
	}
	zone, err := time.LoadLocation(name)
	if err != nil {
		return nil, fmt.Errorf("repeat: cannot load the zone %.64q; if the name is right, import time/tzdata: %w", name, err)
	}
	zones.Lock()
	defer zones.Unlock()
	zones.byName[name] = zone
	return zone, nil
}

// checkZone returns the zone that other processes will get from this one's name.
func checkZone(zone *time.Location) (*time.Location, error) {
	if zone == nil || zone == time.Local {
		return nil, errors.New("repeat: the zone is nil or time.Local, which can differ between processes; use time.UTC, or one from time.LoadLocation")
	}
	loaded, err := loadZone(zone.String())
	if err != nil {
		return nil, err
	}
	for _, month := range []time.Month{time.January, time.July} {
		if t := time.Date(2025, month, 1, 0, 0, 0, 0, time.UTC); !wallOf(t.In(zone)).Equal(wallOf(t.In(loaded))) {
			return nil, fmt.Errorf("repeat: the zone is not the one that its name %q stands for; get it from time.LoadLocation", zone)
		}
	}
	return loaded, nil
}

func offsetOf(t time.Time) time.Duration {
	_, seconds := t.Zone()
	return time.Duration(seconds) * time.Second
}

func wallOf(t time.Time) time.Time { return t.UTC().Add(offsetOf(t)) }

// steadyUntil returns a time after t until which the clocks of t's zone are not moved.
func steadyUntil(t time.Time) time.Time {
	if _, end := t.ZoneBounds(); end.After(t) {
		return end
	} else if end.IsZero() {
		return t.AddDate(2*longestWait, 0, 0)
	}
	return t.Truncate(time.Hour).Add(time.Hour) // ZoneBounds can be a day short at the end of a leap year
}

// onTheClock returns the first instant after the one given at which the clock shows one of
// next's wall times, or zero if it never does.
func onTheClock(after time.Time, next func(wall time.Time) time.Time) time.Time {
	for from, limit := after.Add(1), after.AddDate(longestWait, 0, 0); from.Before(limit); {
		at, until := next(wallOf(from).Add(-1)).Add(-offsetOf(from)).In(after.Location()), steadyUntil(from)
		if at.Before(until) {
			return at
		}
		from = until
		if near := at.Add(-longestJump); near.After(from) && !next(wallOf(until).Add(-longestJump)).Before(wallOf(near)) {
			from = near
		}
	}
	return time.Time{}
}

// onceEach returns the instant at which the clock first reaches the first of next's wall times
// that it had not reached by after.
func onceEach(after time.Time, next func(wall time.Time) time.Time) time.Time {
	reached := wallOf(after)
	for t := steadyUntil(after.Add(-longestJump)); !t.After(after); t = steadyUntil(t) {
		if before := wallOf(t.Add(-1)); before.After(reached) {
			reached = before
		}
	}
	wall := next(reached)
	for from := wall.Add(-longestJump).In(after.Location()); ; from = steadyUntil(from) {
		if at := wall.Add(-offsetOf(from)).In(after.Location()); at.Before(from) {
			return from // the clocks have jumped over it
		} else if at.Before(steadyUntil(from)) {
			return at
		}
	}
}
