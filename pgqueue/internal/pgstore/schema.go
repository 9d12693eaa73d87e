package pgstore

import (
	"context"
	"errors"
	"fmt"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
)

// format is the version of the tables and functions.
const format = 1

// Prepare runs script if the tables are missing, and checks their format. It
// returns the name of their schema. An empty name stands for the pool's current one.
func Prepare(ctx context.Context, pool *pgxpool.Pool, schema, script string) (string, error) {
	if schema == "" {
		if err := query(ctx, pool, "SELECT coalesce(current_schema(), '')", nil, into(&schema)); err != nil {
			return "", err
		}
		if schema == "" {
			return "", errors.New("pgqueue: the search_path has no schema that exists and that the role may use; grant USAGE on one, or pass WithSchema")
		}
	}

	var version int
	err := pgx.BeginTxFunc(ctx, pool, pgx.TxOptions{IsoLevel: pgx.ReadCommitted}, func(tx pgx.Tx) error {
		if err := createIfMissing(ctx, tx, schema, script); err != nil {
			return err
		}
		table := pgx.Identifier{schema, "delayqueue_format"}.Sanitize()
		return tx.QueryRow(ctx, "SELECT coalesce(max(version), 0) FROM "+table).Scan(&version)
	})
	if err == nil && version != format {
		return "", unknownFormat.wrap(fmt.Errorf("the tables have format %d, and this release knows format %d", version, format))
	}
	return schema, explain(err)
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
