package sqlitestore

import (
	"context"
	"database/sql"
	"strings"
	"time"

	"github.com/delayqueue/delayqueue/internal/store"
)

// frequent has the statements that Open prepares. Parsing one takes several times as long
// as running it. They cannot be prepared on first use: that needs a free connection, and a
// transaction may then hold the pool's only one.
var frequent = []string{
	takeLock, addCounts, noteFailure,
	selectRecord, insertUnknown, insertPending, replacePending, replaceUnclaimed, movePending, moveUnclaimed, unpark, deletePending, deleteUnclaimed,
	selectDue, deleteRow, insertClaim, insertPlainClaim, selectReturning, isInSeries, isInTopic, amendPending, setState, deleteClaim, deleteLive, renewLease,
	selectOutlook, selectLapse, selectPending, selectSnapshot, selectSequence, selectTotals, selectClaimed, insertLetter,
	selectTopicsOfID, deleteHeads, insertHeads, selectClaimedTopics, endRests, forgetRefilled, selectHeads, spendAllowances,
	selectDueWithoutTopic, selectDueBehindFirst,
}

// runner is a transaction: the user's, or a preparedTx.
type runner interface {
	ExecContext(ctx context.Context, query string, args ...any) (sql.Result, error)
	QueryContext(ctx context.Context, query string, args ...any) (*sql.Rows, error)
}

// preparedTx runs the frequent statements in their prepared form.
type preparedTx struct {
	*sql.Tx
	prepared map[string]*sql.Stmt // for the pool
	bound    map[*sql.Stmt]*sql.Stmt
}

func (tx *preparedTx) ExecContext(ctx context.Context, query string, args ...any) (sql.Result, error) {
	if stmt := tx.prepared[query]; stmt != nil {
		return tx.bind(ctx, stmt).ExecContext(ctx, args...)
	}
	return tx.Tx.ExecContext(ctx, query, args...)
}

func (tx *preparedTx) QueryContext(ctx context.Context, query string, args ...any) (*sql.Rows, error) {
	if stmt := tx.prepared[query]; stmt != nil {
		return tx.bind(ctx, stmt).QueryContext(ctx, args...)
	}
	return tx.Tx.QueryContext(ctx, query, args...)
}

func (tx *preparedTx) bind(ctx context.Context, stmt *sql.Stmt) *sql.Stmt {
	if tx.bound == nil {
		tx.bound = make(map[*sql.Stmt]*sql.Stmt)
	}
	if tx.bound[stmt] == nil {
		tx.bound[stmt] = tx.StmtContext(ctx, stmt)
	}
	return tx.bound[stmt]
}

// rowFunc reads one row, and says whether it wants the next.
type rowFunc func(*sql.Rows) (more bool, err error)

// into reads the first row.
func into(targets ...any) rowFunc {
	return func(row *sql.Rows) (bool, error) { return false, row.Scan(targets...) }
}

// readRows passes rows to read and closes them. It reports whether there was one.
func readRows(rows *sql.Rows, read rowFunc) (found bool, err error) {
	defer rows.Close() //nolint:errcheck // a scan has failed, or the call below came first
	for more := true; more && rows.Next(); found = true {
		if more, err = read(rows); err != nil {
			return false, err
		}
	}
	if err := rows.Err(); err != nil {
		return false, err
	}
	return found, rows.Close()
}

const (
	// itemColumns are in each of the three tables that hold items.
	itemColumns = plainColumns + `, rule, planned_at, resumes_at, last_error`

	// plainColumns are all that most items need. The commonest statements have only those, as each
	// parameter costs time. With the queue they are the first plainRowLen values of an itemRow.
	plainColumns = `id, due_at, priority, attempt, lost_leases, timeout_ns, topic, value`
	plainRowLen  = 9
)

// withoutValues returns a statement that reads itemColumns, but empty values.
func withoutValues(statement string) string {
	return strings.ReplaceAll(statement, itemColumns, strings.Replace(itemColumns, "value", "x''", 1))
}

func isPlain(it *store.Item) bool { return it.PlannedAt.IsZero() && it.LastError == "" }

// scanItem reads a row of itemColumns and then further ones.
func scanItem(row *sql.Rows, it *store.Item, further ...any) error {
	var stored struct {
		due                  int64
		rule, lastError      sql.NullString
		plannedAt, resumesAt *int64
	}
	err := row.Scan(append([]any{
		&it.ID, &stored.due, &it.Priority, &it.Attempt, &it.LostLeases, (*int64)(&it.Timeout), &it.Topic, &it.Value,
		&stored.rule, &stored.plannedAt, &stored.resumesAt, &stored.lastError,
	}, further...)...)
	it.DueAt, it.Rule, it.LastError = time.UnixMicro(stored.due), stored.rule.String, stored.lastError.String
	it.PlannedAt, it.ResumesAt = store.TimeOrZero(stored.plannedAt), store.TimeOrZero(stored.resumesAt)
	return err
}

func intoItem(it *store.Item, further ...any) rowFunc {
	return func(row *sql.Rows) (bool, error) { return false, scanItem(row, it, further...) }
}
