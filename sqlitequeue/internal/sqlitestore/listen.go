package sqlitestore

import (
	"context"
	"fmt"
	"math"
	"strings"
	"sync"
	"time"

	"github.com/delayqueue/delayqueue/internal/rules"
	"github.com/delayqueue/delayqueue/internal/store"
)

// SQLite tells nobody of another process's write, so a consumer looks: often
// after it has found news, and less often while it finds none.
const (
	shortestLookInterval = 4 * time.Millisecond
	longestLookInterval  = 50 * time.Millisecond
)

// outlook is when the next item is due, and when the next lease ends. Either may be never.
type outlook struct{ due, lapse int64 }

const selectLapse = `SELECT coalesce(min(lease_ends), ` + neverSQL + `) FROM delayqueue_claims WHERE queue = ?1`

// selectOutlook leaves out the items that are due by ?2. During a survey it is always time to go on.
var selectOutlook = `
	SELECT
		CASE WHEN paused THEN ` + neverSQL + ` WHEN surveyed_to IS NOT NULL THEN ` + fmt.Sprint(store.OldestMicros) + ` ELSE min(
			` + earliestDue("pending", withoutTopic, "0", "1", "2") + `,
			iif(has_heads, min(` + earliestDue("heads", "", "0", "1", "2") + `,
				(SELECT coalesce(min(opens_at), ` + neverSQL + `) FROM delayqueue_topics WHERE queue = ?1 AND opens_at IS NOT NULL)
			), ` + earliestDue("pending", withTopic, "0", "1", "2") + `)
		) END,
		(` + selectLapse + `)
	FROM delayqueue_queues WHERE queue = ?1`

// earliestDue is the SQL for the first due time after ?2 in these lanes of queue ?1.
// It seeks each lane apart, as one min over several would read every row.
func earliestDue(table, condition string, lanes ...string) string {
	firsts := make([]string, len(lanes))
	for i, lane := range lanes {
		firsts[i] = `(SELECT coalesce(min(due_at), ` + neverSQL + `) FROM delayqueue_` + table + `
			WHERE queue = ?1 AND lane = ` + lane + condition + ` AND due_at > ?2)`
	}
	return `min(` + strings.Join(firsts, ", ") + `)`
}

// Listen implements [store.Consumer].
func (r *consumer) Listen(ctx context.Context, wake func(wait time.Duration)) {
	for _, risk := range r.risks {
		r.log.Warn("sqlitequeue: " + risk)
	}
	defer r.addListener(r, wake)()

	for quiet := 1; store.Sleep(ctx, rules.Doubling(shortestLookInterval, longestLookInterval, quiet)); quiet++ {
		var next outlook
		// An error is left to the next exchange to find and to report.
		if found, _ := r.read(ctx, into(&next.due, &next.lapse), selectOutlook, r.queue, math.MinInt64); !found {
			continue
		}
		isSooner, lapsesSooner := r.told.learn(next)
		if isSooner {
			wake(r.waitFor(next.due))
			quiet = 0
		}
		if lapsesSooner {
			wake(max(time.Until(time.UnixMicro(next.lapse)), 0))
		}
	}
}

func (s *Store) waitFor(due int64) time.Duration { return max(time.UnixMicro(due).Sub(s.now()), 0) }

func (s *Store) addListener(r *consumer, wake func(time.Duration)) (remove func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.listeners[r] = wake
	return func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		delete(s.listeners, r)
	}
}

// announce tells this Store's own consumer of a due time at once.
func (s *Store) announce(due int64) {
	if due == never {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, wake := range s.listeners {
		wake(s.waitFor(due))
	}
}

// knowledge is the outlook that the engine has. Each answer replaces it, so a
// look that races with an exchange costs at most a needless wake-up.
type knowledge struct {
	mu sync.Mutex
	outlook
}

func (k *knowledge) noteAnswer(a *store.Answer) {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.outlook = outlook{microsOf(a.NextDue), microsOf(a.NextLapse)}
	if a.PassedOver {
		k.outlook = outlook{store.OldestMicros, store.OldestMicros} // the engine polls, and what was passed over is no news
	}
}

// learn reports which parts of next are sooner than was known.
func (k *knowledge) learn(next outlook) (due, lapse bool) {
	k.mu.Lock()
	defer k.mu.Unlock()
	due, lapse = next.due < k.due, next.lapse < k.lapse
	k.outlook = outlook{min(k.due, next.due), min(k.lapse, next.lapse)}
	return due, lapse
}

func microsOf(t time.Time) int64 {
	if t.IsZero() {
		return never
	}
	return t.UnixMicro()
}
