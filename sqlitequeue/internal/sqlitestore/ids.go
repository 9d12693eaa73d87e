package sqlitestore

import (
	"crypto/rand"
	"database/sql"
	"time"

	"github.com/delayqueue/delayqueue/internal/record"
	"github.com/delayqueue/delayqueue/internal/store"
)

// This file reads an id's record, and stores what package record makes of it.

// The lanes are 0, 1 and 2 for high, normal and low priority, so the index has
// the due items in the order in which they start.
const (
	openLanes  = `(0, 1, 2)`
	parkedLane = `3` // for an item that waits for the run of its id

	// Within a lane, the index has the items without a topic apart from the others.
	withoutTopic = ` AND (topic <> x'') = 0`
	withTopic    = ` AND (topic <> x'') = 1`

	runningStates = `('live', 'canceled', 'replaced', 'withdrawn', 'merged')`
)

var allLanes = []string{"0", "1", "2", parkedLane}

// Each of these starts with the queue and the id.
const (
	ofID = ` WHERE queue = ?1 AND id = ?2`

	selectRecord = `SELECT EXISTS (SELECT * FROM delayqueue_pending` + ofID + `), coalesce(state, ''), coalesce(token, '')
		FROM (SELECT 1) LEFT JOIN delayqueue_claims ON queue = ?1 AND id = ?2`

	// These go on with the rest of itemRow, and whether the id has a claim.
	pendingColumns = `due_at, priority, attempt, lost_leases, timeout_ns, topic, value, rule, planned_at, resumes_at, last_error, sequence, lane`
	pendingValues  = `?3, ?4, ?5, ?6, ?7, ?8, ?9, ?10, ?11, ?12, ?13, ?14, iif(?15, ` + parkedLane + `, 1 - ?4)`
	insertPending  = `INSERT INTO delayqueue_pending (queue, id, ` + pendingColumns + `) SELECT ?1, ?2, ` + pendingValues
	replacePending = `UPDATE delayqueue_pending SET (` + pendingColumns + `) = (` + pendingValues + `)` + ofID

	// These two are for a plain item.
	insertUnknown = `
		INSERT INTO delayqueue_pending (queue, id, due_at, priority, attempt, timeout_ns, topic, value, sequence, lane, lost_leases)
		SELECT ?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9, 1 - ?4, 0
		WHERE NOT EXISTS (SELECT * FROM delayqueue_claims` + ofID + `) ON CONFLICT DO NOTHING`
	replaceUnclaimed = `
		UPDATE delayqueue_pending SET (due_at, priority, attempt, timeout_ns, topic, value, sequence, lane, lost_leases, rule, planned_at, resumes_at, last_error)
			= (?3, ?4, ?5, ?6, ?7, ?8, ?9, 1 - ?4, 0, NULL, NULL, NULL, NULL)` + ofID + ` AND lane <> ` + parkedLane

	movePending     = `UPDATE delayqueue_pending SET due_at = ?3, sequence = ?4` + ofID
	moveUnclaimed   = movePending + ` AND lane <> ` + parkedLane
	selectSequence  = `SELECT sequence FROM delayqueue_pending` + ofID
	unpark          = `UPDATE delayqueue_pending SET lane = 1 - priority` + ofID
	deletePending   = `DELETE FROM delayqueue_pending` + ofID
	deleteUnclaimed = deletePending + ` AND lane <> ` + parkedLane

	selectClaimed    = `SELECT ` + itemColumns + `, sequence FROM delayqueue_claims` + ofID
	selectReturning  = `SELECT ` + returningColumns + `, sequence FROM delayqueue_claims` + ofID
	returningColumns = `id, due_at, coalesce(next_priority, priority), attempt, lost_leases, coalesce(next_timeout_ns, timeout_ns),
		coalesce(next_topic, topic), coalesce(next_value, value), rule, planned_at, resumes_at, last_error`
	setState    = `UPDATE delayqueue_claims SET state = ?3` + ofID
	deleteClaim = `DELETE FROM delayqueue_claims` + ofID
	deleteLive  = deleteClaim + ` AND token = ?3 AND state = 'live'`

	// isInSeries takes a rule, and for a Rerun the time. See [record.Op.Matches].
	isInSeries = `SELECT coalesce(
		(SELECT rule IS ?3 AND (?4 IS NULL OR attempt = 1 AND resumes_at IS NULL AND min(due_at, planned_at) > ?4) FROM delayqueue_pending` + ofID + `),
		(SELECT rule IS ?3 FROM delayqueue_claims` + ofID + `), FALSE)`
	isInTopic = `SELECT coalesce((SELECT topic FROM delayqueue_pending` + ofID + `),
		(SELECT coalesce(next_topic, topic) FROM delayqueue_claims` + ofID + ` AND state = 'live')) IS ?3`
	amendPending = `UPDATE delayqueue_pending SET (priority, timeout_ns, topic, value) = (?3, ?4, ?5, ?6),
		lane = iif(lane = ` + parkedLane + `, lane, 1 - ?3)` + ofID
	amendClaim   = `UPDATE delayqueue_claims SET (next_priority, next_timeout_ns, next_topic, next_value) = (?3, ?4, ?5, ?6)` + ofID
	rerunPending = `UPDATE delayqueue_pending SET due_at = ?3, sequence = ?4, planned_at = ?5, resumes_at = planned_at` + ofID

	insertLetter = `
		INSERT INTO delayqueue_dead (queue, ` + itemColumns + `, sequence, key, died_at, reason)
		VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)`
)

// operation is a [record.Op] with what it brings.
type operation struct {
	record.Op
	id    []byte
	token string // of the lease, unless it is a write

	item              *store.Item // if the kind brings one
	expected          string      // see [store.Write]
	due               int64
	attempt           int
	lastError, reason string
}

// perform applies an operation to its id.
func (c *change) perform(op *operation) record.Result {
	if op.item != nil {
		c.stir(op.item.Topic)
	}
	old, isStored := c.performIfUsual(op)
	if !isStored {
		c.stirID(op.id)
		old = c.readRecord(op)
	}
	next, totals, result := record.Apply(old, op.Op)
	if !isStored && next != old {
		c.storeRecord(old, next, op)
	}
	c.counts.Add(totals)
	if next.TimeOf != 0 && op.token == "" {
		c.soonest = min(c.soonest, op.due)
	}
	return result
}

// performIfUsual spares the commonest operations the reading of the record. It stores
// their effect on the usual record, with a statement that matches no other.
func (c *change) performIfUsual(op *operation) (usual record.Record, isStored bool) {
	switch it := op.item; {
	case op.Kind == record.Schedule && !op.Full && isPlain(it):
		row := []any{c.queue, op.id, op.due, it.Priority, it.Attempt, int64(it.Timeout), []byte(it.Topic), store.NotNull(it.Value), c.nextSequence()}
		if c.exec(insertUnknown, row...) == 1 {
			return record.Record{}, true
		}
		c.stirID(op.id)
		return record.Record{Pending: record.Stored}, !op.IfAbsent && c.exec(replaceUnclaimed, row...) == 1
	case op.Kind == record.Reschedule:
		c.stirID(op.id)
		return record.Record{Pending: record.Stored}, c.exec(moveUnclaimed, c.queue, op.id, op.due, c.nextSequence()) == 1
	case op.Kind == record.Cancel:
		c.stirID(op.id)
		return record.Record{Pending: record.Stored}, c.exec(deleteUnclaimed, c.queue, op.id) == 1
	case op.Op == record.Op{Kind: record.Succeed, Number: op.Number}:
		return record.Record{Run: record.Live}, c.exec(deleteLive, c.queue, op.id, op.token) == 1
	}
	return record.Record{}, false
}

// readRecord also sets op.Matches.
func (c *change) readRecord(op *operation) record.Record {
	var isPending bool
	var state, token string
	c.query(into(&isPending, &state, &token), selectRecord, c.queue, op.id)
	if op.token != "" && op.token != token {
		return record.Record{}
	}
	switch op.Kind {
	case record.Update, record.Edit:
		var seen store.Snapshot
		c.query(intoSnapshot(&seen), selectSnapshot, c.queue, op.id)
		op.Matches = seen.Version == op.expected
	case record.CancelInTopic:
		c.query(into(&op.Matches), isInTopic, c.queue, op.id, []byte(op.expected))
	case record.Repeat, record.Rerun:
		now := sql.NullInt64{Int64: c.now().UnixMicro(), Valid: op.Kind == record.Rerun}
		c.query(into(&op.Matches), isInSeries, c.queue, op.id, op.item.Rule, now)
	}
	return record.Read(isPending, state)
}

func (c *change) storeRecord(old, next record.Record, op *operation) {
	var dead store.Item
	if next.LetterOf != 0 {
		c.query(intoItem(&dead, new(int64)), selectClaimed, c.queue, op.id)
	}
	var row []any
	if next.Pending == record.Claimed || next.Pending == record.Written {
		row = append(c.newPendingRow(next, op), next.Run != record.NoRun)
	}
	// The claim goes first, since on a full disk its pages are the only free ones.
	if next.Run == record.NoRun && old.Run != record.NoRun {
		c.changeRow(deleteClaim, c.queue, op.id)
	} else if next.Run != old.Run {
		c.changeRow(setState, c.queue, op.id, record.RunNames[next.Run])
	}
	if next.LetterOf != 0 {
		dead.LastError = ""
		letter := c.itemRow(op.id, &dead, dead.DueAt.UnixMicro(), c.nextSequence())
		c.exec(insertLetter, append(letter, []byte(rand.Text()), store.UnixMicros(c.now()), []byte(op.reason+op.lastError))...)
	}

	switch it := op.item; {
	case row != nil && old.Pending == record.None:
		c.changeRow(insertPending, row...)
	case row != nil:
		c.changeRow(replacePending, row...)
	case next.ItemOf != 0:
		statement := map[record.Source]string{record.None: amendClaim, record.Stored: amendPending}[next.Pending]
		c.changeRow(statement, c.queue, op.id, it.Priority, int64(it.Timeout), []byte(it.Topic), store.NotNull(it.Value))
	case next.PlanOf != 0:
		c.changeRow(rerunPending, c.queue, op.id, op.due, c.nextSequence(), store.UnixMicros(it.PlannedAt))
	case next.TimeOf != 0:
		c.changeRow(movePending, c.queue, op.id, op.due, c.nextSequence())
	case next.Pending != old.Pending:
		c.changeRow(deletePending, c.queue, op.id)
	case next.Pending == record.Stored && next.Run == record.NoRun:
		c.changeRow(unpark, c.queue, op.id)
	}
}

// newPendingRow returns the itemRow of an item that is Written or Claimed.
func (c *change) newPendingRow(next record.Record, op *operation) []any {
	var it store.Item
	var sequence int64
	if next.Pending == record.Written {
		if it = *op.item; op.Kind == record.Rerun {
			it.Rule = ""
		}
		if next.TimeOf != 0 {
			return c.itemRow(op.id, &it, op.due, c.nextSequence())
		}
		c.query(into(&sequence), selectSequence, c.queue, op.id)
		return c.itemRow(op.id, &it, op.due, sequence)
	}

	c.query(intoItem(&it, &sequence), selectReturning, c.queue, op.id)
	if next.LostLease {
		it.LostLeases++
	}
	if next.TimeOf == 0 {
		return c.itemRow(op.id, &it, it.DueAt.UnixMicro(), sequence)
	}
	if it.Attempt, it.LostLeases, it.LastError = op.attempt, 0, op.lastError; next.PlanOf != 0 {
		it.Attempt, it.PlannedAt, it.ResumesAt = 1, time.UnixMicro(op.due), time.Time{}
	}
	return c.itemRow(op.id, &it, op.due, c.nextSequence())
}

// itemRow returns the queue, the values of itemColumns and the sequence number.
func (c *change) itemRow(id []byte, it *store.Item, due, sequence int64) []any {
	row := append(make([]any, 0, 18),
		c.queue, id, due, it.Priority, it.Attempt, it.LostLeases, int64(it.Timeout), []byte(it.Topic), store.NotNull(it.Value), nil, nil, nil, nil, sequence)
	if it.Rule != "" {
		row[9] = it.Rule
	}
	if !it.PlannedAt.IsZero() {
		row[10], row[11] = store.UnixMicros(it.PlannedAt), store.NullMicros(it.ResumesAt)
	}
	if it.LastError != "" {
		row[12] = []byte(it.LastError)
	}
	return row
}
