// Package pgsite gives each test a schema of its own on a shared PostgreSQL server.
// The test must register the driver "pgx" with database/sql.
package pgsite

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"log"
	"os"
	"sync/atomic"
	"testing"

	"github.com/delayqueue/delayqueue/internal/tests/contract"
	"github.com/delayqueue/delayqueue/internal/tests/pgtest"
	"github.com/delayqueue/delayqueue/internal/tests/queuetest"
)

// Site is a server that the tests of one package share.
type Site struct {
	*pgtest.Server
	pooler *pgtest.Pooler // nil if pools connect directly
	roles  atomic.Int64
}

// Main is a TestMain that keeps the site running for the tests. If the environment
// variable PGBOUNCER names that program, all pools go through it in transaction mode.
func (s *Site) Main(m *testing.M) {
	var err error
	// The log is kept because one test's checkpoint would remove what another's standby still has to copy.
	if s.Server, err = pgtest.Launch("max_connections=500", "wal_keep_size=1GB"); err != nil {
		log.Fatal(err)
	}
	if os.Getenv("PGBOUNCER") != "" {
		s.pooler, err = s.LaunchPooler()
	}
	if err == nil {
		m.Run()
	}
	if s.pooler != nil {
		err = s.pooler.Stop()
	}
	if err = errors.Join(err, s.Stop()); err != nil {
		log.Fatal(err)
	}
}

// NewRole creates a role without any right, and returns its name.
func (s *Site) NewRole(ctx context.Context) (string, error) {
	role := fmt.Sprint("role", s.roles.Add(1))
	return role, s.Admin(ctx, "CREATE ROLE "+role+" LOGIN")
}

// NewOwner creates a role and the schema of the same name, which is its current one.
func (s *Site) NewOwner(ctx context.Context) (string, error) {
	role, err := s.NewRole(ctx)
	if err != nil {
		return "", err
	}
	return role, s.Admin(ctx, "CREATE SCHEMA AUTHORIZATION "+role)
}

// Admin runs statements as the superuser.
func (s *Site) Admin(ctx context.Context, statements string) error {
	db, err := sql.Open("pgx", s.URL())
	if err != nil {
		return err
	}
	_, err = db.ExecContext(ctx, statements)
	return errors.Join(err, db.Close())
}

// DirectURL is where a role reaches the server itself.
func (s *Site) DirectURL(role string) string { return s.URLFor(role, "postgres") }

// PoolURL is where a role's pools connect.
func (s *Site) PoolURL(role string) string {
	if s.pooler == nil {
		return s.DirectURL(role)
	}
	// PgBouncer before 1.21 cannot carry named prepared statements.
	return s.pooler.URLFor(role, "postgres") + "&default_query_exec_mode=cache_describe"
}

// IsPooled reports whether PoolURL leads through PgBouncer.
func (s *Site) IsPooled() bool { return s.pooler != nil }

// Schema is one test's schema. It is a [contract.Storage].
type Schema struct {
	queuetest.Database
	Name string // also of the role that owns it
}

// NewSchema returns an empty schema.
func (s *Site) NewSchema(t *testing.T) Schema {
	name := queuetest.Must(s.NewOwner(t.Context()))(t)
	return Schema{queuetest.NewDatabase(t, queuetest.OpenDB(t, "pgx", s.DirectURL(name))), name}
}

// ExpireLease implements [contract.Storage].
func (s Schema) ExpireLease(id string) {
	s.Exec(`UPDATE delayqueue_runs SET lease_ends_at = 1 WHERE id = $1 AND queue = $2`, []byte(id), contract.QueueName)
}

// Dump implements [contract.Storage].
func (s Schema) Dump() map[string]any {
	const ofQueue = ` WHERE queue = '` + contract.QueueName + `'`
	return s.DumpOf(map[string]string{
		contract.Meta: `SELECT sum(pending), sum(letters), sum(scheduled), sum(replaced), sum(canceled),
			sum(succeeded), sum(dead), sum(failed), sum(retried) FROM delayqueue_counts` + ofQueue,
		"items":  `SELECT * FROM delayqueue_items` + ofQueue,
		"runs":   `SELECT * FROM delayqueue_runs` + ofQueue,
		"dead":   `SELECT * FROM delayqueue_dead` + ofQueue,
		"heads":  `SELECT * FROM delayqueue_heads` + ofQueue,
		"topics": `SELECT * FROM delayqueue_topics` + ofQueue,
	})
}
