package durable

import (
	"time"

	"github.com/delayqueue/delayqueue/internal/store"
)

const (
	// passedOverPoll is how often a consumer asks while the store has a due item that it could
	// not hand out. The store may not announce when that changes.
	passedOverPoll = 100 * time.Millisecond

	// outageCourtesy is how long a consumer that has come through an outage
	// leaves lapsed leases alone. Their holders went through the same outage,
	// and may have outcomes to report or leases to renew.
	outageCourtesy = 2 * store.MaxReconnectWait
)

// timetable says when a consumer that has nothing to report should call the store.
type timetable struct {
	// dueAt is when a free worker may find an item, on the queue's clock. It is
	// zero if nothing is known to be coming.
	dueAt time.Time

	// pollAt is when to call in any case, in real time.
	pollAt time.Time

	// takeBackAt is when to take back leases, in real time. It is zero unless
	// the latest answer showed a lease that had lapsed.
	takeBackAt time.Time

	// unblockAt is when to send the blocked outcomes again, in real time. It is
	// zero if there are none.
	unblockAt time.Time

	// leaseTime is what the store's clock for leases showed at the latest answer.
	leaseTime time.Time
}

// hasCome reports whether t is set and no later than now.
func hasCome(t, now time.Time) bool { return !t.IsZero() && !now.Before(t) }

// sooner returns t, unless other is set and comes before it.
func sooner(t, other time.Time) time.Time {
	if !other.IsZero() && other.Before(t) {
		return other
	}
	return t
}

func (t *timetable) expectItemAt(at time.Time) { t.dueAt = sooner(at, t.dueAt) }

func (t *timetable) nextPoll() time.Time { return sooner(sooner(t.pollAt, t.takeBackAt), t.unblockAt) }

func (t *timetable) noteAnswer(e *exchange, poll time.Duration, clock queueClock) {
	a, now := &e.answer, time.Now()
	if !a.NextDue.IsZero() {
		t.expectItemAt(clock.local(a.NextDue, a.Now))
	}
	if a.PassedOver {
		poll = min(poll, passedOverPoll)
	}
	switch {
	case a.NextLapse.IsZero():
		t.takeBackAt = time.Time{}
	case a.NextLapse.After(a.LeaseNow):
		t.takeBackAt = time.Time{}
		poll = min(poll, a.NextLapse.Sub(a.LeaseNow))
	case !t.takeBackAt.IsZero(): // keep the time: on a bad link, a new courtesy after each outage would never end
	case e.afterOutage:
		t.takeBackAt = now.Add(outageCourtesy)
	default:
		t.takeBackAt = now
	}
	t.pollAt, t.leaseTime = now.Add(poll), a.LeaseNow
}

// takeBackUpTo returns the end of the latest lease that a request may take back,
// given the reports that the request leaves in the outbox.
//
// A request can be stuck in an outage while handlers finish, and must not take back their
// leases when it arrives. So the limit is the store's time as it was known before the
// oldest unsent outcome came about. Every unsent outcome had a good lease at that time, so
// none of those leases is within the limit. A blocked outcome may wait for any time, so it
// relies on renewals instead.
func (t *timetable) takeBackUpTo(unsent []report) time.Time {
	switch {
	case !hasCome(t.takeBackAt, time.Now()):
		return time.Time{}
	case len(unsent) > 0:
		return unsent[0].leaseTime
	}
	return t.leaseTime
}
