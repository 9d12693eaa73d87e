//go:build unix

package pgqueue_test

import (
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/delayqueue/delayqueue/internal/tests/faulttest"
	"github.com/delayqueue/delayqueue/internal/tests/faulttest/child"
	"github.com/delayqueue/delayqueue/internal/tests/pgtest"
	"github.com/delayqueue/delayqueue/internal/tests/queuetest"
)

// replicated has a commit wait for the standby, and a standby find its primary again soon.
var replicated = []string{"synchronous_standby_names=standby", "wal_retrieve_retry_interval=50ms", "wal_keep_size=64MB"}

// faultSite is a rig with the faults that are particular to PostgreSQL.
// Every connection goes through a proxy, which leads to the primary.
type faultSite struct {
	*faulttest.Rig
	t                *testing.T
	primary, standby *pgtest.Server
	role             string
	proxies          []*faulttest.Proxy
	onlyCommitsFail  atomic.Bool
}

func newSite(t *testing.T) *faultSite {
	return &faultSite{t: t, primary: pgtest.Start(t), role: pgtest.Superuser}
}

// newSharedSite is for the faults that touch only the proxies.
func newSharedSite(t *testing.T) *faultSite {
	return &faultSite{t: t, primary: site.Server, role: queuetest.Must(site.NewOwner(t.Context()))(t)}
}

func newReplicatedSite(t *testing.T) *faultSite {
	s := &faultSite{t: t, primary: pgtest.Start(t, replicated...), role: pgtest.Superuser}
	s.addStandby()
	return s
}

func (s *faultSite) addStandby() {
	standby := queuetest.Must(s.primary.LaunchStandby(replicated...))(s.t)
	s.t.Cleanup(func() { assert.NoError(s.t, standby.Stop()) })
	s.standby = standby
	queuetest.Await(s.t, "the standby is synchronous", func() bool {
		return s.count("pg_stat_replication WHERE sync_state = 'sync'") == 1
	})
}

func (s *faultSite) store() faulttest.Store {
	url, _ := s.proxy() // which no fault touches
	store := direct(s.t, url)
	store.Proxied = s.proxy
	return store
}

func (s *faultSite) start(leases []time.Duration) *faultSite {
	s.Rig = faulttest.Start(s.t, s.store(), leases)
	return s
}

func (s *faultSite) count(rows string) int {
	text := queuetest.Must(s.primary.Query("SELECT count(*) FROM " + rows))(s.t)
	return queuetest.Must(strconv.Atoi(text))(s.t)
}

func (s *faultSite) restartServer() { s.RestartServer(s.primary) }

const (
	clients   = "pg_stat_activity WHERE backend_type = 'client backend' AND pid <> pg_backend_pid()"
	listeners = clients + " AND query LIKE 'LISTEN %' AND state = 'idle'"
)

func (s *faultSite) terminateBackends() {
	for range 3 {
		queuetest.Await(s.t, "every consumer listens", func() bool { return s.count(listeners) == len(faulttest.AllLong) })
		queuetest.Must(s.primary.Query("SELECT pg_terminate_backend(pid) FROM " + clients))(s.t)
		s.AwaitRuns(child.Concurrency)
	}
}

// loseCommits loses some of the callers' COMMITs, and the replies to others.
func (s *faultSite) loseCommits() {
	s.onlyCommitsFail.Store(true)
	defer s.onlyCommitsFail.Store(false)
	s.LoseMessagesUntil(4)
}

func (s *faultSite) exhaustPool() { s.ExhaustPool(poolSize) }

// failOver leaves the site as it was, with the standby as its primary and a new standby.
func (s *faultSite) failOver() {
	s.RestartServer(takeover{s})
}

// takeover is a server that comes back as its standby.
type takeover struct{ *faultSite }

func (s takeover) Kill() { require.NoError(s.t, s.primary.Stop()) }

func (s takeover) Restart() error {
	s.primary = s.standby
	for _, via := range s.proxies {
		via.Redirect(s.primary.Addr()) // so clients also meet it while it is read-only
	}
	if err := s.primary.Promote(); err != nil {
		return err
	}
	s.addStandby()
	return nil
}
