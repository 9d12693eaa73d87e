//go:build unix

package faulttest

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/delayqueue/delayqueue"
)

// Tally sums up a ledger.
type Tally struct {
	Accepted int // items whose Schedule returned nil
	ran      int // ids
	retried  int // ids
	Repeats  int // runs of an attempt that had run before
	canceled int
	decoys   int
}

// audit checks the history of every id, and then the store's totals against
// them. The queue is empty and the consumers have stopped.
func (l *ledger) audit(t *testing.T, stats delayqueue.Stats) Tally {
	l.mu.Lock()
	defer l.mu.Unlock()
	var sum Tally
	for id, e := range l.entries {
		if e.attempts == 0 {
			e.auditDecoy(t, id, &sum)
		} else {
			e.auditItem(t, id, &sum)
		}
	}

	// A Schedule or Cancel that returned an error may have happened or not.
	assert.GreaterOrEqual(t, int(stats.Canceled), sum.canceled)
	assert.LessOrEqual(t, int(stats.Canceled), sum.decoys)
	assert.Equal(t, delayqueue.Stats{
		Scheduled: uint64(sum.ran) + stats.Canceled,
		Canceled:  stats.Canceled,
		Succeeded: uint64(sum.ran),
		Failed:    uint64(sum.retried),
		Retried:   uint64(sum.retried),
	}, stats, "each write and each outcome counts once, and a fault is no failure")
	return sum
}

func (e *entry) auditDecoy(t *testing.T, id string, sum *Tally) {
	require.Empty(t, e.runs, "%s ran, though it was canceled, rolled back or never scheduled", id)
	require.False(t, e.accepted && e.missed, "%s was pending, but Cancel returned false", id)
	sum.decoys++
	if e.canceled {
		sum.canceled++
	}
}

func (e *entry) auditItem(t *testing.T, id string, sum *Tally) {
	if e.accepted {
		sum.Accepted++
		require.NotEmpty(t, e.runs, "%s was accepted and is lost", id)
	}
	if len(e.runs) == 0 {
		return
	}
	if e.lastRun > 0 {
		require.Len(t, e.runs, e.lastRun, "%s ran after its Complete had committed", id)
	}

	// A frozen consumer reports late, so the order of the runs means nothing.
	attempts, underLongLease := make(map[int]bool), make(map[int]bool)
	for _, r := range e.runs {
		require.Equal(t, e.value, r.item.Value, "the value of %s", id)
		require.False(t, r.item.DueAt.Before(e.notBefore), "%s was due at %v, before %v", id, r.item.DueAt, e.notBefore)
		require.False(t, r.at.Before(r.item.DueAt), "%s ran %v early", id, r.item.DueAt.Sub(r.at))
		require.LessOrEqual(t, r.item.Attempt, e.attempts, "a fault has cost %s an attempt", id)
		attempts[r.item.Attempt] = true
		if r.consumer.lease == LongLease {
			require.False(t, underLongLease[r.item.Attempt], "%s ran twice, though no lease ran out", id)
			underLongLease[r.item.Attempt] = true
		}
	}
	require.Len(t, attempts, e.attempts, "the attempts of %s", id)
	if len(underLongLease) == len(e.runs) {
		require.Equal(t, e.attempts-1, e.onErrors, "calls of OnError for %s", id)
	}
	sum.ran++
	sum.Repeats += len(e.runs) - e.attempts
	sum.retried += e.attempts - 1
}

// auditOrders checks a shop's tables against the history of every id. Where a
// call failed the ledger cannot know what it did, but the tables must agree.
func (l *ledger) auditOrders(t *testing.T, books books) {
	l.mu.Lock()
	defer l.mu.Unlock()
	rolledBack := 0
	for id, e := range l.entries {
		placed, expired, paid := books.placed[id], books.expired[id], books.paid[id]
		switch {
		case !e.isOrder:
			continue
		case e.rolledBack:
			require.Zero(t, placed, "%s was rolled back, but has a row", id)
			rolledBack++
		case e.accepted:
			require.Equal(t, 1, placed, "%s was committed, but has no row", id)
		}
		require.Equal(t, placed, expired+paid, "%s has %d rows, but has expired %d times and was paid %d times", id, placed, expired, paid)
		require.Equal(t, len(e.runs) > 0, expired > 0, "%s ran %d times and has expired %d times", id, len(e.runs), expired)
		require.False(t, e.canceled && paid == 0, "the payment of %s is lost", id)
	}
	require.NotEmpty(t, books.expired)
	t.Logf("%d orders committed, of which %d expired and %d were paid; %d rolled back",
		len(books.placed), len(books.expired), len(books.paid), rolledBack)
}
