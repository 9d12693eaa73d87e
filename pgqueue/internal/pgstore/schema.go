package pgstore

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"strings"

	"github.com/jackc/pgx/v5"
)

// format is the version of the tables. The nth migration makes format n.
const format = 2

// findSchemaSQL prefers tables that the search path leads to. The current schema can
// change between two starts, as when one with the role's name is created.
const findSchemaSQL = `SELECT coalesce(
	(SELECT nspname FROM pg_catalog.pg_class JOIN pg_catalog.pg_namespace n ON n.oid = relnamespace
	 WHERE pg_class.oid = to_regclass('delayqueue_format')),
	current_schema(), '')`

// Prepare checks the tables, and runs the migrations that they lack. It fills in the config's
// Schema, if that is empty.
func (c *Config) Prepare(ctx context.Context, migrations fs.FS) error {
	options := pgx.TxOptions{IsoLevel: pgx.ReadCommitted}
	var found inspection
	err := pgx.BeginTxFunc(ctx, c.Pool, options, func(tx pgx.Tx) (err error) {
		found, err = c.inspect(ctx, tx)
		return err
	})
	if err != nil || found.version >= format {
		return explain(err)
	}
	return explain(pgx.BeginTxFunc(ctx, c.Pool, options, func(tx pgx.Tx) error {
		// Of the processes that start together, one migrates. The others wait here, and then find
		// the work done. Both may take longer than the role's statements are usually allowed to.
		_, err := tx.Exec(ctx, fmt.Sprintf(`SET LOCAL statement_timeout = 0; SET LOCAL lock_timeout = 0;
			SET LOCAL idle_in_transaction_session_timeout = '10s'; SELECT pg_advisory_xact_lock(%d)`, lockKey("migration", c.Schema)))
		if err != nil {
			return err
		}
		if found, err = c.inspect(ctx, tx); err != nil || found.version >= format {
			return err
		}
		return c.migrate(ctx, tx, found, migrations)
	}))
}

// inspection is what Prepare finds in the schema.
type inspection struct {
	hasSchema, mayUse bool
	version           int // zero without tables
}

// inspect refuses tables that this release cannot read.
func (c *Config) inspect(ctx context.Context, tx pgx.Tx) (found inspection, err error) {
	if c.Schema == "" {
		if err := tx.QueryRow(ctx, findSchemaSQL).Scan(&c.Schema); err != nil {
			return found, err
		}
	}
	if c.Schema == "" {
		return found, errors.New("the search_path has no schema that exists and that the role may use; grant USAGE on one, or pass WithSchema")
	}

	var hasTables bool
	var byDefault *int // nil in format 1
	err = tx.QueryRow(ctx, `
		SELECT n.oid IS NOT NULL, coalesce(has_schema_privilege(n.oid, 'USAGE'), false), t.oid IS NOT NULL,
			pg_get_expr(adbin, adrelid)::integer, current_setting('synchronous_commit') = 'off'
		FROM (SELECT) one
		LEFT JOIN pg_catalog.pg_namespace n ON nspname = $1
		LEFT JOIN pg_catalog.pg_class t ON relnamespace = n.oid AND relname = 'delayqueue_format'
		LEFT JOIN pg_catalog.pg_attribute ON attrelid = t.oid AND attname = 'oldest_reader'
		LEFT JOIN pg_catalog.pg_attrdef ON adrelid = attrelid AND adnum = attnum`,
		c.Schema).Scan(&found.hasSchema, &found.mayUse, &hasTables, &byDefault, &c.commitsEarly)
	if err != nil || !hasTables {
		return found, err
	}

	// A dump without rows has only the column's default to go by.
	column, needed := "version", 1
	if byDefault != nil {
		column, needed = "oldest_reader", *byDefault
	}
	err = tx.QueryRow(ctx, fmt.Sprintf("SELECT coalesce(max(version), %[1]d), coalesce(max(%[2]s), %[1]d) FROM %[3]s",
		needed, column, pgx.Identifier{c.Schema, "delayqueue_format"}.Sanitize())).Scan(&found.version, &needed)
	if err == nil && needed > format {
		err = unknownFormat.wrap(fmt.Errorf("the tables need storage format %d, and this release knows format %d", needed, format))
	}
	return found, err
}

// migrate runs all the files, since each may be run again, and commits them as one.
func (c *Config) migrate(ctx context.Context, tx pgx.Tx, found inspection, migrations fs.FS) error {
	names, err := fs.Glob(migrations, "*.sql")
	if err != nil {
		return err
	}
	quoted := pgx.Identifier{c.Schema}.Sanitize()
	advice := fmt.Sprintf("run %s from pgqueue.Migrations in the schema %s", strings.Join(names[max(found.version, 0):], " and "), quoted)
	script := "SET LOCAL search_path = " + quoted + ";\n"
	switch {
	case c.WithoutMigration:
		return missingSchema.wrap(errors.New("with WithoutMigration, first " + advice))
	case !found.hasSchema:
		script = "CREATE SCHEMA " + quoted + ";\n" + script
	case !found.mayUse: // the search path would skip it, and the server's error would not say why
		return missingRight.wrap(fmt.Errorf("cannot create the tables without USAGE on their schema; as its owner, %s", advice))
	}
	for _, name := range names {
		text, err := fs.ReadFile(migrations, name)
		if err != nil {
			return err
		}
		script += string(text)
	}
	// With the COMMIT in the same message, a client that freezes keeps no table locked. The
	// caller ends the new transaction.
	if _, err := tx.Conn().PgConn().Exec(ctx, script+"COMMIT AND CHAIN").ReadAll(); err != nil {
		return fmt.Errorf("cannot create or upgrade the tables; as their owner, %s: %w", advice, err)
	}
	return nil
}
