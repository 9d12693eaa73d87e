//go:build unix

package pgqueue_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/delayqueue/delayqueue/internal/tests/faulttest"
	"github.com/delayqueue/delayqueue/internal/tests/pgtest"
	"github.com/delayqueue/delayqueue/internal/tests/queuetest"
)

func TestCommon(t *testing.T) {
	t.Parallel()
	faulttest.Run(t, onSharedServer)
}

func TestOrders(t *testing.T) {
	t.Parallel()
	faulttest.RunOrders(t, onSharedServer)
}

func TestEverythingRunsOnceDespite(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]struct {
		fault   func(*faultSite)
		newSite func(*testing.T) *faultSite
	}{
		"an immediate stop":      {(*faultSite).restartServer, newSite},
		"terminated backends":    {(*faultSite).terminateBackends, newSite},
		"lost replies to COMMIT": {(*faultSite).loseCommits, newSharedSite},
		"lost messages":          {(*faultSite).LoseMessages, newSharedSite},
		"cut connections":        {(*faultSite).CutConnections, newSharedSite},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := test.newSite(t).start(faulttest.AllLong)
			s.Meet(func() { test.fault(s) })
			assert.Zero(t, s.Finish().Repeats)
		})
	}
}

func TestSeriesOutlastFaults(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	faulttest.RunSeries(t, s.store(), s.primary)
}

func TestLimitsOutlastFaults(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	faulttest.RunLimits(t, s.store(), s.primary)
}

func TestHandlersThatFillThePoolLoseNoLease(t *testing.T) {
	t.Parallel()
	const lease = 3 * faulttest.ShortLease // no stall of a busy machine is that long
	r := faulttest.Start(t, onSharedServer(t), []time.Duration{lease, lease, lease})
	r.Meet(func() { assert.Zero(t, r.ExhaustPool(poolSize)) })
	assert.Zero(t, r.Finish().Repeats)
}

func TestAnOutageLongerThanTheLeasesSpendsNoAttempt(t *testing.T) {
	t.Parallel()
	s := newSite(t).start(faulttest.AllShort)
	s.Meet(func() { s.RestartServerAfterTheLeases(s.primary) })
	assert.GreaterOrEqual(t, s.Finish().Repeats, 2*len(faulttest.AllShort))
}

func TestClientsFindAPromotedStandbyByThemselves(t *testing.T) {
	t.Parallel()
	s := newReplicatedSite(t)
	url := urlOf(pgtest.Superuser, s.standby.Addr()+","+s.primary.Addr()) + "&target_session_attrs=read-write"
	r := faulttest.Start(t, direct(t, url), faulttest.AllLong)
	r.Meet(func() { r.RestartServer(takeover{s}) })
	assert.Zero(t, r.Finish().Repeats)
}

func TestAKillInTheMiddleOfAnUpgradeLeavesFormat1Whole(t *testing.T) {
	w := newWorld(t)
	db := w.newFormat1()
	before, tx := db.structure(), queuetest.Must(db.own.DB.BeginTx(w.ctx, nil))(t)
	queuetest.Must(tx.ExecContext(w.ctx, `SELECT FROM delayqueue_receipts`))(t) // the last table that the upgrade changes

	const upgrader = ` FROM pg_stat_activity WHERE datname = current_database() AND wait_event = 'relation'`
	faulttest.KillWhileOpening(t, db.url, func() bool { return len(db.own.Rows(`SELECT`+upgrader)) > 0 })
	db.own.Exec(`SELECT pg_terminate_backend(pid)` + upgrader) // or the server would finish by itself
	w.await("the server has rolled back", func() bool { return len(db.own.Rows(`SELECT`+upgrader)) == 0 })
	assert.NoError(t, tx.Rollback())
	assert.Equal(t, before, db.structure())
	db.assertDrains()
}

func TestFaultsInRandomOrder(t *testing.T) {
	faulttest.SkipUnlessLongRun(t)
	t.Parallel()
	s := newReplicatedSite(t).start(faulttest.AllShort)
	kinds := []faulttest.Fault{
		{Name: "kill a consumer in its handlers", Inject: s.KillConsumer},
		{Name: "kill a consumer before it commits Complete", Inject: s.KillConsumerBeforeCommit},
		{Name: "kill a consumer after it has committed Complete", Inject: s.KillConsumerAfterCommit},
		{Name: "freeze a consumer", Inject: s.FreezeConsumer},
		{Name: "freeze a consumer before it commits Complete", Inject: s.FreezeConsumerBeforeCommit},
		{Name: "restart the server", Inject: s.restartServer},
		{Name: "terminate backends", Inject: s.terminateBackends},
		{Name: "lose replies to COMMIT", Inject: s.loseCommits},
		{Name: "lose messages", Inject: s.LoseMessages},
		{Name: "exhaust a pool", Inject: s.exhaustPool},
		{Name: "promote the standby", Inject: s.failOver},
	}
	s.MeetInRandomOrder(kinds)
}
