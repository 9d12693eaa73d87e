package sqlitestore

import (
	"database/sql"
	"maps"
	"slices"

	"github.com/delayqueue/delayqueue/internal/store"
)

// This file keeps delayqueue_heads up to date, while a queue has consumers with limits. A change
// notes the topics that it stirs, and files their first items anew before it ends.

// stir notes a topic whose first items, or whose right to start, may have changed.
func (c *change) stir(topic string) {
	if c.hasHeads && topic != "" {
		if c.stirred == nil {
			c.stirred = make(map[string]struct{})
		}
		c.stirred[topic] = struct{}{}
	}
}

// stirAll stirs the topics that a statement returns, and returns how many those are and the last.
func (c *change) stirAll(statement string, args ...any) (n int, last string) {
	c.query(func(row *sql.Rows) (bool, error) {
		err := row.Scan(&last)
		c.stir(last)
		n++
		return true, err
	}, statement, args...)
	return n, last
}

const selectTopicsOfID = `SELECT topic FROM delayqueue_pending` + ofID + ` UNION ALL SELECT coalesce(next_topic, topic) FROM delayqueue_claims` + ofID

// stirID comes before a change to what is pending under an id.
func (c *change) stirID(id []byte) {
	if c.hasHeads {
		c.stirAll(selectTopicsOfID, c.queue, id)
	}
}

// These take the queue and topicsAtOnce topics, of which the last may be NULL. A statement
// costs more than its work on one topic does.
const (
	topicsAtOnce = 16
	someTopics   = `(VALUES (?2), (?3), (?4), (?5), (?6), (?7), (?8), (?9), (?10), (?11), (?12), (?13), (?14), (?15), (?16), (?17))`

	deleteHeads = `DELETE FROM delayqueue_heads WHERE queue = ?1 AND topic IN ` + someTopics
	insertHeads = `
		INSERT INTO delayqueue_heads (queue, topic, lane, due_at, sequence)
		SELECT queue, topic, lane, due_at, sequence
		FROM ` + someTopics + ` AS topics CROSS JOIN (VALUES (0), (1), (2)) AS lanes CROSS JOIN delayqueue_pending
		WHERE NOT EXISTS (SELECT * FROM delayqueue_topics WHERE queue = ?1 AND topic = topics.column1 AND opens_at IS NOT NULL)
			AND delayqueue_pending.rowid = (
				SELECT rowid FROM delayqueue_pending
				WHERE queue = ?1 AND topic = topics.column1 AND topic <> x'' AND lane = lanes.column1 ORDER BY due_at, sequence LIMIT 1)`
)

// refile replaces the heads of the stirred topics. Only an exchange knows which topics are full.
// Another change files those too, and the next claim that meets such a head takes it out again.
func (c *change) refile() {
	if len(c.stirred) == 0 {
		return
	}
	topics := slices.Collect(maps.Keys(c.stirred))
	c.execForTopics(deleteHeads, topics)
	c.execForTopics(insertHeads, slices.DeleteFunc(topics, c.isFull))
	clear(c.stirred)
}

func (c *change) execForTopics(statement string, topics []string) {
	for some := range slices.Chunk(topics, topicsAtOnce) {
		args := make([]any, 1+topicsAtOnce)
		args[0] = c.queue
		for i, topic := range some {
			args[1+i] = []byte(topic)
		}
		c.exec(statement, args...)
	}
}

// setHasHeads starts or ends the keeping of heads. It starts with a survey of the items that are there.
func (c *change) setHasHeads(hasHeads bool) {
	c.hasHeads, c.surveyedTo = hasHeads, sql.NullString{Valid: hasHeads}
	c.exec(`UPDATE delayqueue_queues SET has_heads = ?2, surveyed_to = iif(?2, x'', NULL) WHERE queue = ?1`, c.queue, hasHeads)
	c.exec(`DELETE FROM delayqueue_heads WHERE queue = ?`, c.queue)
	c.exec(`DELETE FROM delayqueue_topics WHERE queue = ?`, c.queue)
}

// selectNextTopics seeks from one topic to the next, and so reads one item of each.
const selectNextTopics = `
	WITH RECURSIVE later (name) AS (
		SELECT ?2 UNION ALL
		SELECT (SELECT min(topic) FROM delayqueue_pending WHERE queue = ?1 AND topic > name AND topic <> x'') FROM later WHERE name IS NOT NULL
	)
	SELECT name FROM later WHERE name > ?2 LIMIT ?3`

// survey stirs some more of the topics that had items before heads were kept.
func (c *change) survey() {
	n, last := c.stirAll(selectNextTopics, c.queue, []byte(c.surveyedTo.String), store.MaxTopics)
	c.surveyedTo = sql.NullString{String: last, Valid: n == store.MaxTopics}
	c.exec(`UPDATE delayqueue_queues SET surveyed_to = iif(?2, ?3, NULL) WHERE queue = ?1`, c.queue, c.surveyedTo.Valid, []byte(last))
}
