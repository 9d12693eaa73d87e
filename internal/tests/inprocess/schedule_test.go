package inprocess_test

import (
	"runtime"
	"strconv"
	"testing"
	"time"
	"weak"

	"github.com/benbjohnson/clock"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/delayqueue/delayqueue"
)

func TestNeverEarlyWhenTheClockIsSetBack(t *testing.T) {
	onMock(t, options{Concurrency: 1}, func(t *testing.T, f *fixture, mock *clock.Mock) {
		finish := f.hold()
		f.schedule("first", time.Minute)
		f.schedule("was due", time.Minute)
		f.advance(time.Minute)

		mock.Set(mock.Now().Add(-time.Hour))
		finish(nil)
		f.advance(time.Hour - 1)
		assert.Equal(t, []string{"first"}, f.runIDs())
		f.advance(1)
		assert.Equal(t, []string{"first", "was due"}, f.runIDs())
	})
}

func TestOrderHoldsOverAJumpForward(t *testing.T) {
	onBothClocks(t, options{Concurrency: 1}, func(t *testing.T, f *fixture) {
		want := make([]string, 2000)
		for i := range want {
			second := i * 7919 % len(want)
			want[second] = strconv.Itoa(second)
			f.schedule(want[second], time.Duration(1+second)*time.Second)
		}
		f.advance(time.Hour)
		assert.Equal(t, want, f.runIDs())
	})
}

func TestSnapshotIsACopy(t *testing.T) {
	onBothClocks(t, options{}, func(t *testing.T, f *fixture) {
		f.schedule("a", time.Hour)
		f.Pending()[0].Value = "changed"
		f.Upcoming(1)[0].Value = "changed"
		assert.Equal(t, "a", f.get("a").Value)
	})
}

func TestAddMakesIDsThatDifferAcrossQueues(t *testing.T) {
	seen := map[string]bool{}
	for range 2 {
		onMock(t, options{}, func(t *testing.T, f *fixture, _ *clock.Mock) {
			for range 100 {
				id, err := f.Add("v", time.Hour, delayqueue.WithTopic("t"))
				require.NoError(t, err)
				assert.Equal(t, "t", f.get(id).Topic)
				seen[id] = true
			}
		})
	}
	assert.Len(t, seen, 200)
}

func TestCancelReleasesTheValue(t *testing.T) {
	type payload = *[1 << 10]byte
	q, err := delayqueue.NewPull[payload](nil)
	require.NoError(t, err)
	defer func() { require.NoError(t, q.Close()) }()
	require.NoError(t, q.Schedule("neighbor", nil, time.Hour))

	value := new([1 << 10]byte)
	ref := weak.Make(value)
	require.NoError(t, q.Schedule("a", value, time.Hour))
	runtime.GC()
	require.NotNil(t, ref.Value())

	require.True(t, q.Cancel("a"))
	runtime.GC()
	assert.Nil(t, ref.Value())
}
