package sqlitestore

import (
	"context"
	"database/sql"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/delayqueue/delayqueue/internal/tests/queuetest"
)

// overtaken is a database whose tables another process upgrades after some reads.
type overtaken struct {
	*sql.DB
	readsLeft int
}

func (o *overtaken) QueryContext(ctx context.Context, query string, args ...any) (*sql.Rows, error) {
	if o.readsLeft--; o.readsLeft == -1 {
		if _, err := o.ExecContext(ctx, upgrade+schema); err != nil {
			return nil, err
		}
	}
	return o.DB.QueryContext(ctx, query, args...)
}

func TestAnUpgradeBetweenTwoReadsIsNoUnknownFormat(t *testing.T) {
	path := filepath.Join(t.TempDir(), "shop.db")
	require.NoError(t, os.WriteFile(path, queuetest.Must(os.ReadFile("../../testdata/format1.sqlite"))(t), 0o600))
	db := &overtaken{DB: queuetest.OpenDB(t, "sqlite", path), readsLeft: 1}
	assert.NoError(t, (&Store{name: "test"}).findQueue(t.Context(), db))
}

func TestOnlyVersionsWithTheWALResetBugAreARisk(t *testing.T) {
	for _, version := range []string{"3.37.0", "3.44.5", "3.45.9", "3.50.6", "3.51.2"} {
		assert.Len(t, risksOf(version, 2), 1, version)
	}
	for _, version := range []string{"3.44.6", "3.50.7", "3.51.3", "3.52.0", "3.100.0", "4.0.0"} {
		assert.Empty(t, risksOf(version, 2), version)
	}
}
