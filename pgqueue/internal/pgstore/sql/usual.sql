-- Short cuts for the commonest calls. The server spends more time on setting a statement up than
-- on a few rows, and these are small. Each acts only on ids that are in the usual state, for which
-- $totals has the effect. In any other case the client goes on to the statements of change.sql.

-- True if "admit" in call.sql would neither refuse the call nor move the sequence.
{{define "is admitted"}}
NOT EXISTS (SELECT FROM @receipts WHERE sender = $sender AND number >= $refused_from)
{{if .Draws}}AND (SELECT nextval(@seq_name)) > coalesce({{template "highest"}}, 0){{end}}
{{end}}

{{define "totals times"}}{{$factor := .}}{{range $i, $_ := totals}}, $totals[{{$i}} + 1] * {{$factor}}{{end}}{{end}}

-- Stores all the items and returns a row, if all their ids are new. With Replaces it does so if
-- all are pending, and none has a run or is locked.
{{define "put"}}
WITH {{if .Replaces}}old AS MATERIALIZED (
    SELECT topic FROM @items WHERE id = ANY ($ids) AND queue = $queue AND token IS NULL FOR UPDATE SKIP LOCKED
),{{end}}
added AS (
    INSERT INTO @items (queue, id, {{itemColumns}})
    SELECT $queue, unnest($ids), unnest($times) + unnest($from_now)::integer * {{template "now"}}, nextval(@seq_name),
        unnest($all_attempt), 0 {{range contents}}, unnest($all_{{.}}){{end}},
        {{if .Series}}nullif(unnest($all_rule), ''), unnest($all_planned_at), unnest($all_resumes_at), unnest($all_last_error)
        {{else}}NULL, NULL, NULL, NULL{{end}}
    WHERE {{template "is admitted" .}}
    {{if .Replaces}}
        AND cardinality($ids) = (SELECT count(*) FROM old)
    ON CONFLICT (id, queue) DO UPDATE SET ({{itemColumns}}) = ({{excludedItem}})
    {{else}}
        AND NOT EXISTS (SELECT FROM @items WHERE id = ANY ($ids) AND queue = $queue)
        {{if .Limited}}AND {{template "room"}} >= cardinality($ids){{end}} AND {{template "shorten waits"}}
    {{end}}
    RETURNING seq, due_at, topic
)
INSERT INTO @counts (queue, seq, soonest, stirred, {{totalColumns}})
SELECT $queue, max(seq), min(due_at), {{template "digests" "topic"}} {{if .Replaces}}|| (SELECT {{template "digests" "topic"}} FROM old){{end}}
    {{template "totals times" "count(*)"}} FROM added HAVING count(*) > 0
RETURNING true, {{template "announce"}}, set_config('lock_timeout', '0', true)
{{end}}

-- Removes, or with Draws moves, those of the ids that are only pending and not locked. It returns
-- their positions.
{{define "remove or move"}}
WITH {{if .Draws}}{{template "drawn"}},{{end}}
changed AS (
    {{if .Draws}}
    UPDATE @items SET seq = (SELECT numbers FROM drawn)[array_position($ids, id)],
        due_at = $times[array_position($ids, id)] + $from_now[array_position($ids, id)]::integer * {{template "now"}}
    {{else}}DELETE FROM @items{{end}}
    WHERE ctid = ANY (ARRAY(
        SELECT ctid FROM @items WHERE id = ANY ($ids) AND queue = $queue AND token IS NULL AND {{template "is admitted" .}}
        FOR UPDATE SKIP LOCKED))
    RETURNING id, topic {{if .Draws}}, seq, due_at{{end}}
)
INSERT INTO @counts (queue, stirred, seq, soonest, {{totalColumns}})
SELECT $queue, {{template "digests" "topic"}}, {{if .Draws}}max(seq), min(due_at){{else}}NULL, NULL{{end}} {{template "totals times" "count(*)"}}
FROM changed HAVING count(*) > 0
RETURNING ARRAY(SELECT array_position($ids, id) - 1 FROM changed), {{if .Draws}}{{template "announce"}}{{else}}NULL{{end}}
{{end}}

-- A whole exchange of a consumer without limits. It ends runs whose ids are all in the state $state and so leave no row. It claims
-- items, if none of them has lost a lease and they are not too many bytes. Otherwise it changes nothing
-- and returns no row. Its rows are those of "claim" in consume.sql, but next_due does not leave
-- out what was passed over.
{{define "cycle"}}
WITH {{template "floors"}}
picked AS MATERIALIZED (
    SELECT item.* FROM {{template "due"}}, {{template "locked item"}}
    WHERE NOT {{template "is paused"}} LIMIT $wanted
),
summary AS MATERIALIZED (
    SELECT coalesce(array_agg(id), '{}') AS ids, coalesce(sum(bytes), 0) AS bytes FROM picked
    HAVING coalesce(max(lost_leases) = 0 AND sum(bytes) < $max_bytes, true) AND {{template "is admitted" .}}
    {{if .Settles}}AND cardinality($ids) = cardinality(ARRAY(
        SELECT 1 FROM @items
        WHERE id = ANY ($ids) AND queue = $queue AND token = $tokens[array_position($ids, id)] AND {{template "state" "run_state"}} = $state
        FOR UPDATE SKIP LOCKED)){{end}}
),
{{if .Settles}}
freed AS (DELETE FROM @items WHERE id = ANY ($ids) AND queue = $queue AND EXISTS (SELECT FROM summary)),
-- This may wait for a renewal. Both lock the runs in the order of their ids.
ended AS (DELETE FROM @runs WHERE id = ANY ($ids) AND queue = $queue AND EXISTS (SELECT FROM summary) RETURNING topic),
{{end}}
{{template "start runs"}},
counted AS (
    INSERT INTO @counts (queue, stirred, {{totalColumns}})
    SELECT $queue, {{if .Settles}}(SELECT {{template "digests" "topic"}} FROM ended){{else}}NULL{{end}},
        -cardinality(ids) {{range $i, $_ := totals}}{{if $i}},{{else}}+{{end}} $totals[{{$i}} + 1] * cardinality($ids){{end}}
    FROM summary WHERE {{.Settles}} OR ids <> '{}'
),
reply AS (SELECT array_fill($state, ARRAY[cardinality($ids)])::text AS content FROM summary WHERE {{.Settles}} OR ids <> '{}'),
{{template "sign"}},
answer AS MATERIALIZED (
    SELECT {{template "now"}} AS now, {{template "server time"}} AS lease_now,
        CASE WHEN cardinality(ids) = $wanted AND $wanted > 0 THEN {{template "now"}} WHEN NOT {{template "is paused"}} THEN (
            SELECT min(due_at) FROM generate_series(-2, 3) lane, LATERAL (
                SELECT due_at FROM {{template "ready" "lane"}} {{template "above floor" "lane"}} {{template "before next poll"}}
                    AND due_at IS NOT NULL AND id <> ALL (ids) ORDER BY due_at LIMIT 1
            ) head)
        END AS next_due,
        (SELECT lease_ends_at FROM @runs WHERE queue = $queue AND lease_ends_at > 0 AND id <> ALL ($ids) {{template "if leases are read"}}
         ORDER BY lease_ends_at LIMIT 1) AS next_lapse,
        false AS passed_over, bytes > $largest_reply AS is_withheld
    FROM summary
)
SELECT {{template "claim columns"}}, answer.*, NULL::bytea[] FROM answer LEFT JOIN picked ON NOT is_withheld
{{end}}
