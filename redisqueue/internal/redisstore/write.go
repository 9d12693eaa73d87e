package redisstore

import (
	"context"

	"github.com/redis/go-redis/v9"

	"github.com/delayqueue/delayqueue"
	"github.com/delayqueue/delayqueue/internal/store"
)

// The kinds, flags and results of a write, as lua/mutate.lua has them.
var writeKinds = [...]byte{
	store.Schedule: 's', store.Reschedule: 'm', store.Cancel: 'c', store.Clear: 'x',
	store.Requeue: 'q', store.DeleteDead: 'd', store.Pause: 'p', store.Resume: 'r',
}

const (
	fromNow = 1 << iota // the time is a delay
	ifAbsent
	unlimited
)

// refusals has the error for each negative result. Any other is zero, or Clear's count.
var refusals = map[int64]error{
	-1: delayqueue.ErrExists, -2: delayqueue.ErrFull, -3: delayqueue.ErrNotFound, -4: errOutOfMemory,
}

const commandLen = 1 + 1 + 1 + 8 // kind, flags, lane, time

// Apply implements [store.Store].
func (s *Store) Apply(ctx context.Context, batch store.Batch) ([]store.Result, error) {
	args := s.argsOf(batch)
	codes, err := s.run(ctx, mutateScript, args...).Int64Slice()
	if err != nil && redis.IsOOMError(err) {
		// Redis is out of memory. This variant of the script runs anyway, and refuses only writes
		// that add an item. If the batch was applied before, it finds the receipt.
		codes, err = s.run(ctx, mutateAtOOMScript, args...).Int64Slice()
	}
	if err != nil {
		return nil, err
	}
	if len(codes) == 0 || len(codes) > len(batch.Writes) {
		return nil, errBadReply
	}
	results := make([]store.Result, len(codes))
	for i, code := range codes {
		if code < 0 {
			results[i].Refusal = refusals[code]
		} else {
			results[i].Cleared = int(code)
		}
	}
	return results, nil
}

func (s *Store) argsOf(batch store.Batch) []any {
	size := 0
	for i := range batch.Writes {
		item := &batch.Writes[i].Item
		size += commandLen + fixedBodyLen + len(item.Topic) + len(item.Value)
	}
	data := make([]byte, 0, size) // one buffer for all, as the server waits while this runs
	args := append(make([]any, 0, 3+3*len(batch.Writes)), s.sender, batch.Number, s.settings.MaxPending)
	for i := range batch.Writes {
		w := &batch.Writes[i]
		data = appendCommand(data[len(data):], w)
		if w.Kind == store.Schedule {
			data = appendBody(data, &w.Item)
		}
		args = append(args, data[:commandLen], w.Item.ID, data[commandLen:])
	}
	return args
}

func appendCommand(data []byte, w *store.Write) []byte {
	flags, time := byte(fromNow), float64(store.Micros(w.Delay))
	if !w.Item.DueAt.IsZero() {
		flags, time = 0, scoreOf(w.Item.DueAt)
	}
	if w.IfAbsent {
		flags |= ifAbsent
	}
	if w.IgnoreMaxPending {
		flags |= unlimited
	}
	return appendDouble(append(data, writeKinds[w.Kind], flags, laneOf(w.Item.Priority)), time)
}
