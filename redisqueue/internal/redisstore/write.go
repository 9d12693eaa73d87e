package redisstore

import (
	"context"

	"github.com/redis/go-redis/v9"

	"github.com/delayqueue/delayqueue/internal/record"
	"github.com/delayqueue/delayqueue/internal/store"
)

// The kinds, flags and results of a write, as lua/mutate.lua has them.
var writeKinds = [...]byte{
	store.Schedule: 's', store.Repeat: 'e', store.Update: 'u', store.Edit: 'u',
	store.Reschedule: 'w', store.Cancel: 'w', store.CancelInTopic: 't', store.Clear: 'x',
	store.Requeue: 'q', store.DeleteDead: 'd', store.Pause: 'p', store.Resume: 'r',
}

const (
	fromNow = 1 << iota // the time is a delay
	limited             // by MaxPending
)

// noMemory is a result beside those of package record. A negative one is Clear's count.
const noMemory = 9

const commandLen = 1 + 1 + 1 + 8 + 1 // kind, flags, lane, time, operation

// Apply implements [store.Store].
func (s *Store) Apply(ctx context.Context, batch store.Batch) ([]store.Result, error) {
	args := s.argsOf(batch)
	codes, err := s.run(ctx, mutateScripts[s.settings.Limits.Any()], args...).Int64Slice()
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
		switch {
		case code < 0:
			results[i].Removed = int(-code)
		case code == noMemory:
			results[i].Refusal = errOutOfMemory
		default:
			results[i] = record.Result(code).OfWrite()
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
		data = append(data, w.Expected...)
		bodyAt := len(data)
		if w.IsToID() && record.OfWrite(w, 1, false).Kind.BringsItem() {
			data = appendBody(data, &w.Item)
		}
		args = append(args, data[:bodyAt], w.Item.ID, data[bodyAt:])
	}
	return args
}

func appendCommand(data []byte, w *store.Write) []byte {
	flags, time := byte(fromNow), float64(store.Micros(w.Delay))
	if !w.Item.DueAt.IsZero() {
		flags, time = 0, scoreOf(w.Item.DueAt)
	}
	if !w.IgnoreMaxPending {
		flags |= limited
	}
	var op record.Op
	if w.IsToID() {
		op = record.OfWrite(w, 1, false)
	}
	return append(appendDouble(append(data, writeKinds[w.Kind], flags, laneOf(w.Item.Priority)), time), codeOf(op))
}
