-- The statements that change ids outside a user's transaction. They hold no rules. Each locks
-- its ids, looks up the effect for each id's state in $effects, stores it, and returns the
-- states. ../changes.go makes that table from package record.
--
-- They wait for no id. One that another transaction holds has the state -1, and stays as it is.

-- The state of a row of @items, given the text of its run's state.
{{define "state"}}(due_at IS NOT NULL)::integer + 2 * coalesce(array_position({{runNames}}, {{.}}), 0){{end}}

-- Whether a row of @items has this rule, version or topic. A letter says which. The version is the
-- transaction that wrote the row.
{{define "matches"}}{{.}} IN ('r' || convert_to(rule, 'UTF8'), 'v' || xidsend(xmin), 't' || topic){{end}}

-- A sequence number for each operation.
{{define "drawn"}}drawn AS MATERIALIZED (SELECT ARRAY(SELECT nextval(@seq_name) FROM generate_series(1, $operations)) AS numbers){{end}}

-- Makes the table "next" from "found", whose column "effects" is where the id's are in $effects.
-- It has the new row of each id that changes. old_topic is that of the run that ends, or else of the row.
{{define "next"}}
{{if .Draws}}{{template "drawn"}},{{end}}
effective AS NOT MATERIALIZED (SELECT *, effects + state * {{effectSize}} AS effect FROM found WHERE state >= 0),
next AS MATERIALIZED (
    SELECT id, effect, old_topic, {{effect "action"}} AS action, ({{runNames}})[{{effect "run"}}] AS run_state,
        CASE WHEN {{effect "run"}} > 0 THEN token END AS token,
        CASE {{if .Draws}}WHEN time_of > base THEN $times[time_of] + $from_now[time_of]::integer * {{template "now"}}{{end}}
             WHEN source IN ({{stored}}, {{written}}) THEN due_at {{if .Fails}}WHEN source = {{claimed}} THEN run_due_at{{end}} END AS due_at,
        CASE {{if .Draws}}WHEN time_of > base THEN (SELECT numbers FROM drawn)[time_of]{{end}}
             WHEN source IN ({{stored}}, {{written}}) THEN seq {{if .Fails}}WHEN source = {{claimed}} THEN run_seq{{end}} END AS seq
        {{range contents}},
        CASE {{if $.Schedules}}WHEN item_of > base THEN $all_{{.}}[item_of]{{end}} WHEN source = {{stored}} THEN {{.}}
             {{if $.Fails}}WHEN source = {{claimed}} THEN coalesce({{.}}, run_{{.}}){{end}} END AS {{.}}
        {{end}},
        CASE source WHEN {{stored}} THEN attempt {{if .Schedules}}WHEN {{written}} THEN $all_attempt[item_of]{{end}}
             {{if .Fails}}WHEN {{claimed}} THEN CASE WHEN time_of > base THEN $all_attempt[time_of] ELSE run_attempt END{{end}}
        END AS attempt,
        CASE WHEN source = {{stored}} THEN lost_leases
             {{if .Fails}}WHEN source = {{claimed}} AND time_of = base THEN run_lost_leases + {{effect "lost lease"}}{{end}}
             WHEN source <> {{none}} THEN 0 END AS lost_leases,
        CASE WHEN source = {{written}} THEN {{if and .Series .Schedules}}nullif($all_rule[item_of], ''){{else}}NULL{{end}}
             WHEN source <> {{none}} OR {{effect "run"}} = {{live}} THEN rule END AS rule,
        CASE {{if .Series}}WHEN source = {{written}} THEN $all_planned_at[item_of] WHEN plan_of > base THEN $all_planned_at[plan_of]{{end}}
             WHEN source = {{stored}} THEN planned_at {{if .Fails}}WHEN source = {{claimed}} THEN run_planned_at{{end}} END AS planned_at,
        CASE {{if and .Series .Schedules}}WHEN source = {{written}} THEN $all_resumes_at[item_of]{{end}}
             {{if .Series}}WHEN plan_of > base THEN CASE WHEN source = {{stored}} THEN planned_at END{{end}}
             WHEN source = {{stored}} THEN resumes_at {{if .Fails}}WHEN source = {{claimed}} THEN run_resumes_at{{end}} END AS resumes_at,
        CASE source WHEN {{stored}} THEN last_error {{if and .Series .Schedules}}WHEN {{written}} THEN $all_last_error[item_of]{{end}}
             {{if .Fails}}WHEN {{claimed}} THEN CASE WHEN time_of > base THEN $all_last_error[time_of] ELSE run_last_error END{{end}}
        END AS last_error
    FROM (
        SELECT *, {{effect "source"}} AS source, base + {{effect "item of"}} AS item_of, base + {{effect "time of"}} AS time_of,
            base + {{effect "plan of"}} AS plan_of
        FROM effective
    ) found
    WHERE {{effect "action"}} <> {{keep}} {{if .Guarded}}AND (SELECT holds FROM guard){{end}}
),
deleted AS (
    DELETE FROM @items WHERE id = ANY (ARRAY(SELECT id FROM next WHERE action = {{delete}})) AND queue = $queue
),
-- These rows are locked, so each conflicts. Unlike a join, that finds them by the index in any plan.
updated AS (
    INSERT INTO @items (queue, id, token, run_state, {{itemColumns}})
    SELECT $queue, id, token, run_state, {{itemColumns}} FROM next WHERE action = {{update}}
    ON CONFLICT (id, queue) DO UPDATE
    SET (token, run_state, {{itemColumns}}) = (excluded.token, excluded.run_state, {{excludedItem}})
),
counted AS (
    INSERT INTO @counts (queue, seq, soonest, failed_at, stirred, {{totalColumns}})
    SELECT $queue, {{if .Draws}}(SELECT numbers FROM drawn)[$operations]{{else}}NULL{{end}}, min(due_at) FILTER (WHERE token IS NULL),
        {{if .Fails}}max({{template "now"}}) FILTER (WHERE {{effect "failed"}} > 0){{else}}NULL{{end}},
        {{template "digests" "old_topic"}} || {{template "digests" "nullif(topic, old_topic)"}}
        {{range totals}}, sum({{effect .}}){{end}}
    FROM next HAVING count(*) > 0
    RETURNING soonest
)
{{end}}

-- The writes to ids. Unless the guard holds, it changes nothing. An id that matches what its
-- write expects has a state that is higher: see record.Op.Matches.
{{define "write"}}
WITH
{{if .Limited}}room AS MATERIALIZED (SELECT {{template "room"}} AS ids),{{end}}
found AS MATERIALIZED (
    SELECT change.id, base, token, {{itemColumns}}, topic AS old_topic,
        effects {{if .Limited}}+ (SELECT ids <= 0 FROM room)::integer * {{if .Compares}}2 * {{end}}{{stateCount}} * {{effectSize}}{{end}} AS effects,
        coalesce(state, (SELECT -1 FROM @items WHERE id = change.id AND queue = $queue), 0) AS state
    FROM (SELECT unnest($ids) AS id, unnest($bases) AS base, unnest($effects_of) AS effects) change
    LEFT JOIN LATERAL (
        SELECT token, {{itemColumns}}, {{template "state" "run_state"}}
            {{if .Compares}}+ CASE WHEN
                {{if .Requeues}}rule = $rule AND attempt = 1 AND resumes_at IS NULL AND least(due_at, planned_at) > {{template "now"}}
                {{else}}{{template "matches" "$all_expected[base + 1]"}}{{end}}
            THEN {{stateCount}} ELSE 0 END{{end}} AS state
        FROM @items WHERE id = change.id AND queue = $queue FOR UPDATE SKIP LOCKED
    ) item ON true
),
{{if .Guarded}}
guard AS MATERIALIZED (
    SELECT true
        {{if .InOrder}}AND NOT EXISTS (SELECT FROM found WHERE state < 0){{end}}
        -- The queue is at its limit either for all of the writes, or for none.
        {{if .Limited}}AND (SELECT ids >= $most_added OR ids + $most_removed <= 0 FROM room){{end}}
        {{if .Requeues}}AND EXISTS (SELECT FROM @dead WHERE queue = $queue AND seq = $letter FOR UPDATE){{end}}
    AS holds
),
{{end}}
{{template "next" .}}
{{if .Requeues}}, requeued AS (DELETE FROM @dead WHERE queue = $queue AND seq = $letter AND EXISTS (SELECT FROM next)){{end}}
{{if .Schedules}},
inserted AS (
    INSERT INTO @items (queue, id, {{itemColumns}})
    SELECT $queue, id, {{itemColumns}} FROM next
    WHERE action = {{insert}} AND {{template "shorten waits"}}
    RETURNING 1
)
{{end}}
SELECT ARRAY(SELECT state FROM found),
    {{if .Guarded}}(SELECT holds FROM guard){{else}}true{{end}},
    {{if .Limited}}(SELECT ids <= 0 FROM room){{else}}false{{end}},
    {{if .Draws}}(SELECT {{template "announce"}} FROM counted){{else}}NULL{{end}},
    {{if .Schedules}}(SELECT set_config('lock_timeout', '0', true) FROM inserted HAVING count(*) >= 0){{else}}NULL{{end}}
{{end}}

-- Outcomes, and leases to take back. A lease that no longer stands has the state 0.
--
-- It takes the gate itself, once all its parameters have arrived. If an earlier statement did,
-- a client that froze while it sent them would keep the gate.
{{define "settle"}}
WITH found AS MATERIALIZED (
    SELECT change.id, change.token, base, effects, {{itemColumns}}, run_topic AS old_topic {{if .Fails}}{{range items}}, run_{{.}}{{end}}{{end}},
        CASE WHEN cleared IS NOT NULL
            THEN {{template "state" "CASE WHEN cleared AND run_state IN ('live', 'replaced', 'merged') THEN 'canceled' ELSE run_state END"}}
            ELSE coalesce((SELECT -1 FROM @runs WHERE id = change.id AND queue = $queue AND token = change.token), 0)
        END AS state
    FROM (
        SELECT unnest($ids) AS id, unnest($tokens) AS token, unnest($lapsed_at) AS lapsed_at,
            unnest($bases) AS base, unnest($effects_of) AS effects
        WHERE (SELECT pg_advisory_xact_lock_shared($gate)) IS NOT NULL
    ) change
    LEFT JOIN LATERAL (
        SELECT id, run_state, {{itemColumns}} FROM @items
        WHERE id = change.id AND queue = $queue AND token = change.token FOR UPDATE SKIP LOCKED
    ) item ON true
    LEFT JOIN LATERAL (
        SELECT cleared {{range items}}, {{.}} AS run_{{.}}{{end}} FROM @runs
        WHERE id = item.id AND queue = $queue AND lapsed_at IN (0, lease_ends_at) FOR UPDATE SKIP LOCKED
    ) run ON true
),
{{template "next" .}},
ended AS (DELETE FROM @runs WHERE id = ANY (ARRAY(SELECT id FROM next WHERE token IS NULL)) AND queue = $queue),
{{if .Fails}}
buried AS (
    INSERT INTO @dead (queue, seq, died_at, reason, id, due_at, priority, attempt, timeout_ns, topic, value, rule, planned_at)
    SELECT $queue, (SELECT numbers FROM drawn)[letter_of], {{template "now"}},
        coalesce($reasons[letter_of], $all_last_error[letter_of], ''),
        id, run_due_at, run_priority, run_attempt, run_timeout_ns, run_topic, run_value, run_rule, run_planned_at
    FROM (SELECT *, base + {{effect "letter of"}} AS letter_of FROM effective) found WHERE letter_of > base
),
{{end}}
reply AS (SELECT ARRAY(SELECT state FROM found)::text AS content),
{{template "sign"}}
SELECT ARRAY(SELECT state FROM found), (SELECT {{template "announce"}} FROM counted)
{{end}}
