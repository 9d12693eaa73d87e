package sqlitestore

import (
	"context"
	"errors"

	"github.com/delayqueue/delayqueue"
	"github.com/delayqueue/delayqueue/internal/record"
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
	switch w.Kind {
	case store.Clear:
		result.Removed = c.clear()
	case store.Requeue:
		result.Refusal = c.requeue([]byte(w.Item.ID))
	case store.DeleteDead:
		result.Refusal = c.deleteLetter([]byte(w.Item.ID))
	case store.Pause, store.Resume:
		c.setPaused(w.Kind == store.Pause)
	default:
		due, limit := w.Item.DueAt, c.settings.MaxPending
		if due.IsZero() {
			due = c.now().Add(w.Delay)
		}
		op := record.OfWrite(w, 1, limit > 0 && c.pending+c.counts.Pending >= limit)
		result = c.perform(&operation{Op: op, id: []byte(w.Item.ID), item: &w.Item, expected: w.Expected, due: store.UnixMicros(due)}).OfWrite()
	}
	return result
}

// clear is a Cancel of every id.
func (c *change) clear() int {
	n := c.exec(`DELETE FROM delayqueue_pending WHERE queue = ?`, c.queue)
	c.exec(`UPDATE delayqueue_claims SET state = iif(state = 'live', 'canceled', 'withdrawn') WHERE queue = ? AND state IN ('live', 'replaced', 'merged')`, c.queue)
	c.exec(`DELETE FROM delayqueue_heads WHERE queue = ?`, c.queue)
	c.counts.Add(record.Totals{Pending: -n, Canceled: n})
	return n
}

func (c *change) requeue(key []byte) (refusal error) {
	var dead store.Item
	if !c.query(intoItem(&dead), `SELECT `+itemColumns+` FROM delayqueue_dead WHERE queue = ? AND key = ?`, c.queue, key) {
		return delayqueue.ErrNotFound
	}
	w := record.Requeue(dead)
	if refusal := c.apply(&w).Refusal; refusal != nil {
		return refusal
	}
	return c.deleteLetter(key)
}

func (c *change) deleteLetter(key []byte) (refusal error) {
	if c.exec(`DELETE FROM delayqueue_dead WHERE queue = ? AND key = ?`, c.queue, key) == 0 {
		return delayqueue.ErrNotFound
	}
	c.counts.Letters--
	return nil
}

func (c *change) setPaused(paused bool) {
	c.exec(`UPDATE delayqueue_queues SET paused = ? WHERE queue = ?`, paused, c.queue)
	if !paused {
		c.soonest = store.OldestMicros
	}
}

// selectIsFull allows for the few pages that one write may need.
const selectIsFull = `SELECT page_count - freelist_count + 4 > max_page_count FROM pragma_page_count, pragma_freelist_count, pragma_max_page_count`

// CheckWrites implements [store.Store]. It takes the write lock for a moment.
func (s *Store) CheckWrites(ctx context.Context) error {
	return s.inTransaction(ctx, 0, func(c *change) {
		var isFull bool
		if c.query(into(&isFull), selectIsFull); isFull {
			c.fail(errFull)
		}
	})
}
