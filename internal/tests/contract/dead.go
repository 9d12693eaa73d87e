package contract

import (
	"context"
	"errors"
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/delayqueue/delayqueue"
	"github.com/delayqueue/delayqueue/durable"
	"github.com/delayqueue/delayqueue/internal/store"
	"github.com/delayqueue/delayqueue/internal/tests/queuetest"
)

var deadTests = []durableTest{
	aDeadLetterKeepsTheItemAndCanBeRequeued,
	byDefaultAllDeadLettersAreKept,
	underMaxDeadOnlyTheNewestLettersAreKept,
	byDefaultAShortOutageLosesNothing,
	anyErrorFitsInADeadLetter,
	loopsThatWriteWhatTheyReadComeToAnEnd,
	aStaleItemExpires,
	recentDeadIsNewestFirstAndDeadLenCountsWhatIsKept,
	oneIDCanHaveSeveralDeadLetters,
}

func aDeadLetterKeepsTheItemAndCanBeRequeued(t *testing.T, newStore storeMaker) {
	w := newWorld(t, newStore)
	doomed := item{ID: "a", Value: "secret", DueAt: past, Topic: "t", Priority: delayqueue.PriorityLow, Timeout: time.Hour, Attempt: 4}
	l := w.kill(options{}, queuetest.Reject, doomed)[0]
	assert.Equal(t, queuetest.InUTC(doomed), queuetest.InUTC(l.Item))
	assert.Equal(t, `"secret"`, string(l.Raw))
	assert.Equal(t, "it failed", l.Error)
	assert.WithinDuration(t, time.Now(), l.At, queuetest.Patience)
	assert.Contains(t, w.log.String(), "gave up on an item")
	assert.NotContains(t, w.log.String(), "secret")

	q := w.queue(options{MaxPending: 1})
	require.NoError(t, q.Schedule(w.ctx, "a", "the id is free", time.Hour, delayqueue.IfAbsent()))
	assert.ErrorIs(t, q.Requeue(w.ctx, l.Key), delayqueue.ErrExists)
	require.Equal(t, 1, queuetest.Must(q.Clear(w.ctx))(t))
	require.NoError(t, q.Schedule(w.ctx, "b", "", time.Hour))
	assert.ErrorIs(t, q.Requeue(w.ctx, l.Key), delayqueue.ErrFull)
	require.True(t, queuetest.Must(q.Cancel(w.ctx, "b"))(t))

	require.NoError(t, q.Requeue(w.ctx, l.Key))
	assert.ErrorIs(t, q.Requeue(w.ctx, l.Key), delayqueue.ErrNotFound)
	assert.False(t, queuetest.Must(q.DeleteDead(w.ctx, l.Key))(t))
	assert.Empty(t, w.dead(q))
	pending := w.pending(q)
	require.Len(t, pending, 1)
	assert.WithinDuration(t, time.Now(), pending[0].DueAt, queuetest.Patience)
	doomed.DueAt, doomed.Attempt = pending[0].DueAt, 1
	assert.Equal(t, doomed, pending[0])
	w.awaitStats(q, delayqueue.Stats{Scheduled: 4, Pending: 1, Canceled: 2, Dead: 1, Failed: 1})
}

func byDefaultAllDeadLettersAreKept(t *testing.T, newStore storeMaker) {
	const n = 10_200
	w := newWorld(t, newStore)
	q := w.queue(options{Concurrency: store.MaxItems})
	assert.Len(t, Kill(t, q, queuetest.Reject, queuetest.Numbered(n, past)...), n)
}

// byDefaultAShortOutageLosesNothing is for stores whose clock cannot be moved. Each
// item fails for two rounds of the default backoff.
func byDefaultAShortOutageLosesNothing(t *testing.T, newStore storeMaker) {
	const n = 100
	w := newWorld(t, newStore)
	q := w.queue(options{})
	require.NoError(t, q.Restore(w.ctx, queuetest.Numbered(n, past)))
	w.run(q, func(_ context.Context, it item) error {
		if it.Attempt < 3 {
			return queuetest.ErrFailed
		}
		return nil
	})
	w.awaitStats(q, delayqueue.Stats{Scheduled: n, Succeeded: n, Failed: 2 * n, Retried: 2 * n})
	assert.ErrorIs(t, q.LastError(), queuetest.ErrFailed)
	w.awaitLog("will be retried")
}

func underMaxDeadOnlyTheNewestLettersAreKept(t *testing.T, newStore storeMaker) {
	w := newWorld(t, newStore)
	old := Kill(t, w.queue(options{Concurrency: store.MaxItems}), queuetest.Reject, queuetest.Numbered(260, past)...)
	kept := w.kill(options{MaxDead: 260}, queuetest.Reject, queuetest.Numbered(40, past)...)
	require.Len(t, kept, 260)
	assert.Equal(t, old[40:], kept[:220])
	assert.Equal(t, 40, strings.Count(w.log.String(), " letters=1 MaxDead=260"))
	q := w.queue(options{})
	assert.Equal(t, 260, queuetest.Must(q.DeadLen(w.ctx))(t))

	assert.Len(t, w.kill(options{MaxDead: 1}, queuetest.Reject, queuetest.Numbered(2, past)...), 1)
	w.assertNothingIsLeftBehind(q)
}

type treacherousError struct{}

func (treacherousError) Error() string { panic("no text") }

func anyErrorFitsInADeadLetter(t *testing.T, newStore storeMaker) {
	w := newWorld(t, newStore)
	letters := w.kill(options{Retry: queuetest.RetryAtOnce(1), OnDead: func(item, error) {}}, func(_ context.Context, it item) error {
		if it.ID == "long" {
			return errors.New(strings.Repeat("€", 1<<20))
		}
		return treacherousError{}
	}, item{ID: "long", DueAt: past}, item{ID: "panics", DueAt: past})

	assert.Equal(t, strings.Repeat("€", 4096/3), letters[0].Error)
	assert.Contains(t, letters[1].Error, "treacherousError")
}

func loopsThatWriteWhatTheyReadComeToAnEnd(t *testing.T, newStore storeMaker) {
	w := newWorld(t, newStore)
	items := queuetest.Numbered(300, past)
	w.kill(options{}, queuetest.Reject, items...)
	q := w.queue(options{})

	stop := w.run(q, queuetest.Reject)
	requeued := 0
	for l, err := range q.Dead(w.ctx) {
		require.NoError(t, err)
		require.NoError(t, q.Requeue(w.ctx, l.Key))
		requeued++
		require.LessOrEqual(t, requeued, len(items))
	}
	assert.Equal(t, len(items), requeued)
	w.awaitStats(q, delayqueue.Stats{Scheduled: 600, Dead: 600, Failed: 600})
	stop()

	require.NoError(t, q.Restore(w.ctx, items))
	var moved []item
	for it, err := range q.Pending(w.ctx) {
		require.NoError(t, err)
		require.NoError(t, q.Reschedule(w.ctx, it.ID, time.Hour))
		moved = append(moved, it)
		require.LessOrEqual(t, len(moved), len(items))
	}
	assert.Equal(t, queuetest.IDs(items), queuetest.IDs(moved))
}

func aStaleItemExpires(t *testing.T, newStore storeMaker) {
	w, s, dead := newWorld(t, newStore), queuetest.NewStage(t), make(chan error, 1)
	q := w.queue(options{
		MaxLateness: time.Hour, Retry: queuetest.RetryAtOnce(5),
		OnError: func(item, error) { t.Error("OnError ran") },
		OnDead:  func(_ item, err error) { dead <- err },
	})
	require.NoError(t, q.ScheduleAt(w.ctx, "stale", "v", time.Now().Add(-61*time.Minute)))
	require.NoError(t, q.ScheduleAt(w.ctx, "late", "", time.Now().Add(-50*time.Minute)))
	w.run(q, s.Handle)

	s.Expect("late").End(nil)
	assert.ErrorIs(t, queuetest.Receive(t, dead), durable.ErrExpired)
	w.awaitStats(q, delayqueue.Stats{Scheduled: 2, Succeeded: 1, Dead: 1})
	assert.Equal(t, "v", w.dead(q)[0].Item.Value)
}

func recentDeadIsNewestFirstAndDeadLenCountsWhatIsKept(t *testing.T, newStore storeMaker) {
	const n = 300 // more than one page
	w := newWorld(t, newStore)
	q := w.queue(options{})
	recent := func(count int) []letter { return queuetest.Must(q.RecentDead(w.ctx, count))(t) }
	assert.Empty(t, recent(1))
	assert.Zero(t, queuetest.Must(q.DeadLen(w.ctx))(t))

	letters := Kill(t, w.queue(options{Concurrency: store.MaxItems}), queuetest.Reject, queuetest.Numbered(n, past)...)
	slices.Reverse(letters)
	assert.Equal(t, letters, recent(math.MaxInt))
	assert.Equal(t, letters[:200], recent(200))
	assert.Empty(t, recent(0))
	assert.Empty(t, recent(-1))
	assert.Equal(t, n, queuetest.Must(q.DeadLen(w.ctx))(t))

	require.NoError(t, q.Requeue(w.ctx, letters[0].Key))
	require.True(t, queuetest.Must(q.DeleteDead(w.ctx, letters[2].Key))(t))
	assert.Equal(t, []letter{letters[1], letters[3]}, recent(2))
	assert.Equal(t, n-2, queuetest.Must(q.DeadLen(w.ctx))(t))
	assert.EqualValues(t, n, w.stats(q).Dead)
}

func oneIDCanHaveSeveralDeadLetters(t *testing.T, newStore storeMaker) {
	w := newWorld(t, newStore)
	w.kill(options{}, queuetest.Reject, item{ID: "a", Value: "old", DueAt: past})
	letters := w.kill(options{}, queuetest.Reject, item{ID: "a", Value: "new", DueAt: past})
	require.Len(t, letters, 2)

	q := w.queue(options{})
	require.NoError(t, q.Requeue(w.ctx, letters[1].Key))
	err := q.Requeue(w.ctx, letters[0].Key)
	assert.ErrorIs(t, err, delayqueue.ErrExists)
	assert.ErrorContains(t, err, "DeleteDead")
	assert.Equal(t, "new", w.pending(q)[0].Value)
	assert.Equal(t, letters[:1], w.dead(q))
}
