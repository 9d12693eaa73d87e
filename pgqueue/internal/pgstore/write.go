package pgstore

import (
	"context"
	"slices"
	"strconv"

	"github.com/delayqueue/delayqueue"
	"github.com/delayqueue/delayqueue/internal/store"
)

const applySQL = `SELECT @apply($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13, $14, $15, $16, $17, $18, $19, $20)`

// writeKinds has each kind's name in delayqueue_make. Clear has a function of its own.
var writeKinds = map[store.WriteKind]string{
	store.Schedule: "schedule", store.Reschedule: "reschedule", store.Cancel: "cancel",
	store.Requeue: "requeue", store.DeleteDead: "delete letter", store.Pause: "pause", store.Resume: "resume",
}

// results translates the refusals of the SQL functions. Any other answer is a success.
var results = map[string]store.Result{
	"exists":    {Refusal: delayqueue.ErrExists},
	"full":      {Refusal: delayqueue.ErrFull},
	"not found": {Refusal: delayqueue.ErrNotFound},
	"blocked":   {Blocked: true},
}

// Apply implements [store.Store].
func (s *Store) Apply(ctx context.Context, batch store.Batch) (made []store.Result, err error) {
	// A batch that got no answer may still reach the server. So the next one stores its
	// number, as a fence that makes the server drop older batches. Other batches skip that
	// write.
	fence := s.answered.Load() != batch.Number-1

	// A Clear gets a call to itself.
	switch n := slices.IndexFunc(batch.Writes, func(w store.Write) bool { return w.Kind == store.Clear }); {
	case n < 0:
		made, err = s.apply(ctx, batch.Number, fence, batch.Writes)
	case n > 0:
		made, err = s.apply(ctx, batch.Number, fence, batch.Writes[:n])
	default:
		made, err = s.clear(ctx, batch.Number, fence)
	}
	if err != nil {
		if ctx.Err() == nil && sqlState(err) == lockNotAvailable {
			return []store.Result{{Blocked: true}}, nil // the call was rolled back with its fence, so s.answered stays
		}
		return nil, err
	}
	s.answered.Store(batch.Number)
	s.addedCounts(1)
	return made, nil
}

func (s *Store) apply(ctx context.Context, number uint64, fence bool, writes []store.Write) ([]store.Result, error) {
	now := s.now()
	arguments := append([]any{format, s.Queue, now.micros, s.settings.MaxPending, s.sender, number, fence}, columnsOf(writes, now)...)
	var answers []string
	err := s.takeTurn(ctx, s.sql.apply, arguments, into(&answers))
	for tries := 1; tries < 4 && mayBeLockTimeout(err) && ctx.Err() == nil; tries++ {
		err = s.takeTurn(ctx, s.sql.apply, arguments, into(&answers))
	}
	made := make([]store.Result, len(answers))
	for i, answer := range answers {
		made[i] = results[answer]
	}
	return made, err
}

// columnsOf returns the arrays that delayqueue_apply takes.
func columnsOf(writes []store.Write, now instant) []any {
	var (
		kinds                                 []string
		ids, topics, values                   [][]byte
		times, attempts, timeouts, letters    []int64
		priorities                            []int16
		fromNow, ifAbsent, unlimited, follows []bool
	)
	onlyCancels := !slices.ContainsFunc(writes, func(w store.Write) bool { return w.Kind != store.Cancel })
	for i := range writes {
		w, item := &writes[i], &writes[i].Item
		id, letter := []byte(item.ID), int64(0)
		if w.Kind == store.Requeue || w.Kind == store.DeleteDead {
			id, letter = nil, letterSeq(item.ID)
		}
		kinds, ids, follows = append(kinds, writeKinds[w.Kind]), append(ids, id), append(follows, w.Follows)
		if onlyCancels {
			continue // a cancel needs no other array, and leaving them out saves a tenth of its time
		}
		micros, isWait := timeOf(w, now)
		times, fromNow, letters = append(times, micros), append(fromNow, isWait), append(letters, letter)
		topics, values = append(topics, []byte(item.Topic)), append(values, store.NotNull(item.Value))
		priorities, attempts = append(priorities, int16(item.Priority)), append(attempts, int64(item.Attempt))
		timeouts, ifAbsent, unlimited = append(timeouts, int64(item.Timeout)), append(ifAbsent, w.IfAbsent), append(unlimited, w.IgnoreMaxPending)
	}
	return []any{kinds, ids, times, fromNow, priorities, attempts, timeouts, topics, values, ifAbsent, unlimited, letters, follows}
}

// timeOf returns a write's due time, or its wait.
func timeOf(w *store.Write, now instant) (micros int64, fromNow bool) {
	switch {
	case w.Kind == store.Requeue:
		return 0, true
	case w.Item.DueAt.IsZero():
		return now.wait(w.Delay), true
	}
	return store.UnixMicros(w.Item.DueAt), false
}

func letterKey(seq int64) string { return strconv.FormatInt(seq, 10) }

// letterSeq returns 0, which no letter has, for anything that letterKey did not make.
func letterSeq(key string) int64 {
	if seq, _ := strconv.ParseInt(key, 10, 64); letterKey(seq) == key {
		return seq
	}
	return 0
}
