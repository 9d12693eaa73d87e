package repeat_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/delayqueue/delayqueue/internal/tests/seeded"
	"github.com/delayqueue/delayqueue/repeat"
)

// plainField is a field of a spec, made together with the numbers that it means.
type plainField struct {
	text    string
	numbers []int
}

// randomField often includes near, so that rules meet the clock change.
func randomField(random *rand.Rand, least, most, near int) (f plainField) {
	var parts []string
	for range 1 + random.IntN(2) {
		first, last, step := least, most, 1
		switch text := "*"; random.IntN(5) {
		case 0:
			step = 2 + random.IntN(most-least-1)
			parts = append(parts, fmt.Sprint(text, "/", step))
		case 1:
			parts = append(parts, text)
		case 2:
			first = least + random.IntN(near-least+1)
			last, step = near+random.IntN(most-near+1), 1+random.IntN(3)
			parts = append(parts, fmt.Sprint(first, "-", last, "/", step))
		default:
			first = min(max(near+random.IntN(3)-1, least), most)
			last = first
			parts = append(parts, fmt.Sprint(first))
		}
		for n := first; n <= last; n += step {
			f.numbers = append(f.numbers, n)
		}
	}
	f.text = strings.Join(parts, ",")
	return f
}

func wall(t time.Time) time.Time {
	return time.Date(t.Year(), t.Month(), t.Day(), t.Hour(), t.Minute(), 0, 0, time.UTC)
}

// minuteByMinute watches the clock, and returns the minutes at which a rule runs.
func minuteByMinute(from, to time.Time, followsClock bool, matches func(wall time.Time) bool) (runs []time.Time) {
	reached := wall(from)
	for t := from.Add(time.Minute); t.Before(to); t = t.Add(time.Minute) {
		shown := wall(t)
		isDue := followsClock && matches(shown)
		for !followsClock && reached.Before(shown) {
			reached = reached.Add(time.Minute)
			isDue = isDue || matches(reached)
		}
		if isDue {
			runs = append(runs, t)
		}
	}
	return runs
}

func assertRuns(t *testing.T, random *rand.Rand, rule repeat.Rule, from, to time.Time, runs []time.Time) {
	t.Helper()
	starts := append([]time.Time{from}, runs...)
	for range 30 {
		starts = append(starts, from.Add(time.Duration(random.Int64N(int64(to.Sub(from))))))
	}
	for _, after := range starts {
		got := rule.Next(after.UTC())
		i, _ := slices.BinarySearchFunc(runs, after.Add(1), time.Time.Compare)
		if i < len(runs) && !got.Equal(runs[i]) || i == len(runs) && got.Before(to) {
			require.Failf(t, "wrong time", "%v after %v gave %v; the next runs are %v", rule, after, got, runs[i:min(i+2, len(runs))])
		}
	}
}

// changesOf finds the clock changes of a year, to the hour. The year's last day is added, since
// the time package describes that badly in a leap year.
func changesOf(zone *time.Location, year int) []time.Time {
	changes := []time.Time{time.Date(year, 12, 31, 12, 0, 0, 0, time.UTC).In(zone)}
	for t := time.Date(year, 1, 1, 0, 0, 0, 0, time.UTC).In(zone); t.Year() <= year; t = t.Add(time.Hour) {
		if wall(t.Add(time.Hour)).Sub(wall(t)) != time.Hour {
			changes = append(changes, t.Add(time.Hour))
		}
	}
	return changes
}

func TestTheTimesAroundEveryClockChangeAreThoseOfAClockWatcher(t *testing.T) {
	for _, name := range []string{"Europe/Berlin", "America/New_York", "America/Santiago", "America/Havana", "Australia/Lord_Howe", "Pacific/Apia"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			random, zone, changes := seeded.Rand(t), zoneOf(t, name), 0
			for _, year := range []int{2010, 2011, 2012, 2026, 2028, 2040} {
				for _, change := range changesOf(zone, year) {
					changes++
					from, to := change.Add(-26*time.Hour), change.Add(26*time.Hour)
					for range 8 {
						near := wall(change.Add(-time.Hour)).Add(time.Duration(random.IntN(150)) * time.Minute)
						checkCron(t, random, zone, near, from, to)
						checkMonthly(t, random, zone, near, from, to)
					}
				}
			}
			require.GreaterOrEqual(t, changes, 12)
		})
	}
}

func checkCron(t *testing.T, random *rand.Rand, zone *time.Location, near, from, to time.Time) {
	minutes, hours := randomField(random, 0, 59, near.Minute()), randomField(random, 0, 23, near.Hour())
	days, months := randomField(random, 1, 31, near.Day()), randomField(random, 1, 12, int(near.Month()))
	weekdays := randomField(random, 0, 7, int(near.Weekday()))
	months.text, months.numbers = fmt.Sprint(months.text, ",1,", int(near.Month())), append(months.numbers, 1, int(near.Month()))
	rule, err := repeat.Cron(strings.Join([]string{minutes.text, hours.text, days.text, months.text, weekdays.text}, " "), zone)
	require.NoError(t, err)
	assertRoundTrip(t, rule)

	assertRuns(t, random, rule, from, to, minuteByMinute(from, to, minutes.text[0] == '*' || hours.text[0] == '*', func(w time.Time) bool {
		isDay := slices.Contains(days.numbers, w.Day())
		isWeekday := slices.ContainsFunc(weekdays.numbers, func(n int) bool { return n%7 == int(w.Weekday()) })
		if days.text[0] != '*' && weekdays.text[0] != '*' {
			isDay, isWeekday = isDay || isWeekday, true
		}
		return isDay && isWeekday && slices.Contains(months.numbers, int(w.Month())) &&
			slices.Contains(hours.numbers, w.Hour()) && slices.Contains(minutes.numbers, w.Minute())
	}))
}

func checkMonthly(t *testing.T, random *rand.Rand, zone *time.Location, near, from, to time.Time) {
	day := min(near.Day()+random.IntN(2), 31)
	rule, err := repeat.Monthly(time.Date(2009, 1, day, near.Hour(), near.Minute(), 0, 0, zone), zone)
	require.NoError(t, err)
	assertRoundTrip(t, rule)

	assertRuns(t, random, rule, from, to, minuteByMinute(from, to, false, func(w time.Time) bool {
		isLastDay := w.Add(24*time.Hour).Day() == 1
		return w.Hour() == near.Hour() && w.Minute() == near.Minute() && (w.Day() == day || isLastDay && w.Day() < day)
	}))
}
