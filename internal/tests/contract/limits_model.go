package contract

import (
	"cmp"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/delayqueue/delayqueue/internal/rules"
	"github.com/delayqueue/delayqueue/internal/store"
	"github.com/delayqueue/delayqueue/internal/tests/seeded"
)

var rawLimitTests = []rawTest{
	claimsUnderLimitsMatchAModel,
	aSuspectAtTheHeadOfATopicHoldsUpNothing,
	aRepeatedExchangeSpendsNoAllowance,
}

// limitModel is the slow and obvious account of what may be claimed. No allowance is earned back during a test.
type limitModel struct {
	slots, burst int
	pending      map[string]modelItem
	runs         map[string]*modelRun
	spent        map[string]int
	writes       int
}

type modelItem struct {
	id, topic        string
	priority, number int
	due              time.Time
}

type modelRun struct {
	modelItem
	lease           store.Lease
	isLive, inHooks bool
}

// put also stands for a cancel, if the item is nil.
func (m *limitModel) put(id string, it *modelItem) {
	if delete(m.pending, id); it != nil {
		m.writes++
		it.number = m.writes
		m.pending[id] = *it
	}
	if run := m.runs[id]; run != nil {
		run.isLive = false
	}
}

func (m *limitModel) claim(wanted int) (ids []string) {
	for _, it := range slices.SortedFunc(maps.Values(m.pending), func(a, b modelItem) int {
		return cmp.Or(b.priority-a.priority, a.due.Compare(b.due), a.number-b.number)
	}) {
		running := 0
		for _, run := range m.runs {
			if run.topic == it.topic {
				running++
			}
		}
		mayStart := it.topic == "" || running < m.slots && m.spent[it.topic] < m.burst
		if mayStart && len(ids) < wanted && it.due.Before(future) && m.runs[it.id] == nil {
			delete(m.pending, it.id)
			m.runs[it.id], ids = &modelRun{modelItem: it, isLive: true}, append(ids, it.id)
			m.spent[it.topic]++
		}
	}
	return ids
}

// write makes a random write to the model, and returns it. The topics change as the steps go on.
func (m *limitModel) write(random *rand.Rand, step int) store.Write {
	id, due := fmt.Sprint(random.IntN(40)), past.Add(time.Duration(random.IntN(4))*time.Second)
	if random.IntN(6) == 0 {
		due = future
	}
	switch old, isPending := m.pending[id]; {
	case random.IntN(150) == 0:
		for id := range 40 {
			m.put(fmt.Sprint(id), nil)
		}
		return store.Write{Kind: store.Clear}
	case random.IntN(8) == 0:
		m.put(id, nil)
		return writeTo(store.Cancel, id)
	case isPending && random.IntN(3) == 0:
		old.due = due
		m.put(id, &old)
		return store.Write{Kind: store.Reschedule, Item: store.Item{ID: id, DueAt: due}}
	}
	it := modelItem{id: id, priority: random.IntN(5)/2 - 1, due: due}
	if random.IntN(6) > 0 {
		it.topic = fmt.Sprint("topic ", step/15+random.IntN(4))
	}
	m.put(id, &it)
	return store.Write{Kind: store.Schedule, Item: store.Item{ID: id, DueAt: due, Traits: rules.Traits{Attempt: 1, Topic: it.topic, Priority: it.priority}}}
}

// end gives a run a random outcome.
func (m *limitModel) end(random *rand.Rand, run *modelRun) store.Outcome {
	o := store.Outcome{Lease: run.lease, Kind: store.Succeed}
	switch kind := random.IntN(4); {
	case run.inHooks, kind == 0:
		if o.Kind = store.HandBack; run.isLive {
			m.pending[run.id] = run.modelItem
		}
	case kind == 1:
		o.Kind, o.KeepLease, run.inHooks, run.isLive = store.Fail, true, true, false
		return o
	}
	delete(m.runs, run.id)
	return o
}

func claimsUnderLimitsMatchAModel(t *testing.T, newStore rawMaker) {
	const never = 1 << 20
	for _, limits := range []rules.Limits{{Concurrency: 1, Burst: 1}, {Every: time.Hour, Burst: 7}, {Concurrency: 3, Every: time.Hour, Burst: 9}} {
		inParallel(t, fmt.Sprint(limits), func(t *testing.T) {
			w, random, settings := newRawWorld(t, newStore), seeded.Rand(t), store.Settings{Limits: store.LimitsOf(limits)}
			m := &limitModel{
				slots: cmp.Or(limits.Concurrency, never), burst: never,
				pending: map[string]modelItem{}, runs: map[string]*modelRun{}, spent: map[string]int{},
			}
			if limits.Every > 0 {
				m.burst = limits.Burst
			}
			producer, consumers := w.raw(store.Settings{}), []*raw{w.raw(settings), w.raw(settings)}
			for step := range 100 {
				var writes []store.Write
				for range max(random.IntN(9), 30-30*step) {
					writes = append(writes, m.write(random, step))
				}
				producer.apply(writes...)

				request := store.Request{Wanted: random.IntN(7)}
				for _, id := range slices.Sorted(maps.Keys(m.runs)) {
					if random.IntN(2) == 0 {
						request.Outcomes = append(request.Outcomes, m.end(random, m.runs[id]))
					}
				}
				want, got := m.claim(request.Wanted), consumers[random.IntN(2)].claimAllDue(request)
				require.Equal(t, want, claimedIDs(got), "step %d", step)
				for _, lease := range leasesOf(got) {
					m.runs[lease.ID].lease = lease
				}
			}
		})
	}
}

// claimAllDue goes on as the engine does, while it has free workers and the store says that more may be due.
func (r *raw) claimAllDue(request store.Request) (all store.Answer) {
	r.w.Helper()
	for range 20 {
		answer := r.exchange(request)
		all.Claims, all.PassedOver = append(all.Claims, answer.Claims...), answer.PassedOver
		request.Outcomes, request.Wanted = nil, request.Wanted-len(answer.Claims)
		if request.Wanted == 0 || answer.NextDue.IsZero() || answer.NextDue.After(answer.Now) {
			return all
		}
	}
	require.FailNow(r.w, "the store keeps saying that items are due")
	return all
}

func (r *raw) scheduleInTopics(ids ...string) {
	r.w.Helper()
	for _, it := range inTopics(ids...) {
		w := scheduleAt(it.ID, it.DueAt)
		w.Item.Topic = it.Topic
		require.NoError(r.w, r.apply(w)[0])
	}
}

func aSuspectAtTheHeadOfATopicHoldsUpNothing(t *testing.T, newStore rawMaker) {
	r := newRawWorld(t, newStore).raw(store.Settings{Limits: store.Limits{Concurrency: 1}})
	r.scheduleInTopics("a/suspect", "b/suspect", "c/1", "/1", "a/2")
	r.claim("a/suspect", "b/suspect")
	r.loseLeases("a/suspect", "b/suspect")
	for _, want := range [][]string{{"c/1"}, {"/1"}, {"a/2"}, nil} {
		answer := r.claimAllDue(store.Request{Wanted: 1, SuspectAt: 1})
		require.Equal(t, want, claimedIDs(answer))
		require.True(t, answer.PassedOver || want != nil)
	}
	require.Equal(t, []string{"b/suspect"}, claimedIDs(r.claimAllDue(store.Request{Wanted: 1, SuspectAt: 1, SuspectsWanted: 1})))
}

func aRepeatedExchangeSpendsNoAllowance(t *testing.T, newStore rawMaker) {
	r := newRawWorld(t, newStore).raw(store.Settings{Limits: store.LimitsOf(rules.NewLimits(0, time.Hour, 2))})
	r.scheduleInTopics("a/1", "a/2", "a/3")
	r.claim("a/1")
	require.Equal(t, []string{"a/1"}, claimedIDs(r.repeat(store.Request{Wanted: 1})))
	require.Equal(t, []string{"a/2"}, claimedIDs(r.claimAllDue(store.Request{Wanted: 5})))
}
