package model

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/delayqueue/delayqueue/repeat"
)

// This file has the steps for Update and CancelFunc, whose callbacks run under
// the queue's lock. They only take notes there, which are compared afterwards.

// crashOf runs call, and returns how it crashed in the form of reply.crash.
func crashOf(call func()) string {
	crashed := make(chan string, 1)
	go func() {
		how := goexitCause
		defer func() {
			if value := recover(); value != nil {
				how = panicCause(fmt.Sprint(value))
			}
			crashed <- how
		}()
		call()
		how = ""
	}()
	return <-crashed
}

// changeCall is the arguments of one call of Update's callback.
type changeCall struct {
	old            item
	found, running bool
}

func (w *world) update() {
	m, id := w.model, w.pendingID()
	if w.dice.oneIn(3) {
		id = w.someID()
	}
	w.touched = id
	refusals := m.beforeUpdate(id)
	if w.dice.oneIn(50) {
		w.log("Update(%.20q, nil)", id)
		w.compareRefusal(append(refusals, errNil), w.subject.Update(id, nil))
		return
	}

	want := changeCall{running: m.isRunning(id)}
	want.old, want.found = m.get(id)
	if series := m.seriesOf(id); series != nil {
		want.old, want.found = *series, true
	}
	want.old.ID = id
	next, store, end := w.dice.edit(want.old, want.found, m.now), !w.dice.oneIn(8), w.dice.crashSometimes()
	if w.dice.oneIn(4) {
		next.Repeat, next.PlannedAt = pick(w.dice, repeat.Rule{}, next.Repeat), time.Time{}
	}
	w.dice.makeRepeat(&next, m.now)
	w.log("Update(%.20q) to %+v, store: %t, crash: %q", id, next, store, end.crash())

	var calls []changeCall
	var err error
	crash := crashOf(func() {
		err = w.subject.Update(id, func(old item, found, running bool) (item, bool) {
			calls = append(calls, changeCall{inUTC(old), found, running})
			end.crashIfTold()
			return next, store
		})
	})
	if len(refusals) > 0 {
		same(w, 0, len(calls), "the calls of change in an Update that is refused beforehand")
		w.compareRefusal(refusals, err)
		return
	}
	same(w, end.crash(), crash, "the crash of Update")
	same(w, 1, len(calls), "the calls of change")
	same(w, want, calls[0], "the arguments of change")
	switch {
	case crash != "":
		w.reached.note("Update crashes")
	case store:
		w.compareRefusal(m.store(id, next), err)
	default:
		w.reached.note("Update stores nothing")
		w.compareRefusal(nil, err)
	}
}

// oneItemIn matches about one item in n, wherever they are stored.
func (d *dice) oneItemIn(n int) func(item) bool {
	salt := d.Uint32()
	return func(it item) bool { return int((uint32(it.Value)+salt)*2654435761>>16)%n == 0 }
}

func (w *world) cancelSome() {
	size := len(w.model.pending)
	switch id, topic, n := w.someID(), w.dice.topic(), w.dice.IntN(20); {
	case size > 64 && !w.dice.oneIn(size/64):
		w.cancel(id) // a large queue is walked only now and then, which keeps a step's cost level
	case size > 64:
		w.cancelFunc("a few", w.dice.oneItemIn(size/8))
	case n == 0:
		w.log("CancelFunc(nil)")
		same(w, true, crashOf(func() { w.subject.CancelFunc(nil) }) != "", "whether CancelFunc(nil) panics")
	case n < 7 && len(w.model.runs) > 0:
		w.cancelOneSide(pick(w.dice, w.model.runs...))
	case n < 10:
		w.touched = id
		w.cancelFunc("the id "+id, func(it item) bool { return it.ID == id })
	case n < 13:
		w.cancelFunc("the topic "+topic, func(it item) bool { return it.Topic == topic })
	default:
		w.cancelFunc("some", w.dice.oneItemIn(pick(w.dice, 1, 2, 2, 3, 5, 9)))
	}
}

// cancelOneSide matches either the attempt r or what is pending under its id.
func (w *world) cancelOneSide(r *run) {
	w.touched = r.ID
	attempt := w.dice.oneIn(2)
	w.cancelFunc(fmt.Sprintf("attempt: %t, id %s", attempt, r.ID), func(it item) bool {
		return it.ID == r.ID && (it.Value == r.Value) == attempt
	})
}

// thinOutTo leaves about size items of a large queue, scattered over its storage.
func (w *world) thinOutTo(size int) {
	stays := w.dice.oneItemIn(len(w.model.pending)/size + 1)
	match := func(it item) bool { return !stays(it) }
	w.cancelFuncEnding("most", match, reply{panic: "late"})
	w.compare()
	w.cancelFuncEnding("most", match, reply{})
}

func (w *world) cancelFunc(what string, match func(item) bool) {
	w.cancelFuncEnding(what, match, pick(w.dice, reply{}, reply{}, reply{}, reply{}, reply{panic: "in match"}, reply{goexit: true}))
}

// cancelFuncEnding has the callback end as told, on one of the items.
func (w *world) cancelFuncEnding(what string, match func(item) bool, end reply) {
	want := w.model.judged()
	if len(want) == 0 {
		end = reply{}
	}
	endAt := len(want) - w.dice.IntN(len(want)/2+1)
	w.log("CancelFunc(%.30q), crash: %q at item %d", what, end.crash(), endAt)

	got, n := make([]item, 0, len(want)), 0
	crash := crashOf(func() {
		n = w.subject.CancelFunc(func(it item) bool {
			if got = append(got, inUTC(it)); len(got) == endAt {
				end.crashIfTold()
			}
			return match(inUTC(it))
		})
	})
	same(w, end.crash(), crash, "the crash of CancelFunc")
	if crash != "" {
		same(w, endAt, len(got), "the calls of match up to its crash")
		w.reached.noteIf(slices.ContainsFunc(got[:endAt-1], match), "CancelFunc crashes after a match")
		return
	}
	byValue := func(a, b item) int {
		if a.Value == b.Value { // a running series and the successor that an Update made of it
			return cmp.Compare(fmt.Sprint(a), fmt.Sprint(b))
		}
		return cmp.Compare(a.Value, b.Value)
	}
	slices.SortFunc(want, byValue)
	slices.SortFunc(got, byValue)
	w.compareItems(want, got, "the items that CancelFunc judged")
	same(w, w.model.cancelFunc(match), n, "CancelFunc")
}
