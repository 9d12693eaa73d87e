package sqlitestore

import (
	"cmp"
	"crypto/rand"
	"database/sql"
	"math"
	"slices"
	"time"

	"github.com/delayqueue/delayqueue/internal/store"
)

// The selects take the queue and the time, and give due items in the order in which they start.
const (
	dueColumns = itemColumns + `, rowid AS row, sequence, lane`
	dueRows    = `SELECT ` + dueColumns + ` FROM delayqueue_pending WHERE queue = ?1 AND lane IN ` + openLanes + ` AND due_at <= ?2`
	inTurn     = ` ORDER BY lane, due_at, sequence`

	selectDue             = dueRows + withoutTopic + ` UNION ALL ` + dueRows + withTopic + inTurn
	selectDueWithoutTopic = dueRows + withoutTopic + inTurn
	selectDueBehindFirst  = dueRows + ` AND topic = ?3 AND topic <> x''` + inTurn + ` LIMIT -1 OFFSET 1`

	deleteRow   = `DELETE FROM delayqueue_pending WHERE rowid = ?`
	insertClaim = `
		INSERT INTO delayqueue_claims (queue, ` + itemColumns + `, sequence, token, lease_ends, started_at, overrun_at, state)
		VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, 'live')`
	insertPlainClaim = `
		INSERT INTO delayqueue_claims (queue, ` + plainColumns + `, sequence, token, lease_ends, started_at, overrun_at, state)
		VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, 'live')`
)

// place is where a due item stands in the order of starting.
type place struct{ lane, due, sequence int64 }

func (p place) compare(other place) int {
	return cmp.Or(cmp.Compare(p.lane, other.lane), cmp.Compare(p.due, other.due), cmp.Compare(p.sequence, other.sequence))
}

// dueItem is a row of dueRows.
type dueItem struct {
	store.Item
	place
	rowID int64
}

func scanDue(row *sql.Rows, further ...any) (*dueItem, error) {
	it := new(dueItem)
	err := scanItem(row, &it.Item, append([]any{&it.rowID, &it.sequence, &it.lane}, further...)...)
	it.due = it.DueAt.UnixMicro()
	return it, err
}

// choice gathers the first of the due items that are offered to it.
type choice struct {
	wanted, suspectAt, suspectsWanted int

	items      []*dueItem // in order
	bytes      int
	isCut      bool // an item has had to make way for an earlier one
	passedOver bool
	leftDueAt  time.Time // of an item for which there was no room, if one was seen
}

func (ch *choice) wantsMore() bool {
	return len(ch.items) < ch.wanted && ch.bytes < store.MaxBytes && !ch.isCut
}

func (ch *choice) hasRoomAt(p place) bool {
	return ch.wantsMore() || p.compare(ch.items[len(ch.items)-1].place) < 0
}

// offerRows reads dueRows, and takes at most room of them.
func (ch *choice) offerRows(room int) rowFunc {
	return func(row *sql.Rows) (bool, error) {
		it, err := scanDue(row)
		if err != nil || !ch.hasRoomAt(it.place) {
			ch.leftDueAt = it.DueAt
			return false, err
		}
		if ch.offer(it) {
			room--
		}
		return room > 0, nil
	}
}

// offer takes an item for which there is room, unless it is a suspect too many.
func (ch *choice) offer(it *dueItem) bool {
	if it.LostLeases > 0 && it.LostLeases == ch.suspectAt {
		if ch.suspectsWanted == 0 {
			ch.passedOver = true
			return false
		}
		ch.suspectsWanted--
	}
	at, _ := slices.BinarySearchFunc(ch.items, it.place, func(other *dueItem, p place) int { return other.compare(p) })
	ch.items, ch.bytes = slices.Insert(ch.items, at, it), ch.bytes+it.Size()
	for last := len(ch.items) - 1; last >= ch.wanted || ch.bytes-ch.items[last].Size() >= store.MaxBytes; last-- {
		ch.items, ch.bytes, ch.isCut = ch.items[:last], ch.bytes-ch.items[last].Size(), true
	}
	return true
}

// claim puts due items into the answer, and reports whether it has looked at all of them.
func (c *change) claim(request *store.Request, a *store.Answer) (sawAll bool) {
	now, choice := a.Now.UnixMicro(), &choice{wanted: request.Wanted, suspectAt: request.SuspectAt, suspectsWanted: request.SuspectsWanted}
	if c.hasHeads {
		c.query(choice.offerRows(math.MaxInt), selectDueWithoutTopic, c.queue, now)
		c.offerTopics(choice, now)
		c.start(choice.items, a)
		c.spend(a.Claims, now)
	} else {
		c.query(choice.offerRows(math.MaxInt), selectDue, c.queue, now)
		c.start(choice.items, a)
	}
	a.PassedOver, a.NextDue = choice.passedOver, choice.leftDueAt
	return choice.wantsMore()
}

func (c *change) start(items []*dueItem, a *store.Answer) {
	token, leaseEnds := rand.Text(), store.UnixMicros(a.LeaseNow.Add(c.settings.Lease))
	for _, it := range items {
		timeout := cmp.Or(it.Timeout, c.settings.Timeout)
		overrunAt := sql.NullInt64{Int64: store.UnixMicros(a.Now.Add(timeout)), Valid: timeout > 0}
		// Deleting first frees a large value's pages for the insert, which matters on a full
		// disk.
		c.counts.Pending -= c.exec(deleteRow, it.rowID)
		statement, row := insertClaim, c.itemRow([]byte(it.ID), &it.Item, it.due, it.sequence)
		if isPlain(&it.Item) {
			statement, row = insertPlainClaim, append(row[:plainRowLen], it.sequence)
		}
		c.exec(statement, append(row, token, leaseEnds, a.Now.UnixMicro(), overrunAt)...)
		a.Claims = append(a.Claims, store.Claim{Token: token, Item: it.Item})
	}
}
