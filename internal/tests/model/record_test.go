package model

import (
	"cmp"
	"maps"
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/delayqueue/delayqueue"
	"github.com/delayqueue/delayqueue/internal/record"
	"github.com/delayqueue/delayqueue/internal/tests/seeded"
	"github.com/delayqueue/delayqueue/repeat"
)

// paperStore is the least that a store must be around package record.
type paperStore struct {
	rows   map[string]row
	totals record.Totals
	places int
}

type row struct {
	pending, claimed *entry // a Repeat amends the latter
	run              record.Run
}

// brought is what an operation brings.
type brought struct {
	item
	place int
}

// store makes a record real. As on PostgreSQL, that may follow several operations.
func (s *paperStore) store(id string, next record.Record, ops []brought) {
	old := s.rows[id]
	var e entry
	switch next.Pending {
	case record.Stored:
		e = *old.pending
	case record.Claimed:
		e = *old.claimed
	case record.Written:
		if e.item = ops[next.ItemOf-1].item; next.TimeOf == 0 {
			e.place = old.pending.place
		}
	}
	if next.ItemOf != 0 && next.Pending != record.Written {
		amended, by := map[record.Source]*entry{record.Stored: &e, record.None: old.claimed}[next.Pending], ops[next.ItemOf-1]
		amended.Value = by.Value
	}
	if next.TimeOf != 0 {
		op := ops[next.TimeOf-1]
		if e.DueAt, e.place = op.DueAt, op.place; next.Pending == record.Claimed {
			e.Attempt = op.Attempt
		}
	}
	if next.PlanOf != 0 {
		e.Attempt, e.PlannedAt = 1, e.DueAt
	}
	if old.pending, old.run = &e, next.Run; next.Pending == record.None {
		old.pending = nil
	}
	s.rows[id] = old
}

func (s *paperStore) pending() []item {
	var entries []*entry
	for r := range maps.Values(s.rows) {
		if r.pending != nil {
			entries = append(entries, r.pending)
		}
	}
	slices.SortFunc(entries, byDueThenPlace)
	items := make([]item, len(entries))
	for i, e := range entries {
		items[i] = e.item
	}
	return items
}

func (s *paperStore) stats() delayqueue.Stats {
	t := s.totals
	stats := delayqueue.Stats{
		Pending: t.Pending, Scheduled: uint64(t.Scheduled), Replaced: uint64(t.Replaced), Canceled: uint64(t.Canceled),
		Succeeded: uint64(t.Succeeded), Dead: uint64(t.Dead), Failed: uint64(t.Failed), Retried: uint64(t.Retried),
	}
	for r := range maps.Values(s.rows) {
		if r.run.IsRunning() {
			stats.Running++
		}
	}
	return stats
}

// modelWrite makes a random write in the model. It returns the operation, and the result that it must have.
func modelWrite(m *model, random *rand.Rand, it item) (record.Op, record.Result) {
	var refusals faults
	op := record.Op{Kind: record.Kind(random.IntN(3)), IfAbsent: random.IntN(3) == 0, Full: len(m.pending) >= m.maxPending}
	switch op.Kind {
	case record.Schedule:
		refusals = m.schedule(it.ID, it.Value, it.DueAt, itemOptions{ifAbsent: op.IfAbsent})
	case record.Reschedule:
		refusals = m.reschedule(it.ID, it.DueAt)
	default:
		if op.Matches = random.IntN(2) == 0; random.IntN(2) == 0 {
			op.Kind = record.CancelInTopic
		}
		refusals = refusals.when(op.Kind == record.CancelInTopic && !op.Matches || !m.cancel(it.ID), delayqueue.ErrNotFound)
	}
	results := map[error]record.Result{delayqueue.ErrExists: record.Exists, delayqueue.ErrFull: record.NoRoom, delayqueue.ErrNotFound: record.NotFound}
	return op, results[cmp.Or(refusals...)]
}

// modelRepeat is modelWrite for a Repeat. As in a store, the rule is compared with what is stored.
func modelRepeat(m *model, r row, it *item) (record.Op, record.Result) {
	op := record.Op{Kind: record.Repeat, Full: len(m.pending) >= m.maxPending}
	if stored := cmp.Or(r.pending, r.claimed); stored != nil {
		op.Matches = stored.Repeat == it.Repeat
	}
	it.DueAt = it.Repeat.Next(m.now)
	if it.PlannedAt = it.DueAt; len(m.repeat(it.ID, it.Value, it.Repeat, itemOptions{})) > 0 {
		return op, record.NoRoom
	}
	return op, record.Done
}

// modelUpdate is modelWrite for an Update, which sometimes comes too late.
func modelUpdate(m *model, random *rand.Rand, it *item) (record.Op, record.Result) {
	isUnknown, old := m.byID[it.ID] == nil && m.runOf(it.ID) == nil, m.seriesOf(it.ID)
	op := record.Op{Kind: record.Update, Matches: true, IfAbsent: isUnknown, Full: len(m.pending) >= m.maxPending}
	if random.IntN(4) == 0 {
		return record.Op{Kind: op.Kind + record.Kind(random.IntN(2)), IfAbsent: !isUnknown && random.IntN(2) == 0}, record.Stale
	}
	if e := m.byID[it.ID]; e != nil {
		old = &e.item
	}
	if old != nil && (random.IntN(2) == 0 || old.DueAt.Equal(it.DueAt)) {
		value := it.Value
		op.Kind, *it = record.Edit, *old
		it.Value = value
	} else if old != nil && !old.Repeat.IsZero() {
		it.Repeat, it.PlannedAt = old.Repeat, old.PlannedAt.Add(1)
	}
	if len(m.store(it.ID, *it)) > 0 {
		return op, record.NoRoom
	}
	return op, record.Done
}

// modelOutcome is modelWrite for the end of a run, or of its hooks. The model has no leases and no
// Complete. A hand-back is what its Close does, and a completed run is a success with a hook.
func modelOutcome(m *model, random *rand.Rand, it *item, isCompleted bool) (record.Op, record.Result) {
	op, r := record.Op{Kind: record.Complete + record.Kind(random.IntN(8))}, m.runOf(it.ID)
	switch {
	case r == nil, op.Kind == record.Complete && !r.running():
		return op, record.LeaseLost
	case isCompleted:
		m.finish(r)
		op.KeepLease = random.IntN(2) == 0
		return op, record.AfterComplete
	case !r.running():
		m.finish(r)
		return op, record.Done
	}

	m.hasOnError, m.hasOnDead = random.IntN(2) == 0, false
	result := record.Done
	if r.merged && op.Kind != record.Fail && op.Kind != record.Reject && op.Kind > record.Succeed {
		result, m.hasOnDead = record.Buried, true
	}
	wait, ends := it.DueAt.Sub(m.now), []record.Kind{record.Complete, record.Succeed, record.Fail, record.Reject}
	if op.InSeries = !r.Repeat.IsZero() && slices.Contains(ends, op.Kind); op.InSeries {
		it.DueAt = m.following(r.item)
	}
	switch op.Kind {
	case record.Complete:
		if op.InSeries && r.wasCanceled {
			return op, record.SeriesCanceled
		}
		m.totals.Succeeded++
		m.planAfter(r)
		r.stage = inOnError
	case record.Succeed:
		m.handlerReturned(r, outcome{})
	case record.Snooze:
		m.handlerReturned(r, outcome{snooze: true, wait: wait})
	case record.Retry:
		m.handlerReturned(r, outcome{cause: "failed", retryAfter: true, wait: wait})
	case record.Fail, record.Reject:
		m.handlerReturned(r, outcome{cause: "failed", permanent: true})
		if op.Kind == record.Reject { // which never started
			m.totals.Failed--
		}
	default:
		others := m.runs
		m.runs = []*run{r}
		m.close()
		m.closed, m.runs = false, others
		m.finish(r)
	}
	op.KeepLease = op.Kind != record.Complete && m.runOf(it.ID) != nil && result == record.Done
	return op, result
}

func TestTheDurableRulesAgreeWithTheModel(t *testing.T) {
	random, now := seeded.Rand(t), time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)
	m := newModel(config{maxPending: 3, maxAttempts: 1 << 30}, now, milestones{})
	s := &paperStore{rows: map[string]row{}}
	met := map[[2]int]bool{}

	const cases = int(record.TakeBack) * int(record.StateCount-3)
	for step := 0; step < 30_000 || len(met) < cases && step < 300_000; step++ { // some seeds are slow to meet the rarest
		m.now = m.now.Add(time.Duration(random.IntN(3)) * time.Millisecond)
		if m.events = nil; random.IntN(3) == 0 && m.startNext() {
			id := m.runs[len(m.runs)-1].ID
			s.rows[id] = row{claimed: s.rows[id].pending, run: record.Live}
			s.totals.Pending--
		}

		id, writes := strconv.Itoa(random.IntN(6)), random.IntN(2) == 0
		current := record.Read(s.rows[id].pending != nil, record.RunNames[s.rows[id].run])
		require.Equal(t, current, current.State().Record())
		var ops []brought
		compares := writes && random.IntN(2) == 0 // such a write has its id to itself
		for n := 1 + random.IntN(3); len(ops) < n && (len(ops) == 0 || !compares); {
			s.places++
			op := brought{item{ID: id, Value: step, DueAt: m.now.Add(time.Duration(random.IntN(2))), Attempt: 1}, s.places}
			var asked record.Op
			var want record.Result
			switch {
			case compares && random.IntN(2) == 0:
				asked, want = modelUpdate(m, random, &op.item)
			case compares:
				op.Repeat = repeat.Every(time.Duration(1+random.IntN(2)) * time.Millisecond)
				asked, want = modelRepeat(m, s.rows[id], &op.item)
			case writes:
				asked, want = modelWrite(m, random, op.item)
			default:
				if r := m.runOf(id); r != nil {
					op.Attempt = r.Attempt
				}
				if asked, want = modelOutcome(m, random, &op.item, current.Run == record.Completed); asked.Kind == record.Retry {
					op.Attempt++
				}
			}
			ops = append(ops, op)
			asked.Number = len(ops)
			met[[2]int{int(asked.Kind), int(record.Read(current.Pending != record.None, record.RunNames[current.Run]).State())}] = true

			next, totals, result := record.Apply(current, asked)
			require.Equal(t, want, result, "step %d: %+v on %+v", step, asked, current)
			require.Equal(t, totals.Dead == 1, next.LetterOf == asked.Number)
			require.Equal(t, totals.Dead, totals.Letters)
			s.totals.Add(totals)
			current = next
		}
		s.store(id, current, ops)

		want := m.stats()
		want.Lag = 0
		require.Equal(t, want, s.stats(), "step %d", step)
		require.Equal(t, m.upcoming(len(m.pending)), s.pending(), "step %d", step)
		require.Equal(t, m.runOf(id) != nil, current.Run != record.NoRun, "step %d", step)
	}
	require.Len(t, met, cases, "each operation but Rerun, in each state that can occur")
}
