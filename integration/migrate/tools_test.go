package migrate_test

import (
	"errors"
	"io/fs"
	"os"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/golang-migrate/migrate/v4"
	_ "github.com/golang-migrate/migrate/v4/database/pgx/v5"
	"github.com/golang-migrate/migrate/v4/source/iofs"
	"github.com/jackc/pgx/v5/pgxpool"
	_ "github.com/jackc/pgx/v5/stdlib"
	"github.com/pressly/goose/v3"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/delayqueue/delayqueue/internal/tests/pgsite"
	"github.com/delayqueue/delayqueue/internal/tests/pgtest"
	"github.com/delayqueue/delayqueue/internal/tests/queuetest"
	"github.com/delayqueue/delayqueue/pgqueue"
)

var site pgsite.Site

func TestMain(m *testing.M) { site.Main(m) }

func withGoose(t *testing.T, url string) {
	files := fstest.MapFS{}
	for _, name := range queuetest.Must(fs.Glob(pgqueue.Migrations, "*"))(t) {
		files[name] = &fstest.MapFile{Data: append([]byte("-- +goose Up\n"), queuetest.Must(fs.ReadFile(pgqueue.Migrations, name))(t)...)}
	}
	provider := queuetest.Must(goose.NewProvider(goose.DialectPostgres, queuetest.OpenDB(t, "pgx", url), files))(t)
	assert.Len(t, queuetest.Must(provider.Up(t.Context()))(t), len(files))
}

func withGolangMigrate(t *testing.T, url string) {
	files := queuetest.Must(iofs.New(pgqueue.Migrations, "."))(t)
	m := queuetest.Must(migrate.NewWithSourceInstance("iofs", files, strings.Replace(url, "postgres:", "pgx5:", 1)))(t)
	require.NoError(t, m.Up())
	require.NoError(t, errors.Join(m.Close()))
}

func TestTheFilesRunUnderEachTool(t *testing.T) {
	fixture := string(queuetest.Must(os.ReadFile("../../pgqueue/testdata/format1.sql"))(t))
	for tool, runFiles := range map[string]func(*testing.T, string){"goose": withGoose, "golang-migrate": withGolangMigrate} {
		for start, c := range map[string]struct {
			script     string
			opensFirst bool
			pending    int
		}{
			"empty":      {script: "CREATE SCHEMA shop"},
			"format 1":   {script: fixture, pending: 7},
			"after Open": {script: fixture, opensFirst: true, pending: 7},
		} {
			t.Run(tool+", "+start, func(t *testing.T) {
				ctx, url := t.Context(), site.URLFor(pgtest.Superuser, queuetest.Must(site.NewDatabase())(t))+"&search_path=shop"
				queuetest.Must(queuetest.OpenDB(t, "pgx", url).ExecContext(ctx, c.script))(t)
				pool := queuetest.Must(pgxpool.New(ctx, url))(t)
				defer pool.Close()
				if c.opensFirst {
					queuetest.Must(pgqueue.Open[string](ctx, pool, "test", nil))(t)
				}

				runFiles(t, url)
				q := queuetest.Must(pgqueue.Open[string](ctx, pool, "test", nil, pgqueue.WithoutMigration()))(t)
				require.NoError(t, q.Schedule(ctx, "new", "", 0))
				assert.Len(t, queuetest.Collect(t, q.Pending(ctx)), c.pending+1)
			})
		}
	}
}
