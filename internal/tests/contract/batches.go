package contract

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/delayqueue/delayqueue"
	"github.com/delayqueue/delayqueue/internal/store"
)

var batchTests = []rawTest{
	maxPendingHoldsWriteByWriteWithinABatch,
	aWriteSeesThoseBeforeItInTheBatch,
}

func maxPendingHoldsWriteByWriteWithinABatch(t *testing.T, newStore rawMaker) {
	r, full := newRawWorld(t, newStore).raw(store.Settings{MaxPending: 3}), delayqueue.ErrFull
	put := func(id string) store.Write { return scheduleAt(id, future) }
	r.schedule("a")
	assert.Equal(t, []error{nil, nil, full}, r.apply(put("b"), put("c"), put("d")))
	assert.Equal(t, []error{nil, nil, full}, r.apply(writeTo(store.Cancel, "a"), put("d"), put("e")), "a Cancel makes room")
	assert.Equal(t, []error{delayqueue.ErrNotFound, full}, r.apply(writeTo(store.Cancel, "a"), put("e")), "unless it finds nothing")
	assert.Equal(t, []error{nil, nil, nil, full}, r.apply(writeTo(store.Cancel, "b"), put("c"), put("e"), put("f")), "a replacement needs none")
	assert.Equal(t, 3, r.stats().Pending)
}

func aWriteSeesThoseBeforeItInTheBatch(t *testing.T, newStore rawMaker) {
	w := newRawWorld(t, newStore)
	r := w.raw(store.Settings{})
	ifAbsent := scheduleAt("a", future)
	ifAbsent.IfAbsent = true
	move := store.Write{Kind: store.Reschedule, Item: store.Item{ID: "a", DueAt: past}}
	cancel := writeTo(store.Cancel, "a")

	r.schedule("first")
	assert.Equal(t, []error{nil, delayqueue.ErrExists}, r.apply(ifAbsent, ifAbsent))
	assert.Equal(t,
		[]error{nil, delayqueue.ErrNotFound, delayqueue.ErrNotFound, nil, nil, nil},
		r.apply(cancel, cancel, move, ifAbsent, scheduleAt("a", future), move))
	assert.True(t, r.get("a").DueAt.Equal(past))

	assert.Equal(t, make([]error, 3), r.apply(scheduleAt("cleared", past), writeTo(store.Clear, ""), scheduleAt("kept", past)))
	assert.Equal(t, delayqueue.Stats{Scheduled: 6, Pending: 1, Replaced: 1, Canceled: 4}, r.stats())
	r.exchange(store.Request{Outcomes: []store.Outcome{{Lease: r.claim("kept")[0], Kind: store.Succeed}}})
	w.assertNothingIsLeftBehind(w.queue(options{}))
}
