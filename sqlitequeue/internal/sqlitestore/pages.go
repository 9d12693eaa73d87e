package sqlitestore

import (
	"context"
	"database/sql"
	"math"
	"strings"
	"time"

	"github.com/delayqueue/delayqueue/internal/rules"
	"github.com/delayqueue/delayqueue/internal/store"
)

// readPage reads rows from the page's position on. Each call of scan reads one
// into the result and into the position, and returns its size.
//
// The statement's parameters are the queue, the position's four fields, the filter's topic and
// its last id. A driver may refuse more arguments than a statement has, so
// one that has no use for the last id has [anyID].
func (s *Store) readPage(
	ctx context.Context, page store.Page, start store.Position, statement string, scan func(*sql.Rows, *store.Position) (int, error),
) (next store.Cursor, err error) {
	at, err := page.Position(start, func(newest *int64) (err error) {
		_, err = s.read(ctx, into(newest), `SELECT sequence FROM delayqueue_queues WHERE queue = ?`, s.queue)
		return err
	})
	if err != nil {
		return "", err
	}
	if page.WithoutValues {
		statement = withoutValues(statement)
	}
	count, bytes := 0, 0
	_, err = s.read(ctx, func(row *sql.Rows) (bool, error) {
		size, err := scan(row, &at)
		count, bytes = count+1, bytes+size
		return page.HasRoom(count, bytes), err
	}, statement, s.queue, at.Due, at.Sequence, at.Newest, []byte(at.ID), []byte(page.Filter.Topic), []byte(page.LastID()))
	return page.Next(at, count, bytes), err
}

const (
	anyID       = ` AND ?7 IS NOT NULL`
	ofTopic     = ` AND topic = ?6 AND topic <> x''` // the second condition is that of the index
	ofAnyTopic  = ` AND ?6 IN (x'', +topic)`         // a plus keeps SQLite from choosing an index by that column
	pendingRows = `SELECT ` + itemColumns + `, sequence FROM delayqueue_pending WHERE queue = ?1 AND sequence <= ?4`

	pendingByPrefix = pendingRows + ` AND id BETWEEN ?5 AND ?7` + ofAnyTopic + ` ORDER BY id`
)

var pendingPage, pendingByTopic = inDueOrder(withoutTopic, withTopic), inDueOrder(ofTopic)

// inDueOrder has SQLite merge the parts of each lane as it reads them, so it sorts nothing.
func inDueOrder(parts ...string) string {
	var selects []string
	for _, lane := range allLanes {
		for _, part := range parts {
			selects = append(selects, pendingRows+anyID+part+` AND (due_at, sequence) > (?2, ?3) AND lane = `+lane)
		}
	}
	return strings.Join(selects, ` UNION ALL `) + ` ORDER BY due_at, sequence`
}

func choose(page store.Page, unfiltered, byTopic, byPrefix string) string {
	if page.Filter.IsEmpty() {
		return unfiltered
	} else if store.ByTopic(page.Filter) {
		return byTopic
	}
	return byPrefix
}

// Pending implements [store.Store].
func (s *Store) Pending(ctx context.Context, page store.Page) (items []store.Item, next store.Cursor, err error) {
	statement := choose(page, pendingPage, pendingByTopic, pendingByPrefix)
	next, err = s.readPage(ctx, page, store.Position{Due: math.MinInt64}, statement, func(row *sql.Rows, at *store.Position) (int, error) {
		var it store.Item
		err := scanItem(row, &it, &at.Sequence)
		items, at.Due, at.ID = append(items, it), it.DueAt.UnixMicro(), it.ID+"\x00"
		return it.Size(), err
	})
	return items, next, err
}

const (
	letterRows      = `SELECT ` + itemColumns + `, key, reason, died_at, sequence FROM delayqueue_dead WHERE queue = ?1`
	oldestLetters   = letterRows + anyID + ` AND sequence > ?3 AND sequence <= ?4 ORDER BY sequence`
	newestLetters   = letterRows + anyID + ` AND sequence < ?3 ORDER BY sequence DESC`
	lettersByTopic  = letterRows + anyID + ofTopic + ` AND sequence > ?3 AND +sequence <= ?4 ORDER BY sequence`
	lettersByPrefix = letterRows + ofAnyTopic + ` AND (id, sequence) > (?5, ?3) AND id <= ?7 AND +sequence <= ?4 ORDER BY id, sequence`
)

// Dead implements [store.Store].
func (s *Store) Dead(ctx context.Context, page store.Page) (letters []store.Letter, next store.Cursor, err error) {
	start, statement := store.Position{}, choose(page, oldestLetters, lettersByTopic, lettersByPrefix)
	if page.NewestFirst {
		start.Sequence, statement = never, newestLetters
	}
	next, err = s.readPage(ctx, page, start, statement, func(row *sql.Rows, at *store.Position) (int, error) {
		var l store.Letter
		var diedAt int64
		err := scanItem(row, &l.Item, &l.Key, &l.Reason, &diedAt, &at.Sequence)
		l.At, at.ID = time.UnixMicro(diedAt), l.Item.ID
		letters = append(letters, l)
		return l.Item.Size() + len(l.Reason), err
	})
	return letters, next, err
}

// These take the queue and the topic. By prefix, the first and the last id follow.
const (
	liveRuns   = ` UNION ALL SELECT id FROM delayqueue_claims WHERE queue = ?1 AND state = 'live' AND ?2 IN (x'', coalesce(next_topic, topic))`
	idsByTopic = `SELECT id FROM delayqueue_pending WHERE queue = ?1 AND topic = ?2 AND topic <> x''` + liveRuns

	idsByPrefix = `SELECT id FROM delayqueue_pending WHERE queue = ?1 AND ?2 IN (x'', +topic) AND id BETWEEN ?3 AND ?4` +
		liveRuns + ` AND id BETWEEN ?3 AND ?4`
)

// IDs implements [store.Store].
func (s *Store) IDs(ctx context.Context, filter rules.Filter) (ids []string, err error) {
	statement, args := s.selectIDs(filter)
	_, err = s.read(ctx, intoIDs(&ids), statement, args...)
	return ids, err
}

// IDs implements [store.Tx]. It takes the write lock, so that no other commit can come before the cancels.
func (u userTx) IDs(ctx context.Context, filter rules.Filter) (ids []string, err error) {
	statement, args := u.selectIDs(filter)
	err = u.inChange(ctx, 0, func(c *change) { c.query(intoIDs(&ids), statement, args...) })
	return ids, err
}

func (s *Store) selectIDs(filter rules.Filter) (statement string, args []any) {
	if store.ByTopic(filter) {
		return idsByTopic, []any{s.queue, []byte(filter.Topic)}
	}
	return idsByPrefix, []any{s.queue, []byte(filter.Topic), []byte(filter.IDPrefix), []byte(filter.LastID())}
}

func intoIDs(ids *[]string) rowFunc {
	return func(row *sql.Rows) (bool, error) {
		var id string
		err := row.Scan(&id)
		*ids = append(*ids, id)
		return true, err
	}
}
