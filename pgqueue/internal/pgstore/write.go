package pgstore

import (
	"context"
	"slices"

	"github.com/delayqueue/delayqueue"
	"github.com/delayqueue/delayqueue/internal/record"
	"github.com/delayqueue/delayqueue/internal/store"
)

// idWrites is a batch of writes to ids, while it is being made.
type idWrites struct {
	*Store
	store.Batch
	letter  int64 // if not zero, the dead letter that the only write requeues
	results []store.Result
}

func (s *Store) write(ctx context.Context, batch store.Batch, letter int64) ([]store.Result, error) {
	b := idWrites{s, batch, letter, make([]store.Result, len(batch.Writes))}
	all := make([]int, len(batch.Writes))
	for i := range all {
		all[i] = i
	}
	rest, err := b.makeUsual(ctx, all)
	if err != nil {
		return b.results, err
	}
	return b.results, b.make(ctx, rest)
}

// make makes the writes at these positions. That takes one statement, unless it turns out
// that they cannot share one.
func (b *idWrites) make(ctx context.Context, positions []int) error {
	positions = slices.DeleteFunc(slices.Clone(positions), func(i int) bool {
		if b.followsBlocked(i) || b.turns.awaitsCommit(b.Writes[i].Item.ID) {
			b.results[i].Blocked = true
		}
		return b.results[i].Blocked
	})
	if len(positions) == 0 {
		return nil
	}

	changes, given, v := b.describe(positions)
	isShort := b.size(positions) <= largestMessage
	// A turn would be lost on a call that another id can void, or that is too long for it. And the
	// statement compares only with what is stored, not with what an earlier write has brought.
	if len(positions) > 1 && (v.InOrder || !isShort) && b.turns.isOffered() || v.Compares && len(changes.groups) < len(positions) {
		return b.makeInHalves(ctx, positions)
	}

	var states []record.State
	var guardHolds, atLimit bool
	c := b.callFor(positions, given).admit(v.Draws).add(statement{"write", v}, into(&states, &guardHolds, &atLimit, nil, nil))
	err := b.turns.send(ctx, c, func(w wish) bool {
		_, isHere := changes.byTarget[target{id: w.id}]
		return w.purpose == toWrite && isHere && isShort
	})
	switch {
	case err != nil && !isContention(err):
		return err
	case err != nil && len(changes.groups) == 1:
		for _, i := range positions {
			b.block(i, true)
		}
	case err != nil: // another transaction is adding one of the ids
		return b.makeInHalves(ctx, positions)
	case guardHolds:
		b.noteResults(positions, changes, states, atLimit)
	case v.InOrder && slices.Contains(states, heldByAnother):
		for _, i := range positions {
			if b.results[i].Blocked = b.followsBlocked(i); !b.results[i].Blocked && states[changes.byTarget[target{id: b.Writes[i].Item.ID}]] == heldByAnother {
				b.block(i, false)
			}
		}
		return b.make(ctx, positions)
	case v.Requeues:
		b.results[0].Refusal = delayqueue.ErrNotFound
	default: // the queue reaches its limit among the writes
		return b.makeInHalves(ctx, positions)
	}
	return nil
}

func (b *idWrites) makeInHalves(ctx context.Context, positions []int) error {
	if err := b.make(ctx, positions[:len(positions)/2]); err != nil {
		return err
	}
	return b.make(ctx, positions[len(positions)/2:])
}

// size is about how many bytes the writes at these positions take in a call.
func (b *idWrites) size(positions []int) (bytes int) {
	for _, i := range positions {
		bytes += b.Writes[i].Item.Size() + perOperation
	}
	return bytes
}

// callFor begins the call for the writes at these positions. If they are all to one id, it
// waits for such calls of other processes, which is quicker than finding the id locked and
// trying again. A long request does not, or a client that froze halfway would keep that lock.
func (b *idWrites) callFor(positions []int, given args) *call {
	id := b.Writes[positions[0]].Item.ID
	queues := b.size(positions) <= largestMessage && !slices.ContainsFunc(positions, func(i int) bool { return b.Writes[i].Item.ID != id })
	if queues {
		given["id_lock"] = lockKey("id", b.Schema, b.Queue, id)
	}
	return b.numberedCall(b.writes, b.Number, b.Number+1, given, variant{QueuesForID: queues})
}

func (b *idWrites) block(i int, isNewID bool) {
	b.results[i] = store.Result{Blocked: true}
	if b.size([]int{i}) <= largestMessage { // or it could not use a turn
		b.turns.note(wish{toWrite, b.Writes[i].Item.ID}, true, isNewID)
	}
}

func (b *idWrites) followsBlocked(i int) bool { return b.Writes[i].Follows && b.results[i-1].Blocked }

func (b *idWrites) noteResults(positions []int, c *changes, states []record.State, atLimit bool) {
	for i, g := range c.groups {
		g.play(max(states[i], 0), atLimit, func(position int, result record.Result) {
			if states[i] == heldByAnother {
				b.block(positions[position], false)
				return
			}
			b.results[positions[position]] = result.OfWrite()
			b.turns.note(wish{toWrite, g.id}, false, false)
		})
	}
	if len(positions) == len(b.Writes) {
		b.habitOf(b.Writes[0].Kind).note(states...)
	}
}

// describe returns what the statement "write" needs for the writes at these positions.
func (b *idWrites) describe(positions []int) (c *changes, given args, v variant) {
	c, v.Requeues = newChanges(len(positions)), b.letter != 0
	if v.Requeues {
		c.extra.Letters = -1
	}
	mostAdded, mostRemoved, expected := 0, 0, make([][]byte, len(positions))
	for n, i := range positions {
		w := &b.Writes[i]
		op := record.OfWrite(w, 0, b.settings.MaxPending > 0)
		if op.Full = op.Full && op.Kind.BringsItem(); op.Kind.BringsItem() {
			mostAdded++
		} else if op.Kind == record.Cancel || op.Kind == record.CancelInTopic {
			mostRemoved++
		}
		c.add(target{id: w.Item.ID}, op)
		v.Limited, v.InOrder, v.Series = v.Limited || op.Full, v.InOrder || w.Follows && n > 0, v.Series || isRare(*w)
		if op.Kind.Compares() {
			v.Compares, expected[n] = true, expectedBy(w)
		}
	}
	v.Schedules, v.Draws = mostAdded > 0, mostRemoved < len(positions)

	given = c.args(v)
	given["letter"], given["most_added"], given["most_removed"], given["all_expected"] = b.letter, mostAdded, mostRemoved, expected
	if v.Draws {
		b.describeItems(positions, given, v)
	}
	return c, given, v
}

// expectedBy returns what the template "matches" compares a write's id with.
func expectedBy(w *store.Write) []byte {
	switch w.Kind {
	case store.Repeat:
		return []byte("r" + w.Item.Rule)
	case store.CancelInTopic:
		return []byte("t" + w.Expected)
	}
	return []byte("v" + w.Expected)
}

// isRare reports whether a write needs the columns that most items leave null.
func isRare(w store.Write) bool { return !w.Item.PlannedAt.IsZero() || w.Item.LastError != "" }

func nullIfEmpty(text string) []byte {
	if text == "" {
		return nil
	}
	return []byte(text)
}

// describeItems adds the times and items of the writes at these positions to given.
func (b *idWrites) describeItems(positions []int, given args, v variant) {
	var (
		now                       = b.now()
		n                         = len(positions)
		times, attempts, timeouts = make([]int64, n), make([]int64, n), make([]int64, n)
		topics, values            = make([][]byte, n), make([][]byte, n)
		priorities, fromNow       = make([]int32, n), make([]bool, n)
	)
	for n, i := range positions {
		item := &b.Writes[i].Item
		times[n], fromNow[n] = now.timeOf(&b.Writes[i])
		priorities[n], attempts[n], timeouts[n] = int32(item.Priority), int64(item.Attempt), int64(item.Timeout)
		topics[n], values[n] = []byte(item.Topic), store.NotNull(item.Value)
	}
	given["times"], given["from_now"], given["all_priority"], given["all_attempt"] = times, fromNow, priorities, attempts
	given["all_timeout_ns"], given["all_topic"], given["all_value"] = timeouts, topics, values
	if given["clock"] = now.micros; !v.Series {
		return
	}
	rules, plannedAt, resumesAt, lastErrors := make([]string, n), make([]*int64, n), make([]*int64, n), make([][]byte, n)
	for n, i := range positions {
		item := &b.Writes[i].Item
		lastErrors[n] = nullIfEmpty(item.LastError)
		if rules[n], plannedAt[n], resumesAt[n] = item.Rule, store.NullMicros(item.PlannedAt), store.NullMicros(item.ResumesAt); v.Requeues {
			given["rule"], rules[n] = item.Rule, ""
		}
	}
	given["all_rule"], given["all_planned_at"], given["all_resumes_at"], given["all_last_error"] = rules, plannedAt, resumesAt, lastErrors
}
