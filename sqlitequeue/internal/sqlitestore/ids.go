package sqlitestore

import (
	"crypto/rand"

	"github.com/delayqueue/delayqueue/internal/record"
	"github.com/delayqueue/delayqueue/internal/store"
)

// This file reads an id's record, and stores what package record makes of it.

// The lanes are 0, 1 and 2 for high, normal and low priority, so the index has
// the due items in the order in which they start.
const (
	openLanes  = `(0, 1, 2)`
	parkedLane = `3` // for an item that waits for the run of its id

	runningStates = `('live', 'canceled', 'replaced')`
)

// Each of these starts with the queue and the id.
const (
	ofID = ` WHERE queue = ?1 AND id = ?2`

	selectRecord = `SELECT EXISTS (SELECT * FROM delayqueue_pending` + ofID + `), coalesce(state, ''), coalesce(token, '')
		FROM (SELECT 1) LEFT JOIN delayqueue_claims ON queue = ?1 AND id = ?2`

	// These go on with the rest of itemRow, and whether the id has a claim.
	pendingColumns = `due_at, priority, attempt, lost_leases, timeout_ns, topic, value, sequence, lane`
	pendingValues  = `?3, ?4, ?5, ?6, ?7, ?8, ?9, ?10, iif(?11, ` + parkedLane + `, 1 - ?4)`
	insertPending  = `INSERT INTO delayqueue_pending (queue, id, ` + pendingColumns + `) SELECT ?1, ?2, ` + pendingValues
	insertUnknown  = insertPending + ` WHERE NOT EXISTS (SELECT * FROM delayqueue_claims` + ofID + `) ON CONFLICT DO NOTHING`
	replacePending = `UPDATE delayqueue_pending SET (` + pendingColumns + `) = (` + pendingValues + `)` + ofID

	movePending     = `UPDATE delayqueue_pending SET due_at = ?3, sequence = ?4` + ofID
	unpark          = `UPDATE delayqueue_pending SET lane = 1 - priority` + ofID
	deletePending   = `DELETE FROM delayqueue_pending` + ofID
	deleteUnclaimed = deletePending + ` AND lane <> ` + parkedLane

	selectClaimed = `SELECT ` + itemColumns + `, sequence FROM delayqueue_claims` + ofID
	setState      = `UPDATE delayqueue_claims SET state = ?3` + ofID
	deleteClaim   = `DELETE FROM delayqueue_claims` + ofID
	deleteLive    = deleteClaim + ` AND token = ?3 AND state = 'live'`

	insertLetter = `
		INSERT INTO delayqueue_dead (queue, id, due_at, priority, attempt, lost_leases, timeout_ns, topic, value, sequence, key, died_at, reason)
		VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)`
)

// operation is a [record.Op] with what it brings.
type operation struct {
	record.Op
	id    []byte
	token string // of the lease, unless it is a write

	item    *store.Item // for Schedule
	due     int64
	attempt int
	reason  string
}

// perform applies an operation to its id.
func (c *change) perform(op *operation) record.Result {
	old, isStored := c.performIfUsual(op)
	if !isStored {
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
	switch {
	case op.Kind == record.Schedule && !op.Full:
		return record.Record{}, c.exec(insertUnknown, append(c.itemRow(op.id, op.item, op.due, c.nextSequence()), false)...) == 1
	case op.Kind == record.Cancel:
		return record.Record{Pending: record.Stored}, c.exec(deleteUnclaimed, c.queue, op.id) == 1
	case op.Kind == record.Succeed && !op.KeepLease:
		return record.Record{Run: record.Live}, c.exec(deleteLive, c.queue, op.id, op.token) == 1
	}
	return record.Record{}, false
}

func (c *change) readRecord(op *operation) record.Record {
	var isPending bool
	var state, token string
	c.query(into(&isPending, &state, &token), selectRecord, c.queue, op.id)
	if op.token != "" && op.token != token {
		return record.Record{}
	}
	return record.Read(isPending, state)
}

func (c *change) storeRecord(old, next record.Record, op *operation) {
	item, sequence := op.item, int64(0)
	if next.Pending == record.Claimed || next.LetterOf != 0 {
		item = new(store.Item)
		c.query(intoItem(item, &sequence), selectClaimed, c.queue, op.id)
	}
	// The claim goes first, since on a full disk its pages are the only free ones.
	if next.Run == record.NoRun && old.Run != record.NoRun {
		c.changeRow(deleteClaim, c.queue, op.id)
	} else if next.Run != old.Run {
		c.changeRow(setState, c.queue, op.id, record.RunNames[next.Run])
	}
	if next.LetterOf != 0 {
		row := c.itemRow(op.id, item, item.DueAt.UnixMicro(), c.nextSequence())
		c.exec(insertLetter, append(row, []byte(rand.Text()), store.UnixMicros(c.now()), []byte(op.reason))...)
	}

	due, isParked := op.due, next.Run != record.NoRun
	switch {
	case next.Pending == record.Claimed && next.TimeOf != 0:
		item.Attempt, item.LostLeases = op.attempt, 0
	case next.Pending == record.Claimed:
		due = item.DueAt.UnixMicro()
	}
	if next.LostLease {
		item.LostLeases++
	}
	if next.TimeOf != 0 {
		sequence = c.nextSequence()
	}

	switch {
	case next.Pending == record.None && old.Pending != record.None:
		c.changeRow(deletePending, c.queue, op.id)
	case next.Pending == record.None:
	case next.Pending == record.Stored && next.TimeOf != 0:
		c.changeRow(movePending, c.queue, op.id, due, sequence)
	case next.Pending == record.Stored && !isParked:
		c.changeRow(unpark, c.queue, op.id)
	case next.Pending == record.Stored:
	case old.Pending == record.None:
		c.changeRow(insertPending, append(c.itemRow(op.id, item, due, sequence), isParked)...)
	default:
		c.changeRow(replacePending, append(c.itemRow(op.id, item, due, sequence), isParked)...)
	}
}

// itemRow returns the queue, the values of itemColumns and the sequence number.
func (c *change) itemRow(id []byte, it *store.Item, due, sequence int64) []any {
	return append(make([]any, 0, 14),
		c.queue, id, due, it.Priority, it.Attempt, it.LostLeases, int64(it.Timeout), []byte(it.Topic), store.NotNull(it.Value), sequence)
}
