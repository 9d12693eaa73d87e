package sqlitestore

import (
	"database/sql"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	_ "modernc.org/sqlite"

	"github.com/delayqueue/delayqueue/internal/tests/queuetest"
)

// A statement must seek to the id or the lane that it wants, and sort nothing.
// That is what keeps its cost apart from the backlog's size.
func TestNoStatementScansTheBacklog(t *testing.T) {
	db := queuetest.Must(sql.Open("sqlite", ":memory:"))(t)
	defer func() { assert.NoError(t, db.Close()) }()
	db.SetMaxOpenConns(1)
	queuetest.Must(db.Exec(schema))(t)

	seeks := regexp.MustCompile(`^SEARCH .*\((rowid=\?|queue=\? AND (id=\?|id>\? AND id<\?|\(id,sequence\)>.* AND id<\?|topic[=>]\?.*|lane=\? AND .*due_at.*|sequence.*))\)$`)
	checked := 0
	byTopic := []string{pendingByTopic, lettersByTopic, idsByTopic, insertHeads, selectDueBehindFirst, selectHeads, selectNextTopics}
	pages := []string{pendingPage, oldestLetters, newestLetters, pendingByPrefix, lettersByPrefix, idsByPrefix}
	for _, statement := range slices.Concat(byTopic, pages, frequent) {
		args := make([]any, 17+strings.Count(statement, "?"))
		var plan []string
		_, err := queryIn(t.Context(), db, func(row *sql.Rows) (bool, error) {
			var step string
			err := row.Scan(new(int), new(int), new(int), &step)
			plan = append(plan, step)
			return true, err
		}, "EXPLAIN QUERY PLAN "+statement, args...)
		require.NoError(t, err, statement)

		where := fmt.Sprintf("%s\n%q", statement, plan)
		for _, step := range plan {
			if statement != spendAllowances { // which groups the claims of one exchange
				assert.NotContains(t, step, "TEMP B-TREE", where)
			}
			if strings.Contains(step, "delayqueue_heads") || strings.Contains(step, "delayqueue_topics") {
				assert.Regexp(t, `^SEARCH .*\(queue=\? AND `, step, where)
			}
			if strings.Contains(step, "delayqueue_pending") || strings.Contains(step, "delayqueue_dead") {
				assert.Regexp(t, seeks, step, where)
				assert.Equal(t, slices.Contains(byTopic, statement) && !strings.Contains(step, "rowid=?"), strings.Contains(step, "_by_topic"), where)
				checked++
			}
		}
	}
	assert.Greater(t, checked, 15)
}
