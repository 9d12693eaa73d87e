package repeat

import (
	"errors"
	"fmt"
	"math/bits"
	"slices"
	"strconv"
	"strings"
	"time"
)

// cron is the five fields of a spec.
type cron [5]field

const (
	minute = iota
	hour
	day
	month
	weekday
)

// field is the numbers that one field of a spec matches.
type field struct {
	set     uint64
	hasStar bool // its text starts with *
}

func (f field) has(n int) bool { return f.set>>n&1 == 1 }

// from returns the field's first number that is n or more, or 64.
func (f field) from(n int) int { return bits.TrailingZeros64(f.set >> n << n) }

// unit is what a field may hold.
type unit struct {
	name        string
	least, most int
	names       []string // of the numbers from least on
}

var units = [...]unit{
	minute:  {"minute", 0, 59, nil},
	hour:    {"hour", 0, 23, nil},
	day:     {"day of the month", 1, 31, nil},
	month:   {"month", 1, 12, strings.Fields("jan feb mar apr may jun jul aug sep oct nov dec")},
	weekday: {"day of the week", 0, 7, strings.Fields("sun mon tue wed thu fri sat")},
}

var shorthands = map[string]string{
	"@hourly": "0 * * * *", "@daily": "0 0 * * *", "@midnight": "0 0 * * *", "@weekly": "0 0 * * 0",
	"@monthly": "0 0 1 * *", "@yearly": "0 0 1 1 *", "@annually": "0 0 1 1 *",
}

func parseCron(spec string) (c cron, err error) {
	if len(spec) > maxTextLen {
		return c, fmt.Errorf("it has %d bytes; use at most %d", len(spec), maxTextLen)
	}
	texts := strings.Fields(strings.ToLower(spec))
	if len(texts) > 0 && texts[0][0] == '@' {
		if texts = strings.Fields(shorthands[strings.Join(texts, " ")]); len(texts) == 0 {
			return c, errors.New("the shorthands are @hourly, @daily, @midnight, @weekly, @monthly, @yearly and @annually")
		}
	}
	if len(texts) != len(c) {
		return c, fmt.Errorf("it has %d fields; use five, for the minute, hour, day of the month, month and day of the week", len(texts))
	}
	for i, text := range texts {
		c[i].hasStar = text[0] == '*'
		for part := range strings.SplitSeq(text, ",") {
			set, err := units[i].parse(part)
			if err != nil {
				return c, fmt.Errorf("in the field for the %s, %w", units[i].name, err)
			}
			c[i].set |= set
		}
	}
	c[weekday].set = (c[weekday].set | c[weekday].set>>7) &^ (1 << 7)

	for m := 1; m <= 12; m++ {
		const leapYear = 2000
		if c[month].has(m) && (c.takesEitherDay() || c[day].from(1) <= daysIn(leapYear, time.Month(m))) {
			return c, nil
		}
	}
	return c, errors.New("it never comes, as none of its months has such a day of the month")
}

// parse returns the set of one element of a list.
func (u unit) parse(part string) (set uint64, err error) {
	span, stepText, hasStep := strings.Cut(part, "/")
	firstText, lastText, isRange := strings.Cut(span, "-")
	first, last, step := u.least, u.most, uint64(1)
	if span != "*" {
		if first, err = u.number(firstText); err != nil {
			return 0, err
		}
		if last = first; isRange {
			last, err = u.number(lastText)
		}
		if lastText == "sun" && first > 0 { // as in mon-sun
			last = 7
		}
	}
	switch {
	case err != nil:
		return 0, err
	case first > last:
		return 0, fmt.Errorf("the range %.20q runs backwards; use a list of two", span)
	case hasStep && span != "*" && !isRange:
		return 0, fmt.Errorf("%.20q has a step after a single number; write a range, as in %d-%d/2", part, first, u.most)
	case hasStep:
		if step, err = strconv.ParseUint(stepText, 10, 8); err != nil || step == 0 || int(step) > u.most-u.least+1 {
			return 0, fmt.Errorf("the step %.20q is not a number from 1 to %d", stepText, u.most-u.least+1)
		}
	}
	return stepsOf(first, last, int(step)), nil
}

func (u unit) number(text string) (int, error) {
	if i := slices.Index(u.names, text); i >= 0 {
		return u.least + i, nil
	}
	n, err := strconv.ParseUint(text, 10, 8)
	if err != nil || int(n) < u.least || int(n) > u.most {
		return 0, fmt.Errorf("%.20q is not a number from %d to %d or a known name", strings.ToUpper(text), u.least, u.most)
	}
	return int(n), nil
}

func stepsOf(first, last, step int) (set uint64) {
	for n := first; n <= last; n += step {
		set |= 1 << n
	}
	return set
}

func daysIn(year int, m time.Month) int { return time.Date(year, m+1, 0, 0, 0, 0, 0, time.UTC).Day() }

func (c *cron) followsClock() bool   { return c[minute].hasStar || c[hour].hasStar }
func (c *cron) takesEitherDay() bool { return !c[day].hasStar && !c[weekday].hasStar }

// next returns the first wall time that matches, after the one given.
func (c *cron) next(after time.Time) time.Time {
	for t := after.Truncate(time.Minute).Add(time.Minute); ; {
		y, m, d := t.Date()
		h, minutes, _ := t.Clock()
		isDay, isWeekday := c[day].has(d), c[weekday].has(int(t.Weekday()))
		switch {
		case !c[month].has(int(m)):
			m, d, h, minutes = m+1, 1, 0, 0
		case !isDay && !isWeekday, isDay != isWeekday && !c.takesEitherDay():
			d, h, minutes = d+1, 0, 0
		case !c[hour].has(h):
			h, minutes = min(c[hour].from(h), 24), 0
		case !c[minute].has(minutes):
			minutes = min(c[minute].from(minutes), 60)
		default:
			return t
		}
		t = time.Date(y, m, d, h, minutes, 0, 0, time.UTC)
	}
}

// String returns a spec that depends only on what the fields match, and on their stars.
func (c *cron) String() string {
	texts := make([]string, len(c))
	for i, f := range c {
		u := units[i]
		if i == weekday {
			u.most = 6
		}
		var parts []string
		if f.hasStar {
			step := 1
			for stepsOf(u.least, u.most, step)&^f.set != 0 {
				step++
			}
			parts, f.set = append(parts, strings.TrimSuffix("*/"+strconv.Itoa(step), "/1")), f.set&^stepsOf(u.least, u.most, step)
		}
		for first := f.from(0); first < 64; first = f.from(first + 1) {
			part := strconv.Itoa(first)
			if last := (field{set: ^f.set}).from(first) - 1; last > first {
				part, first = part+"-"+strconv.Itoa(last), last
			}
			parts = append(parts, part)
		}
		texts[i] = strings.Join(parts, ",")
	}
	return strings.Join(texts, " ")
}
