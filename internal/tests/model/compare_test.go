package model

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/stretchr/testify/require"

	"github.com/delayqueue/delayqueue"
)

// same leaves testify, which is too slow for millions of steps, to the failures.
func same[T comparable](w *world, want, got T, what string) {
	if want != got {
		require.Equal(w.t, fmt.Sprintf("%+v", want), fmt.Sprintf("%+v", got), what)
		require.Fail(w.t, "unequal, though they print alike", what)
	}
}

// compare lets both sides come to rest, and compares all that can be observed.
func (w *world) compare() {
	w.model.settle()
	w.subject.rest()

	w.compareEvents()
	same(w, w.model.stats(), w.subject.Stats(), "Stats")
	same(w, w.model.paused, w.subject.Paused(), "Paused")
	if w.mock != nil {
		same(w, w.model.now, w.mock.Now().UTC(), "the mock's time")
	}
	w.compareSnapshots()
	w.compareRunning()
	if !w.model.pull {
		w.compareContexts()
	}
	w.compareLastError()
}

// compareEvents ignores the order within one step, in which events happen on
// different goroutines. The order of starts still shows, as each free worker or
// taker gets one item and keeps it until a later step.
func (w *world) compareEvents() {
	want, got := w.model.events, w.subject.takeEvents()
	w.model.events = nil
	order := func(a, b event) int {
		return cmp.Or(cmp.Compare(a.kind, b.kind), cmp.Compare(a.item.Value, b.item.Value),
			cmp.Compare(a.item.ID, b.item.ID), cmp.Compare(a.err, b.err))
	}
	slices.SortFunc(want, order)
	slices.SortFunc(got, order)
	if !slices.Equal(want, got) {
		require.Failf(w.t, "different calls began or returned", "model: %+v\nqueue: %+v", want, got)
	}
}

func (w *world) compareSnapshots() {
	size := len(w.model.pending)
	same(w, size, w.subject.Len(), "Len")

	want, wantOK := w.model.get(w.touched)
	got, ok := w.subject.Get(w.touched)
	same(w, wantOK, ok, "whether Get finds the step's id")
	same(w, want, inUTC(got), "Get")

	n := w.dice.IntN(8) - 1
	w.compareItems(w.model.upcoming(n), w.subject.Upcoming(n), "Upcoming")

	// A large queue is copied only now and then, which keeps a step's cost level.
	if size <= 32 || w.dice.oneIn(size/4) {
		w.compareItems(w.model.upcoming(size), w.subject.Pending(), "Pending")
		n = w.dice.IntN(size + 2)
		w.compareItems(w.model.upcoming(n), w.subject.Upcoming(n), "Upcoming")
	}
}

func (w *world) compareItems(want, got []item, what string) {
	for i := range min(len(want), len(got)) {
		same(w, want[i], inUTC(got[i]), what)
	}
	same(w, len(want), len(got), what)
}

func (w *world) compareRunning() {
	want, got := w.model.running(), w.subject.Running()
	for i := range min(len(want), len(got)) {
		same(w, want[i], runningItem{Item: inUTC(got[i].Item), StartedAt: got[i].StartedAt.UTC()}, "Running")
	}
	same(w, len(want), len(got), "the length of Running")
}

func (w *world) compareContexts() {
	for _, r := range w.model.runs {
		if r.stage != inHandler {
			continue
		}
		ctx := w.subject.contextOf(r.ID)
		same(w, r.ctxErr, ctx.Err(), "the error of a handler's context")
		select {
		case <-ctx.Done():
			same(w, r.ctxErr != nil, true, "whether a handler's context is done")
		default:
			same(w, r.ctxErr != nil, false, "whether a handler's context is done")
		}
		deadline, ok := ctx.Deadline()
		same(w, w.mock == nil && !r.deadline.IsZero(), ok, "whether a handler's context has a deadline")
		if ok {
			same(w, r.deadline, deadline.UTC(), "the deadline of a handler's context")
		}
	}
}

func (w *world) compareLastError() {
	var got failedAttempt
	if err := w.subject.LastError(); err != nil {
		var failure *delayqueue.HandlerError
		same(w, true, errors.As(err, &failure), "whether LastError is a *HandlerError")
		got = failedAttempt{failure.ID, failure.Attempt, causes(err)}
	}
	same(w, w.model.lastError, got, "LastError")
}

func (w *world) compareRefusal(want faults, got error) {
	if len(want) == 0 {
		same(w, nil, got, "the error of a valid call")
		return
	}
	for _, fault := range want {
		byText := got != nil && errors.As(fault, new(mention))
		if errors.Is(got, fault) || byText && strings.Contains(strings.ToLower(got.Error()), fault.Error()) {
			w.reached.note(fault.Error())
			return
		}
	}
	require.Failf(w.t, "wrong refusal", "want one of %q, got %v", want, got)
}

// plainError is the failure of a handler.
type plainError string

func (e plainError) Error() string { return string(e) }

const goexitCause = "Goexit;"

func panicCause(value string) string { return "panic " + value + ";" }

// causes lists the plain errors, panics and Goexits that err wraps.
func causes(err error) string {
	switch err := err.(type) { //nolint:errorlint // this is the walk that errors.As would cut short
	case plainError:
		return string(err)
	case *delayqueue.PanicError:
		value := fmt.Sprint(err.Value)
		if strings.Contains(value, "Goexit") {
			return goexitCause
		}
		return panicCause(value)
	case interface{ Unwrap() error }:
		return causes(err.Unwrap())
	case interface{ Unwrap() []error }:
		var all string
		for _, inner := range err.Unwrap() {
			all += causes(inner)
		}
		return all
	}
	return ""
}
