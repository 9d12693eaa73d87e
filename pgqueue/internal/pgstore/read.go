package pgstore

import (
	"context"
	"math"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/delayqueue/delayqueue/internal/record"
	"github.com/delayqueue/delayqueue/internal/store"
)

// numberedItem is an item with its sequence number.
type numberedItem struct {
	store.Item
	seq int64
}

// scanItem reads the id, itemColumns, and then any more columns.
func scanItem(row pgx.Row, more ...any) (numberedItem, error) { return itemScanner(more...)(row) }

// itemScanner returns scanItem for many rows, which then share their destinations.
func itemScanner(more ...any) func(pgx.Row) (numberedItem, error) {
	var it numberedItem
	var stored struct {
		id, topic, rule, lastError []byte
		dueAt, timeout             int64
		plannedAt, resumesAt       *int64
	}
	destinations := append([]any{
		&stored.id, &stored.dueAt, &it.seq, &it.Attempt, &it.LostLeases, &it.Priority, &stored.timeout, &stored.topic, &it.Value,
		&stored.rule, &stored.plannedAt, &stored.resumesAt, &stored.lastError,
	}, more...)
	return func(row pgx.Row) (numberedItem, error) {
		err := row.Scan(destinations...)
		it.ID, it.DueAt, it.Timeout, it.Topic = string(stored.id), time.UnixMicro(stored.dueAt), time.Duration(stored.timeout), string(stored.topic)
		it.Rule, it.PlannedAt, it.ResumesAt = string(stored.rule), store.TimeOrZero(stored.plannedAt), store.TimeOrZero(stored.resumesAt)
		it.LastError = string(stored.lastError)
		return it, err
	}
}

// Now implements [store.Store].
func (s *Store) Now(ctx context.Context) (time.Time, error) {
	return s.readClock(func(scan func(pgx.Row) error) error { return s.query(ctx, "read clock", nil, scan) })
}

func (s *Store) readClock(askServer func(scan func(pgx.Row) error) error) (time.Time, error) {
	if s.settings.Clock != nil {
		return s.settings.Clock.Now(), nil
	}
	var micros int64
	err := askServer(into(&micros))
	return time.UnixMicro(micros), err
}

func intoItem(item *store.Item, found *bool) func(pgx.Row) error {
	return func(row pgx.Row) error {
		it, err := scanItem(row)
		*item, *found = it.Item, true
		return err
	}
}

// Get implements [store.Store].
func (s *Store) Get(ctx context.Context, id string) (item store.Item, found bool, err error) {
	err = s.query(ctx, "get", args{"id": []byte(id)}, intoItem(&item, &found))
	return item, found, err
}

func intoSnapshot(seen *store.Snapshot) func(pgx.Row) error {
	return func(row pgx.Row) error {
		var state record.State
		var version []byte
		it, err := scanItem(row, &state, &version)
		*seen = state.Record().Snapshot(it.Item, string(version))
		return err
	}
}

// Look implements [store.Store].
func (s *Store) Look(ctx context.Context, id string) (seen store.Snapshot, err error) {
	err = s.query(ctx, "look", args{"id": []byte(id)}, intoSnapshot(&seen))
	return seen, err
}

// Running implements [store.Store].
func (s *Store) Running(ctx context.Context, withValues bool) (running []store.RunningItem, err error) {
	err = s.newCall(nil, variant{}).add(statement{"running", variant{WithoutValues: !withValues}}, func(row pgx.Row) error {
		var startedAt, overrunsAt *int64
		it, err := scanItem(row, &startedAt, &overrunsAt)
		running = append(running, store.RunningItem{Item: it.Item, StartedAt: store.TimeOrZero(startedAt), OverrunsAt: store.TimeOrZero(overrunsAt)})
		return err
	}).sendOn(ctx, s.Pool)
	return running, err
}

// Health implements [store.Store].
func (s *Store) Health(ctx context.Context) (health store.Health, err error) {
	var now, failedAt, nextStart *int64
	err = s.query(ctx, "health", args{"clock": s.now().micros}, into(&now, &failedAt, &health.Letters, &health.HasLimits, &nextStart))
	health.Now, health.FailedAt, health.NextStart = store.TimeOrZero(now), store.TimeOrZero(failedAt), store.TimeOrZero(nextStart)
	return health, err
}

// CheckWrites implements [store.Store].
func (s *Store) CheckWrites(ctx context.Context) error { return s.query(ctx, "check writes", nil, nil) }

// State implements [store.Store].
func (s *Store) State(ctx context.Context) (store.State, error) {
	var state store.State
	var lag, countRows int64
	stats := &state.Stats
	err := s.query(ctx, "state of queue", args{"clock": s.now().micros}, into(
		&countRows, &stats.Pending, &state.DeadLetters, &stats.Scheduled, &stats.Replaced, &stats.Canceled, &stats.Succeeded,
		&stats.Dead, &stats.Failed, &stats.Retried, &stats.Running, &stats.Overrun, &state.Paused, &lag))
	if countRows > 2*foldEvery { // as after one transaction with many writes
		s.foldSoon()
	}
	stats.Lag = time.Duration(min(lag, math.MaxInt64/1000)) * time.Microsecond
	return state, err
}
