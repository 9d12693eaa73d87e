package clocks

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/benbjohnson/clock"
)

// Queue is a queue of either engine, as [Queue.Advance] sees it.
type Queue struct {
	// WaitIdle returns once nothing is due and nothing runs.
	WaitIdle func(context.Context) (Idle, error)

	// BeforeMove, unless it is nil, is called before the queue's own Advance moves the clock.
	BeforeMove func()

	// Resolution is what the queue rounds due times up to, or zero.
	Resolution time.Duration

	mock *clock.Mock
}

// Idle is what a queue reports when it has nothing to do.
type Idle struct {
	Starts  uint64    // how many attempts it has started so far
	NextDue time.Time // zero if no item will start
	IsOver  bool      // it is busy again already
}

// onMocks has the queues that deliver items on each mock clock.
var onMocks = struct {
	sync.Mutex
	queues map[*clock.Mock][]*Queue
}{queues: make(map[*clock.Mock][]*Queue)}

// Join has every Advance on c wait for q, until Leave. It returns nil if c is not a mock.
func Join(c clock.Clock, q Queue) *Queue {
	if q.mock, _ = c.(*clock.Mock); q.mock == nil {
		return nil
	}
	onMocks.Lock()
	defer onMocks.Unlock()
	onMocks.queues[q.mock] = append(onMocks.queues[q.mock], &q)
	return &q
}

// Leave undoes Join. It may be repeated, and q may be nil.
func (q *Queue) Leave() {
	if q == nil {
		return
	}
	onMocks.Lock()
	defer onMocks.Unlock()
	if onMocks.queues[q.mock] = q.othersLocked(); len(onMocks.queues[q.mock]) == 0 {
		delete(onMocks.queues, q.mock)
	}
}

func (q *Queue) othersLocked() []*Queue {
	return slices.DeleteFunc(slices.Clone(onMocks.queues[q.mock]), func(other *Queue) bool { return other == q })
}

// withOthers returns q, and then the other queues on its mock.
func (q *Queue) withOthers() []*Queue {
	onMocks.Lock()
	defer onMocks.Unlock()
	return append([]*Queue{q}, q.othersLocked()...)
}

// Advance moves the mock to end. It stops at each due time of any queue on that mock, and waits there
// until all are idle. Another queue that stops meanwhile is no error.
func (q *Queue) Advance(ctx context.Context, end time.Time) error {
	for _, each := range q.withOthers() {
		if rounded := end.Truncate(each.Resolution); rounded.Before(end) {
			end = rounded.Add(each.Resolution)
		}
	}
	var before map[*Queue]uint64
	for {
		queues, starts, next, anyBusy := q.withOthers(), make(map[*Queue]uint64), end, false
		for _, each := range queues {
			idle, err := each.WaitIdle(ctx)
			if err != nil && (each == q || ctx.Err() != nil) {
				return err
			}
			starts[each], anyBusy = idle.Starts, anyBusy || idle.IsOver
			if !idle.NextDue.IsZero() && idle.NextDue.Before(next) {
				next = idle.NextDue
			}
		}
		// A handler may have written to a queue that had been waited for already. So all are
		// known to be idle only once a whole round has seen no start.
		isQuiet := !anyBusy && (len(queues) == 1 || maps.Equal(starts, before))
		if before = starts; anyBusy {
			before = nil
		}
		switch now := q.mock.Now(); {
		case isQuiet && !now.Before(end):
			return nil
		case isQuiet && next.After(now):
			if q.BeforeMove != nil {
				q.BeforeMove()
			}
			q.mock.Add(next.Sub(now))
		}
	}
}
