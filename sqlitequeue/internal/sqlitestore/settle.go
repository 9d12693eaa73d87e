package sqlitestore

import (
	"crypto/rand"
	"database/sql"

	"github.com/delayqueue/delayqueue/internal/store"
)

// claimState is the column of that name in delayqueue_claims.
type claimState string

const (
	unclaimed claimState = ""
	running   claimState = "running"   // and nothing is pending under the id
	canceled  claimState = "canceled"  // running, but it will not run again
	replaced  claimState = "replaced"  // likewise, since the id was scheduled again
	inHooks   claimState = "hooks"     // its outcome is stored
	completed claimState = "completed" // it has succeeded, but its handler goes on

	runningStates = `('running', 'canceled', 'replaced')`
)

func (s claimState) isRunning() bool { return s == running || s == canceled || s == replaced }

const (
	deleteUndisturbed = `DELETE FROM delayqueue_claims WHERE queue = ? AND id = ? AND token = ? AND state = 'running'`
	selectState       = `SELECT state FROM delayqueue_claims WHERE queue = ? AND id = ? AND token = ?`
	setState          = `UPDATE delayqueue_claims SET state = ? WHERE queue = ? AND id = ?`
	deleteClaim       = `DELETE FROM delayqueue_claims WHERE queue = ? AND id = ?`
	unpark            = `UPDATE delayqueue_pending SET lane = 1 - priority WHERE queue = ? AND id = ?`
)

// settle stores an outcome, and returns the state in which it found the claim.
func (c *change) settle(o *store.Outcome) (state claimState) {
	id := []byte(o.Lease.ID)
	if o.Kind == store.Succeed && !o.KeepLease && c.exec(deleteUndisturbed, c.queue, id, o.Lease.Token) == 1 {
		c.counts.succeeded++
		return running
	}

	c.query(into(&state), selectState, c.queue, id, o.Lease.Token)
	switch {
	case o.Kind == store.HandBack && state != unclaimed, state == completed:
		c.handBack(id, state, 0)
	case state.isRunning():
		c.record(o, id, state)
		if o.KeepLease {
			c.exec(setState, string(inHooks), c.queue, id)
		} else {
			c.release(id)
		}
	}
	return state
}

func (c *change) record(o *store.Outcome, id []byte, state claimState) {
	if o.Kind == store.Retry || o.Kind == store.Fail {
		c.counts.failed++
	}
	switch o.Kind {
	case store.Succeed:
		c.counts.succeeded++
	case store.Fail, store.Reject:
		c.bury(id, o.Reason)
	default:
		due := store.UnixMicros(c.now().Add(o.Wait))
		if c.repeat(state, parkAsNew, c.queue, id, c.nextSequence(), due, o.Attempt) && o.Kind == store.Retry {
			c.counts.retried++
		}
	}
}

const (
	parkClaimed = `
		INSERT INTO delayqueue_pending (queue, id, lane, priority, timeout_ns, topic, value, sequence, due_at, attempt, lost_leases)
		SELECT queue, id, ` + parkedLane + `, priority, timeout_ns, topic, value, `
	parkAsNew    = parkClaimed + `?3, ?4, ?5, 0 FROM delayqueue_claims WHERE queue = ?1 AND id = ?2`
	parkAsBefore = parkClaimed + `sequence, due_at, attempt, lost_leases + ?3 FROM delayqueue_claims WHERE queue = ?1 AND id = ?2`
)

// repeat makes a claimed item pending again, with one of the statements above,
// and reports true. If the item's retries were ended, it counts it as gone.
func (c *change) repeat(state claimState, park string, args ...any) bool {
	switch state {
	case running:
		c.counts.pending += c.exec(park, args...)
	case canceled:
		c.counts.canceled++
	case replaced:
		c.counts.replaced++
	}
	return state == running
}

// handBack undoes a claim. If that has an outcome already, it only frees the id.
func (c *change) handBack(id []byte, state claimState, lostLeases int) {
	c.repeat(state, parkAsBefore, c.queue, id, lostLeases)
	c.release(id)
}

// release frees an id, so that the item which waited for it can start.
func (c *change) release(id []byte) {
	c.exec(deleteClaim, c.queue, id)
	c.exec(unpark, c.queue, id)
}

const selectLapsed = `SELECT id, state, length(value) FROM delayqueue_claims WHERE queue = ? AND lease_ends <= ?`

// takeBack hands back claims whose leases ended by limit, and returns how many.
func (c *change) takeBack(limit int64) int {
	type claim struct {
		id    []byte
		state claimState
		size  int
	}
	var lapsed []claim
	bytes := 0
	c.query(func(row *sql.Rows) (bool, error) {
		var l claim
		err := row.Scan(&l.id, &l.state, &l.size)
		lapsed, bytes = append(lapsed, l), bytes+l.size
		return len(lapsed) < store.MaxItems && bytes < store.MaxBytes, err
	}, selectLapsed, c.queue, limit)

	for _, l := range lapsed {
		c.handBack(l.id, l.state, 1)
	}
	return len(lapsed)
}

const (
	insertLetter = `
		INSERT INTO delayqueue_dead (queue, key, sequence, died_at, reason, ` + itemColumns + `)
		SELECT queue, ?, ?, ?, ?, ` + itemColumns + ` FROM delayqueue_claims WHERE queue = ? AND id = ?`
	deleteOldestLetters = `
		DELETE FROM delayqueue_dead
		WHERE rowid IN (SELECT rowid FROM delayqueue_dead WHERE queue = ? ORDER BY sequence LIMIT ?)`
)

func (c *change) bury(id []byte, reason string) {
	c.exec(insertLetter, []byte(rand.Text()), c.nextSequence(), store.UnixMicros(c.now()), []byte(reason), c.queue, id)
	c.counts.letters++
	c.counts.dead++
}

// trimLetters deletes up to 256 of the letters beyond MaxDead, and returns how many.
// An exchange adds at most 128, so the count also falls to a limit that was lowered.
func (c *change) trimLetters() (deleted int) {
	if excess := c.letters + c.counts.letters - c.settings.MaxDead; c.settings.MaxDead > 0 && excess > 0 && c.counts.dead > 0 {
		deleted = c.exec(deleteOldestLetters, c.queue, min(excess, 2*store.MaxItems))
		c.counts.letters -= deleted
	}
	return deleted
}
