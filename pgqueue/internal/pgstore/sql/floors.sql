-- How a consumer stays fast behind a long transaction. ../floors.go says when it does this.

-- How many entries of the indexes by due time and by lease this connection has read.
{{define "count reads"}}
SELECT coalesce(pg_stat_get_xact_tuples_returned(to_regclass(@items_lane_name)) + pg_stat_get_xact_tuples_returned(to_regclass(@runs_lease_name)), 0)
{{end}}

-- What the claim before it has found. Both are null if that did not get so far.
{{define "read floors"}}
SELECT nullif(current_setting('delayqueue.floors', true), '')::bigint[], nullif(current_setting('delayqueue.snapshot', true), '')
{{end}}

-- The rest is for the statements that claim. Without floors, each of these is empty.

-- Moves each lane's floor to its first ready item, or to now if none is due. A locked item counts, so no floor passes it.
-- $floors and the column places have six times, six sequence numbers, and when the server started.
--
-- A transaction that $snapshot did not see may have made an item ready below a floor, however late it committed. Its
-- row in @counts has that due time. A fold passes the time on, but only once. So after two folds all floors drop, as on another server.
{{define "floors"}}{{if hasFloors}}
news AS MATERIALIZED (
    SELECT CASE WHEN $floors[13] = {{template "server start"}} AND bool_and(pg_visible_in_snapshot(last_fold, $snapshot::pg_snapshot)) IS NOT FALSE
        THEN min(soonest) ELSE $oldest END AS soonest
    FROM (
        SELECT soonest, last_fold FROM @counts WHERE queue = $queue AND xid >= pg_snapshot_xmax($snapshot::pg_snapshot)
        UNION ALL
        SELECT own.* FROM (
            SELECT writer FROM pg_snapshot_xip($snapshot::pg_snapshot) writer WHERE pg_visible_in_snapshot(writer, pg_current_snapshot()) OFFSET 0
        ) ended, LATERAL (SELECT soonest, last_fold FROM @counts WHERE queue = $queue AND xid = writer ORDER BY seq) own
    ) unseen
),
raised AS MATERIALIZED (
    SELECT array_agg(coalesce(due_at, {{template "now"}})) || array_agg(coalesce(seq, 0)) || {{template "server start"}} AS places
    FROM (
        SELECT lane, least($floors[lane + 3], soonest) AS floor_time,
            CASE WHEN soonest IS NULL OR soonest > $floors[lane + 3] THEN $floors[lane + 9] ELSE 0 END AS floor_seq
        FROM news, generate_series(-2, 3) lane OFFSET 0
    ) old
    LEFT JOIN LATERAL (
        SELECT due_at, seq FROM {{template "ready" "lane"}} AND (due_at, seq) >= (floor_time, floor_seq) AND due_at <= {{template "now"}}
        ORDER BY due_at, seq LIMIT 1
    ) first ON true
),
floors AS MATERIALIZED (
    SELECT places, set_config('delayqueue.floors', places::text, true) AS kept, set_config('delayqueue.snapshot', pg_current_snapshot()::text, true) AS seen
    FROM raised
),
{{end}}{{end}}
{{define "server start"}}(date_part('epoch', pg_postmaster_start_time()) * 1000000)::bigint{{end}}

{{define "above floor"}}
{{if hasFloors}}AND (due_at, seq) >= ((SELECT places FROM floors)[{{.}} + 3], (SELECT places FROM floors)[{{.}} + 9]){{end}}
{{end}}

-- Canceled items leave entries in the future too. The consumer polls before that time, unless it has a clock that can jump.
{{define "before next poll"}}
{{if hasFloors}}AND due_at <= CASE WHEN $clock IS NULL THEN {{template "server time"}} + 2 * $poll ELSE 9223372036854775807 END{{end}}
{{end}}

{{define "if leases are read"}}{{if hasFloors}}AND $reads_leases{{end}}{{end}}
