package contract

import (
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/delayqueue/delayqueue"
	"github.com/delayqueue/delayqueue/internal/tests/queuetest"
)

var lastErrorTests = []sharedTest{anItemKeepsItsLastErrorUntilItIsReplaced, aSeriesKeepsItsLastErrorUntilTheNextRun, aLastErrorIsCutAt1KiB}

// awaitLastError returns the item once it is pending with this last error.
func (s subject) awaitLastError(id, want string) (it item) {
	s.t.Helper()
	require.EventuallyWithT(s.t, func(t *assert.CollectT) {
		it, _ = s.Get(id)
		assert.Equal(t, []string{id, want}, []string{it.ID, it.LastError})
	}, queuetest.Patience, queuetest.Tick)
	return it
}

func retryLater(text string) error { return delayqueue.RetryAfter(errors.New(text), time.Hour) }

func anItemKeepsItsLastErrorUntilItIsReplaced(t *testing.T, start starter) {
	s := queuetest.NewStage(t)
	q := start(t, s.Handle, sharedOptions{})
	require.NoError(t, q.Schedule("a", "value", 0, delayqueue.WithTopic("topic")))
	before := ""
	for _, step := range []struct {
		result error
		want   string
	}{{retryLater("first"), "first"}, {delayqueue.Snooze(time.Hour), "first"}, {retryLater("\x00\xff'"), "\x00\xff'"}} {
		running := s.Expect("a")
		assert.Equal(t, []string{before, "value", "topic"}, []string{running.LastError, running.Value, running.Topic})
		assert.Equal(t, before, q.Running()[0].Item.LastError)
		running.End(step.result)
		before = q.awaitLastError("a", step.want).LastError
		require.NoError(t, q.Reschedule("a", 0))
	}
	s.Expect("a")
	require.NoError(t, q.Close())
	assert.Equal(t, before, q.Pending()[0].LastError, "after it was handed back")

	other := start(t, s.Handle, sharedOptions{})
	other.Pause()
	require.NoError(t, other.Restore(q.Pending()))
	other.awaitLastError("a", before)
	require.NoError(t, other.Schedule("a", "", 0))
	other.awaitLastError("a", "")
}

func aSeriesKeepsItsLastErrorUntilTheNextRun(t *testing.T, start starter) {
	q, s, running := startSeries(t, start, sharedOptions{})
	require.NoError(t, q.Repeat("a", "amended while running", daily))
	running.End(retryLater("failed"))
	assert.Equal(t, "amended while running", q.awaitLastError("a", "failed").Value)
	require.NoError(t, q.Repeat("a", "amended", daily))
	assert.Equal(t, "amended", q.awaitLastError("a", "failed").Value)

	require.NoError(t, q.Reschedule("a", 0))
	s.Expect("a").End(delayqueue.Permanent(queuetest.ErrFailed))
	q.awaitPending(seriesItem("a", "amended", 3))
}

func aLastErrorIsCutAt1KiB(t *testing.T, start starter) {
	long, s := "x"+strings.Repeat("é", 40_000), queuetest.NewStage(t)
	q := start(t, s.Handle, sharedOptions{})
	require.NoError(t, q.Restore([]item{{ID: "restored", DueAt: future, LastError: long}, {ID: "a", DueAt: past}}))
	s.Expect("a").End(retryLater(long))
	q.awaitLastError("a", long[:1023])
	q.awaitLastError("restored", long[:1023])
}
