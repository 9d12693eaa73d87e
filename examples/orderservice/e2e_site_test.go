package main

import (
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/delayqueue/delayqueue/internal/redistest"
)

// site is what outlives a process: the database and, in one mode, Redis.
type site struct {
	t     *testing.T
	db    *store
	args  []string
	redis *redistest.Server // nil when the queue is in memory
}

func newSite(t *testing.T) *site {
	path := filepath.Join(t.TempDir(), "orders.db")
	db := newStore(t, path)
	db.db.SetMaxIdleConns(0) // an open connection would spare the service its crash recovery
	return &site{t: t, db: db, args: []string{"-db", path}}
}

// newRedisSite turns the reload off, since it would make up for a lost task.
func newRedisSite(t *testing.T, serverArgs ...string) *site {
	s := newSite(t)
	s.redis = redistest.Start(t, serverArgs...)
	s.args = append(s.args, "-redis", "redis://"+s.redis.Addr(), "-reload=false")
	return s
}

func inBothModes(t *testing.T, test func(*testing.T, *site)) {
	t.Parallel()
	t.Run("memory", func(t *testing.T) {
		t.Parallel()
		test(t, newSite(t))
	})
	t.Run("redis", func(t *testing.T) {
		t.Parallel()
		test(t, newRedisSite(t))
	})
}

func (s *site) start(args ...string) *process {
	return startProcess(s.t, slices.Concat(s.args, args)...)
}

func (s *site) exec(statement string, args ...any) {
	s.t.Helper()
	_, err := s.db.db.Exec(statement, args...)
	require.NoError(s.t, err)
}

func (s *site) count(from string, args ...any) (n int) {
	s.t.Helper()
	require.NoError(s.t, s.db.db.QueryRow(`SELECT count(*) FROM `+from, args...).Scan(&n))
	return n
}
