-- The reads. Each sees one instant.

-- An old snapshot can show a row that has gone, beside the transaction's own.
{{define "get"}}
SELECT id, {{itemColumns}} FROM @items
WHERE id = $id AND queue = $queue AND seq IS NOT NULL {{if .InTx}}AND {{template "planned anew"}} AND {{template "format is known"}}{{end}}
ORDER BY seq DESC LIMIT 1
{{end}}

-- Returns the pending item or else a running series, the id's state, and its version. As in "get", a
-- transaction can see two rows.
{{define "look"}}
SELECT {{template "claim columns"}}, state, version FROM (
    SELECT item.id {{range items}}, coalesce(item.{{.}}, run.{{.}}) AS {{.}}{{end}}, state, version
    FROM (
        SELECT *, {{template "state" "run_state"}} AS state, xidsend(xmin) AS version FROM @items
        WHERE id = $id AND queue = $queue {{if .InTx}}AND {{template "planned anew"}} ORDER BY seq DESC NULLS LAST LIMIT 1{{end}}
    ) item
    LEFT JOIN (SELECT * FROM @runs WHERE id = $id AND queue = $queue) run ON run_state = 'live' AND item.rule IS NOT NULL
) seen
{{end}}

-- The highest sequence number so far. The sequence alone may be behind after a copy of the rows.
{{define "newest"}}
SELECT greatest(last_value, {{template "highest"}}) FROM @seq
{{end}}

-- Cuts the ordered table "page" short once it has $max_bytes.
{{define "within size"}}
(SELECT *, sum({{template "bytes"}}) OVER (ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING) AS bytes_before FROM page) page
WHERE coalesce(bytes_before, 0) < $max_bytes
{{end}}

{{define "read columns"}}id {{range items}}, {{if and $.WithoutValues (eq . "value")}}''::bytea AS {{end}}{{.}}{{end}}{{end}}

-- The conditions of a filter. Each statement below leaves out what would let a plan take another index.
{{define "in topic"}}sha256(topic) = sha256($topic) AND topic <> ''{{end}}
{{define "with prefix"}}id BETWEEN $first_id AND $last_id AND $topic IN ('', topic){{end}}

-- The pending items after a position, but none written after $newest.
{{define "pending"}}
WITH page AS MATERIALIZED (
    {{if .ByPrefix}}
    SELECT {{template "read columns" .}} FROM @items WHERE queue = $queue AND {{template "with prefix"}} AND seq <= $newest ORDER BY id LIMIT $size
    {{else}}
    SELECT head.* FROM generate_series({{if .ByTopic}}-1, 1{{else}}-2, 3{{end}}) lane, LATERAL (
        SELECT {{template "read columns" .}} FROM @items
        WHERE queue = $queue AND (due_at, seq) > ($after_due, $after_seq) AND seq <= $newest
            AND {{if .ByTopic}}{{template "in topic"}} AND priority{{else}}due_at IS NOT NULL AND {{template "lane"}}{{end}} = lane
        ORDER BY due_at, seq LIMIT $size
    ) head ORDER BY due_at, seq LIMIT $size
    {{end}}
)
SELECT id, {{itemColumns}} FROM {{template "within size"}}
{{end}}

-- The ids whose pending item or live run matches. No other row has a topic. The order holds the
-- plan to the right index.
{{define "ids"}}
SELECT id FROM @items WHERE queue = $queue {{if .InTx}}AND {{template "planned anew"}} AND {{template "format is known"}}{{end}}
    AND {{if .ByTopic}}{{template "in topic"}} ORDER BY priority, due_at{{else}}topic IS NOT NULL AND {{template "with prefix"}} ORDER BY id{{end}}
{{end}}

-- The dead letters whose keys are from $low to $high. By prefix, $low is only for the first id.
{{define "letters"}}
WITH page AS MATERIALIZED (
    SELECT id, due_at, seq, attempt, 0 AS lost_leases, priority, timeout_ns, topic, {{if .WithoutValues}}''::bytea AS {{end}}value,
        rule, planned_at, NULL::bigint AS resumes_at, NULL::bytea AS last_error, died_at, reason
    FROM @dead WHERE queue = $queue AND
    {{if .ByPrefix}}
        id <> '' AND {{template "with prefix"}} AND (id, seq) >= ($first_id, $low) AND seq + 0 <= $high ORDER BY id, seq
    {{else if .ByTopic}}
        -- With an equal sign, the primary key would give this order too.
        topic <> '' AND (sha256(topic), seq) >= (sha256($topic), $low) AND sha256(topic) <= sha256($topic) AND seq + 0 <= $high
        ORDER BY sha256(topic), seq
    {{else}}
        seq BETWEEN $low AND $high ORDER BY seq {{if .NewestFirst}}DESC{{end}}
    {{end}}
    LIMIT $size
)
SELECT id, {{itemColumns}}, died_at, reason FROM {{template "within size"}}
{{end}}

-- The runs that have no outcome yet.
{{define "running runs"}}
@runs run WHERE queue = $queue AND lease_ends_at > 0
    AND (SELECT run_state FROM @items WHERE id = run.id AND queue = $queue) NOT IN ('settled', 'completed')
{{end}}
{{define "running"}}SELECT {{template "read columns" .}}, started_at, overruns_at FROM {{template "running runs"}}{{end}}

{{define "state of queue"}}
SELECT totals.*, runs.*, {{template "is paused"}}, (
    SELECT greatest({{template "now"}} - min(due_at), 0) FROM generate_series(-2, 3) lane, LATERAL (
        SELECT due_at FROM @items WHERE queue = $queue AND {{template "lane"}} = lane AND due_at IS NOT NULL ORDER BY due_at LIMIT 1
    ) head)
FROM (SELECT count(*) {{range totals}}, coalesce(sum({{.}}), 0)::bigint{{end}} FROM @counts WHERE queue = $queue) totals,
    (SELECT count(*), count(*) FILTER (WHERE overruns_at <= {{template "now"}}) FROM {{template "running runs"}}) runs
{{end}}

{{define "health"}}
SELECT {{template "now"}}, max(failed_at), coalesce(sum(letters), 0)::bigint, {{template "is surveyed"}}, least(
    (SELECT min(due_at) FROM generate_series(-1, 1) level, LATERAL (
        (SELECT due_at FROM {{template "ready" "2 * level"}} AND due_at IS NOT NULL ORDER BY due_at LIMIT 1) UNION ALL
        (SELECT due_at FROM @heads WHERE queue = $queue AND seq > 0 AND priority = level ORDER BY due_at LIMIT 1)
    ) head),
    (SELECT opens_at FROM @topics WHERE queue = $queue AND opens_at IS NOT NULL ORDER BY opens_at LIMIT 1))
FROM @counts WHERE queue = $queue
{{end}}

-- The server checks for a standby and for the role's rights before it finds that there is no row to write.
{{define "check writes"}}INSERT INTO @items (queue, id) SELECT $queue, '' WHERE false{{end}}

{{define "read clock"}}SELECT {{template "server time"}}{{end}}
