-- The statements around the queue's own calls, and parts that several statements share.
-- ../statement.go explains the notation.

{{define "server time"}}(date_part('epoch', statement_timestamp()) * 1000000)::bigint{{end}}
{{define "now"}}coalesce($clock, {{template "server time"}}){{end}}

{{define "bytes"}}octet_length(id) + octet_length(topic) + octet_length(value) + coalesce(octet_length(last_error), 0){{end}}
{{define "is paused"}}EXISTS (SELECT FROM @queues WHERE queue = $queue AND paused){{end}}
{{define "room"}}(SELECT $max_pending - coalesce(sum(pending), 0) FROM @counts WHERE queue = $queue){{end}}

-- A row's lane in the index by due time. From -2 to 3, the odd ones have the items with a topic.
{{define "lane"}}(2 * priority + (topic <> '')::integer){{end}}

-- An aggregate of a column of topics, for the column stirred of @counts. See limits.sql.
{{define "digests"}}array_agg(sha256({{.}})) FILTER (WHERE {{.}} <> ''){{end}}

-- The highest sequence number in the tables.
{{define "highest"}}(SELECT seq FROM @counts WHERE seq IS NOT NULL ORDER BY seq DESC LIMIT 1){{end}}

-- True. Only waiting for it shows that an open transaction has added the same id. So an insert
-- cuts waits short, and afterwards allows them again for the commit.
{{define "shorten waits"}}(SELECT set_config('lock_timeout', '2ms', true)) <> ''{{end}}

-- True, or an error. Plain SQL can only raise one by a cast that fails.
{{define "format is known"}}
(SELECT count(CAST('the tables need storage format ' || oldest_reader AS integer)) = 0
 FROM @format WHERE oldest_reader > {{format}})
{{end}}

-- Starts each call. A connection keeps its plans, and one that was made for an empty table
-- would scan a full one. So the settings hold every plan to the indexes.
{{define "begin"}}
SELECT set_config('plan_cache_mode', 'force_generic_plan', true), set_config('jit', 'off', true),
    set_config('enable_seqscan', 'off', true), set_config('enable_bitmapscan', 'off', true),
    set_config('enable_sort', 'off', true), set_config('lock_timeout', '0', true), {{template "format is known"}}
    {{if .Numbered}}, pg_advisory_xact_lock($sender_lock){{end}} {{if .SharesGate}}, pg_advisory_xact_lock_shared($gate){{end}}
    {{if .QueuesForID}}, pg_advisory_xact_lock($id_lock){{end}}
{{end}}

-- Follows begin in a numbered call, and so sees what the sender's other calls have done.
-- It refuses a call that has been overtaken.
--
-- It also moves the sequence past the numbers in the tables, after a copy of their rows has
-- left it behind. The lock keeps two processes from both setting it.
{{define "admit"}}
SELECT
    (SELECT CAST('call ' || $number || ' came after call ' || number AS integer)
     FROM @receipts WHERE sender = $sender AND number >= $refused_from LIMIT 1)
    {{if .Draws}},
    (SELECT CASE WHEN nextval(@seq_name) > seq THEN NULL
                 WHEN pg_advisory_xact_lock($sequence_lock) IS NULL THEN NULL
                 WHEN nextval(@seq_name) <= seq THEN setval(@seq_name, seq) END
     FROM (SELECT {{template "highest"}} AS seq) highest WHERE seq IS NOT NULL)
    {{end}}
{{end}}

-- Waits for the exchanges under way, and keeps new ones out until the commit.
{{define "close gate"}}
SELECT set_config('lock_timeout', '250ms', true), pg_advisory_xact_lock($gate)
{{end}}

-- Replaces the sender's receipt, if the table "reply" has a row. An update would do, but
-- behind a long transaction every look-up would then pass all the row's old versions.
{{define "sign"}}
forgotten AS (
    DELETE FROM @receipts
    WHERE sender = $sender AND number < $number AND EXISTS (SELECT FROM reply)
      AND number = (SELECT number FROM @receipts WHERE sender = $sender ORDER BY number DESC LIMIT 1)
),
signed AS (
    INSERT INTO @receipts (sender, number, written_at, reply)
    SELECT $sender, $number, {{template "server time"}}, content FROM reply
    ON CONFLICT (sender, number) DO UPDATE SET reply = excluded.reply
)
{{end}}

-- Shuts out the sender's earlier calls.
{{define "fence"}}
WITH reply AS (SELECT '{}'::text AS content), {{template "sign"}} SELECT
{{end}}

-- Tells consumers of the due time in the column soonest. Transactions that notify commit
-- one at a time, so it leaves out what every consumer will find by polling, by default every
-- five seconds. A client's clock may jump, which makes any time near.
{{define "announce"}}
CASE WHEN soonest IS NULL THEN NULL
     WHEN $clock IS NOT NULL OR soonest - {{template "server time"}} < 2 * 5000000
       OR soonest - {{template "server time"}} < 2 * (SELECT longest_poll FROM @queues WHERE queue = $queue)
     THEN pg_notify($channel, soonest::text) END
{{end}}

-- These two wait in line for an id, even one whose row is not committed yet, and leave it
-- locked and unchanged. The server ends the session of a client that freezes with the lock.
{{define "wait for id"}}
INSERT INTO @items (queue, id)
SELECT $queue, $id
WHERE set_config('lock_timeout', $longest_wait, true) || set_config('idle_in_transaction_session_timeout', $longest_hold, true) <> ''
ON CONFLICT (id, queue) DO UPDATE SET token = NULL WHERE false
{{end}}
{{define "delete blank row"}}
DELETE FROM @items WHERE id = $id AND queue = $queue AND due_at IS NULL AND token IS NULL {{if .InTx}}AND {{template "planned anew"}}{{end}}
{{end}}
