//go:build unix

package faulttest

import (
	"slices"
	"sync"
	"time"

	"github.com/delayqueue/delayqueue"
	"github.com/delayqueue/delayqueue/internal/tests/faulttest/child"
)

// ledger records what was scheduled and what ran, and gives handlers their orders.
type ledger struct {
	mu      sync.Mutex
	entries map[string]*entry
	open    map[runKey]*run      // those that wait for an order
	holding func(*run) bool      // which runs get none for now
	stalls  map[runKey]chan bool // for those told to stall: gets whether they did
	started int
}

// entry is the history of one id.
type entry struct {
	plan
	accepted bool // Schedule returned nil
	canceled bool // Cancel returned true
	missed   bool // Cancel returned false at its first try
	runs     []*run
	onErrors int
	lastRun  int // if not zero, the test has seen a Complete commit with so many runs started
}

// plan is what a producer means an item to do.
type plan struct {
	value      string
	notBefore  time.Time
	attempts   int  // all but the last fail; zero for an item that is to be canceled or rolled back
	isOrder    bool // it is placed, paid and expired in transactions
	rolledBack bool
}

type runKey struct {
	consumer *consumer
	number   int
}

// run is one call of a handler.
type run struct {
	runKey
	item         delayqueue.Item[string]
	at           time.Time
	running      []delayqueue.RunningItem[string] // see [child.Event]
	completes    bool                             // the plan is that it ends with Complete
	contextEnded bool                             // guarded by the ledger's lock
}

func newLedger() *ledger {
	return &ledger{
		entries: make(map[string]*entry), open: make(map[runKey]*run), holding: noRun, stalls: make(map[runKey]chan bool),
	}
}

func noRun(*run) bool    { return false }
func everyRun(*run) bool { return true }

// update changes the entry of id. An id that no producer knows gets one too, for
// the audit to find.
func (l *ledger) update(id string, change func(*entry)) {
	l.mu.Lock()
	defer l.mu.Unlock()
	change(l.entryLocked(id))
}

func (l *ledger) entryLocked(id string) *entry {
	if l.entries[id] == nil {
		l.entries[id] = &entry{}
	}
	return l.entries[id]
}

func (l *ledger) note(from *consumer, e child.Event) {
	l.mu.Lock()
	defer l.mu.Unlock()
	key := runKey{from, e.Run}
	switch e.Kind {
	case child.HandlerStarted:
		r := &run{runKey: key, item: e.Item, at: e.At, running: e.Running}
		history := l.entryLocked(e.Item.ID)
		r.completes = history.isOrder && e.Item.Attempt == history.attempts
		history.runs = append(history.runs, r)
		l.open[key] = r
		l.started++
		l.releaseLocked(r)
	case child.ContextEnded:
		if r := l.open[key]; r != nil {
			r.contextEnded = true
		}
	case child.OnErrorCalled:
		l.entryLocked(e.Item.ID).onErrors++
	case child.Stalled, child.NotStalled:
		l.stalls[key] <- e.Kind == child.Stalled
		delete(l.stalls, key)
	}
}

// hold keeps the chosen runs in their handlers, now and later, and lets the others end.
func (l *ledger) hold(which func(*run) bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.holding = which
	for _, r := range l.open {
		l.releaseLocked(r)
	}
}

// releaseLocked ends r according to plan, unless it is held.
func (l *ledger) releaseLocked(r *run) {
	switch {
	case l.holding(r):
	case r.item.Attempt < l.entries[r.item.ID].attempts:
		l.endLocked(r, child.Fail)
	default:
		l.endLocked(r, child.Succeed)
	}
}

// end makes a held run's handler return, whatever the plan says.
func (l *ledger) end(r *run, v child.Verdict) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.endLocked(r, v)
}

func (l *ledger) endLocked(r *run, v child.Verdict) {
	if v == child.Succeed && l.entries[r.item.ID].isOrder {
		v = child.Complete
	}
	l.orderLocked(r, child.Order{Verdict: v})
}

func (l *ledger) orderLocked(r *run, order child.Order) {
	delete(l.open, r.runKey)
	order.Run = r.number
	_ = r.consumer.orders.Encode(order) // it may have been killed
}

// stall has a held run go on to a point of its Complete, where it waits for end.
// The result says whether it got there, which it does not if its lease is lost.
func (l *ledger) stall(r *run, at child.Point) <-chan bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	stalled := make(chan bool, 1)
	l.stalls[r.runKey] = stalled
	l.orderLocked(r, child.Order{Verdict: child.Complete, StallAt: at})
	return stalled
}

// holdAlso adds to the runs that are held, until undo.
func (l *ledger) holdAlso(which func(*run) bool) (undo func()) {
	l.mu.Lock()
	defer l.mu.Unlock()
	before := l.holding
	l.holding = func(r *run) bool { return before(r) || which(r) }
	return func() { l.hold(before) }
}

// held returns the chosen runs of those that are in their handlers, oldest first.
func (l *ledger) held(which func(*run) bool) []*run {
	l.mu.Lock()
	defer l.mu.Unlock()
	var runs []*run
	for _, r := range l.open {
		if which(r) {
			runs = append(runs, r)
		}
	}
	slices.SortFunc(runs, func(a, b *run) int { return a.at.Compare(b.at) })
	return runs
}

func (l *ledger) runsOf(id string) int {
	l.mu.Lock()
	defer l.mu.Unlock()
	return len(l.entries[id].runs)
}

func (l *ledger) runsStarted() int {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.started
}
