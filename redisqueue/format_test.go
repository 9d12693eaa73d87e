package redisqueue_test

import (
	"os"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/delayqueue/delayqueue"
	"github.com/delayqueue/delayqueue/internal/tests/contract"
	"github.com/delayqueue/delayqueue/internal/tests/queuetest"
)

const format1 = "testdata/format1.redis"

// load runs a fixture, which is a file of commands whose words are all quoted. redis-cli reads it too.
func (w *world) load(fixture string) {
	for line := range strings.Lines(string(queuetest.Must(os.ReadFile(fixture))(w.T))) {
		var command []any
		for _, word := range regexp.MustCompile(`"[^"]*"`).FindAllString(line, -1) {
			command = append(command, queuetest.Must(strconv.Unquote(word))(w.T))
		}
		w.do(command...)
	}
}

func TestFormat2LoadsAndDrains(t *testing.T) {
	w := newWorld(t)
	w.load("testdata/format2.redis")
	contract.AssertDrainsFormat2(t, contractStore{w}.Open)
}

// The fixture is a paused queue whose consumer has died, with every key in use.
// Users have such data, so never regenerate it: a new format gets a new file.
func TestFormat1LoadsAndDrains(t *testing.T) {
	w, s := newWorld(t), queuetest.NewStage(t)
	w.load(format1)
	q := w.queue(options{Concurrency: 1, MaxLostLeases: 3})
	at := func(seconds time.Duration) time.Time { return past.Add(seconds * time.Second) }
	tie := at(9).Add(123456 * time.Microsecond)
	var (
		lowest    = item{ID: "low", Value: "low value", DueAt: at(0), Priority: delayqueue.PriorityLow, Attempt: 1}
		running   = item{ID: "running", Value: "running value", DueAt: at(3), Timeout: time.Hour, Attempt: 1}
		successor = item{ID: "replaced", Value: "successor", DueAt: at(6), Attempt: 1}
		retry     = item{ID: "in hooks", Value: "in hooks value", DueAt: at(7), Attempt: 2}
		first     = item{ID: "z\x00\xff", Value: "first of a tie", DueAt: tie, Topic: "\xfe", Attempt: 1}
		second    = item{ID: "a", Value: "second of a tie", DueAt: tie, Attempt: 2}
		highest   = item{ID: "high", Value: "high value", DueAt: at(10), Topic: "mail", Priority: delayqueue.PriorityHigh, Timeout: 90 * time.Minute, Attempt: 1}
		distant   = item{ID: "future", Value: "future value", DueAt: time.Date(2120, 1, 1, 0, 0, 0, 0, time.UTC), Attempt: 1}
		dead      = item{ID: "dead", Value: "dead value", DueAt: at(1), Topic: "mail", Priority: delayqueue.PriorityHigh, Timeout: time.Minute, Attempt: 3}
	)

	w.awaitStats(q, delayqueue.Stats{Pending: 7, Running: 5, Overrun: 1, Scheduled: 13, Dead: 1, Failed: 2, Retried: 1})
	assert.Equal(t, []item{lowest, successor, retry, first, second, highest, distant}, queuetest.InUTC(queuetest.Collect(t, q.Pending(w.ctx))...))
	letters := queuetest.Collect(t, q.Dead(w.ctx))
	require.Len(t, letters, 1)
	assert.Equal(t, []item{dead}, queuetest.InUTC(letters[0].Item))
	assert.Equal(t, "it failed", letters[0].Error)
	assert.Equal(t, 2026, letters[0].At.Year())

	// The pause holds, but the dead consumer's leases are taken back.
	run(w, q, s.Handle)
	w.awaitLog("took back items")
	assert.Equal(t, "2", w.admin.HGet(w.ctx, stem+"meta", "format").Val())
	w.awaitStats(q, delayqueue.Stats{Pending: 9, Scheduled: 13, Replaced: 1, Canceled: 2, Dead: 1, Failed: 2, Retried: 1})

	require.NoError(t, q.Resume(w.ctx))
	for _, want := range []item{highest, running, successor, retry, first, second, lowest} {
		c := s.Expect(want.ID)
		assert.Equal(t, []item{want}, queuetest.InUTC(c.Item))
		c.End(nil)
	}
	require.NoError(t, q.Requeue(w.ctx, letters[0].Key))
	s.Expect("dead").End(nil)
	require.NoError(t, q.Reschedule(w.ctx, "future", 0))
	s.Expect("future").End(nil)

	w.awaitStats(q, delayqueue.Stats{Scheduled: 14, Succeeded: 9, Replaced: 1, Canceled: 2, Dead: 2, Failed: 2, Retried: 1})
	letters = queuetest.Collect(t, q.Dead(w.ctx))
	require.Len(t, letters, 1)
	assert.Equal(t, "lost twice", letters[0].Item.ID)
	require.True(t, queuetest.Must(q.DeleteDead(w.ctx, letters[0].Key))(t))
	assert.Len(t, w.dump(), 1, "only meta is left")
}

func TestTheFirstFilterByTopicIndexesFormat1(t *testing.T) {
	w, mail := newWorld(t), delayqueue.Filter{Topic: "mail"}
	w.load(format1)
	q := w.queue(options{})
	assert.Equal(t, []string{"high"}, queuetest.IDs(queuetest.Collect(t, q.PendingWhere(w.ctx, mail))))
	assert.Equal(t, 1, queuetest.Must(q.DeleteDeadWhere(w.ctx, mail))(t))

	// Without their index, these are as format 1 has them. They take many steps, and one is running.
	w = startWorld(t)
	q, s := w.queue(options{}), queuetest.NewStage(t)
	require.NoError(t, q.Restore(w.ctx, append(queuetest.Numbered(2000, future), item{ID: "a", DueAt: past}), delayqueue.WithTopic("mail")))
	run(w, q, s.Handle)
	running := s.Expect("a")
	w.do("DEL", stem+"topics")
	w.do("HSET", stem+"meta", "format", "1")
	assert.Equal(t, 2000, queuetest.Must(q.CancelWhere(w.ctx, mail))(t))
	running.End(delayqueue.Snooze(time.Hour))
	w.awaitStats(q, delayqueue.Stats{Scheduled: 2001, Canceled: 2001})
}

func TestAClaimInTheFixtureHasNoStartTime(t *testing.T) {
	w := newWorld(t)
	w.load(format1)
	running := queuetest.Must(w.queue(options{}).Running(w.ctx))(t)
	require.Len(t, running, 5)
	for _, r := range running {
		assert.Zero(t, r.StartedAt)
		assert.Equal(t, r.Item.ID+" value", r.Item.Value)
	}
}

func TestTheFirstWriteOfAnyReplicaUpgradesFormat1(t *testing.T) {
	w := newWorld(t)
	w.load(format1)
	var replicas sync.WaitGroup
	for i := range 6 {
		q := w.queue(options{})
		replicas.Go(func() { assert.NoError(t, q.Schedule(w.ctx, strconv.Itoa(i), "", 0)) })
	}
	replicas.Wait()
	assert.Equal(t, "2", w.admin.HGet(w.ctx, stem+"meta", "format").Val())
	w.awaitStats(w.queue(options{}), delayqueue.Stats{Pending: 13, Running: 5, Overrun: 1, Scheduled: 19, Dead: 1, Failed: 2, Retried: 1})
}

func TestALaterFormatThatSuitsThisReleaseIsUsedAsItIs(t *testing.T) {
	w, s := newWorld(t), queuetest.NewStage(t)
	w.do("HSET", stem+"meta", "format", "3", "oldest_reader", "2")
	q := w.queue(options{})
	require.NoError(t, q.Schedule(w.ctx, "a", "", 0))
	run(w, q, s.Handle)
	s.Expect("a").End(nil)
	w.awaitStats(q, delayqueue.Stats{Scheduled: 1, Succeeded: 1})
	assert.Equal(t, "3", w.admin.HGet(w.ctx, stem+"meta", "format").Val())
}
