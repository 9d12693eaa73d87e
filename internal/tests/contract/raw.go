package contract

import (
	"cmp"
	"log/slog"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/delayqueue/delayqueue"
	"github.com/delayqueue/delayqueue/internal/rules"
	"github.com/delayqueue/delayqueue/internal/store"
	"github.com/delayqueue/delayqueue/internal/tests/queuetest"
)

// RawStore is a Store that can also be opened without the engine.
type RawStore struct {
	Store
	OpenRaw func(settings store.Settings) store.Store
}

type (
	rawTest  = func(*testing.T, rawMaker)
	rawMaker = func(*testing.T) RawStore
)

// RunRaw runs the tests that call a store without the engine, as [Run] runs its own.
func RunRaw(t *testing.T, newStore func(*testing.T) RawStore) {
	runEach(t, slices.Concat(batchTests, exchangeTests, rawSeriesTests, rawLimitTests), newStore)
}

type rawWorld struct {
	*world
	openRaw func(store.Settings) store.Store
}

func newRawWorld(t *testing.T, newStore rawMaker) rawWorld {
	s := newStore(t)
	return rawWorld{newWorld(t, func(*testing.T) Store { return s }), s.OpenRaw}
}

// raw is one process's store without the engine. Through it a test decides what
// shares a batch or an exchange, which the engine leaves to timing.
type raw struct {
	w                 *world
	store             store.Store
	consumer          store.Consumer
	batches, requests uint64
}

func (w rawWorld) raw(settings store.Settings) *raw {
	settings.Lease = cmp.Or(settings.Lease, time.Hour)
	s := w.openRaw(settings)
	return &raw{w: w.world, store: s, consumer: s.NewConsumer(slog.New(slog.DiscardHandler))}
}

func scheduleAt(id string, at time.Time) store.Write {
	return store.Write{Kind: store.Schedule, Item: store.Item{ID: id, DueAt: at, Traits: rules.Traits{Attempt: 1}}}
}

func writeTo(kind store.WriteKind, id string) store.Write {
	return store.Write{Kind: kind, Item: store.Item{ID: id}}
}

// apply makes the writes in as few batches as the store allows, and returns their refusals.
func (r *raw) apply(writes ...store.Write) (refusals []error) {
	r.w.Helper()
	for len(refusals) < len(writes) {
		r.batches++
		results := queuetest.Must(r.store.Apply(r.w.ctx, store.Batch{Number: r.batches, Writes: writes[len(refusals):]}))(r.w.T)
		require.NotEmpty(r.w, results)
		for _, result := range results {
			refusals = append(refusals, result.Refusal)
		}
	}
	return refusals
}

// schedule makes items that are due, in this order.
func (r *raw) schedule(ids ...string) {
	r.w.Helper()
	for _, id := range ids {
		require.NoError(r.w, r.apply(scheduleAt(id, past))[0])
	}
}

func (r *raw) exchange(request store.Request) store.Answer {
	r.w.Helper()
	r.requests++
	return r.repeat(request)
}

// repeat sends a request under the number of the latest.
func (r *raw) repeat(request store.Request) store.Answer {
	r.w.Helper()
	request.Number = r.requests
	return queuetest.Must(r.consumer.Exchange(r.w.ctx, request))(r.w.T)
}

// claim expects exactly these ids to come next, and returns their leases.
func (r *raw) claim(ids ...string) []store.Lease {
	r.w.Helper()
	answer := r.exchange(store.Request{Wanted: len(ids)})
	require.Equal(r.w, ids, claimedIDs(answer))
	return leasesOf(answer)
}

// loseLeases ends the leases of these ids and takes them back.
func (r *raw) loseLeases(ids ...string) {
	r.w.Helper()
	for _, id := range ids {
		r.w.store.ExpireLease(id)
	}
	require.Equal(r.w, len(ids), r.exchange(store.Request{TakeBackUpTo: r.exchange(store.Request{}).LeaseNow}).TakenBack)
}

func (r *raw) extend(leases ...store.Lease) []bool {
	r.w.Helper()
	return queuetest.Must(r.consumer.Extend(r.w.ctx, leases))(r.w.T)
}

func (r *raw) get(id string) store.Item {
	r.w.Helper()
	it, found, err := r.store.Get(r.w.ctx, id)
	require.NoError(r.w, err)
	require.True(r.w, found, "%s is not pending", id)
	return it
}

// stats leaves out Lag.
func (r *raw) stats() delayqueue.Stats {
	r.w.Helper()
	stats := queuetest.Must(r.store.State(r.w.ctx))(r.w.T).Stats
	stats.Lag = 0
	return stats
}

func claimedIDs(answer store.Answer) (ids []string) {
	for _, claim := range answer.Claims {
		ids = append(ids, claim.Item.ID)
	}
	return ids
}

func leasesOf(answer store.Answer) (leases []store.Lease) {
	for _, claim := range answer.Claims {
		leases = append(leases, store.Lease{ID: claim.Item.ID, Token: claim.Token})
	}
	return leases
}
