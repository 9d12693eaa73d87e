package main

import (
	"context"
	"database/sql"
	"errors"
	"log/slog"
	"net/url"
	"path/filepath"
	"time"

	_ "modernc.org/sqlite"
)

// Times are Unix nanoseconds.
const schema = `
CREATE TABLE IF NOT EXISTS orders (
	id          TEXT PRIMARY KEY,
	status      TEXT NOT NULL,
	placed_at   INTEGER NOT NULL,
	deadline    INTEGER NOT NULL,
	remind_at   INTEGER NOT NULL,
	reminded_at INTEGER,
	settled_at  INTEGER
) WITHOUT ROWID;
CREATE INDEX IF NOT EXISTS unpaid_orders ON orders (deadline, id) WHERE status = 'unpaid'`

const selectOrders = `SELECT id, status, placed_at, deadline, remind_at, reminded_at, settled_at FROM orders `

var errNoOrder = errors.New("no such order")

// store is the source of truth. Each change is one UPDATE that applies only to
// an unpaid order, so of a payment and a closing exactly one wins.
type store struct{ db *sql.DB }

func openStore(path string) (*store, error) {
	// As an absolute, escaped path it always names a file.
	path, err := filepath.Abs(path)
	if err != nil {
		return nil, err
	}
	db, err := sql.Open("sqlite", "file:"+url.PathEscape(path)+
		"?_pragma=busy_timeout(5000)&_pragma=journal_mode(WAL)&_pragma=synchronous(FULL)")
	if err != nil {
		return nil, err
	}
	db.SetMaxOpenConns(1) // SQLite has one writer, and waiting here beats polling its lock
	if err := createSchema(db); err != nil {
		return nil, errors.Join(err, db.Close())
	}
	return &store{db}, nil
}

// createSchema retries because busy_timeout does not cover the switch to WAL, on
// which replicas collide when they start together on a new file.
func createSchema(db *sql.DB) error {
	for attempt := 1; ; attempt++ {
		_, err := db.Exec(schema)
		if err == nil || attempt == 10 {
			return err
		}
		time.Sleep(100 * time.Millisecond)
	}
}

func (s *store) close() {
	if err := s.db.Close(); err != nil {
		slog.Warn("closing the database", "error", err)
	}
}

// insert refuses an order whose tasks may have given up on it. It looks at the
// clock while it holds the write lock, which a task needs before it gives up.
func (s *store) insert(ctx context.Context, o order) error {
	return s.transact(ctx, func(tx *sql.Tx) error {
		_, err := tx.ExecContext(ctx, `INSERT INTO orders (id, status, placed_at, deadline, remind_at) VALUES (?, ?, ?, ?, ?)`,
			o.ID, o.Status, o.PlacedAt.UnixNano(), o.Deadline.UnixNano(), o.RemindAt.UnixNano())
		if err == nil && time.Since(o.PlacedAt) >= insertWindow {
			return errors.New("placing the order took too long")
		}
		return err
	})
}

// markPaid declines from the deadline on, also if an outage has kept the order from closing.
func (s *store) markPaid(ctx context.Context, id string, now time.Time) (order, bool, error) {
	return s.update(ctx, id, now, `UPDATE orders SET status = 'paid', settled_at = ?2
		WHERE id = ?1 AND status = 'unpaid' AND deadline > ?2`)
}

func (s *store) markClosed(ctx context.Context, id string, now time.Time) (order, bool, error) {
	return s.update(ctx, id, now, `UPDATE orders SET status = 'closed', settled_at = ?2
		WHERE id = ?1 AND status = 'unpaid' AND deadline <= ?2`)
}

// markReminded declines after the deadline, when a reminder is of no use.
func (s *store) markReminded(ctx context.Context, id string, now time.Time) (order, bool, error) {
	return s.update(ctx, id, now, `UPDATE orders SET reminded_at = ?2
		WHERE id = ?1 AND status = 'unpaid' AND reminded_at IS NULL AND remind_at <= ?2 AND deadline > ?2`)
}

// postpone moves a deadline that has not passed to a later time. A reminder that is
// still to come moves with it.
func (s *store) postpone(ctx context.Context, id string, now, deadline time.Time) (order, bool, error) {
	return s.update(ctx, id, now, `UPDATE orders
		SET deadline = ?3, remind_at = iif(reminded_at IS NULL, remind_at + (?3 - deadline), remind_at)
		WHERE id = ?1 AND status = 'unpaid' AND deadline > ?2 AND deadline < ?3`, deadline.UnixNano())
}

// update runs a statement with id as ?1, now as ?2 and then any more arguments. It
// returns the order and whether it changed. The write and the read share a transaction,
// so the order shows why the statement declined, not what someone did a moment later.
func (s *store) update(ctx context.Context, id string, now time.Time, statement string, more ...any) (o order, changed bool, err error) {
	err = s.transact(ctx, func(tx *sql.Tx) error {
		result, err := tx.ExecContext(ctx, statement, append([]any{id, now.UnixNano()}, more...)...)
		if err != nil {
			return err
		}
		rows, err := result.RowsAffected()
		if err != nil {
			return err
		}
		changed = rows == 1
		o, err = scanOrder(tx.QueryRowContext(ctx, selectOrders+`WHERE id = ?`, id).Scan)
		return err
	})
	return o, changed, err
}

func (s *store) transact(ctx context.Context, work func(*sql.Tx) error) error {
	tx, err := s.db.BeginTx(ctx, nil)
	if err != nil {
		return err
	}
	defer func() { _ = tx.Rollback() }()
	if err := work(tx); err != nil {
		return err
	}
	return tx.Commit()
}

func (s *store) get(ctx context.Context, id string) (order, error) {
	return scanOrder(s.db.QueryRowContext(ctx, selectOrders+`WHERE id = ?`, id).Scan)
}

// unpaidAfter pages by deadline, starting from the zero order. An extension can
// make an order show up twice, but cannot move it behind the cursor.
func (s *store) unpaidAfter(ctx context.Context, last order, limit int) ([]order, error) {
	var deadline int64
	if last.ID != "" {
		deadline = last.Deadline.UnixNano()
	}
	return s.list(ctx, `WHERE status = 'unpaid' AND (deadline, id) > (?, ?) ORDER BY deadline, id LIMIT ?`,
		deadline, last.ID, limit)
}

func (s *store) list(ctx context.Context, clauses string, args ...any) ([]order, error) {
	rows, err := s.db.QueryContext(ctx, selectOrders+clauses, args...)
	if err != nil {
		return nil, err
	}
	defer func() { _ = rows.Close() }()
	var orders []order
	for rows.Next() {
		o, err := scanOrder(rows.Scan)
		if err != nil {
			return nil, err
		}
		orders = append(orders, o)
	}
	return orders, rows.Err()
}

func scanOrder(scan func(...any) error) (order, error) {
	var o order
	var placed, deadline, remind, reminded, settled sql.NullInt64
	err := scan(&o.ID, &o.Status, &placed, &deadline, &remind, &reminded, &settled)
	if errors.Is(err, sql.ErrNoRows) {
		err = errNoOrder
	}
	o.PlacedAt, o.Deadline, o.RemindAt = toTime(placed), toTime(deadline), toTime(remind)
	o.RemindedAt, o.SettledAt = toTime(reminded), toTime(settled)
	return o, err
}

func toTime(nanos sql.NullInt64) time.Time {
	if !nanos.Valid {
		return time.Time{}
	}
	return time.Unix(0, nanos.Int64).UTC()
}
