package sqlitestore

import (
	"database/sql"
	"math"

	"github.com/delayqueue/delayqueue/internal/store"
)

// This file holds an exchange to the limits on each topic.

const selectClaimedTopics = `SELECT topic FROM delayqueue_claims WHERE queue = ? AND topic <> x''`

// countRuns reads how many claims each topic has, and stirs those that have fewer than at its last call.
func (c *change) countRuns() {
	before := c.runs
	c.runs = make(map[string]int, len(before))
	c.query(func(row *sql.Rows) (bool, error) {
		var topic string
		err := row.Scan(&topic)
		c.runs[topic]++
		return true, err
	}, selectClaimedTopics, c.queue)
	for topic, n := range before {
		if c.runs[topic] < n {
			c.stir(topic)
		}
	}
}

func (c *change) freeSlots(topic string) int {
	if limit := c.settings.Limits.Concurrency; limit > 0 {
		return limit - c.runs[topic]
	}
	return math.MaxInt32
}

func (c *change) isFull(topic string) bool { return c.freeSlots(topic) <= 0 }

// These take the queue, the time and a number of topics.
const (
	endRests = `
		UPDATE delayqueue_topics SET opens_at = NULL WHERE queue = ?1 AND topic IN (
			SELECT topic FROM delayqueue_topics WHERE queue = ?1 AND opens_at <= ?2 ORDER BY opens_at LIMIT ?3)
		RETURNING topic`
	forgetRefilled = `
		DELETE FROM delayqueue_topics WHERE queue = ?1 AND topic IN (
			SELECT topic FROM delayqueue_topics WHERE queue = ?1 AND opens_at IS NULL AND refills_at <= ?2 ORDER BY refills_at LIMIT ?3)`
)

// openTopics follows the outcomes of an exchange, and files the heads of the topics that may start now.
func (c *change) openTopics(now int64) {
	c.countRuns()
	c.stirAll(endRests, c.queue, now, store.MaxTopics)
	c.exec(forgetRefilled, c.queue, now, store.MaxTopics)
	if c.surveyedTo.Valid {
		c.survey()
	}
	c.refile()
}

// selectHeads gives the due heads as dueRows does. Each also has the next due time in its lane of
// its topic, and when the topic's allowance is full again.
const selectHeads = `
	SELECT item.*,
		coalesce((SELECT due_at FROM delayqueue_pending WHERE ` + besideHead + ` ORDER BY due_at, sequence LIMIT 1 OFFSET 1), ` + neverSQL + `),
		coalesce((SELECT refills_at FROM delayqueue_topics WHERE queue = ?1 AND topic = head.topic), ?2)
	FROM delayqueue_heads head CROSS JOIN (SELECT ` + dueColumns + ` FROM delayqueue_pending) item
	WHERE head.queue = ?1 AND head.lane IN ` + openLanes + ` AND head.due_at <= ?2
		AND item.row = (SELECT rowid FROM delayqueue_pending WHERE ` + besideHead + ` ORDER BY due_at, sequence LIMIT 1)
	ORDER BY head.lane, head.due_at, head.sequence`

const besideHead = `queue = ?1 AND topic = head.topic AND topic <> x'' AND lane = head.lane`

// opening is a topic whose first due item has been offered.
type opening struct {
	topic   string
	room    int   // how many more starts the limits leave it
	next    place // its further due items are here or later
	hasNext bool
}

// offerTopics adds due items with a topic to the choice, as far as the limits allow.
func (c *change) offerTopics(choice *choice, now int64) {
	var openings []*opening
	byTopic := make(map[string]*opening)
	c.query(func(row *sql.Rows) (bool, error) {
		var nextDue, refillsAt int64
		head, err := scanDue(row, &nextDue, &refillsAt)
		if err != nil || !choice.hasRoomAt(head.place) {
			return false, err
		}
		if o := byTopic[head.Topic]; o == nil {
			o = &opening{head.Topic, c.roomOf(head.Topic, refillsAt-now), place{head.lane, nextDue, 0}, nextDue <= now}
			if o.room > 0 && choice.offer(head) {
				o.room--
			}
			openings, byTopic[o.topic] = append(openings, o), o
			c.stir(o.topic)
		} else if !o.hasNext {
			o.next, o.hasNext = head.place, true
		}
		return choice.hasRoomAt(head.place), nil
	}, selectHeads, c.queue, now)

	for _, o := range openings {
		if o.room > 0 && o.hasNext && choice.hasRoomAt(o.next) {
			c.query(choice.offerRows(o.room), selectDueBehindFirst, c.queue, now, []byte(o.topic))
		}
	}
}

// roomOf returns how many starts the limits leave to a topic that does not rest.
func (c *change) roomOf(topic string, untilRefill int64) int {
	room, limits := int64(c.freeSlots(topic)), c.settings.Limits
	if limits.Every > 0 {
		room = min(room, 1+(limits.Slack-min(max(untilRefill, 0), limits.Slack))/limits.Every)
	}
	return int(room)
}

// spendAllowances takes the queue, the time, the token of the new claims, and Every and Slack.
const spendAllowances = `
	INSERT OR REPLACE INTO delayqueue_topics (queue, topic, refills_at, opens_at)
	SELECT ?1, topic, refills_at, iif(refills_at - ?5 > ?2, refills_at - ?5, NULL) FROM (
		SELECT topic, ?4 * count(*) +
			coalesce((SELECT min(max(refills_at, ?2), ?2 + ?5) FROM delayqueue_topics WHERE queue = ?1 AND topic = claim.topic), ?2) AS refills_at
		FROM delayqueue_claims claim WHERE queue = ?1 AND token = ?3 AND topic <> x'' GROUP BY topic)`

// spend counts new claims against the limits of their topics.
func (c *change) spend(claims []store.Claim, now int64) {
	for i := range claims {
		c.runs[claims[i].Item.Topic]++
	}
	if limits := c.settings.Limits; limits.Every > 0 && len(claims) > 0 {
		c.exec(spendAllowances, c.queue, now, claims[0].Token, limits.Every, limits.Slack)
	}
	c.refile()
}
