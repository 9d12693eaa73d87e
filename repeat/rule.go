// Package repeat has the rules by which an item comes back: [Every], [Cron] and [Monthly].
// Pass one to a queue's Repeat method.
//
// # Clock changes
//
// A cron rule whose minute or hour field starts with * follows the clock as it goes. It runs in
// both copies of an hour that is repeated, and not in an hour that is skipped. Any other cron
// rule, and Monthly, runs in the first copy only. If its time is skipped, it runs once when the
// gap ends.
//
// # Zones
//
// A rule keeps its zone's name, so every process that uses it must be able to load that zone.
// On a system without zone files, import time/tzdata.
package repeat

import (
	"errors"
	"fmt"
	"strings"
	"time"
	"unique"
)

// maxTextLen bounds a cron spec, and with some room for the zone a rule's text.
const maxTextLen = 1 << 10

// Rule says when an item comes back. It is a small value, and equal rules are ==. The zero
// Rule means "once".
type Rule struct {
	shape unique.Handle[shape]

	// nanos is the period of Every. For Monthly it is the anchor's date and time of day, as
	// if that were in UTC.
	nanos int64
}

// shape is the part of a rule that many items share.
type shape struct {
	kind kind
	zone string
	cron cron
}

type kind uint8

const (
	everyKind kind = iota
	cronKind
	monthlyKind
)

var everyShape = unique.Make(shape{kind: everyKind})

// Every returns the rule whose times are period apart. A queue refuses a period under a millisecond.
func Every(period time.Duration) Rule { return Rule{everyShape, int64(period)} }

// Cron returns the rule for the five fields of a crontab line: minute, hour, day of the month,
// month and day of the week. A field is * or a list of numbers and ranges, and * and a range may
// have a step, as in "*/15 9-17 * * mon-fri". Months and days of the week have English names of
// three letters, and Sunday is 0 or 7. If neither day field starts with *, a day needs to match
// only one of them. The spec may also be @hourly, @daily, @midnight, @weekly, @monthly, @yearly
// or @annually.
//
// Cron refuses anything else, a spec over 1 KiB, and one that never comes, such as 30 February.
// It refuses a zone that is nil, [time.Local] or unknown to [time.LoadLocation].
func Cron(spec string, zone *time.Location) (Rule, error) {
	fields, err := parseCron(spec)
	if err != nil {
		return Rule{}, fmt.Errorf("repeat: cron spec %.64q: %w", spec, err)
	}
	if zone, err = checkZone(zone); err != nil {
		return Rule{}, err
	}
	// From this year on, a zone's clocks change in the same way every year.
	if settled := time.Date(2100, 1, 1, 0, 0, 0, 0, zone); fields.followsClock() && onTheClock(settled, fields.next).IsZero() {
		return Rule{}, fmt.Errorf("repeat: cron spec %.64q: the clocks of %v always skip its hour; choose another", spec, zone)
	}
	return Rule{shape: unique.Make(shape{cronKind, zone.String(), fields})}, nil
}

// Monthly returns the rule for the anchor's day and time of day in zone, in each month after
// the anchor's. A month that is too short takes its last day: from 31 January, the times are
// 28 February and then 31 March. Unlike the other rules, it skips no time after an outage.
//
// It refuses an anchor outside the years 1700 to 2200, and the zones that [Cron] refuses.
func Monthly(anchor time.Time, zone *time.Location) (Rule, error) {
	zone, err := checkZone(zone)
	if err != nil {
		return Rule{}, err
	}
	return monthlyFrom(wallOf(anchor.In(zone)), zone)
}

func monthlyFrom(wall time.Time, zone *time.Location) (Rule, error) {
	if year := wall.Year(); year < 1700 || year > 2200 {
		return Rule{}, fmt.Errorf("repeat: the anchor is in the year %d; use one from 1700 to 2200", year)
	}
	return Rule{unique.Make(shape{kind: monthlyKind, zone: zone.String()}), wall.UnixNano()}, nil
}

func (r Rule) anchor() time.Time { return time.Unix(0, r.nanos).UTC() }

// Next returns the rule's first time after the one given. For [Every] that is after plus the
// period. For the zero Rule it is the zero time.
func (r Rule) Next(after time.Time) time.Time {
	switch {
	case r.IsZero():
		return time.Time{}
	case r.shape == everyShape:
		return after.Add(time.Duration(r.nanos))
	}
	s := r.shape.Value()
	zone, _ := loadZone(s.zone) // it is in the cache since the rule was made
	after = after.In(zone)
	if s.kind == monthlyKind {
		return onceEach(after, r.nextMonth)
	}
	if s.cron.followsClock() {
		if next := onTheClock(after, s.cron.next); !next.IsZero() {
			return next
		}
	}
	return onceEach(after, s.cron.next)
}

// nextMonth returns the first wall time of a monthly rule after the one given.
func (r Rule) nextMonth(after time.Time) time.Time {
	anchor := r.anchor()
	months := max(1, 12*(after.Year()-anchor.Year())+int(after.Month()-anchor.Month()))
	for ; ; months++ {
		lastDay := time.Date(anchor.Year(), anchor.Month()+time.Month(months)+1, 0, anchor.Hour(), anchor.Minute(), anchor.Second(), anchor.Nanosecond(), time.UTC)
		if next := lastDay.AddDate(0, 0, min(anchor.Day()-lastDay.Day(), 0)); next.After(after) {
			return next
		}
	}
}

// IsZero reports whether r is the zero Rule, which means "once".
func (r Rule) IsZero() bool { return r == Rule{} }

const anchorLayout = "2006-01-02T15:04:05.999999999"

// String returns a text that is the same for equal rules, and empty for the zero Rule:
//
//	every 1h30m0s
//	cron 30 2 * * 1-5 in Europe/Berlin
//	monthly from 2026-01-31T09:00:00 in Europe/Berlin
func (r Rule) String() string {
	if r.IsZero() {
		return ""
	}
	switch s := r.shape.Value(); s.kind {
	case cronKind:
		return "cron " + s.cron.String() + " in " + s.zone
	case monthlyKind:
		return "monthly from " + r.anchor().Format(anchorLayout) + " in " + s.zone
	}
	return "every " + time.Duration(r.nanos).String()
}

// MarshalText returns the text of [Rule.String].
func (r Rule) MarshalText() ([]byte, error) { return []byte(r.String()), nil }

// UnmarshalText reads the text of [Rule.String]. It fails if the zone cannot be loaded, and
// after any error r is as it was.
func (r *Rule) UnmarshalText(text []byte) error {
	parsed, err := parse(string(text))
	if err == nil {
		*r = parsed
	}
	return err
}

// MarshalBinary is MarshalText for encodings that do not use that, such as gob.
func (r Rule) MarshalBinary() ([]byte, error) { return r.MarshalText() }

// UnmarshalBinary is UnmarshalText.
func (r *Rule) UnmarshalBinary(data []byte) error { return r.UnmarshalText(data) }

func parse(text string) (Rule, error) {
	if len(text) > 2*maxTextLen {
		return Rule{}, errors.New("repeat: the rule's text is too long; pass one that MarshalText returned")
	}
	word, rest, _ := strings.Cut(text, " ")
	times, zoneName, _ := strings.Cut(rest, " in ")
	period, periodErr := time.ParseDuration(rest)
	anchor, anchorErr := time.Parse("from "+anchorLayout, times)
	switch {
	case text == "":
		return Rule{}, nil
	case word == "every" && periodErr == nil:
		return Every(period), nil
	case word == "cron", word == "monthly" && anchorErr == nil:
		zone, err := loadZone(zoneName)
		if err != nil {
			return Rule{}, err
		}
		if word == "cron" {
			return Cron(times, zone)
		}
		return monthlyFrom(anchor, zone)
	}
	return Rule{}, fmt.Errorf("repeat: %.64q is not a rule; pass a text that MarshalText returned", text)
}
