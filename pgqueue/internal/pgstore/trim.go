package pgstore

import (
	"context"
	"math"
	"slices"

	"github.com/jackc/pgx/v5"

	"github.com/delayqueue/delayqueue/internal/store"
)

// noLetterLimit keeps delayqueue_exchange from deleting letters, which it would not report.
const noLetterLimit int64 = math.MaxInt64

// trimSQL deletes up to 256 of the oldest letters beyond MaxDead, which is $2. An exchange
// adds at most 128, so the count also falls to a limit that was lowered.
const trimSQL = `
	WITH deleted AS (
		DELETE FROM @dead WHERE queue = $1 AND seq = ANY (ARRAY(
			SELECT seq FROM @dead WHERE queue = $1 ORDER BY seq
			LIMIT (SELECT least(greatest(sum(letters) - $2::bigint, 0), 256) FROM @counts WHERE queue = $1)
			FOR UPDATE SKIP LOCKED))
		RETURNING 1
	)
	INSERT INTO @counts (queue, letters) SELECT $1, -count(*) FROM deleted HAVING count(*) > 0 RETURNING -letters`

// trimLetters follows an exchange, and returns how many letters it has deleted to
// stay within MaxDead. If it fails, the next death makes up for that.
func (c *consumer) trimLetters(ctx context.Context, outcomes []store.Outcome) (deleted int) {
	dies := func(o store.Outcome) bool { return o.Kind == store.Fail || o.Kind == store.Reject }
	if c.settings.MaxDead == 0 || !slices.ContainsFunc(outcomes, dies) {
		return 0
	}
	var batch pgx.Batch
	batch.Queue(readCommitted)
	// Two consumers would otherwise each delete the whole excess.
	batch.Queue("SELECT pg_advisory_xact_lock(hashtextextended($1, 1))", c.Schema+"."+c.Queue)
	batch.Queue(c.sql.trim, c.Queue, c.settings.MaxDead).Query(func(rows pgx.Rows) error { return scanEach(rows, into(&deleted)) })
	if err := c.Pool.SendBatch(ctx, &batch).Close(); err != nil {
		c.log.Warn("pgqueue: the dead letters beyond MaxDead may or may not have been deleted", "error", err)
		return 0
	}
	return deleted
}
