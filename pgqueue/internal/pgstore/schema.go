package pgstore

import (
	"context"
	"errors"
	"fmt"

	"github.com/jackc/pgx/v5"
)

// format is the version of the tables and functions.
const format = 1

// findSchemaSQL prefers tables that the search path leads to. The current schema can
// change between two starts, as when one with the role's name is created.
const findSchemaSQL = `SELECT coalesce(
	(SELECT nspname FROM pg_catalog.pg_class JOIN pg_catalog.pg_namespace n ON n.oid = relnamespace
	 WHERE pg_class.oid = to_regclass('delayqueue_format')),
	current_schema(), '')`

// Prepare runs script if the tables are missing, and checks their format. It fills
// in the config's Schema, if that is empty.
func (c *Config) Prepare(ctx context.Context, script string) error {
	if c.Schema == "" {
		if err := query(ctx, c.Pool, findSchemaSQL, nil, into(&c.Schema)); err != nil {
			return err
		}
		if c.Schema == "" {
			return errors.New("pgqueue: the search_path has no schema that exists and that the role may use; grant USAGE on one, or pass WithSchema")
		}
	}

	var version *int
	err := pgx.BeginTxFunc(ctx, c.Pool, pgx.TxOptions{IsoLevel: pgx.ReadCommitted}, func(tx pgx.Tx) error {
		if err := createIfMissing(ctx, tx, c.Schema, script); err != nil {
			return err
		}
		table := pgx.Identifier{c.Schema, "delayqueue_format"}.Sanitize()
		err := tx.QueryRow(ctx, "SELECT max(version), current_setting('synchronous_commit') = 'off' FROM "+table).Scan(&version, &c.commitsEarly)
		if err == nil && version == nil { // the tables come from a dump without rows
			_, err = tx.Exec(ctx, "INSERT INTO "+table+" VALUES ($1) ON CONFLICT DO NOTHING", format)
		}
		return err
	})
	if err == nil && version != nil && *version != format {
		return unknownFormat.wrap(fmt.Errorf("the tables have format %d, and this release knows format %d", *version, format))
	}
	return explain(err)
}

func createIfMissing(ctx context.Context, tx pgx.Tx, schema, script string) error {
	var hasSchema, mayUse, hasTables bool
	look := func() error {
		return tx.QueryRow(ctx, `SELECT
			EXISTS (SELECT FROM pg_catalog.pg_namespace WHERE nspname = $1),
			EXISTS (SELECT FROM pg_catalog.pg_namespace WHERE nspname = $1 AND has_schema_privilege(oid, 'USAGE')),
			EXISTS (SELECT FROM pg_catalog.pg_tables WHERE schemaname = $1 AND tablename = 'delayqueue_format')`,
			schema).Scan(&hasSchema, &mayUse, &hasTables)
	}
	if err := look(); err != nil || hasTables {
		return err
	}
	// Of the processes that start together, the others wait here and then find the tables.
	if _, err := tx.Exec(ctx, "SELECT pg_advisory_xact_lock(hashtextextended('delayqueue in ' || $1, 0))", schema); err != nil {
		return err
	}
	if err := look(); err != nil || hasTables {
		return err
	}

	quoted := pgx.Identifier{schema}.Sanitize()
	script = "SET LOCAL search_path = " + quoted + ";\n" + script
	switch {
	case !hasSchema:
		script = "CREATE SCHEMA " + quoted + ";\n" + script
	case !mayUse: // the search path would skip it, and the server's error would not say why
		return missingRight.wrap(fmt.Errorf("cannot create the tables without USAGE on the schema %s", quoted))
	}
	if _, err := tx.Conn().PgConn().Exec(ctx, script).ReadAll(); err != nil {
		return fmt.Errorf("cannot create the tables in the schema %s: %w", quoted, err)
	}
	return nil
}
