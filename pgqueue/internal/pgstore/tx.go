package pgstore

import (
	"cmp"
	"context"
	"crypto/rand"
	"database/sql"
	"errors"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/delayqueue/delayqueue/durable"
	"github.com/delayqueue/delayqueue/internal/record"
	"github.com/delayqueue/delayqueue/internal/rules"
	"github.com/delayqueue/delayqueue/internal/store"
)

var errNoTx = errors.New("pgqueue: the transaction is nil; begin one")

// tx is the queue inside a caller's transaction.
type tx struct {
	store *Store
	query func(ctx context.Context, text string, values []any, scan func(pgx.Row) error) error
}

// PgxTx returns the queue inside a transaction of pgx.
func (s *Store) PgxTx(caller pgx.Tx) store.Tx {
	return tx{s, func(ctx context.Context, text string, values []any, scan func(pgx.Row) error) error {
		if caller == nil {
			return errNoTx
		}
		rows, err := caller.Query(ctx, text, values...)
		if err == nil {
			defer rows.Close()
			err = scanEach(rows, scan)
		}
		return explain(err)
	}}
}

// SQLTx returns the queue inside a transaction of database/sql.
func (s *Store) SQLTx(caller durable.SQLTx) store.Tx {
	return tx{s, func(ctx context.Context, text string, values []any, scan func(pgx.Row) error) error {
		if caller == nil || caller == (*sql.Tx)(nil) { // which a failed BeginTx returns
			return errNoTx
		}
		// Not QueryRowContext: on an error, GORM's can return a row that panics.
		rows, err := caller.QueryContext(ctx, text, values...)
		if err == nil {
			err = cmp.Or(scanEach(rows, scan), rows.Close())
		}
		return explain(err)
	}}
}

func (t tx) Write(ctx context.Context, w store.Write) (store.Result, error) {
	s, now, item := t.store, t.store.now(), &w.Item
	given := args{
		"id": []byte(item.ID), "token": "", "clock": now.micros, "priority": item.Priority, "attempt": item.Attempt,
		"timeout_ns": int64(item.Timeout), "topic": []byte(item.Topic), "value": store.NotNull(item.Value),
		"rule": item.Rule, "planned_at": store.NullMicros(item.PlannedAt), "resumes_at": store.NullMicros(item.ResumesAt),
		"last_error": nullIfEmpty(item.LastError), "expected": expectedBy(&w),
	}
	given["time"], given["is_from_now"] = now.timeOf(&w)

	var ofOthers, own int
	isLimited := s.settings.MaxPending > 0 && record.OfWrite(&w, 1, false).Kind.BringsItem()
	if isLimited {
		if err := t.run(ctx, statement{name: "pending in tx"}, nil, into(&ofOthers, &own)); err != nil {
			return store.Result{}, err
		}
		given["pending_so_far"] = own
	}
	usual := record.Record{Pending: record.Stored}
	if w.IfAbsent || w.Kind == store.Repeat {
		usual = record.Record{}
	}
	op := record.OfWrite(&w, 1, isLimited && ofOthers+own >= s.settings.MaxPending)
	op.Matches = w.Kind == store.Update || w.Kind == store.Edit // since Hold, nobody else can have changed the id
	result, err := t.perform(ctx, op, usual, given)
	s.addedCounts(1)
	return result.OfWrite(), err
}

func (t tx) Now(ctx context.Context) (time.Time, error) {
	return t.store.readClock(func(scan func(pgx.Row) error) error { return t.run(ctx, statement{name: "read clock"}, nil, scan) })
}

func (t tx) Complete(ctx context.Context, lease store.Lease, next time.Time) (store.Completion, error) {
	planned := store.NullMicros(next)
	given := args{"id": []byte(lease.ID), "token": lease.Token, "clock": t.store.now().micros, "time": planned, "is_from_now": false, "planned_at": planned}
	result, err := t.perform(ctx, record.Op{Kind: record.Complete, Number: 1, InSeries: planned != nil}, record.Record{Run: record.Live}, given)
	return result.OfComplete(), err
}

// perform applies op to an id, and leaves that locked. It first takes the id's record to be
// the usual one, so that one statement is enough.
func (t tx) perform(ctx context.Context, op record.Op, usual record.Record, given args) (record.Result, error) {
	given["totals_if_new"] = totalsOf(record.Record{}, op)
	for old, isRead := usual, false; ; isRead = true {
		next, _, result := record.Apply(old, op)
		if isRead && next == old {
			return result, nil
		}
		// The statement for a Schedule would add the id if it is new, whether there is room or not.
		if isRead || !op.Full && next != old {
			given["totals"] = totalsOf(old, op)
			if isStored, err := t.change(ctx, op, old, next, given); err != nil || isStored {
				return result, err
			}
		}
		found, err := t.lock(ctx, given)
		if err != nil {
			return result, err
		}
		old, op.Matches = (found % record.StateCount).Record(), found >= record.StateCount
	}
}

// change stores next, if the id's record is old.
func (t tx) change(ctx context.Context, op record.Op, old, next record.Record, given args) (isStored bool, err error) {
	largeSince := t.store.largeSince.Load()
	given["state"], given["run_state"], given["is_large"] = old.State(), record.RunNames[next.Run], largeSince != nil
	v := variant{
		Schedules: next.Pending == record.Written, Draws: next.TimeOf != 0 || next.Pending == record.Written,
		Deletes: next == record.Record{}, Empties: next.Pending == record.None,
		Series: op.Kind.Compares() || next.PlanOf != 0, Amends: next.ItemOf != 0, KeepsPlace: op.Kind == record.Edit,
	}
	text, values := t.store.bind(statement{"change in tx", v}, given)
	if largeSince != nil && !v.Schedules {
		text += *largeSince
	}
	err = t.query(ctx, text, values, into(&isStored, new(sql.NullString)))
	return isStored, err
}

// lock locks the id and returns its state.
func (t tx) lock(ctx context.Context, given args) (record.State, error) {
	found, isLarge := heldByAnother, false
	for found == heldByAnother {
		if err := t.run(ctx, statement{name: "lock in tx"}, given, into(&found, &isLarge)); err != nil {
			return found, err
		}
	}
	if stamp := "/* " + rand.Text() + " */"; isLarge {
		t.store.largeSince.CompareAndSwap(nil, &stamp)
	} else {
		t.store.largeSince.Store(nil)
	}
	return found, nil
}

func (t tx) Get(ctx context.Context, id string) (item store.Item, found bool, err error) {
	err = t.run(ctx, statement{"get", variant{InTx: true}}, args{"id": []byte(id)}, intoItem(&item, &found))
	return item, found, err
}

func (t tx) Hold(ctx context.Context, id string) (seen store.Snapshot, err error) {
	given, isUnknown := args{"id": []byte(id)}, false
	err = t.run(ctx, statement{name: "hold in tx"}, given, into(&isUnknown))
	if isUnknown || err != nil && ctx.Err() != nil { // the caller may still commit after its context has ended
		return seen, cmp.Or(err, t.run(context.WithoutCancel(ctx), statement{"delete blank row", variant{InTx: true}}, given, nil))
	} else if err != nil {
		return seen, err
	}
	err = t.run(ctx, statement{"look", variant{InTx: true}}, given, intoSnapshot(&seen))
	return seen, err
}

func (t tx) IDs(ctx context.Context, filter rules.Filter) (ids []string, err error) {
	v := variant{InTx: true, ByTopic: store.ByTopic(filter)}
	err = t.run(ctx, statement{"ids", v}, argsOf(store.Page{Filter: filter}, filter.IDPrefix), intoIDs(&ids))
	return ids, err
}

func (t tx) run(ctx context.Context, st statement, given args, scan func(pgx.Row) error) error {
	text, values := t.store.bind(st, given)
	return t.query(ctx, text, values, scan)
}
