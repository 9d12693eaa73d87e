-- The writes that are about a whole queue, or a dead letter.

{{define "set paused"}}
WITH stored AS (
    INSERT INTO @queues (queue, paused) VALUES ($queue, $paused) ON CONFLICT (queue) DO UPDATE SET paused = excluded.paused
)
SELECT pg_notify($channel, 'now') WHERE NOT $paused
{{end}}

-- Cancels every id, except the pending ones and the series that other transactions hold. It returns how
-- many items it has removed, and whether it has left any. The ids of those go into the receipt, as
-- a long reply would let a frozen client keep the locks.
{{define "clear"}}
WITH found AS MATERIALIZED (
    SELECT *, (SELECT ctid FROM @items WHERE ctid = place FOR UPDATE SKIP LOCKED) IS DISTINCT FROM place AS is_held -- or has changed since
    FROM (
        SELECT ctid AS place, id, token IS NOT NULL AS has_run, true AS is_pending FROM @items WHERE queue = $queue AND due_at IS NOT NULL
        UNION ALL
        SELECT place, id, true, false FROM @runs run,
            LATERAL (SELECT ctid AS place FROM @items WHERE id = run.id AND queue = $queue AND run_state = 'live' OFFSET 0) series
        WHERE queue = $queue AND lease_ends_at > 0 AND rule IS NOT NULL
    ) seen
),
deleted AS (DELETE FROM @items WHERE ctid = ANY (ARRAY(SELECT place FROM found WHERE NOT is_held AND NOT has_run))),
emptied AS (
    UPDATE @items SET run_state = CASE WHEN run_state = 'live' THEN 'canceled' WHEN run_state IN ('replaced', 'merged') THEN 'withdrawn' ELSE run_state END
        {{range items}}, {{.}} = NULL{{end}}
    WHERE ctid = ANY (ARRAY(SELECT place FROM found WHERE NOT is_held AND has_run))
),
-- The mark is on the run, since a handler's transaction may hold the id. Like a renewal, this
-- locks the runs in the order of their ids. A series gets no mark, which Repeat and Complete would miss.
marked AS (
    UPDATE @runs SET cleared = true
    WHERE queue = $queue AND id = ANY (ARRAY(
        SELECT id FROM @runs run WHERE queue = $queue AND lease_ends_at > 0 AND rule IS NULL
            AND (SELECT run_state FROM @items WHERE id = run.id AND queue = $queue) = 'live'))
),
counted AS (
    INSERT INTO @counts (queue, pending, canceled) SELECT $queue, -count(*), count(*) FROM found WHERE is_pending AND NOT is_held
    RETURNING canceled
),
reply AS (SELECT array_agg(id)::text AS content FROM found WHERE is_held HAVING count(*) > 0),
{{template "sign"}}
SELECT canceled, EXISTS (SELECT FROM reply) FROM counted
{{end}}

{{define "held ids"}}
SELECT reply::bytea[] FROM @receipts WHERE sender = $sender AND number = $number
{{end}}

{{define "delete letter"}}
WITH deleted AS (DELETE FROM @dead WHERE queue = $queue AND seq = $letter RETURNING 1)
INSERT INTO @counts (queue, letters) SELECT $queue, -1 FROM deleted RETURNING true
{{end}}
