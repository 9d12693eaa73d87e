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

// head is a row of selectHeads.
type head struct {
	place
	topic     string
	refillsAt int64
}

const selectHeads = `
	SELECT lane, due_at, sequence, topic,
		coalesce((SELECT refills_at FROM delayqueue_topics WHERE queue = ?1 AND topic = head.topic), ?2)
	FROM delayqueue_heads head WHERE queue = ?1 AND lane IN ` + openLanes + ` AND due_at <= ?2 ORDER BY lane, due_at, sequence LIMIT ?3 OFFSET ?4`

// offerTopics adds due items with a topic to the choice, as far as the limits allow. It returns when
// the allowance of each topic that it has looked at is full again.
func (c *change) offerTopics(choice *choice, now int64) (refills map[string]int64) {
	refills, limits := make(map[string]int64), c.settings.Limits
	for offset := 0; ; offset += choice.wanted {
		var heads []head
		c.query(func(row *sql.Rows) (bool, error) {
			var h head
			err := row.Scan(&h.lane, &h.due, &h.sequence, &h.topic, &h.refillsAt)
			heads = append(heads, h)
			return true, err
		}, selectHeads, c.queue, now, choice.wanted, offset)

		for _, h := range heads {
			if !choice.hasRoomAt(h.place) {
				return refills
			}
			if _, isSeen := refills[h.topic]; isSeen { // in a higher lane
				continue
			}
			c.stir(h.topic)
			refills[h.topic] = min(max(h.refillsAt, now), now+limits.Slack)
			room := int64(c.freeSlots(h.topic))
			if limits.Every > 0 {
				room = min(room, 1+(now+limits.Slack-refills[h.topic])/limits.Every)
			}
			if room > 0 {
				c.query(choice.offer(int(room)), selectDueInTopic, c.queue, now, []byte(h.topic))
			}
		}
		if len(heads) < choice.wanted {
			return refills
		}
	}
}

const storeAllowance = `INSERT OR REPLACE INTO delayqueue_topics (queue, topic, refills_at, opens_at) VALUES (?1, ?2, ?3, iif(?4 > ?5, ?4, NULL))`

// spend counts claims against the limits of their topics.
func (c *change) spend(claims []store.Claim, refills map[string]int64, now int64) {
	limits, starts := c.settings.Limits, make(map[string]int)
	for i := range claims {
		if topic := claims[i].Item.Topic; topic != "" {
			starts[topic]++
		}
	}
	for topic, n := range starts {
		if c.runs[topic] += n; limits.Every > 0 {
			refillsAt := refills[topic] + int64(n)*limits.Every
			c.exec(storeAllowance, c.queue, []byte(topic), refillsAt, refillsAt-limits.Slack, now)
		}
	}
	c.refile()
}
