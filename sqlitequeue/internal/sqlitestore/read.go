package sqlitestore

import (
	"context"
	"crypto/sha256"
	"database/sql"
	"fmt"
	"math"
	"time"

	"github.com/delayqueue/delayqueue/internal/record"
	"github.com/delayqueue/delayqueue/internal/store"
)

// read runs one statement, which sees one instant and needs no lock.
func (s *Store) read(ctx context.Context, read rowFunc, statement string, args ...any) (found bool, err error) {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	wait := time.AfterFunc(s.patience, func() { cancel(errWaitedInVain) })
	var rows *sql.Rows
	if stmt := s.prepared[statement]; stmt != nil {
		rows, err = stmt.QueryContext(ctx, args...)
	} else {
		rows, err = s.db.QueryContext(ctx, statement, args...)
	}
	if wait.Stop(); err == nil {
		found, err = readRows(rows, read)
	}
	return found, s.explain(causeOf(ctx, err))
}

const selectPending = `SELECT ` + itemColumns + ` FROM delayqueue_pending WHERE queue = ? AND id = ?`

// Get implements [store.Store].
func (s *Store) Get(ctx context.Context, id string) (it store.Item, found bool, err error) {
	found, err = s.read(ctx, intoItem(&it), selectPending, s.queue, []byte(id))
	return it, found, err
}

const selectSnapshot = `
	SELECT ` + itemColumns + `, TRUE, coalesce((SELECT state FROM delayqueue_claims` + ofID + `), '') FROM delayqueue_pending` + ofID + `
	UNION ALL
	SELECT ` + returningColumns + `, FALSE, state FROM delayqueue_claims` + ofID + ` AND NOT EXISTS (SELECT * FROM delayqueue_pending` + ofID + `)`

// intoSnapshot reads the row of selectSnapshot. The version is a digest of it.
func intoSnapshot(seen *store.Snapshot) rowFunc {
	return func(row *sql.Rows) (bool, error) {
		var it store.Item
		var isPending bool
		var state string
		err := scanItem(row, &it, &isPending, &state)
		digest := sha256.Sum256(append(fmt.Appendf(nil, "%t %s %#v %q %q %v %v %v ",
			isPending, state, it.Traits, it.LastError, it.Rule, it.DueAt.UTC(), it.PlannedAt.UTC(), it.ResumesAt.UTC()), it.Value...))
		*seen = record.Read(isPending, state).Snapshot(it, string(digest[:]))
		return false, err
	}
}

// Look implements [store.Store].
func (s *Store) Look(ctx context.Context, id string) (seen store.Snapshot, err error) {
	_, err = s.read(ctx, intoSnapshot(&seen), selectSnapshot, s.queue, []byte(id))
	return seen, err
}

// position is what a cursor stands for: the last row that was read, and the
// queue's sequence number when the first page was asked for.
type position struct{ due, sequence, newest int64 }

// readPage reads rows from the page's position on. Each call of scan reads one
// into the result and into the position, and returns its size.
func (s *Store) readPage(
	ctx context.Context, page store.Page, start position,
	statement func(position) (string, []any), scan func(*sql.Rows, *position) (int, error),
) (next store.Cursor, err error) {
	at := start
	var newest int64
	if page.After == "" {
		_, err = s.read(ctx, into(&newest), `SELECT sequence FROM delayqueue_queues WHERE queue = ?`, s.queue)
	} else {
		_, err = fmt.Sscan(string(page.After), &at.due, &at.sequence, &at.newest)
		newest = at.newest
	}
	if err != nil {
		return "", err
	}

	count, bytes := 0, 0
	hasRoom := func() bool { return count < page.Size && bytes < store.MaxBytes }
	query, args := statement(at)
	_, err = s.read(ctx, func(row *sql.Rows) (bool, error) {
		size, err := scan(row, &at)
		count, bytes = count+1, bytes+size
		return hasRoom(), err
	}, query, args...)
	if err != nil || hasRoom() {
		return "", err
	}
	return store.Cursor(fmt.Sprint(at.due, at.sequence, newest)), nil
}

// pendingPage has SQLite merge the lanes as it reads them, so it sorts nothing.
const (
	pendingPage = laneAfter + `0 UNION ALL ` + laneAfter + `1 UNION ALL ` + laneAfter + `2 UNION ALL ` + laneAfter + parkedLane + `
		ORDER BY due_at, sequence`
	laneAfter = `
		SELECT ` + itemColumns + `, sequence FROM delayqueue_pending
		WHERE queue = ?1 AND (due_at, sequence) > (?2, ?3) AND sequence <= ?4 AND lane = `
)

// Pending implements [store.Store].
func (s *Store) Pending(ctx context.Context, page store.Page) (items []store.Item, next store.Cursor, err error) {
	next, err = s.readPage(ctx, page, position{due: math.MinInt64, newest: never},
		func(at position) (string, []any) { return pendingPage, []any{s.queue, at.due, at.sequence, at.newest} },
		func(row *sql.Rows, at *position) (int, error) {
			var it store.Item
			err := scanItem(row, &it, &at.sequence)
			items, at.due = append(items, it), it.DueAt.UnixMicro()
			return it.Size(), err
		})
	return items, next, err
}

const (
	selectLetters = `SELECT ` + itemColumns + `, key, reason, died_at, sequence FROM delayqueue_dead WHERE queue = ? AND `
	oldestLetters = selectLetters + `sequence > ? AND sequence <= ? ORDER BY sequence`
	newestLetters = selectLetters + `sequence < ? ORDER BY sequence DESC`
)

// Dead implements [store.Store].
func (s *Store) Dead(ctx context.Context, page store.Page) (letters []store.Letter, next store.Cursor, err error) {
	start := position{newest: never}
	statement := func(at position) (string, []any) { return oldestLetters, []any{s.queue, at.sequence, at.newest} }
	if page.NewestFirst {
		start.sequence = never
		statement = func(at position) (string, []any) { return newestLetters, []any{s.queue, at.sequence} }
	}
	next, err = s.readPage(ctx, page, start, statement, func(row *sql.Rows, at *position) (int, error) {
		var l store.Letter
		var diedAt int64
		err := scanItem(row, &l.Item, &l.Key, &l.Reason, &diedAt, &at.sequence)
		l.At = time.UnixMicro(diedAt)
		letters = append(letters, l)
		return l.Item.Size() + len(l.Reason), err
	})
	return letters, next, err
}

// Running implements [store.Store].
func (s *Store) Running(ctx context.Context) (items []store.RunningItem, err error) {
	_, err = s.read(ctx, func(row *sql.Rows) (bool, error) {
		var it store.Item
		var startedAt int64
		err := scanItem(row, &it, &startedAt)
		items = append(items, store.RunningItem{Item: it, StartedAt: time.UnixMicro(startedAt)})
		return true, err
	}, `SELECT `+itemColumns+`, started_at FROM delayqueue_claims WHERE queue = ? AND state IN `+runningStates, s.queue)
	return items, err
}

var selectTotals = `
	SELECT paused, letters, pending, scheduled, replaced, canceled, succeeded, dead, failed, retried, claims.*,
		` + earliestDue("0", "1", "2", parkedLane) + `
	FROM delayqueue_queues, (
		SELECT count(*), count(*) FILTER (WHERE overrun_at <= ?3)
		FROM delayqueue_claims WHERE queue = ?1 AND state IN ` + runningStates + `
	) AS claims
	WHERE queue = ?1 AND name = ?4`

// State implements [store.Store].
func (s *Store) State(ctx context.Context) (state store.State, err error) {
	n, now := &state.Stats, s.now()
	var oldest int64
	found, err := s.read(ctx,
		into(&state.Paused, &state.DeadLetters, &n.Pending, &n.Scheduled, &n.Replaced, &n.Canceled, &n.Succeeded, &n.Dead, &n.Failed, &n.Retried,
			&n.Running, &n.Overrun, &oldest),
		selectTotals, s.queue, math.MinInt64, now.UnixMicro(), s.name)
	if err == nil && !found {
		err = s.explain(errNoQueue)
	}
	if err != nil {
		return store.State{}, err
	}
	if oldest != never {
		n.Lag = max(now.Sub(time.UnixMicro(oldest)), 0)
	}
	return state, nil
}
