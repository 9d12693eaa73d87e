package model

import (
	"cmp"
	"slices"
	"sort"
	"time"

	"github.com/delayqueue/delayqueue"
)

const (
	century     = 36525 * 24 * time.Hour
	maxIDLength = 1024
)

// mention is a refusal for which the queue has no sentinel. Its error must hold
// the text, in any case of letters.
type mention string

func (m mention) Error() string { return string(m) }

const (
	errPriority mention = "priority"
	errAttempt  mention = "attempt"
	errNil      mention = "nil"
	errNoMock   mention = "mock"
)

// An item's value is unique, and its DueAt is in UTC so that == compares items.
type item = delayqueue.Item[int]

type runningItem = delayqueue.RunningItem[int]

// entry is an item with its place in scheduling order.
type entry struct {
	item
	place int
}

func byDueThenPlace(a, b *entry) int {
	return cmp.Or(a.DueAt.Compare(b.DueAt), cmp.Compare(a.place, b.place))
}

// itemOptions is what a list of options amounts to.
type itemOptions struct {
	topic    string
	priority delayqueue.Priority
	timeout  time.Duration
	ifAbsent bool
}

// faults lists every reason to refuse a call. The queue may report any one.
type faults []error

func (f faults) when(broken bool, err error) faults {
	if broken {
		return append(f, err)
	}
	return f
}

// model is the reference queue. It has no goroutine, timer or lock: after each
// operation the test calls settle, and what should have happened is in events.
type model struct {
	config
	now time.Time

	pending []*entry // sorted byDueThenPlace
	byID    map[string]*entry
	places  int
	peak    int    // the most items that were ever pending
	runs    []*run // each holds a worker; in the order of their claims

	starts  map[string][]time.Time // every start of each topic, under a rate
	readyAt map[string]time.Time   // what follows from those

	paused, draining, closed bool
	waiting                  map[kind]int // blocked calls of Take, WaitIdle, Advance and Shutdown
	advanceTo                time.Time    // where a blocked Advance is to leave the clock

	totals    delayqueue.Stats
	lastError failedAttempt
	events    []event
	reached   milestones
}

func newModel(c config, now time.Time, reached milestones) *model {
	return &model{
		config: c, now: now, byID: map[string]*entry{}, waiting: map[kind]int{}, reached: reached,
		starts: map[string][]time.Time{}, readyAt: map[string]time.Time{},
	}
}

func (m *model) insert(e *entry) {
	i, _ := slices.BinarySearchFunc(m.pending, e, byDueThenPlace)
	m.pending = slices.Insert(m.pending, i, e)
	m.byID[e.ID] = e
	m.peak = max(m.peak, len(m.pending))
}

func (m *model) insertAsNewest(it item) {
	m.places++
	m.insert(&entry{it, m.places})
}

func (m *model) remove(id string) bool {
	e, ok := m.byID[id]
	if ok {
		i, _ := slices.BinarySearchFunc(m.pending, e, byDueThenPlace)
		m.pending = slices.Delete(m.pending, i, i+1)
		delete(m.byID, id)
	}
	return ok
}

// due returns the pending items whose time has come.
func (m *model) due() []*entry {
	return m.pending[:sort.Search(len(m.pending), func(i int) bool { return m.pending[i].DueAt.After(m.now) })]
}

// exists is what IfAbsent asks: whether id is pending or running.
func (m *model) exists(id string) bool { return m.byID[id] != nil || m.isRunning(id) }

func (m *model) hasNoRoomFor(id string) bool {
	return m.maxPending > 0 && len(m.pending) >= m.maxPending && m.byID[id] == nil && m.runOf(id) == nil
}

func (m *model) isBadTime(at time.Time) bool { return at.IsZero() || at.After(m.now.Add(century)) }

func isBadID(id string) bool { return id == "" || len(id) > maxIDLength }

func (m *model) faultsOf(it item) faults {
	return faults{}.
		when(isBadID(it.ID), delayqueue.ErrInvalidID).
		when(m.isBadTime(it.DueAt) || it.Timeout < 0 || it.Timeout > century || isBadRule(it.Repeat), delayqueue.ErrInvalidDelay).
		when(it.Priority < delayqueue.PriorityLow || it.Priority > delayqueue.PriorityHigh, errPriority).
		when(it.Attempt < 0, errAttempt)
}

// after turns a delay into a time, and a negative one into a time that is refused.
func (m *model) after(delay time.Duration) time.Time {
	if delay < 0 {
		return time.Time{}
	}
	return m.now.Add(delay)
}

func withDefaults(it item, o itemOptions) item {
	if !it.Repeat.IsZero() {
		it.PlannedAt = cmp.Or(it.PlannedAt, it.DueAt)
	}
	it.DueAt, it.PlannedAt = it.DueAt.UTC(), it.PlannedAt.UTC()
	it.Topic = cmp.Or(it.Topic, o.topic)
	it.Priority = cmp.Or(it.Priority, o.priority)
	it.Timeout = cmp.Or(it.Timeout, o.timeout)
	it.Attempt = cmp.Or(it.Attempt, 1)
	return it
}

func (m *model) accept(it item) {
	m.totals.Scheduled++
	if m.remove(it.ID) {
		m.totals.Replaced++
	}
	if r := m.runOf(it.ID); r != nil {
		m.reached.note("successor during " + string(r.stage))
		r.endRetries(&m.totals.Replaced)
	}
	m.insertAsNewest(it)
}

func (m *model) refusalsOf(it item, o itemOptions) faults {
	return m.faultsOf(it).
		when(m.closed, delayqueue.ErrClosed).
		when(o.ifAbsent && m.exists(it.ID), delayqueue.ErrExists).
		when(m.hasNoRoomFor(it.ID), delayqueue.ErrFull)
}

func (m *model) schedule(id string, value int, at time.Time, o itemOptions) faults {
	it := withDefaults(item{ID: id, Value: value, DueAt: at}, o)
	f := m.refusalsOf(it, o)
	if len(f) == 0 {
		m.accept(it)
	}
	return f
}

func (m *model) restore(items []item, o itemOptions) faults {
	f := faults{}.when(m.closed, delayqueue.ErrClosed)
	for _, it := range items {
		f = append(f, m.faultsOf(withDefaults(it, o))...)
	}
	if len(f) > 0 {
		return f
	}
	for _, it := range items {
		if !o.ifAbsent || !m.exists(it.ID) {
			m.accept(withDefaults(it, o))
		}
	}
	return nil
}

func (m *model) reschedule(id string, at time.Time) faults {
	e := m.byID[id]
	f := faults{}.
		when(m.closed, delayqueue.ErrClosed).
		when(isBadID(id), delayqueue.ErrInvalidID).
		when(m.isBadTime(at), delayqueue.ErrInvalidDelay).
		when(e == nil, delayqueue.ErrNotFound)
	if len(f) == 0 {
		m.remove(id)
		e.DueAt = at.UTC()
		m.insertAsNewest(e.item)
	}
	return f
}

func (m *model) cancel(id string) bool {
	if r := m.runOf(id); r != nil {
		m.reached.note("Cancel during " + string(r.stage))
		r.wasCanceled = true
		r.endRetries(&m.totals.Canceled)
	}
	wasPending := m.remove(id)
	if wasPending {
		m.totals.Canceled++
	}
	return wasPending
}

func (m *model) clear() int {
	for _, r := range m.runs {
		r.endRetries(&m.totals.Canceled)
	}
	m.reached.noteIf(m.lacksAllowance(busyTopic), "Clear without allowance")
	n := len(m.pending)
	m.totals.Canceled += uint64(n)
	m.pending = nil
	clear(m.byID)
	return n
}

func (m *model) get(id string) (item, bool) {
	if e := m.byID[id]; e != nil {
		return e.item, true
	}
	return item{}, false
}

func (m *model) upcoming(n int) []item {
	items := make([]item, max(0, min(n, len(m.pending))))
	for i := range items {
		items[i] = m.pending[i].item
	}
	return items
}

func (m *model) stats() delayqueue.Stats {
	s := m.totals
	s.Pending = len(m.pending)
	if due := m.due(); len(due) > 0 {
		s.Lag = m.now.Sub(due[0].DueAt)
	}
	for _, r := range m.runs {
		if r.running() {
			s.Running++
			if r.isPastDeadline(m.now) {
				s.Overrun++
			}
		}
	}
	return s
}
