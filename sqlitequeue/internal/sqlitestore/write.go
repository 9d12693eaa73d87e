package sqlitestore

import (
	"context"
	"errors"

	"github.com/delayqueue/delayqueue"
	"github.com/delayqueue/delayqueue/internal/store"
)

// bulkBatch is the size from which batches that follow each other count as bulk work.
const bulkBatch = 16

var errStaleBatch = errors.New("the callers have given up on these writes")

// Apply implements [store.Store].
func (s *Store) Apply(ctx context.Context, batch store.Batch) ([]store.Result, error) {
	if len(batch.Writes) >= bulkBatch {
		s.pace.makeWay(ctx)
	}
	results, err := s.applyAll(ctx, batch)
	if isFull(err) && len(batch.Writes) > 1 {
		// One at a time, so that a write which needs room does not fail those that make some.
		batch.Writes = batch.Writes[:1]
		if results, err = s.applyAll(ctx, batch); isFull(err) {
			return []store.Result{{Refusal: err}}, nil
		}
	}
	return results, err
}

func (s *Store) applyAll(ctx context.Context, batch store.Batch) ([]store.Result, error) {
	results := make([]store.Result, len(batch.Writes))
	err := s.inTransaction(ctx, len(batch.Writes), func(c *change) {
		if batch.Number < s.latestBatch {
			c.fail(errStaleBatch)
			return
		}
		s.latestBatch = batch.Number
		for i := range batch.Writes {
			results[i] = c.apply(&batch.Writes[i])
		}
	})
	if err != nil {
		return nil, err
	}
	return results, nil
}

func (c *change) apply(w *store.Write) (result store.Result) {
	id := []byte(w.Item.ID)
	switch w.Kind {
	case store.Schedule:
		result.Refusal = c.schedule(w)
	case store.Reschedule:
		result.Refusal = c.reschedule(id, c.dueOf(w))
	case store.Cancel:
		result.Refusal = c.cancel(id)
	case store.Clear:
		result.Cleared = c.clear()
	case store.Requeue:
		result.Refusal = c.requeue(id)
	case store.DeleteDead:
		result.Refusal = c.deleteLetter(id)
	case store.Pause, store.Resume:
		c.setPaused(w.Kind == store.Pause)
	}
	return result
}

func (c *change) dueOf(w *store.Write) int64 {
	if w.Item.DueAt.IsZero() {
		return store.UnixMicros(c.now().Add(w.Delay))
	}
	return store.UnixMicros(w.Item.DueAt)
}

// The lanes are 0, 1 and 2 for high, normal and low priority, so the index has
// the due items in the order in which they start.
const (
	openLanes  = `(0, 1, 2)`
	parkedLane = `3`
)

// These three take the arguments that schedule makes.
const (
	insertPending = `
		INSERT INTO delayqueue_pending (queue, id, lane, sequence, due_at, priority, attempt, lost_leases, timeout_ns, topic, value)
		SELECT ?1, ?2, ` + laneOfID + `, ?3, ?4, ?5, ?6, 0, ?7, ?8, ?9`
	insertUnknown = `
		INSERT INTO delayqueue_pending (queue, id, lane, sequence, due_at, priority, attempt, lost_leases, timeout_ns, topic, value)
		SELECT ?1, ?2, 1 - ?5, ?3, ?4, ?5, ?6, 0, ?7, ?8, ?9 WHERE NOT ` + isClaimed + `
		ON CONFLICT DO NOTHING`
	replacePending = `
		UPDATE delayqueue_pending SET lane = ` + laneOfID + `,
			sequence = ?3, due_at = ?4, priority = ?5, attempt = ?6, lost_leases = 0, timeout_ns = ?7, topic = ?8, value = ?9
		WHERE queue = ?1 AND id = ?2`

	isClaimed = `EXISTS (SELECT * FROM delayqueue_claims WHERE queue = ?1 AND id = ?2)`
	laneOfID  = `iif(` + isClaimed + `, ` + parkedLane + `, 1 - ?5)`
)

const lookUpID = `SELECT
	EXISTS (SELECT * FROM delayqueue_pending WHERE queue = ?1 AND id = ?2),
	coalesce((SELECT state FROM delayqueue_claims WHERE queue = ?1 AND id = ?2), '')`

func (c *change) schedule(w *store.Write) (refusal error) {
	it, id, due := &w.Item, []byte(w.Item.ID), c.dueOf(w)
	row := []any{c.queue, id, c.nextSequence(), due, it.Priority, it.Attempt, int64(it.Timeout), []byte(it.Topic), store.NotNull(it.Value)}
	limit := c.settings.MaxPending
	full := limit > 0 && c.pending+c.counts.pending >= limit && !w.IgnoreMaxPending

	// Most ids are neither pending nor claimed, and then one statement does it all.
	added := 0
	if !full {
		added = c.exec(insertUnknown, row...)
	}
	if added == 0 {
		var isPending bool
		var state claimState
		c.query(into(&isPending, &state), lookUpID, c.queue, id)
		switch {
		case w.IfAbsent && (isPending || state.isRunning()):
			return delayqueue.ErrExists
		case full && !isPending && state == unclaimed:
			return delayqueue.ErrFull
		}
		// Count by the rows affected. Another goroutine in the user's transaction may have
		// changed the id since it was looked up.
		if c.exec(replacePending, row...) == 1 {
			c.counts.replaced++
		} else {
			added = c.exec(insertPending, row...)
			c.exec(endRetries, string(replaced), c.queue, id)
		}
	}
	c.counts.pending += added
	c.counts.scheduled++
	c.soonest = min(c.soonest, due)
	return nil
}

const movePending = `UPDATE delayqueue_pending SET due_at = ?, sequence = ? WHERE queue = ? AND id = ?`

func (c *change) reschedule(id []byte, due int64) (refusal error) {
	if c.exec(movePending, due, c.nextSequence(), c.queue, id) == 0 {
		return delayqueue.ErrNotFound
	}
	c.soonest = min(c.soonest, due)
	return nil
}

const (
	deletePending = `DELETE FROM delayqueue_pending WHERE queue = ? AND id = ?`

	// endRetries marks the running item of an id as canceled or replaced. If the id is also
	// pending, scheduling that item has marked it already.
	endRetries = `UPDATE delayqueue_claims SET state = ? WHERE queue = ? AND id = ? AND state = 'running'`
)

// cancel gives ErrNotFound also for a running item, whose retries it ends.
func (c *change) cancel(id []byte) (refusal error) {
	if c.exec(deletePending, c.queue, id) == 0 {
		c.exec(endRetries, string(canceled), c.queue, id)
		return delayqueue.ErrNotFound
	}
	c.counts.pending--
	c.counts.canceled++
	return nil
}

func (c *change) clear() int {
	n := c.exec(`DELETE FROM delayqueue_pending WHERE queue = ?`, c.queue)
	c.exec(`UPDATE delayqueue_claims SET state = 'canceled' WHERE queue = ? AND state = 'running'`, c.queue)
	c.counts.pending -= n
	c.counts.canceled += n
	return n
}

func (c *change) requeue(key []byte) (refusal error) {
	w := store.Write{IfAbsent: true}
	if !c.query(intoItem(&w.Item), `SELECT `+itemColumns+` FROM delayqueue_dead WHERE queue = ? AND key = ?`, c.queue, key) {
		return delayqueue.ErrNotFound
	}
	w.Item.DueAt, w.Item.Attempt = c.now(), 1
	if refusal := c.schedule(&w); refusal != nil {
		return refusal
	}
	return c.deleteLetter(key)
}

func (c *change) deleteLetter(key []byte) (refusal error) {
	if c.exec(`DELETE FROM delayqueue_dead WHERE queue = ? AND key = ?`, c.queue, key) == 0 {
		return delayqueue.ErrNotFound
	}
	c.counts.letters--
	return nil
}

func (c *change) setPaused(paused bool) {
	c.exec(`UPDATE delayqueue_queues SET paused = ? WHERE queue = ?`, paused, c.queue)
	if !paused {
		c.soonest = store.OldestMicros
	}
}
