package redisqueue_test

import (
	"fmt"
	"log/slog"
	"math/rand/v2"
	"strconv"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/delayqueue/delayqueue/internal/rules"
	"github.com/delayqueue/delayqueue/internal/store"
	"github.com/delayqueue/delayqueue/internal/tests/queuetest"
	"github.com/delayqueue/delayqueue/internal/tests/seeded"
)

// scripts calls the Lua on a server of its own, without the engine.
type scripts struct {
	*world
	store    store.Store
	consumer store.Consumer
	channel  *redis.PubSub
	number   uint64 // of the latest call
}

func startScripts(t *testing.T, maxPending int) *scripts {
	w := startWorld(t)
	settings := store.Settings{MaxPending: maxPending, Lease: time.Hour}
	s := &scripts{world: w, store: contractStore{w}.OpenRaw(settings), channel: w.admin.SSubscribe(w.ctx, stem+"wake")}
	s.consumer = s.store.NewConsumer(slog.New(slog.DiscardHandler))
	t.Cleanup(func() { assert.NoError(t, s.channel.Close()) })
	w.awaitSubscribers(1)
	return s
}

func (s *scripts) apply(writes ...store.Write) []store.Result {
	s.number++
	return s.repeat(writes...)
}

func (s *scripts) repeat(writes ...store.Write) []store.Result {
	return queuetest.Must(s.store.Apply(s.ctx, store.Batch{Number: s.number, Writes: writes}))(s.T)
}

func (s *scripts) exchange(request store.Request) store.Answer {
	s.number++
	request.Number = s.number
	return queuetest.Must(s.consumer.Exchange(s.ctx, request))(s.T)
}

func (s *scripts) claim() store.Lease {
	claims := s.exchange(store.Request{Wanted: 1}).Claims
	require.Len(s, claims, 1)
	return store.Lease{ID: claims[0].Item.ID, Token: claims[0].Token}
}

func (s *scripts) report(outcome store.Outcome) {
	s.exchange(store.Request{Outcomes: []store.Outcome{outcome}})
}

func scheduling(id string, due time.Time, priority int) store.Write {
	return store.Write{Kind: store.Schedule, Item: store.Item{ID: id, DueAt: due, Traits: rules.Traits{Priority: priority, Attempt: 1}}}
}

// announced returns the waits that were announced since it was last called, in whole hours.
func (s *scripts) announced() (waits []time.Duration) {
	s.do("SPUBLISH", stem+"wake", "end")
	for {
		payload := queuetest.Must(s.channel.ReceiveMessage(s.ctx))(s.T).Payload
		if payload == "end" {
			return waits
		}
		micros := queuetest.Must(strconv.ParseInt(payload, 10, 64))(s.T)
		waits = append(waits, (time.Duration(micros) * time.Microsecond).Round(time.Hour))
	}
}

// written is the dump without what depends on the server's clock or on a token.
func (s *scripts) written() map[string]any {
	dump := s.dump()
	delete(dump, stem+"owners")
	delete(dump, stem+"leases")
	dump[stem+"meta"] = s.admin.HMGet(s.ctx, stem+"meta", "format", "sequence", "cleared", "paused", "scheduled", "replaced", "canceled").Val()
	return dump
}

func randomSchedules(random *rand.Rand) []store.Write {
	writes, priority := make([]store.Write, 1+random.IntN(3)), random.IntN(3)-1
	for i := range writes {
		if random.IntN(10) == 0 {
			priority = random.IntN(3) - 1
		}
		due := past
		if hours := random.IntN(4); hours > 0 {
			due = future.Add(time.Duration(hours) * time.Hour)
		}
		writes[i] = scheduling(fmt.Sprint(random.IntN(20)), due, priority)
		writes[i].IfAbsent, writes[i].IgnoreMaxPending = random.IntN(4) == 0, random.IntN(10) == 0
		writes[i].Item.Value = fmt.Append(nil, random.Int())
	}
	return writes
}

func TestTheShortCutWritesAndAnnouncesWhatTheGeneralScriptDoes(t *testing.T) {
	t.Parallel()
	random := seeded.Rand(t)
	quick, general := startScripts(t, 4), startScripts(t, 4)

	for step := range 250 {
		var writes []store.Write
		switch choice := random.IntN(100); {
		case choice < 65:
			writes = randomSchedules(random)
		case choice < 72:
			writes = []store.Write{{Kind: store.Pause}}
		case choice < 82:
			writes = []store.Write{{Kind: store.Resume}}
		default:
			writes = []store.Write{{Kind: store.Clear}}
		}
		general.do("DEL", stem+"receipts") // quick.lua is only for a sender that has one
		results := quick.apply(writes...)
		require.Equal(t, general.apply(writes...), results, "step %d", step)
		require.Equal(t, results, quick.repeat(writes...), "step %d, sent again", step)
		require.Equal(t, general.written(), quick.written(), "step %d", step)
		require.Equal(t, general.announced(), quick.announced(), "step %d", step)

		if step%40 == 20 { // so that some ids are running
			quick.exchange(store.Request{Wanted: 1})
			general.exchange(store.Request{Wanted: 1})
		}
	}
	assert.NotEmpty(t, quick.calls("hexists"), "the short cut was never tried")
	assert.Empty(t, general.calls("hexists"), "the short cut was not avoided")
}

func TestABatchAnnouncesItsSoonestItemThatCanStart(t *testing.T) {
	t.Parallel()
	s, now := startScripts(t, 0), time.Now()
	pause, resume, clearAll := store.Write{Kind: store.Pause}, store.Write{Kind: store.Resume}, store.Write{Kind: store.Clear}
	for soonest := -1; soonest <= 1; soonest++ {
		var writes []store.Write
		for priority := -1; priority <= 1; priority++ {
			writes = append(writes, scheduling(fmt.Sprint(priority), now.Add(5*time.Hour), priority))
		}
		writes[soonest+1].Item.DueAt = now.Add(time.Hour)
		s.apply(writes...)
		assert.Equal(t, []time.Duration{time.Hour}, s.announced())
		s.apply(clearAll)
	}

	s.apply(pause, scheduling("a", past, 0))
	assert.Empty(t, s.announced(), "the queue is paused")
	s.apply(resume)
	assert.Equal(t, []time.Duration{0}, s.announced())
	s.apply(pause, resume)
	assert.Equal(t, []time.Duration{0}, s.announced())

	s.claim()
	s.apply(scheduling("a", past, 0))
	assert.Empty(t, s.announced(), "a successor cannot start")
}

func TestTheShortCutLetsReceiptsAgeInPeriodsOfTenMinutes(t *testing.T) {
	t.Parallel()
	s := startScripts(t, 0)
	s.apply(scheduling("a", future, 0))
	s.do("HSET", stem+"meta", "rotate", 1)
	s.apply(scheduling("b", future, 0))
	end := time.UnixMicro(queuetest.Must(s.admin.HGet(s.ctx, stem+"meta", "rotate").Int64())(t))
	assert.WithinDuration(t, time.Now().Add(10*time.Minute), end, queuetest.Patience)
}

func TestADamagedRecordSurvivesBeingHandedBack(t *testing.T) {
	t.Parallel()
	s := startScripts(t, 0)
	s.apply(scheduling("a", past, 0))
	s.do("HSET", stem+"items", "a", "junk")
	for range 3 {
		s.report(store.Outcome{Lease: s.claim(), Kind: store.HandBack})
	}
}

// After a failover the server may have an outcome but not the receipt for it.
func TestAnOutcomeThatArrivesAgainDuringItsHooksCountsOnce(t *testing.T) {
	t.Parallel()
	s := startScripts(t, 0)
	s.apply(scheduling("a", past, 0))
	retry := store.Outcome{Lease: s.claim(), Kind: store.Retry, Attempt: 2, KeepLease: true}
	s.report(retry)
	before := s.dump()
	s.report(retry)
	assert.Equal(t, before, s.dump())
}

func TestALeaseWithoutAnOwnerIsDropped(t *testing.T) {
	t.Parallel()
	s := startScripts(t, 0)
	s.do("ZADD", stem+"leases", 1, "evicted")
	assert.Zero(t, s.exchange(store.Request{TakeBackUpTo: future}).NextLapse)
}

func TestLargeItemsAreTakenBackInSmallBatches(t *testing.T) {
	t.Parallel()
	s := startScripts(t, 0)
	for _, id := range []string{"a", "b"} {
		large := scheduling(id, past, 0)
		large.Item.Value = make([]byte, store.MaxBytes)
		s.apply(large)
		contractStore{s.world}.ExpireLease(s.claim().ID)
	}
	for range 2 {
		assert.Equal(t, 1, s.exchange(store.Request{TakeBackUpTo: future}).TakenBack)
	}
}

func TestAClaimLooksPastMoreSuspectsThanOneReadHolds(t *testing.T) {
	t.Parallel()
	s := startScripts(t, 0)
	for i := range store.MaxItems + 2 {
		s.apply(scheduling(fmt.Sprint(i), past, 0))
		contractStore{s.world}.ExpireLease(s.claim().ID)
	}
	for range 2 {
		require.Positive(t, s.exchange(store.Request{TakeBackUpTo: future}).TakenBack)
	}
	s.apply(scheduling("behind them", past.Add(time.Second), 0))

	claims := s.exchange(store.Request{Wanted: 1, SuspectAt: 1}).Claims
	require.Len(t, claims, 1)
	assert.Equal(t, "behind them", claims[0].Item.ID)
}

func TestRestoreStopsAtTheFirstBatchThatAFullServerRefuses(t *testing.T) {
	w := newWorld(t)
	w.do("CONFIG", "SET", "maxmemory", 1)
	q := w.queue(options{}, onScript(func(_ *redis.Cmd, send func() error) error {
		err := send()
		if err == nil {
			w.do("CONFIG", "SET", "maxmemory", 0)
		}
		return err
	}))
	assert.ErrorContains(t, q.Restore(w.ctx, queuetest.Numbered(300, past)), "raise maxmemory")
	assert.Zero(t, w.stats(q).Pending)
}

func TestAClaimUnderLimitsLooksPastMoreSuspectsThanOneCommandTakes(t *testing.T) {
	t.Parallel()
	const batches = 35
	s := startScripts(t, 0)
	s.consumer = contractStore{s.world}.OpenRaw(store.Settings{Limits: store.Limits{Concurrency: 1}}).NewConsumer(nil) // its leases end at once
	for batch := range batches {
		writes := make([]store.Write, store.MaxItems)
		for i := range writes {
			writes[i] = scheduling(fmt.Sprint(batch, ":", i), past, 0)
			writes[i].Item.Topic = writes[i].Item.ID
		}
		s.apply(writes...)
		require.Len(t, s.exchange(store.Request{Wanted: store.MaxItems}).Claims, store.MaxItems)
	}
	for range batches {
		require.Equal(t, store.MaxItems, s.exchange(store.Request{TakeBackUpTo: future}).TakenBack)
	}
	s.apply(scheduling("behind them", past.Add(time.Second), 0))
	assert.Len(t, s.exchange(store.Request{Wanted: 1, SuspectAt: 1}).Claims, 1)
}

func TestAClaimAnnouncesWhenItsTopicMayStartAgain(t *testing.T) {
	s := startScripts(t, 0)
	s.consumer = contractStore{s.world}.OpenRaw(store.Settings{Lease: time.Hour, Limits: store.Limits{Every: store.Micros(3 * time.Hour)}}).NewConsumer(nil)
	write := scheduling("a", past, 0)
	write.Item.Topic = "acme"
	s.apply(write)
	s.announced()
	s.claim()
	assert.Equal(t, []time.Duration{3 * time.Hour}, s.announced())
}
