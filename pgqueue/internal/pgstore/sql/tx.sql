-- The statements in a user's transaction. They wait for locks as any statement does. They
-- take no arrays, so that any driver of database/sql can run them.

-- The planner's settings are the user's here, and a plan that a connection has kept from when
-- a table was empty would scan it once it is large. Each of these two prevents that.
--
-- "planned anew" is true. It makes a plan that does not know $true look so costly that the server
-- plans each call for the table as it is. That doubles the time of a write, so writes check
-- "is large" instead, and the client sends them under another text once the table has grown.
{{define "planned anew"}}($true OR (SELECT count(*) FROM generate_series(1, 100000)) > 0){{end}}
{{define "is large"}}(pg_relation_size(@items_name) > 200000){{end}}

-- The id's row, if it has this lease, or any if $token is empty.
{{define "own row"}}id = $id AND queue = $queue AND $token IN ('', token){{end}}

-- Locks the id's row and returns its state, as "write" does. That is -1 if the row has changed under the
-- statement, as whoever it waited for may have deleted it and added another.
{{define "lock in tx"}}
SELECT coalesce(
    (SELECT {{template "state" "run_state"}} + CASE WHEN {{template "matches" "$expected"}} THEN {{stateCount}} ELSE 0 END
     FROM @items WHERE {{template "own row"}} FOR UPDATE),
    (SELECT -1 FROM @items WHERE {{template "own row"}} LIMIT 1), 0), {{template "is large"}}
WHERE {{template "planned anew"}} AND {{template "format is known"}}
{{end}}

-- Locks the id. For one that has no row it adds a blank one and returns true. That row holds the
-- id even after "delete blank row".
{{define "hold in tx"}}
INSERT INTO @items (queue, id) SELECT $queue, $id WHERE {{template "format is known"}}
ON CONFLICT (id, queue) DO UPDATE SET token = NULL WHERE false
RETURNING true
{{end}}

-- Stores a change if the id's row is in the state $state, and returns a row if it has. A
-- Schedule also adds an id that has no row. It reads nothing first, so serializable
-- transactions with new ids do not conflict.
{{define "change in tx"}}
WITH {{if .Draws}}drawn AS MATERIALIZED (
    SELECT nextval(@seq_name) AS number, $time + $is_from_now::integer * {{template "now"}} AS soonest
),{{end}}
changed AS (
    {{if .Schedules}}
    INSERT INTO @items AS item (queue, id, {{itemColumns}})
    SELECT $queue, $id, soonest, number, $attempt, 0 {{range contents}}, ${{.}}{{end}},
        {{if .Series}}nullif($rule, ''), $planned_at, $resumes_at, $last_error{{else}}NULL, NULL, NULL, NULL{{end}} FROM drawn
    ON CONFLICT (id, queue) DO UPDATE
    SET (run_state, {{itemColumns}}) = (nullif($run_state, '')
        {{range items}}, {{if and $.KeepsPlace (eq . "seq")}}item{{else}}excluded{{end}}.{{.}}{{end}})
    WHERE (SELECT {{template "state" "run_state"}} FROM (SELECT item.due_at, item.run_state) item) = $state
    RETURNING CASE WHEN xmax = 0 THEN $totals_if_new ELSE $totals END AS totals, topic -- only a new row has no locker
    {{else}}
        {{if .Deletes}}DELETE FROM @items{{else}}UPDATE @items SET run_state = nullif($run_state, '')
            {{if .Draws}}, (due_at, seq) = (SELECT soonest, number FROM drawn){{end}}
            {{if .Amends}}{{range contents}}, {{.}} = ${{.}}{{end}}
            {{else if .Empties}}{{range items}}, {{.}} = NULL{{end}}
            {{else if .Series}}, (attempt, lost_leases, planned_at) = (1, 0, $planned_at){{end}}
        {{end}}
    WHERE {{template "own row"}} AND {{template "state" "run_state"}} = $state AND (SELECT {{template "is large"}}) = $is_large
    RETURNING $totals AS totals, topic, due_at
    {{end}}
)
INSERT INTO @counts (queue, stirred, seq, soonest, pending_so_far, {{totalColumns}})
SELECT $queue, CASE WHEN topic <> '' THEN ARRAY[sha256(topic)] END, {{if .Draws}}number, soonest{{else}}nextval(@seq_name), {{if .Amends}}due_at{{else}}NULL{{end}}{{end}},
    $pending_so_far + totals[1] {{range $i, $_ := totals}}, totals[{{$i}} + 1]{{end}}
FROM changed {{if .Draws}}, drawn{{end}} WHERE {{template "format is known"}}
RETURNING true, {{if .Draws}}({{template "announce"}})::text{{else}}NULL{{end}}
{{end}}

-- Returns how many items are pending apart from this transaction's writes, and how many those
-- have added. It reads the transaction's own counts only from its last Schedule on, or each write
-- would be slower than the one before. The subqueries hide the bounds, so the planner takes an index.
{{define "pending in tx"}}
SELECT
    (SELECT coalesce(sum(pending), 0)::bigint FROM @counts WHERE queue = $queue AND xid >= (SELECT '0'::xid8) AND xid < (SELECT own)) +
    (SELECT coalesce(sum(pending), 0)::bigint FROM @counts WHERE queue = $queue AND xid > (SELECT own) AND xid < (SELECT most::text::xid8)),
    (SELECT coalesce(sum(coalesce(pending_so_far, pending)), 0)::bigint FROM @counts
     WHERE queue = $queue AND xid = (SELECT own) AND seq < (SELECT most) AND seq >= coalesce((
        SELECT seq FROM @counts WHERE queue = $queue AND xid = (SELECT own) AND pending_so_far IS NOT NULL ORDER BY seq DESC LIMIT 1), 0))
FROM (SELECT pg_current_xact_id() AS own, 9223372036854775807 AS most OFFSET 0) constants WHERE {{template "planned anew"}}
{{end}}
