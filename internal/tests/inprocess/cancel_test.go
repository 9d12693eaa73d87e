package inprocess_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestCancelFuncJudgesARunningItemAndItsSuccessorApart(t *testing.T) {
	onBothClocks(t, options{Retry: retrying(2)}, func(t *testing.T, f *fixture) {
		finish := f.hold()
		for _, id := range []string{"drop", "keep", "drop with successor"} {
			f.schedule(id, 0)
		}
		require.NoError(t, f.Schedule("drop with successor", "keep successor", time.Hour))
		f.schedule("drop pending", time.Hour)

		var judged []string
		assert.Equal(t, 1, f.CancelFunc(func(it item) bool {
			judged = append(judged, it.Value)
			return it.Value[:4] == "drop"
		}))
		assert.ElementsMatch(t, []string{"drop", "keep", "drop with successor", "keep successor", "drop pending"}, judged)

		for range 3 {
			finish(errBoom)
		}
		assert.Equal(t, []string{"keep", "drop with successor"}, idsOf(f.Pending()))
		assert.Equal(t, stats{Pending: 2, Scheduled: 5, Replaced: 1, Canceled: 2, Failed: 3, Retried: 1}, f.Stats())
	})
}

func TestCancelFuncThatPanicsCancelsNothing(t *testing.T) {
	onBothClocks(t, options{Retry: retrying(2)}, func(t *testing.T, f *fixture) {
		assert.PanicsWithValue(t, "delayqueue: CancelFunc's function is nil; pass one, or use Clear", func() { f.CancelFunc(nil) })

		finish := f.hold()
		f.schedule("running", 0)
		f.schedule("a", time.Hour)
		f.schedule("b", time.Hour)
		calls := 0
		assert.PanicsWithValue(t, "oops", func() {
			f.CancelFunc(func(item) bool {
				if calls++; calls == 3 {
					panic("oops")
				}
				return true
			})
		})
		finish(errBoom)
		assert.Equal(t, []string{"running", "a", "b"}, idsOf(f.Pending()))
	})
}
