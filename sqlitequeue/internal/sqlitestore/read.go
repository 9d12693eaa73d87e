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

// Running implements [store.Store].
func (s *Store) Running(ctx context.Context, withValues bool) (items []store.RunningItem, err error) {
	statement := `SELECT ` + itemColumns + `, started_at, overrun_at FROM delayqueue_claims WHERE queue = ? AND state IN ` + runningStates
	if !withValues {
		statement = withoutValues(statement)
	}
	_, err = s.read(ctx, func(row *sql.Rows) (bool, error) {
		var it store.Item
		var startedAt, overrunsAt *int64
		err := scanItem(row, &it, &startedAt, &overrunsAt)
		items = append(items, store.RunningItem{Item: it, StartedAt: store.TimeOrZero(startedAt), OverrunsAt: store.TimeOrZero(overrunsAt)})
		return true, err
	}, statement, s.queue)
	return items, err
}

var selectTotals = `
	SELECT paused, letters, pending, scheduled, replaced, canceled, succeeded, dead, failed, retried, claims.*,
		min(` + earliestDue("pending", withoutTopic, allLanes...) + `, ` + earliestDue("pending", withTopic, allLanes...) + `)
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

// Health implements [store.Store].
func (s *Store) Health(ctx context.Context) (health store.Health, err error) {
	var failedAt *int64
	next := outlook{due: never}
	_, err = s.read(ctx, into(&failedAt, &health.Letters, &health.HasLimits), `SELECT failed_at, letters, has_heads FROM delayqueue_queues WHERE queue = ?`, s.queue)
	if err == nil && health.HasLimits {
		_, err = s.read(ctx, into(&next.due, &next.lapse), selectOutlook, s.queue, math.MinInt64)
	}
	health.Now, health.FailedAt, health.NextStart = s.now(), store.TimeOrZero(failedAt), timeOf(next.due)
	return health, err
}
