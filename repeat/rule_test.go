package repeat_test

import (
	"strings"
	"testing"
	"time"
	_ "time/tzdata" // for a system without zone files

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/delayqueue/delayqueue/repeat"
)

func zoneOf(t testing.TB, name string) *time.Location {
	zone, err := time.LoadLocation(name)
	require.NoError(t, err)
	return zone
}

func ruleOf(t testing.TB, text string) (rule repeat.Rule) {
	require.NoError(t, rule.UnmarshalText([]byte(text)))
	return rule
}

func assertRoundTrip(t *testing.T, rule repeat.Rule) {
	text, err := rule.MarshalText()
	require.NoError(t, err)
	require.True(t, rule == ruleOf(t, string(text)), "%s", text)
}

func TestKnownTimes(t *testing.T) {
	for text, times := range map[string]string{ // the first time is where to start
		"every 90m":                                         "2026-01-01T00:00:01Z 2026-01-01T01:30:01Z",
		"cron 30 2 * * * in Europe/Berlin":                  "2026-03-28T12:00:00Z 2026-03-29T03:00:00+02:00 2026-03-30T02:30:00+02:00",
		"cron 30 2 25-26 10 * in Europe/Berlin":             "2026-01-01T00:00:00Z 2026-10-25T02:30:00+02:00 2026-10-26T02:30:00+01:00",
		"cron */30 2 25 10 * in Europe/Berlin":              "2026-10-25T02:15:00+02:00 2026-10-25T02:30:00+02:00 2026-10-25T02:00:00+01:00",
		"cron @daily in America/Santiago":                   "2026-09-05T12:00:00Z 2026-09-06T01:00:00-03:00 2026-09-07T00:00:00-03:00",
		"cron 0 12 * * * in Pacific/Apia":                   "2011-12-29T13:00:00-10:00 2011-12-31T00:00:00+14:00 2011-12-31T12:00:00+14:00",
		"cron 0 0 29 2 * in UTC":                            "2096-03-01T00:00:00Z 2104-02-29T00:00:00Z",
		"cron * 0 29 2 */7 in America/New_York":             "2088-03-01T00:00:00Z 2128-02-29T00:00:00-05:00",
		"cron 0 0 13 * fri in UTC":                          "2026-01-08T00:00:00Z 2026-01-09T00:00:00Z 2026-01-13T00:00:00Z",
		"cron 0 0 30 2 mon in UTC":                          "2026-01-01T00:00:00Z 2026-02-02T00:00:00Z",
		"monthly from 2026-01-31T09:00:00.5 in UTC":         "2020-01-01T00:00:00Z 2026-02-28T09:00:00.5Z 2026-03-31T09:00:00.5Z",
		"monthly from 2026-01-29T02:30:00 in Europe/Berlin": "2026-03-01T00:00:00Z 2026-03-29T03:00:00+02:00 2026-04-29T02:30:00+02:00",
	} {
		rule, want := ruleOf(t, text), strings.Fields(times)
		at, err := time.Parse(time.RFC3339, want[0])
		require.NoError(t, err)
		for _, next := range want[1:] {
			at = rule.Next(at)
			assert.Equal(t, next, at.Format(time.RFC3339Nano), text)
		}
	}
}

func TestRulesThatMeanTheSameAreEqual(t *testing.T) {
	for want, specs := range map[string][]string{
		"0 0 * * 0":         {"@weekly", " @WEEKLY ", "0 0 * * 7", "00\t0  * * Sun", "0 0 * * 0,7"},
		"*/15 9-17 * 1 0-6": {"*/15 9,10-17 */1 JAN mon-sun", "*/15,30 9-17/1 *,5 1 0-7"},
		"*/20,7 0 1 1 *":    {"*/20,7,40 0 1 1 *"},
	} {
		first := ruleOf(t, "cron "+want+" in Europe/Berlin")
		assert.Equal(t, "cron "+want+" in Europe/Berlin", first.String())
		for _, spec := range specs {
			rule, err := repeat.Cron(spec, zoneOf(t, "Europe/Berlin"))
			require.NoError(t, err)
			assert.True(t, rule == first, spec)
		}
	}
	assert.False(t, ruleOf(t, "cron * 2 * * * in UTC") == ruleOf(t, "cron 0-59 2 * * * in UTC"), "they differ at a clock change")
	assert.False(t, ruleOf(t, "cron @daily in UTC") == ruleOf(t, "cron @daily in Europe/Berlin"))

	now := time.Now()
	here, err := repeat.Monthly(now, time.UTC)
	require.NoError(t, err)
	there, err := repeat.Monthly(now.In(zoneOf(t, "Pacific/Apia")), zoneOf(t, "UTC"))
	require.NoError(t, err)
	assert.True(t, here == there)
}

func TestTheZeroRuleMeansOnce(t *testing.T) {
	once := repeat.Every(time.Hour)
	require.NoError(t, once.UnmarshalText(nil))
	assert.True(t, once.IsZero())
	assert.Empty(t, once.String())
	assert.Zero(t, once.Next(time.Now()))
	assert.False(t, repeat.Every(0).IsZero(), "or a queue would take the mistake for a single item")
}

var badSpecs = map[string]string{
	"":               "0 fields",
	"0 0 0 * * *":    "6 fields",
	"@reboot":        "the shorthands are",
	"@every 5m":      "the shorthands are",
	"60 * * * *":     `minute, "60" is not a number from 0 to 59`,
	"+1 * * * *":     `minute, "+1" is not`,
	"1,,2 * * * *":   `minute, "" is not`,
	"*/0 * * * *":    `minute, the step "0"`,
	"*/90 * * * *":   `minute, the step "90" is not a number from 1 to 60`,
	"5/10 * * * *":   "a step after a single number",
	"0 22-2 * * *":   `hour, the range "22-2" runs backwards`,
	"0 *-2 * * *":    `hour, "*" is not`,
	"0 0 L * *":      `day of the month, "L" is not`,
	"0 0 ? * *":      `day of the month, "?" is not`,
	"0 0 0 * *":      "from 1 to 31",
	"0 0 * mon *":    `month, "MON" is not`,
	"0 0 * 2-sun *":  `month, "SUN" is not`,
	"0 0 * * 5#3":    `day of the week, "5#3" is not`,
	"0 0 30 2 *":     "never comes",
	"0 0 31 4,6 */2": "never comes",

	"* 2 25-31 3 */7":                       "always skip its hour",
	"0 0 * * *" + strings.Repeat(" ", 1016): "1025 bytes",
}

func TestCronNamesTheFieldAndTheReason(t *testing.T) {
	for spec, want := range badSpecs {
		rule, err := repeat.Cron(spec, zoneOf(t, "Europe/Berlin"))
		assert.ErrorContains(t, err, want, spec)
		assert.Zero(t, rule)
	}
}

func TestAZoneMustBeTheSameEverywhere(t *testing.T) {
	for zone, want := range map[*time.Location]string{
		nil: "nil or time.Local", time.Local: "nil or time.Local",
		time.FixedZone("", 3600):              "does not mean the same",
		time.FixedZone("Local", 0):            "does not mean the same",
		time.FixedZone("Mars/Olympus", 0):     "time/tzdata",
		time.FixedZone("Europe/Berlin", 3600): "not the one that its name",
	} {
		_, err := repeat.Cron("@daily", zone)
		assert.ErrorContains(t, err, want)
		_, err = repeat.Monthly(time.Now(), zone)
		assert.ErrorContains(t, err, want)
	}
	_, err := repeat.Monthly(time.Time{}, time.UTC)
	assert.ErrorContains(t, err, "the year 1;")
}

func assertIsSound(t *testing.T, rule repeat.Rule, seconds int64) {
	assertRoundTrip(t, rule)
	if after := time.Unix(seconds%(1<<36), 0); !rule.IsZero() && !strings.HasPrefix(rule.String(), "every") {
		next := rule.Next(after)
		require.True(t, next.After(after))
		require.True(t, rule.Next(next.Add(-1)).Equal(next))
	}
}

func FuzzCron(f *testing.F) {
	for spec := range badSpecs {
		f.Add(spec, int64(0))
	}
	f.Add("*/15,7 9-17/2 1,15 jan-Jun sat-sun", int64(1774745999))
	f.Add("* 2 29 2 */7", int64(-1<<35))
	zone := zoneOf(f, "Europe/Berlin")
	f.Fuzz(func(t *testing.T, spec string, seconds int64) {
		if rule, err := repeat.Cron(spec, zone); err == nil {
			assertIsSound(t, rule, seconds)
		}
	})
}

func FuzzUnmarshalText(f *testing.F) {
	for _, text := range []string{
		"", "every -1ns", "every", "every 1h in UTC", "cron @daily", "cron @daily in Local", "cron 0 0 * * * in ../UTC", "cron 1 2 3 4 5 in Pacific/Apia",
		"monthly from 2200-12-31T23:59:59.999999999 in Australia/Lord_Howe", "monthly from 9999-01-01T00:00:00 in UTC", strings.Repeat("x", 3000),
	} {
		f.Add(text, int64(1325239200))
	}
	f.Fuzz(func(t *testing.T, text string, seconds int64) {
		before := repeat.Every(time.Hour)
		if rule := before; rule.UnmarshalText([]byte(text)) != nil {
			require.True(t, rule == before, "an error has changed the rule")
		} else {
			assertIsSound(t, rule, seconds)
		}
	})
}

func BenchmarkNext(b *testing.B) {
	after := time.Date(2088, 3, 1, 0, 0, 0, 0, time.UTC)
	for name, text := range map[string]string{
		"nightly": "cron 30 2 * * * in Europe/Berlin", "rarest": "cron * 0 29 2 */7 in Europe/Berlin", "monthly": "monthly from 2026-01-31T09:00:00 in Europe/Berlin",
	} {
		b.Run(name, func(b *testing.B) {
			for rule := ruleOf(b, text); b.Loop(); {
				rule.Next(after)
			}
		})
	}
}
