-- The limits on each topic.
--
-- A claim finds the topics that may start in @heads. Writers do not touch that table. They note the
-- topics that they have stirred in their row of @counts, and the next fold files those topics anew.
-- A consumer with limits folds before each claim.

-- Lets one transaction at a time fold, change @heads and @topics, or claim under limits. The settings end
-- the session of a client that is cut off halfway through sending its call, or, from version 17 on, freezes there.
{{define "lock topics"}}
SELECT set_config('tcp_keepalives_idle', '5', true), set_config('tcp_keepalives_interval', '2', true),
    set_config('tcp_keepalives_count', '5', true), pg_advisory_xact_lock($fold_lock),
    CASE WHEN current_setting('transaction_timeout', true) = '0' AND NOT $is_clear THEN set_config('transaction_timeout', '30s', true) END
{{end}}

-- This is a statement of its own, so that the fold sees all that the lock's last holder has done.
{{define "try to lock topics"}}SELECT set_config('delayqueue.has_lock', pg_try_advisory_xact_lock($fold_lock)::text, true){{end}}

{{define "is surveyed"}}EXISTS (SELECT FROM @queues WHERE queue = $queue AND has_heads AND surveyed_to IS NULL){{end}}

-- Starts the keeping of heads, or goes on with that: it stirs some more of the topics that had items
-- before. It seeks from one topic to the next, and so reads one item of each.
{{define "survey"}}
WITH RECURSIVE later (digest) AS (
    SELECT CASE WHEN has_heads THEN surveyed_to ELSE '' END FROM @queues WHERE queue = $queue
    UNION ALL
    SELECT (SELECT sha256(topic) FROM @items WHERE queue = $queue AND topic <> '' AND sha256(topic) > digest ORDER BY sha256(topic) LIMIT 1)
    FROM later WHERE digest IS NOT NULL
),
found AS MATERIALIZED (SELECT ARRAY(SELECT digest FROM later WHERE digest IS NOT NULL OFFSET 1 LIMIT $most_topics) AS digests),
counted AS (INSERT INTO @counts (queue, stirred) SELECT $queue, digests FROM found WHERE digests <> '{}')
UPDATE @queues SET has_heads = true, surveyed_to = (SELECT digests[$most_topics] FROM found)
WHERE queue = $queue AND NOT {{template "is surveyed"}}
{{end}}

-- After a Clear, a new survey files what is left. Otherwise the keeping of heads ends.
{{define "drop heads"}}
WITH dropped AS (DELETE FROM @heads WHERE queue = $queue AND seq > 0),
resting AS (DELETE FROM @topics WHERE queue = $queue AND opens_at IS NOT NULL AND NOT $is_clear),
refilling AS (DELETE FROM @topics WHERE queue = $queue AND opens_at IS NULL AND NOT $is_clear)
UPDATE @queues SET has_heads = $is_clear, surveyed_to = '' WHERE queue = $queue AND has_heads
{{end}}

-- Makes the table "busy", with the digest of each run's topic.
{{define "busy"}}
busy AS MATERIALIZED (
    SELECT ARRAY(SELECT sha256(topic) FROM @runs WHERE queue = $queue AND lease_ends_at > 0 AND topic <> '' AND $topic_slots > 0) AS digests
)
{{end}}

-- How many more runs the topic with this digest may have. It is null without such a limit.
{{define "free slots"}}(nullif($topic_slots, 0) - cardinality(array_positions((SELECT digests FROM busy), {{.}}))){{end}}

-- Merges the queue's counts into one row, unless another process is at it, and files the heads of the
-- topics that those rows had stirred. Before a claim it also ends the rests that are over. It returns
-- whether the heads are still behind, and leaves that in a setting for the claim.
{{define "fold"}}
WITH folded AS (
    DELETE FROM @counts WHERE
    {{if .HasLimits}}
        ctid = ANY (ARRAY(SELECT ctid FROM @counts WHERE queue = $queue ORDER BY xid LIMIT $most_topics))
        AND EXISTS (SELECT FROM @counts WHERE queue = $queue HAVING count(*) > 1 OR count(stirred) > 0)
    {{else}}queue = $queue AND current_setting('delayqueue.has_lock')::boolean{{end}}
    RETURNING *
),
merged AS (
    INSERT INTO @counts (queue, seq, failed_at, soonest, last_fold, {{totalColumns}})
    SELECT $queue, max(seq), max(failed_at), min(soonest) FILTER (WHERE last_fold IS NULL OR (SELECT count(last_fold) FROM folded) > 1),
        coalesce(max(xid::text::bigint) FILTER (WHERE last_fold IS NOT NULL), 3)::text::xid8
        {{range totals}}, sum({{.}}){{end}}
    FROM folded HAVING count(*) > 0
),
{{if .HasLimits}}
timed AS MATERIALIZED (SELECT
    ARRAY(SELECT ctid FROM @topics WHERE queue = $queue AND opens_at <= {{template "now"}} ORDER BY opens_at LIMIT $most_topics) ||
    ARRAY(SELECT ctid FROM @topics WHERE queue = $queue AND opens_at IS NULL AND refills_at <= {{template "now"}} ORDER BY refills_at LIMIT $most_topics)
    AS places
),
refilled AS (DELETE FROM @topics WHERE ctid = ANY ((SELECT places FROM timed)::tid[]) AND refills_at <= {{template "now"}} RETURNING digest, opens_at),
opened AS (UPDATE @topics SET opens_at = NULL WHERE ctid = ANY ((SELECT places FROM timed)::tid[]) AND refills_at > {{template "now"}} RETURNING digest),
{{end}}
refiled AS MATERIALIZED (
    SELECT DISTINCT digest FROM (
        SELECT unnest(stirred) FROM folded
        {{if .HasLimits}}UNION ALL SELECT digest FROM opened UNION ALL SELECT digest FROM refilled WHERE opens_at IS NOT NULL{{end}}
    ) topics (digest)
    WHERE EXISTS (SELECT FROM @queues WHERE queue = $queue AND has_heads)
),
{{template "busy"}},
firsts AS MATERIALIZED (
    SELECT digest, first.* FROM (
        SELECT digest FROM refiled WHERE coalesce({{template "free slots" "digest"}} > 0, true)
            AND (SELECT opens_at > {{template "now"}} FROM @topics WHERE digest = refiled.digest AND queue = $queue) IS NOT TRUE
        OFFSET 0
    ) open, LATERAL (
        {{template "first in topic" 1}} UNION ALL {{template "first in topic" 0}} UNION ALL {{template "first in topic" -1}}
    ) first
),
filed AS (
    INSERT INTO @heads AS head (queue, digest, priority, due_at, seq) SELECT $queue, digest, priority, due_at, seq FROM firsts
    ON CONFLICT (digest, queue, priority) DO UPDATE SET (due_at, seq) = (excluded.due_at, excluded.seq) WHERE head.seq <> excluded.seq
),
unfiled AS (
    DELETE FROM @heads WHERE digest = ANY (ARRAY(SELECT digest FROM refiled)) AND queue = $queue
        AND (digest, priority) NOT IN (SELECT digest, priority FROM firsts)
)
SELECT set_config('delayqueue.is_behind', ((SELECT count(*) FROM folded) >= $most_topics OR NOT {{template "is surveyed"}})::text, true)::boolean
{{end}}
{{define "first in topic"}}
(SELECT priority, due_at, seq FROM @items
 WHERE queue = $queue AND topic <> '' AND sha256(topic) = digest AND priority = {{.}} AND token IS NULL ORDER BY due_at, seq LIMIT 1)
{{end}}

-- The rest is for "claim" in consume.sql.

-- Makes the table "head", in the order in which its items start.
{{define "due heads"}}
generate_series(1, -1, -1) level, LATERAL (
    SELECT digest, priority, due_at, seq FROM @heads
    WHERE queue = $queue AND seq > 0 AND priority = level AND due_at <= {{template "now"}} ORDER BY due_at, seq
) head
{{end}}
{{define "due behind head"}}
@items WHERE queue = $queue AND topic <> '' AND sha256(topic) = head.digest AND priority = head.priority AND token IS NULL
    AND due_at <= {{template "now"}}
{{end}}
{{define "may be claimed"}}($suspects_wanted > 0 OR NOT {{template "is suspect"}}){{end}}

-- Makes the table "allowed", which is "due" without the items that a limit holds back. It may end early.
--
-- "heads" has the due heads, and how many starts the limits leave to each one's topic. It skips a head
-- whose due items are all locked or suspects. It keeps an outdated one, so that the next fold mends that.
-- It is read only up to "last", and what comes after that one might not be next. A head whose own item
-- cannot be claimed does not count for this, since the item that stands in for it may be far behind.
{{define "allowed"}}
{{template "busy"}},
heads AS MATERIALIZED (
    SELECT *, count(*) OVER (ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING) AS heads_before FROM (
        SELECT head.*, refill, first.due_at AS first_due, first.seq AS first_seq,
            least($wanted, {{template "free slots" "head.digest"}}, CASE WHEN is_resting THEN 0 END,
                1 + ({{template "now"}} + $slack - refill) / nullif($every, 0)) AS room
        FROM {{template "due heads"}}
        CROSS JOIN LATERAL (
            SELECT least(greatest(max(refills_at), {{template "now"}}), {{template "now"}} + $slack) AS refill, max(opens_at) > {{template "now"}} AS is_resting
            FROM (SELECT * FROM @topics WHERE digest = head.digest AND queue = $queue OFFSET 0) stored
        ) allowance
        LEFT JOIN LATERAL (
            SELECT due_at, seq FROM {{template "due behind head"}} AND {{template "may be claimed"}} ORDER BY due_at, seq LIMIT 1 FOR UPDATE SKIP LOCKED
        ) first ON true
        OFFSET 0
    ) head
    WHERE first_seq IS NOT NULL OR room <= 0 OR (SELECT seq FROM {{template "due behind head"}} ORDER BY due_at, seq LIMIT 1) IS NULL
),
last AS MATERIALIZED (SELECT * FROM heads WHERE coalesce(first_seq = seq, true) OFFSET $wanted - 1 LIMIT 1),
looked AS MATERIALIZED (
    SELECT * FROM heads LIMIT (SELECT CASE WHEN is_paused OR $wanted = 0 THEN 0 ELSE (SELECT heads_before + 1 FROM last) END FROM queue)
),
candidates AS (
    SELECT item.*, room,
        row_number() OVER (PARTITION BY digest ORDER BY item.priority DESC, item.due_at, item.seq) AS turn
    FROM (SELECT * FROM looked WHERE room > 0) head, LATERAL (
        SELECT ctid AS place, xmin AS version, priority, due_at, seq FROM {{template "due behind head"}}
            AND (due_at, seq) >= (first_due, first_seq) AND {{template "may be claimed"}}
        ORDER BY due_at, seq LIMIT room
    ) item
    UNION ALL
    (SELECT item.*, 1, 1 FROM generate_series(1, -1, -1) level, LATERAL (
        SELECT ctid, xmin, priority, due_at, seq FROM {{template "ready" "2 * level"}} AND due_at <= {{template "now"}} AND {{template "may be claimed"}}
        ORDER BY due_at, seq FOR UPDATE SKIP LOCKED
    ) item LIMIT $wanted)
),
allowed AS MATERIALIZED (
    SELECT place, version FROM candidates
    WHERE turn <= room AND ((-priority, due_at, seq) > (SELECT -priority, due_at, seq FROM last)) IS NOT TRUE
    ORDER BY priority DESC, due_at, seq
)
{{end}}

-- Takes the items of the table "picked" out of their topics' allowances.
{{define "spent"}}
spent AS (
    INSERT INTO @topics (queue, digest, refills_at, opens_at)
    SELECT $queue, digest, refills_at, CASE WHEN refills_at - $slack > {{template "now"}} THEN refills_at - $slack END
    FROM (
        SELECT digest, min(refill) + $every * cardinality(array_positions((SELECT array_agg(sha256(topic)) FROM picked), digest)) AS refills_at,
            min(refill) AS before
        FROM looked WHERE $every > 0 GROUP BY digest
    ) topics WHERE refills_at > before
    ON CONFLICT (digest, queue) DO UPDATE SET (refills_at, opens_at) = (excluded.refills_at, excluded.opens_at)
)
{{end}}

{{define "next start of a topic"}}
(SELECT min(due_at) FROM generate_series(-1, 1) level, LATERAL (
    SELECT due_at FROM @heads WHERE queue = $queue AND seq > 0 AND priority = level AND due_at > {{template "now"}} ORDER BY due_at LIMIT 1
) head),
(SELECT opens_at FROM @topics WHERE queue = $queue AND opens_at IS NOT NULL ORDER BY opens_at LIMIT 1)
{{end}}

-- True. No writer announces that a limit lets an item start, and this consumer may be busy or gone by then.
{{define "announce to other consumers"}}
(SELECT count(pg_notify($channel, next_due::text)) >= 0 FROM answer
 WHERE next_due IS NOT NULL AND (NOT {{.Signs}} OR EXISTS (SELECT FROM looked)))
{{end}}
