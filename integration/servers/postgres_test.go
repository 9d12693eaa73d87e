package servers_test

import (
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/require"

	"github.com/delayqueue/delayqueue/internal/tests/pgtest"
)

func query(t *testing.T, s *pgtest.Server, sql string) string {
	t.Helper()
	rows, err := s.Query(sql)
	require.NoError(t, err)
	return rows
}

func TestServerKeepsItsRowsThroughAKill(t *testing.T) {
	t.Parallel()
	s := pgtest.Start(t, "work_mem=5MB")
	require.Equal(t, "5MB", query(t, s, "SHOW work_mem"))
	query(t, s, "CREATE TABLE t AS SELECT 7 AS n")

	s.Kill()
	_, err := pgx.Connect(t.Context(), s.URL())
	require.Error(t, err)
	require.NoError(t, s.Restart())
	require.Contains(t, s.Log(), "automatic recovery")
	require.Equal(t, "7", query(t, s, "TABLE t"))

	require.NoError(t, s.Stop())
	require.NoDirExists(t, s.Dir())
}

func TestMissingProgramsAreAnError(t *testing.T) {
	t.Setenv("POSTGRES_BIN", t.TempDir())
	_, err := pgtest.Launch()
	require.ErrorContains(t, err, "install PostgreSQL")
}
