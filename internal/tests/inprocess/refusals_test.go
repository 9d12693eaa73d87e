package inprocess_test

import (
	"math"
	"strings"
	"testing"
	"time"

	"github.com/benbjohnson/clock"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/delayqueue/delayqueue"
)

func TestRefusalsChangeNothing(t *testing.T) {
	onBothClocks(t, options{MaxPending: 1}, func(t *testing.T, f *fixture) {
		f.schedule("a", time.Hour)
		pending, before := f.Pending(), f.Stats()
		tooFar, tooLong := f.clock.Now().Add(101*year), strings.Repeat("x", 1025)
		_, addErr := f.Add("v", -1)

		for want, errs := range map[error][]error{
			delayqueue.ErrInvalidID: {
				f.Schedule("", "v", 0),
				f.ScheduleAt(tooLong, "v", f.clock.Now()),
				f.Reschedule("", 0),
			},
			delayqueue.ErrInvalidDelay: {
				addErr,
				f.Schedule("a", "v", -1),
				f.Schedule("a", "v", 101*year),
				f.Schedule("a", "v", 0, delayqueue.WithTimeout(-1)),
				f.ScheduleAt("a", "v", time.Time{}),
				f.ScheduleAt("a", "v", tooFar),
				f.ScheduleAt("a", "v", time.Date(9999, 1, 1, 0, 0, 0, 0, time.UTC)),
				f.ScheduleAt("a", "v", time.Unix(math.MaxInt64, 0)),
				f.Reschedule("a", -1),
				f.RescheduleAt("a", time.Time{}),
				f.RescheduleAt("a", tooFar),
				f.Restore(nil, delayqueue.WithTimeout(-1)),
			},
			delayqueue.ErrFull: {f.Schedule("b", "v", 0)},
		} {
			for i, err := range errs {
				assert.ErrorIs(t, err, want, "call %d", i)
			}
		}
		assert.ErrorContains(t, f.Schedule("a", "v", 0, delayqueue.WithPriority(7)), "unknown priority 7")
		assert.Equal(t, pending, f.Pending())
		assert.Equal(t, before, f.Stats())
	})
}

func TestLimitsAreInclusive(t *testing.T) {
	onBothClocks(t, options{}, func(t *testing.T, f *fixture) {
		assert.NoError(t, f.Schedule(strings.Repeat("x", 1024), "v", 100*year, delayqueue.ItemOption{}))
		assert.NoError(t, f.ScheduleAt("a", "v", f.clock.Now().UTC().AddDate(100, 0, 0)))
	})
}

func TestRestoreTakesAllOrNoneAndNamesTheBadItem(t *testing.T) {
	onBothClocks(t, options{}, func(t *testing.T, f *fixture) {
		f.schedule("a", time.Hour)
		pending, at := f.Pending(), f.clock.Now()

		for cause, bad := range map[string]item{
			"invalid id":     {DueAt: at},
			"zero time":      {ID: "bad"},
			"100 years":      {ID: "bad", DueAt: at.Add(101 * year)},
			"timeout -1ns":   {ID: "bad", DueAt: at, Timeout: -1},
			"priority -2":    {ID: "bad", DueAt: at, Priority: -2},
			"Attempt is -1;": {ID: "bad", DueAt: at, Attempt: -1},
		} {
			err := f.Restore([]item{{ID: "a", DueAt: at}, {ID: "b", DueAt: at}, bad})
			assert.ErrorContains(t, err, cause)
			assert.ErrorContains(t, err, `item 2, id "`+bad.ID+`"`)
		}
		assert.ErrorIs(t, f.Restore([]item{{ID: "bad"}}), delayqueue.ErrInvalidDelay)
		assert.Equal(t, pending, f.Pending())
		assert.Equal(t, stats{Pending: 1, Scheduled: 1}, f.Stats())
	})
}

func TestNewNamesWhatItRefuses(t *testing.T) {
	_, err := delayqueue.New[string](nil, nil)
	assert.ErrorContains(t, err, "handler is nil")

	for name, opts := range map[string]options{
		"Clock":                      {Clock: (*clock.Mock)(nil)},
		"Concurrency":                {Concurrency: -1},
		"ConcurrencyPerTopic":        {ConcurrencyPerTopic: -1},
		"RatePerTopic.Every":         {RatePerTopic: rate{Every: -1}},
		"RatePerTopic.Every 884760h": {RatePerTopic: rate{Every: 101 * year}},
		"RatePerTopic.Burst":         {RatePerTopic: rate{Every: time.Second, Burst: -1}},
		"RatePerTopic takes":         {RatePerTopic: rate{Every: year, Burst: 101}},
		"MaxPending":                 {MaxPending: -1},
		"Timeout":                    {Timeout: -1},
		"Retry.MaxAttempts":          {Retry: delayqueue.RetryPolicy{MaxAttempts: -1}},
	} {
		q, err := delayqueue.New(returning(nil), &opts)
		assert.ErrorContains(t, err, "Options."+name)
		assert.Nil(t, q)
	}
}

func TestNewPullRefusesOptionsThatNeedAHandler(t *testing.T) {
	hook := func(item, error) {}
	for name, opts := range map[string]options{
		"Concurrency needs":         {Concurrency: 1},
		"ConcurrencyPerTopic needs": {ConcurrencyPerTopic: 1},
		"RatePerTopic needs":        {RatePerTopic: rate{Every: time.Second}},
		"Timeout needs":             {Timeout: 1},
		"Retry needs":               {Retry: retrying(0)},
		"OnError needs":             {OnError: hook},
		"OnDead needs":              {OnDead: hook},
		"MaxPending is -1":          {MaxPending: -1},
	} {
		q, err := delayqueue.NewPull(&opts)
		assert.ErrorContains(t, err, "Options."+name)
		assert.Nil(t, q)
	}
}

func TestNewCopiesItsOptions(t *testing.T) {
	opts := options{MaxPending: 1}
	q, err := delayqueue.New(returning(nil), &opts)
	require.NoError(t, err)
	defer func() { require.NoError(t, q.Close()) }()
	assert.Equal(t, options{MaxPending: 1}, opts)

	opts.MaxPending = 2
	require.NoError(t, q.Schedule("a", "v", time.Hour))
	assert.ErrorIs(t, q.Schedule("b", "v", time.Hour), delayqueue.ErrFull)
}
