package sqlitestore

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/delayqueue/delayqueue/internal/store"
)

// A writer that finds the lock taken is not queued. It sleeps, and tries again
// after 1, 3, 8, 18, 33 and 53 ms in all, so transactions that follow each other
// without a gap starve it. Bulk work therefore rests at the end of each period,
// for long enough that one of the first five tries falls into the rest.
const (
	pacePeriod = 48 * time.Millisecond
	paceRest   = 17 * time.Millisecond
)

// pace leaves the write lock to the application now and then. The periods count
// from 1970, so all queues and processes on a file rest at the same time.
type pace struct {
	// crowdedUntil is the end of the latest transaction plus its duration, in Unix
	// nanoseconds. Until then, other writers may still be waiting for the lock.
	crowdedUntil atomic.Int64
}

func (p *pace) noteWork(began time.Time) {
	p.crowdedUntil.Store(time.Now().Add(time.Since(began)).UnixNano())
}

// makeWay comes before a transaction of bulk work.
func (p *pace) makeWay(ctx context.Context) {
	now := time.Now().UnixNano()
	if left := pacePeriod - time.Duration(now)%pacePeriod; left <= paceRest && now < p.crowdedUntil.Load() {
		store.Sleep(ctx, left)
	}
}
