package pgstore

import (
	"context"
	"slices"
	"strconv"

	"github.com/delayqueue/delayqueue"
	"github.com/delayqueue/delayqueue/internal/record"
	"github.com/delayqueue/delayqueue/internal/store"
)

// Apply implements [store.Store]. Writes to ids share a call, and any other has its own.
func (s *Store) Apply(ctx context.Context, batch store.Batch) (results []store.Result, err error) {
	// A batch that got no answer may still reach the server. So the next one first stores
	// its number, as a fence that makes the server drop older batches.
	if s.answered.Load() != batch.Number-1 {
		if err := s.writeCall(batch.Number, args{}).admit(false).add(statement{name: "fence"}, nil).send(ctx); err != nil {
			return nil, err
		}
	}

	if n := slices.IndexFunc(batch.Writes, func(w store.Write) bool { return !w.IsToID() }); n == 0 {
		results = make([]store.Result, 1)
		results[0], err = s.applyAlone(ctx, batch.Number, &batch.Writes[0])
	} else {
		if n > 0 {
			batch.Writes = batch.Writes[:n]
		}
		results, err = s.write(ctx, batch, 0)
	}
	if err != nil {
		return nil, err
	}
	s.answered.Store(batch.Number)
	s.addedCounts(1)
	return results, nil
}

func (s *Store) writeCall(number uint64, given args) *call {
	return s.numberedCall(s.writes, number, number+1, given, variant{})
}

func (s *Store) applyAlone(ctx context.Context, number uint64, w *store.Write) (result store.Result, err error) {
	if w.Kind == store.Requeue {
		return s.requeue(ctx, number, letterSeq(w.Item.ID))
	}
	given := args{"is_clear": true, "paused": w.Kind == store.Pause, "letter": letterSeq(w.Item.ID)}
	c := s.writeCall(number, given).admit(false)
	switch w.Kind {
	case store.DeleteDead:
		var found bool
		if err = c.add(statement{name: "delete letter"}, into(&found)).send(ctx); !found {
			result.Refusal = delayqueue.ErrNotFound
		}
	case store.Clear:
		var leftAny bool
		var held [][]byte
		err = c.add(statement{name: "close gate"}, nil).add(statement{name: "lock topics"}, nil).add(statement{name: "drop heads"}, nil).
			add(statement{name: "clear"}, into(&result.Removed, &leftAny)).send(ctx)
		if err == nil && leftAny {
			err = s.query(ctx, "held ids", given, into(&held))
		}
		for _, id := range held {
			result.LeftToCancel = append(result.LeftToCancel, string(id))
		}
	default: // closing the gate makes sure that nothing is claimed after a pause
		err = c.add(statement{name: "close gate"}, nil).add(statement{name: "set paused"}, nil).send(ctx)
	}
	if isContention(err) {
		return store.Result{Blocked: true}, nil
	}
	return result, err
}

func (s *Store) requeue(ctx context.Context, number uint64, letter int64) (store.Result, error) {
	letters, _, err := s.letters(ctx, letter, letter, "", store.Page{Size: 1})
	if err != nil || len(letters) == 0 {
		return store.Result{Refusal: delayqueue.ErrNotFound}, err
	}
	results, err := s.write(ctx, store.Batch{Number: number, Writes: []store.Write{record.Requeue(letters[0].Item)}}, letter)
	return results[0], err
}

func letterKey(seq int64) string { return strconv.FormatInt(seq, 10) }

// letterSeq returns 0, which no letter has, for anything that letterKey did not make.
func letterSeq(key string) int64 {
	if seq, _ := strconv.ParseInt(key, 10, 64); letterKey(seq) == key {
		return seq
	}
	return 0
}
