-- How a consumer stays fast behind a long transaction. ../floors.go says when it does this.

-- How many entries of the indexes by due time and by lease this connection has read.
{{define "count reads"}}
SELECT coalesce(pg_stat_get_xact_tuples_returned(to_regclass(@items_lane_name)) + pg_stat_get_xact_tuples_returned(to_regclass(@runs_lease_name)), 0)
{{end}}

-- Moves each lane's floor to its first ready item, or to now if none is due. A locked item counts, so no floor passes it.
-- It returns the floors with its snapshot, and leaves them in a setting for the claim.
--
-- A transaction that $snapshot did not see may have made an item ready below a floor, however late it committed. Its
-- row in @counts has that due time. A fold passes the time on, but only once, so after two folds all floors drop.
{{define "find floors"}}
WITH news AS MATERIALIZED (
    SELECT min(CASE WHEN NOT pg_visible_in_snapshot(last_fold, $snapshot::pg_snapshot) THEN $oldest ELSE soonest END) AS soonest FROM (
        SELECT soonest, last_fold FROM @counts WHERE queue = $queue AND xid >= pg_snapshot_xmax($snapshot::pg_snapshot)
        UNION ALL
        SELECT own.* FROM pg_snapshot_xip($snapshot::pg_snapshot) unfinished,
            LATERAL (SELECT soonest, last_fold FROM @counts WHERE queue = $queue AND xid = unfinished ORDER BY seq) own
    ) unseen
),
floors AS MATERIALIZED (
    SELECT array_agg(coalesce(due_at, {{template "now"}})) AS times, array_agg(coalesce(seq, 0)) AS seqs
    FROM (
        SELECT lane, least(coalesce($floor_times[lane + 3], $oldest), soonest) AS floor_time,
            CASE WHEN soonest <= $floor_times[lane + 3] THEN 0 ELSE coalesce($floor_seqs[lane + 3], 0) END AS floor_seq
        FROM news, generate_series(-2, 3) lane OFFSET 0
    ) old
    LEFT JOIN LATERAL (
        SELECT due_at, seq FROM {{template "ready" "lane"}} AND (due_at, seq) >= (floor_time, floor_seq) AND due_at <= {{template "now"}}
        ORDER BY due_at, seq LIMIT 1
    ) first ON true
)
SELECT times, seqs, pg_current_snapshot()::text, set_config('delayqueue.floors', (times || seqs)::text, true) FROM floors
{{end}}

-- The rest is for the statements that claim. Without floors, each of these is empty.

{{define "floors"}}{{if hasFloors}}floors AS MATERIALIZED (SELECT current_setting('delayqueue.floors')::bigint[] AS places),{{end}}{{end}}

{{define "above floor"}}
{{if hasFloors}}AND (due_at, seq) >= ((SELECT places FROM floors)[{{.}} + 3], (SELECT places FROM floors)[{{.}} + 9]){{end}}
{{end}}

-- Canceled items leave entries in the future too. The consumer polls before that time, unless it has a clock that can jump.
{{define "before next poll"}}
{{if hasFloors}}AND due_at <= CASE WHEN $clock IS NULL THEN {{template "server time"}} + 2 * $poll ELSE 9223372036854775807 END{{end}}
{{end}}

{{define "if leases are read"}}{{if hasFloors}}AND $reads_leases{{end}}{{end}}
