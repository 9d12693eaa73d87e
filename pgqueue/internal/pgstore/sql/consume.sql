-- A consumer's statements, apart from "settle" in change.sql.

-- Comes with a consumer's first exchange. It also deletes the receipts that are a day old.
{{define "register"}}
WITH expired AS (
    DELETE FROM @receipts WHERE (sender, number) IN (
        SELECT sender, number FROM @receipts WHERE written_at < {{template "server time"}} - 86400000000 FOR UPDATE SKIP LOCKED)
)
INSERT INTO @queues AS known (queue, longest_poll) VALUES ($queue, $poll)
ON CONFLICT (queue) DO UPDATE SET longest_poll = $poll WHERE known.longest_poll < $poll
{{end}}

-- Finds out whether the first try of an exchange was applied. It writes, so that its commit
-- waits until a synchronous standby has that try too.
{{define "find receipt"}}
UPDATE @receipts SET written_at = {{template "server time"}} WHERE sender = $sender AND number = $number
RETURNING reply::integer[], letters_deleted
{{end}}

-- The order is random, so that leases which cannot be taken back yet hide no others.
{{define "lapsed"}}
SELECT id, token, lease_ends_at FROM @runs
WHERE queue = $queue AND lease_ends_at > 0 AND lease_ends_at <= least($lapsed_by, {{template "server time"}})
ORDER BY random() LIMIT $size
{{end}}

-- Without this lock, two consumers would each delete all the letters beyond MaxDead.
{{define "lock letters"}}SELECT pg_advisory_xact_lock($trim_lock){{end}}
{{define "trim letters"}}
WITH deleted AS (
    DELETE FROM @dead WHERE ctid = ANY (ARRAY(
        SELECT ctid FROM @dead WHERE queue = $queue ORDER BY seq
        LIMIT (SELECT least(greatest(sum(letters) - $max_dead, 0), $most_trimmed) FROM @counts WHERE queue = $queue)
        FOR UPDATE SKIP LOCKED))
    RETURNING 1
),
counted AS (INSERT INTO @counts (queue, letters) SELECT $queue, -count(*) FROM deleted HAVING count(*) > 0)
UPDATE @receipts SET letters_deleted = (SELECT count(*) FROM deleted) WHERE sender = $sender AND number = $number
RETURNING letters_deleted
{{end}}

-- The pending items of one lane whose ids are free.
{{define "ready"}}@items WHERE queue = $queue AND {{template "lane"}} = {{.}} AND token IS NULL{{end}}

{{define "is suspect"}}(lost_leases > 0 AND lost_leases = $suspect_at){{end}}

-- Makes the table "due", which has the due items in the order in which they start. It reads only as many as are used.
{{define "due"}}
generate_series(1, -1, -1) level, LATERAL (
    ({{template "due in lane" "2 * level"}}) UNION ALL ({{template "due in lane" "2 * level + 1"}}) ORDER BY due_at, seq
) due
{{end}}
{{define "due in lane"}}
SELECT ctid AS place, xmin AS version, due_at, seq FROM {{template "ready" .}} {{template "above floor" .}} AND due_at <= {{template "now"}}
ORDER BY due_at, seq
{{end}}

-- Makes the table "item" from a row of "due", unless another transaction holds that or has changed it.
{{define "locked item"}}
LATERAL (
    SELECT id, {{itemColumns}}, {{template "bytes"}} AS bytes FROM @items WHERE ctid = due.place AND xmin = due.version FOR UPDATE SKIP LOCKED
) item
{{end}}

-- Moves the items of the table "picked" into runs, if the table "summary" has a row with their ids.
-- Each leaves its topic in its row, for filters. A series leaves all its contents, which a user's transaction can amend.
{{define "start runs"}}
started AS (
    INSERT INTO @runs (queue, id, token, lease_ends_at, started_at, overruns_at, {{itemColumns}})
    SELECT $queue, id, $token, {{template "server time"}} + $lease, {{template "now"}},
        {{template "now"}} + coalesce(nullif((timeout_ns + 999) / 1000, 0), nullif($default_timeout, 0)), {{itemColumns}}
    FROM picked WHERE EXISTS (SELECT FROM summary)
),
taken AS (
    UPDATE @items SET token = $token, run_state = 'live',
        (due_at, seq, attempt, lost_leases, planned_at, resumes_at, last_error) = (NULL, NULL, NULL, NULL, NULL, NULL, NULL)
        {{range contents}}{{if ne . "topic"}}, {{.}} = CASE WHEN rule IS NOT NULL THEN {{.}} END{{end}}{{end}}
    WHERE id = ANY ((SELECT ids FROM summary)::bytea[]) AND queue = $queue
)
{{end}}

{{define "claim columns"}}
coalesce(id, ''), coalesce(due_at, 0), coalesce(seq, 0), coalesce(attempt, 0), coalesce(lost_leases, 0),
coalesce(priority, 0), coalesce(timeout_ns, 0), topic, value, rule, planned_at, resumes_at, last_error
{{end}}

-- Claims due items, and says when to ask again. It returns a row for each claim, or one row
-- without a claim.
--
-- The server sends the reply before it commits. One that outgrew the socket's buffers would
-- let a frozen client keep its locks. So large claims are withheld, for "claims" to read.
{{define "claim"}}
WITH {{template "floors"}}
queue AS MATERIALIZED (
    SELECT {{template "is paused"}} {{if .HasLimits}}OR current_setting('delayqueue.is_behind')::boolean{{end}} AS is_paused
),
{{if .HasLimits}}{{template "allowed"}},{{end}}
-- These frames end before the current row. One that included it would read, and so lock, a row too many.
chosen AS (
    SELECT * FROM (
        SELECT item.*, {{template "is suspect"}} AS is_suspect,
            count(*) FILTER (WHERE {{template "is suspect"}}) OVER (ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING) AS suspects_before
        FROM {{if .HasLimits}}allowed due{{else}}{{template "due"}}{{end}}, {{template "locked item"}}
    ) due
    WHERE NOT is_suspect OR suspects_before < $suspects_wanted
    LIMIT (SELECT CASE WHEN is_paused THEN 0 ELSE $wanted END FROM queue)
),
picked AS MATERIALIZED (
    SELECT * FROM (SELECT *, sum(bytes) OVER (ROWS UNBOUNDED PRECEDING) AS bytes_so_far FROM chosen) chosen
    WHERE bytes_so_far - bytes < $max_bytes
),
summary AS MATERIALIZED (
    SELECT coalesce(array_agg(id), '{}') AS ids, coalesce(sum(bytes), 0) AS bytes,
        count(*) < $wanted AND coalesce(sum(bytes), 0) < $max_bytes {{if .HasLimits}}AND NOT EXISTS (SELECT FROM looked){{end}} AS saw_all,
        count(*) FILTER (WHERE suspects_before > $suspects_wanted) > 0 AS passed_suspect
    FROM picked
),
{{template "start runs"}},
{{if .HasLimits}}{{template "spent"}},{{end}}
counted AS (
    INSERT INTO @counts (queue, pending, stirred)
    SELECT $queue, -cardinality(ids), stirred
    FROM summary, (SELECT {{if .HasLimits}}array_agg(digest) FROM looked{{else}}NULL::bytea[]{{end}}) topics (stirred)
    WHERE ids <> '{}' OR stirred IS NOT NULL
),
-- An idle exchange writes nothing. A repeat always does, to shut out a first try that is still on its way.
{{if .Signs}}reply AS (SELECT '{}'::text AS content FROM summary WHERE ids <> '{}' OR $is_repeat), {{template "sign"}},{{end}}
-- A few of the due items that had to be left, although there was room for them. A row's xmax is
-- the latest transaction to have locked it.
left_behind AS MATERIALIZED (
    SELECT xidsend(holder) || id AS holder_and_id, {{template "is suspect"}} AS is_suspect FROM (
        SELECT due.* FROM generate_series(3, -2, -1) lane, LATERAL (
            SELECT xmax AS holder, id, lost_leases FROM {{template "ready" "lane"}} {{template "above floor" "lane"}} AND due_at <= {{template "now"}}
            ORDER BY due_at, seq
        ) due
        {{if .HasLimits}}
        WHERE lane % 2 = 0 UNION ALL
        SELECT due.* FROM {{template "due heads"}}, LATERAL (SELECT xmax, id, lost_leases FROM {{template "due behind head"}} ORDER BY due_at, seq) due
        {{end}}
    ) due
    WHERE (SELECT saw_all AND NOT is_paused FROM summary, queue) AND id <> ALL ((SELECT ids FROM summary)::bytea[]) LIMIT 8
),
answer AS MATERIALIZED (
    SELECT {{template "now"}} AS now, {{template "server time"}} AS lease_now,
        CASE WHEN is_paused THEN NULL WHEN NOT saw_all THEN {{template "now"}} ELSE least((
            SELECT min(due_at) FROM generate_series(-2, 3, {{if .HasLimits}}2{{else}}1{{end}}) lane, LATERAL (
                SELECT due_at FROM {{template "ready" "lane"}} AND due_at > {{template "now"}} {{template "before next poll"}} ORDER BY due_at LIMIT 1
            ) head) {{if .HasLimits}}, {{template "next start of a topic"}}{{end}})
        END AS next_due,
        (SELECT lease_ends_at FROM @runs WHERE queue = $queue AND lease_ends_at > 0 AND lease_ends_at > $lapsed_by {{template "if leases are read"}}
         ORDER BY lease_ends_at LIMIT 1) AS next_lapse,
        passed_suspect OR EXISTS (SELECT FROM left_behind) AS passed_over,
        bytes > $largest_reply AS is_withheld
    FROM summary, queue
)
SELECT {{template "claim columns"}}, answer.*,
    CASE WHEN coalesce(bytes_so_far = bytes, true) THEN ARRAY(SELECT holder_and_id FROM left_behind WHERE NOT is_suspect) END
FROM answer LEFT JOIN picked ON NOT is_withheld
{{if .HasLimits}}WHERE {{template "announce to other consumers" .}}{{end}}
{{end}}

-- Returns those claims of one exchange that still stand.
{{define "claims"}}
SELECT id, {{itemColumns}} FROM @runs WHERE queue = $queue AND lease_ends_at > 0 AND token = $token
{{end}}

-- Renews the leases that still stand. The index has it lock them in the order of their ids,
-- so two calls cannot deadlock. IS TRUE keeps the planner from making a join, which might not.
{{define "extend"}}
WITH asked AS MATERIALIZED (SELECT unnest($ids) AS id, unnest($tokens) AS token),
renewed AS (
    UPDATE @runs SET lease_ends_at = greatest(lease_ends_at, {{template "server time"}} + $lease)
    WHERE id = ANY ($ids) AND queue = $queue AND ((id, token) IN (SELECT id, token FROM asked)) IS TRUE
    RETURNING id, token
)
SELECT ARRAY(SELECT (id, token) IN (SELECT id, token FROM renewed) FROM asked)
{{end}}
