//go:build unix

package faulttest

import (
	"maps"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/delayqueue/delayqueue/internal/tests/faulttest/child"
	"github.com/delayqueue/delayqueue/internal/tests/queuetest"
)

// seriesRig is three replicas that call Repeat at each start, and the runs that they report.
type seriesRig struct {
	Rig
	mu   sync.Mutex
	runs map[string][]child.Event // by id
	by   map[*consumer]int
}

// RunSeries has repeating items meet kills, lost messages if the store is proxied, and a
// restart of the server unless that is nil.
func RunSeries(t *testing.T, store Store, server Server) {
	r := &seriesRig{Rig: Rig{t: t, store: store, observer: store.Open(store.Address)}, runs: map[string][]child.Event{}, by: map[*consumer]int{}}
	shop, hasShop := r.observer.(Shop)
	if hasShop {
		require.NoError(t, shop.createTables(t.Context()))
	}
	for range 3 {
		r.addReplica()
	}
	for range 6 {
		var busy int // on a slow machine, one replica can claim each next run with the outcome of the last
		r.await("a replica is busy", func() bool {
			busy = slices.IndexFunc(r.consumers, func(c *consumer) bool { return r.runsBy(c) >= 3 })
			return busy >= 0
		})
		r.consumers[busy].kill()
		r.consumers = slices.Delete(r.consumers, busy, busy+1)
		r.addReplica()
	}
	r.awaitEverySeries()
	if store.Proxied != nil {
		r.LoseMessagesUntil(6)
	}
	if server != nil {
		server.Kill()
		require.NoError(t, server.Restart())
	}
	r.awaitEverySeries()
	for _, c := range r.consumers {
		c.stop()
	}

	stats, planned := r.Stats(), map[string]bool{}
	assert.Equal(t, child.SeriesCount, stats.Pending+stats.Running, "no series ends")
	assert.Equal(t, stats.Scheduled, child.SeriesCount+stats.Succeeded+stats.Dead, "none is replaced or canceled")
	for _, runs := range r.runs {
		for _, run := range runs {
			planned[child.RunKey(run.Item)] = true
			assert.False(t, run.At.Before(run.Item.PlannedAt), "%+v is early", run.Item)
			assert.Zero(t, run.Item.PlannedAt.Sub(runs[0].Item.PlannedAt)%child.SeriesPeriod, "%+v is out of phase", run.Item)
		}
	}
	assert.InDelta(t, len(planned), stats.Succeeded+stats.Dead, child.SeriesCount, "each planned time ends once, but perhaps the last")
	assert.LessOrEqual(t, int(stats.Succeeded+stats.Dead), len(planned))
	if hasShop {
		effects := queuetest.Must(shop.readBooks(t.Context()))(t).expired
		assert.Equal(t, 1, slices.Max(slices.Collect(maps.Values(effects))), "no planned time has its effect twice")
		assert.Len(t, effects, int(stats.Succeeded))
	}
}

func (r *seriesRig) addReplica() {
	address, via := r.route()
	c := &consumer{proxy: via}
	start(r.t, &c.process, child.Config{Address: address, Lease: ShortLease, Series: true}, func(e child.Event) {
		r.mu.Lock()
		defer r.mu.Unlock()
		if e.Kind == child.HandlerStarted {
			r.runs[e.Item.ID] = append(r.runs[e.Item.ID], e)
			r.by[c]++
		}
	})
	r.consumers = append(r.consumers, c)
}

func (r *seriesRig) runsBy(c *consumer) int {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.by[c]
}

// awaitEverySeries returns once each series has started a time that was still to come at the call.
func (r *seriesRig) awaitEverySeries() {
	began := time.Now()
	r.await("every series goes on", func() bool {
		r.mu.Lock()
		defer r.mu.Unlock()
		goOn := 0
		for _, runs := range r.runs {
			if runs[len(runs)-1].Item.PlannedAt.After(began) {
				goOn++
			}
		}
		return goOn == child.SeriesCount
	})
}
