-- The writes that are about a whole queue, or a dead letter.

{{define "set paused"}}
WITH stored AS (
    INSERT INTO @queues (queue, paused) VALUES ($queue, $paused) ON CONFLICT (queue) DO UPDATE SET paused = excluded.paused
)
SELECT pg_notify($channel, 'now') WHERE NOT $paused
{{end}}

-- Cancels every id, except the pending ones that other transactions hold. It returns how many
-- items it has removed, and whether it has left any. The ids of those go into the receipt, as
-- a long reply would let a frozen client keep the locks.
{{define "clear"}}
WITH found AS MATERIALIZED (
    SELECT ctid AS place, id, token IS NOT NULL AS has_run,
        (SELECT ctid FROM @items WHERE ctid = seen.ctid FOR UPDATE SKIP LOCKED) IS DISTINCT FROM ctid AS is_held -- or has changed since
    FROM @items seen WHERE queue = $queue AND due_at IS NOT NULL
),
deleted AS (DELETE FROM @items WHERE ctid = ANY (ARRAY(SELECT place FROM found WHERE NOT is_held AND NOT has_run))),
emptied AS (
    UPDATE @items SET {{range $i, $_ := items}}{{if $i}}, {{end}}{{.}} = NULL{{end}}
    WHERE ctid = ANY (ARRAY(SELECT place FROM found WHERE NOT is_held AND has_run))
),
-- The mark is on the run, since a handler's transaction may hold the id. Like a renewal, this
-- locks the runs in the order of their ids.
marked AS (
    UPDATE @runs SET cleared = true
    WHERE queue = $queue AND id = ANY (ARRAY(
        SELECT id FROM @runs run WHERE queue = $queue AND lease_ends_at > 0
            AND (SELECT run_state FROM @items WHERE id = run.id AND queue = $queue) = 'live'))
),
counted AS (
    INSERT INTO @counts (queue, pending, canceled) SELECT $queue, -count(*), count(*) FROM found WHERE NOT is_held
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
