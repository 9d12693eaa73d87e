package contract

import (
	"context"
	"math"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/delayqueue/delayqueue"
	"github.com/delayqueue/delayqueue/durable"
	"github.com/delayqueue/delayqueue/internal/tests/queuetest"
)

var inputTests = []durableTest{
	badOptionsAreRefusedByName,
	anyBytesComeBackUnchanged,
	timesKeepEveryMicrosecondAndRoundUp,
	aValueThatCannotBeKeptIsRefused,
	anUndecodableValueBecomesADeadLetter,
	aNewerReplicaGetsWhatAnOlderCannotDecode,
}

func badOptionsAreRefusedByName(t *testing.T, newStore storeMaker) {
	place := newStore(t)
	for want, opts := range map[string]options{
		"Concurrency": {Concurrency: -1}, "MaxPending": {MaxPending: -1}, "Timeout": {Timeout: -1},
		"Retry.MaxAttempts": {Retry: queuetest.RetryAtOnce(-1)},
		"Lease -1ns":        {Lease: -1}, "Lease 30ns": {Lease: 30}, "MaxLostLeases": {MaxLostLeases: -1},
		"PollInterval": {PollInterval: -1}, "ShutdownGrace": {ShutdownGrace: -1}, "MaxLateness": {MaxLateness: -1},
		"MaxValueSize": {MaxValueSize: -1}, "MaxDead": {MaxDead: -1},
	} {
		_, err := place.Open(opts)
		assert.ErrorContains(t, err, "Options."+want)
	}
}

func anyBytesComeBackUnchanged(t *testing.T, newStore storeMaker) {
	w := newWorld(t, newStore)
	every := make([]byte, 256)
	for i := range every {
		every[i] = byte(i)
	}
	var items []item
	for _, text := range []string{string(every), "\x00", "{a}", "007", "1e3", "-inf", "a\r\nb", "%d%s", strings.Repeat("\xff", 1024)} {
		items = append(items, item{ID: text, Value: text, Topic: text, DueAt: past, Attempt: 1})
	}
	items = append(items, item{ID: "empty value", DueAt: past, Attempt: math.MaxInt - 1, Timeout: 36525*24*time.Hour - 1})

	opts := options{Codec: queuetest.Verbatim{}, Retry: queuetest.RetryAtOnce(2)}
	q := w.queue(opts)
	require.NoError(t, q.Restore(w.ctx, items))
	assert.Equal(t, items, queuetest.InUTC(w.pending(q)...))
	require.Equal(t, len(items), queuetest.Must(q.Clear(w.ctx))(t))

	for _, l := range w.kill(opts, func(_ context.Context, it item) error {
		assert.Equal(t, it.Topic, it.Value)
		return delayqueue.Permanent(queuetest.ErrFailed)
	}, items...) {
		require.NoError(t, q.Requeue(w.ctx, l.Key))
	}
	for _, want := range items {
		got, _, err := q.Get(w.ctx, want.ID)
		require.NoError(t, err)
		want.DueAt, want.Attempt = got.DueAt, 1
		assert.Equal(t, want, got)
		assert.True(t, queuetest.Must(q.Cancel(w.ctx, want.ID))(t))
	}
}

func timesKeepEveryMicrosecondAndRoundUp(t *testing.T, newStore storeMaker) {
	w := newWorld(t, newStore)
	q := w.queue(options{})
	exact := future.Add(123457 * time.Microsecond)
	for _, test := range []struct{ given, want time.Time }{
		{exact, exact},
		{exact.Add(-999), exact},
		{time.Unix(-1, 1), time.Unix(-1, 1000)},
		{time.Unix(-1<<60, 0), time.UnixMicro(-1 << 62)},
	} {
		for range 2 { // as a new id and as a replacement
			require.NoError(t, q.ScheduleAt(w.ctx, "a", "", test.given))
			assert.Equal(t, test.want.UTC(), w.pending(q)[0].DueAt.UTC())
		}
		assert.GreaterOrEqual(t, w.stats(q).Lag, time.Duration(0))
		require.True(t, queuetest.Must(q.Cancel(w.ctx, "a"))(t))
	}
}

func aValueThatCannotBeKeptIsRefused(t *testing.T, newStore storeMaker) {
	w := newWorld(t, newStore)
	q := w.queue(options{MaxValueSize: 10})
	for _, value := range []string{"\ufffd", `\ufffd`, "12345678"} {
		require.NoError(t, q.Schedule(w.ctx, "a", value, time.Hour))
		assert.Equal(t, value, queuetest.Must(q.Upcoming(w.ctx, 1))(t)[0].Value)
	}
	before := w.store.Dump()

	assert.ErrorIs(t, q.Schedule(w.ctx, "a", "123456789", 0), durable.ErrTooLarge)
	assert.ErrorIs(t, q.Schedule(w.ctx, "a", "", 0, delayqueue.WithTopic(strings.Repeat("t", 1<<20+1))), durable.ErrTooLarge)
	assert.ErrorContains(t, q.Schedule(w.ctx, "a", "\xff", 0), "not valid UTF-8")
	err := q.Restore(w.ctx, append(queuetest.Numbered(500, past), item{ID: "big", Value: "123456789", DueAt: past}))
	assert.ErrorIs(t, err, durable.ErrTooLarge)
	assert.ErrorContains(t, err, `item 500, id "big"`)
	assert.Equal(t, before, w.store.Dump())
}

func anUndecodableValueBecomesADeadLetter(t *testing.T, newStore storeMaker) {
	for name, test := range map[string]struct {
		codec  durable.Codec[string]
		stored string
	}{
		"another type":   {stored: "42"},
		"trailing bytes": {stored: `"a"}`},
		"a codec panics": {codec: queuetest.Verbatim{}, stored: "panic"},
	} {
		inParallel(t, name, func(t *testing.T) {
			w := newWorld(t, newStore)
			producer := w.queue(options{Codec: queuetest.Verbatim{}})
			require.NoError(t, producer.Restore(w.ctx, []item{{ID: "bad", Value: test.stored, DueAt: past}, {ID: "good", Value: `""`, DueAt: past}}))
			AssertUndecodableItemDies(t, w.queue(options{Codec: test.codec, Retry: queuetest.RetryAtOnce(3)}), test.stored, 3)
		})
	}
}

// AssertUndecodableItemDies is for a queue with two due items: "good", and "bad",
// which cannot be read from the bytes stored. It checks every read, and runs the queue
// until "bad" has died after so many failed attempts.
func AssertUndecodableItemDies(t *testing.T, q Queue, stored string, failures uint64) {
	ctx, s := t.Context(), queuetest.NewStage(t)
	_, found, err := q.Get(ctx, "bad")
	assert.True(t, found)
	assert.ErrorContains(t, err, `cannot decode item "bad"`)
	_, err = q.Upcoming(ctx, 2)
	assert.ErrorContains(t, err, `cannot decode item "bad"`)
	decoded := map[string]bool{}
	for it, err := range q.Pending(ctx) {
		decoded[it.ID] = err == nil
	}
	assert.Equal(t, map[string]bool{"bad": false, "good": true}, decoded)

	queuetest.Run(t, q, s.Handle)
	s.Expect("good").End(nil)
	queuetest.AwaitStats(t, q.Stats, delayqueue.Stats{Scheduled: 2, Succeeded: 1, Dead: 1, Failed: failures, Retried: max(failures, 1) - 1})
	l := queuetest.Collect(t, q.Dead(ctx))[0]
	assert.Equal(t, "bad", l.Item.ID)
	assert.Equal(t, stored, string(l.Raw))
	assert.Contains(t, l.Error, "cannot decode")
}

func aNewerReplicaGetsWhatAnOlderCannotDecode(t *testing.T, newStore storeMaker) {
	w, s := newWorld(t, newStore), queuetest.NewStage(t)
	older, newer := w.queue(options{}), w.queue(options{Codec: queuetest.Verbatim{}})
	require.NoError(t, newer.Schedule(w.ctx, "a", "4111111111111111", 0))
	stop := w.run(older, s.Handle)
	w.awaitLog("cannot decode item")
	stop()
	assert.ErrorContains(t, older.LastError(), "the JSON number for the value does not fit the type string")
	assert.NotContains(t, w.log.String(), "4111111111111111")

	w.run(newer, s.Handle)
	retry := s.Expect("a")
	assert.Equal(t, "4111111111111111", retry.Value)
	assert.Greater(t, retry.Attempt, 1)
}
