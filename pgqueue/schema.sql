-- The tables and functions of pgqueue, format 1. They go into the first schema
-- of the search path. Run this once, in one transaction. Run it again if the
-- tables were dropped, which leaves the sequence and some functions behind.
--
-- Times are microseconds since 1970, and waits are microseconds.

CREATE TABLE delayqueue_format (
    version integer PRIMARY KEY
);
INSERT INTO delayqueue_format VALUES (1);

-- Orders items that are due at the same time, and dead letters.
CREATE SEQUENCE IF NOT EXISTS delayqueue_seq;

-- A queue has a row once it has been paused or consumed.
CREATE TABLE delayqueue_queues (
    queue        text COLLATE "C" PRIMARY KEY,
    paused       boolean NOT NULL DEFAULT false,
    longest_poll bigint NOT NULL DEFAULT 0 -- of any consumer so far
);

-- One row for each id that is pending, taken by a run, or both. Whoever changes
-- anything about an id holds the lock on this row.
CREATE TABLE delayqueue_items (
    -- The pending item. All of these are null if there is none.
    due_at      bigint,
    seq         bigint,
    attempt     bigint,
    timeout_ns  bigint,
    lost_leases integer,
    priority    smallint,
    topic       bytea,
    value       bytea,

    queue       text COLLATE "C" NOT NULL,
    id          bytea NOT NULL,

    -- The run. Both are null if there is none. Its state is one of:
    --   live                it may be retried
    --   canceled, replaced  it goes on, but will not be retried
    --   settled             its outcome is stored, and hooks keep the id
    --   completed           it has succeeded, and the handler keeps the id
    token       text COLLATE "C",
    run_state   text COLLATE "C",

    -- The id comes first, so that no plan reads a whole queue through this index.
    PRIMARY KEY (id, queue)
) WITH (
    -- Each finished item leaves a dead entry where the next claim starts to read.
    autovacuum_vacuum_scale_factor = 0.01, autovacuum_vacuum_threshold = 1000, vacuum_index_cleanup = on
);
CREATE INDEX delayqueue_items_due ON delayqueue_items (queue, priority, due_at, seq) WHERE due_at IS NOT NULL;

-- The lease and the item of each run. Callers' transactions never come here, so
-- a renewal neither waits for them nor makes them fail.
CREATE TABLE delayqueue_runs (
    lease_ends_at bigint NOT NULL, -- always on the server's clock
    started_at    bigint NOT NULL,
    overruns_at   bigint,
    due_at        bigint NOT NULL,
    seq           bigint NOT NULL,
    attempt       bigint NOT NULL,
    timeout_ns    bigint NOT NULL,
    lost_leases   integer NOT NULL,
    priority      smallint NOT NULL,
    cleared       boolean NOT NULL DEFAULT false, -- a Clear came while it was live
    queue         text COLLATE "C" NOT NULL,
    id            bytea NOT NULL,
    token         text COLLATE "C" NOT NULL,
    topic         bytea NOT NULL,
    value         bytea NOT NULL,
    PRIMARY KEY (id, queue)
) WITH (autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 1000, vacuum_truncate = off);
-- The condition always holds. It keeps a look-up by id from choosing this index.
CREATE INDEX delayqueue_runs_lease ON delayqueue_runs (queue, lease_ends_at) WHERE lease_ends_at > 0;

CREATE TABLE delayqueue_dead (
    seq        bigint NOT NULL, -- the letter's key
    died_at    bigint NOT NULL,
    due_at     bigint NOT NULL,
    attempt    bigint NOT NULL,
    timeout_ns bigint NOT NULL,
    priority   smallint NOT NULL,
    queue      text COLLATE "C" NOT NULL,
    id         bytea NOT NULL,
    topic      bytea NOT NULL,
    value      bytea NOT NULL,
    reason     bytea NOT NULL,
    PRIMARY KEY (queue, seq)
);

-- A queue's totals are the sums of its rows. Writers only add rows, so none
-- waits for another, and delayqueue_fold merges them.
CREATE TABLE delayqueue_counts (
    pending   bigint NOT NULL DEFAULT 0,
    letters   bigint NOT NULL DEFAULT 0,
    scheduled bigint NOT NULL DEFAULT 0,
    replaced  bigint NOT NULL DEFAULT 0,
    canceled  bigint NOT NULL DEFAULT 0,
    succeeded bigint NOT NULL DEFAULT 0,
    dead      bigint NOT NULL DEFAULT 0,
    failed    bigint NOT NULL DEFAULT 0,
    retried   bigint NOT NULL DEFAULT 0,
    queue     text COLLATE "C" NOT NULL
) WITH (autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 1000, vacuum_truncate = off);
CREATE INDEX delayqueue_counts_queue ON delayqueue_counts (queue);
ALTER TABLE delayqueue_counts REPLICA IDENTITY FULL; -- or a publication of all tables would forbid deletes

-- The latest call of a sender that may repeat it, or whose earlier calls may
-- still be on their way.
CREATE TABLE delayqueue_receipts (
    sender     text COLLATE "C" NOT NULL,
    number     bigint NOT NULL,
    written_at bigint NOT NULL,
    verdicts   text NOT NULL,
    PRIMARY KEY (sender, number)
) WITH (autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 1000, vacuum_truncate = off);

-- What producers and consumers both need. A parameter _clock is the time on the
-- client's clock, or null if the queue follows the server's.

CREATE OR REPLACE FUNCTION delayqueue_server_time() RETURNS bigint LANGUAGE sql AS $$
    SELECT (date_part('epoch', clock_timestamp()) * 1000000)::bigint
$$;

CREATE OR REPLACE FUNCTION delayqueue_require(_known integer, _stored integer) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    IF _stored <> _known THEN
        RAISE 'the tables have format %, and this release knows format %', _stored, _known USING ERRCODE = 'DQ001';
    END IF;
END $$;

-- The key of a queue's advisory lock, which each exchange shares. Pause and Clear
-- take it alone. Callers' transactions never take it.
CREATE OR REPLACE FUNCTION delayqueue_gate(_queue text) RETURNS bigint LANGUAGE sql STABLE AS $$
    SELECT hashtextextended(current_schema() || '.delayqueue.' || _queue, 0)
$$;

CREATE OR REPLACE FUNCTION delayqueue_channel(_queue text) RETURNS text LANGUAGE sql STABLE AS $$
    SELECT 'delayqueue_' || to_hex(delayqueue_gate(_queue))
$$;

CREATE OR REPLACE FUNCTION delayqueue_listen(_queue text) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    EXECUTE format('LISTEN %I', delayqueue_channel(_queue));
END $$;

-- Says whether consumers must be told of a due time. Transactions that notify
-- commit one at a time, so this leaves out what every consumer will find by
-- polling. A client's clock may jump, which makes any time near.
CREATE OR REPLACE FUNCTION delayqueue_is_near(_queue text, _clock bigint, _due_at bigint) RETURNS boolean LANGUAGE plpgsql AS $$
DECLARE
    default_poll CONSTANT bigint := 5000000;
    wait bigint := _due_at - delayqueue_server_time();
BEGIN
    IF _clock IS NOT NULL OR wait < 2 * default_poll THEN
        RETURN true;
    END IF;
    PERFORM FROM delayqueue_queues WHERE queue = _queue AND wait < 2 * longest_poll;
    RETURN FOUND;
END $$;

-- Waits for any other call of the sender, and returns its receipt, if it has one.
-- It refuses a call that a later one has overtaken, and one whose snapshot would
-- be older than its locks.
CREATE OR REPLACE FUNCTION delayqueue_take_turn(_format integer, _sender text, _number bigint) RETURNS delayqueue_receipts
LANGUAGE plpgsql SET lock_timeout = 0 AS $$
DECLARE
    latest delayqueue_receipts;
BEGIN
    IF current_setting('transaction_isolation') <> 'read committed' THEN
        RAISE 'this call needs read committed, which pgqueue will ask for from now on' USING ERRCODE = 'DQ002';
    END IF;
    PERFORM pg_advisory_xact_lock(hashtextextended(_sender, 0)), delayqueue_require(_format, version) FROM delayqueue_format;
    SELECT * INTO latest FROM delayqueue_receipts WHERE sender = _sender ORDER BY number DESC LIMIT 1;
    IF latest.number > _number THEN
        RAISE 'call % came after call %, and is dropped', _number, latest.number;
    END IF;
    RETURN latest;
END $$;

-- Replaces a sender's receipt. An update would do, but behind a long transaction
-- every look-up would then pass all the row's old versions.
CREATE OR REPLACE FUNCTION delayqueue_sign(_previous delayqueue_receipts, _sender text, _number bigint, _verdicts text)
RETURNS delayqueue_receipts LANGUAGE plpgsql SET lock_timeout = 0 AS $$
DECLARE
    one_day CONSTANT bigint := 86400000000;
    receipt delayqueue_receipts := ROW (_sender, _number, delayqueue_server_time(), _verdicts);
BEGIN
    IF _previous.number IS NOT NULL THEN
        DELETE FROM delayqueue_receipts WHERE sender = _sender AND number = _previous.number;
    ELSE -- each new sender clears up after those that have gone
        DELETE FROM delayqueue_receipts WHERE ctid = ANY (ARRAY(
            SELECT ctid FROM delayqueue_receipts WHERE written_at < receipt.written_at - one_day FOR UPDATE SKIP LOCKED));
    END IF;
    INSERT INTO delayqueue_receipts VALUES (receipt.*);
    RETURN receipt;
END $$;

CREATE OR REPLACE FUNCTION delayqueue_fold(_queue text) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    IF NOT pg_try_advisory_xact_lock(~delayqueue_gate(_queue)) THEN
        RETURN; -- another process is at it
    END IF;
    WITH folded AS (DELETE FROM delayqueue_counts WHERE queue = _queue RETURNING *)
    INSERT INTO delayqueue_counts (queue, pending, letters, scheduled, replaced, canceled, succeeded, dead, failed, retried)
    SELECT _queue, sum(pending), sum(letters), sum(scheduled), sum(replaced), sum(canceled),
           sum(succeeded), sum(dead), sum(failed), sum(retried)
    FROM folded HAVING count(*) > 0;
END $$;

-- Writes. Each returns what it did, or one of the refusals 'exists', 'full' and
-- 'not found', and leaves the counting to delayqueue_record.

-- Locks an id's row, and returns whether the id is pending and the state of its
-- run. Both are null if there is no row.
CREATE OR REPLACE FUNCTION delayqueue_lock_id(_queue text, _id bytea, OUT is_pending boolean, OUT run_state text)
LANGUAGE plpgsql AS $$
BEGIN
    LOOP
        SELECT i.seq IS NOT NULL, i.run_state INTO is_pending, run_state
        FROM delayqueue_items i WHERE id = _id AND queue = _queue FOR UPDATE;
        EXIT WHEN FOUND;
        -- Whoever it waited for may have deleted the row and added a new one.
        EXIT WHEN NOT EXISTS (SELECT FROM delayqueue_items WHERE id = _id AND queue = _queue);
    END LOOP;
END $$;

CREATE OR REPLACE FUNCTION delayqueue_schedule(
    _queue text, _id bytea, _due_at bigint, _priority smallint, _attempt bigint, _timeout_ns bigint,
    _topic bytea, _value bytea, _if_absent boolean, _full boolean
) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    held record;
BEGIN
    -- Inserting first reads nothing, so serializable callers with new ids do not conflict.
    LOOP
        IF NOT _full THEN
            INSERT INTO delayqueue_items (queue, id, due_at, seq, priority, attempt, timeout_ns, lost_leases, topic, value)
            VALUES (_queue, _id, _due_at, nextval('delayqueue_seq'), _priority, _attempt, _timeout_ns, 0, _topic, _value)
            ON CONFLICT DO NOTHING;
            IF FOUND THEN
                RETURN 'added';
            END IF;
        END IF;
        held := delayqueue_lock_id(_queue, _id);
        EXIT WHEN held.is_pending IS NOT NULL;
        IF _full THEN
            RETURN 'full';
        END IF;
    END LOOP;

    IF _if_absent AND (held.is_pending OR held.run_state NOT IN ('settled', 'completed')) THEN
        RETURN 'exists';
    END IF;
    UPDATE delayqueue_items
    SET due_at = _due_at, seq = nextval('delayqueue_seq'), priority = _priority, attempt = _attempt,
        timeout_ns = _timeout_ns, lost_leases = 0, topic = _topic, value = _value,
        run_state = CASE run_state WHEN 'live' THEN 'replaced' ELSE run_state END
    WHERE id = _id AND queue = _queue;
    RETURN CASE WHEN held.is_pending THEN 'replaced' ELSE 'added' END;
END $$;

CREATE OR REPLACE FUNCTION delayqueue_reschedule(_queue text, _id bytea, _due_at bigint) RETURNS text LANGUAGE plpgsql AS $$
BEGIN
    IF (delayqueue_lock_id(_queue, _id)).is_pending IS NOT TRUE THEN
        RETURN 'not found';
    END IF;
    UPDATE delayqueue_items SET due_at = _due_at, seq = nextval('delayqueue_seq') WHERE id = _id AND queue = _queue;
    RETURN 'moved';
END $$;

CREATE OR REPLACE FUNCTION delayqueue_cancel(_queue text, _id bytea) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    held record := delayqueue_lock_id(_queue, _id);
BEGIN
    IF held.is_pending AND held.run_state IS NULL THEN
        DELETE FROM delayqueue_items WHERE id = _id AND queue = _queue;
    ELSIF held.is_pending OR held.run_state = 'live' THEN
        UPDATE delayqueue_items
        SET due_at = NULL, seq = NULL, priority = NULL, attempt = NULL, timeout_ns = NULL, lost_leases = NULL,
            topic = NULL, value = NULL, run_state = CASE run_state WHEN 'live' THEN 'canceled' ELSE run_state END
        WHERE id = _id AND queue = _queue;
    END IF;
    RETURN CASE WHEN held.is_pending THEN 'canceled' ELSE 'not found' END;
END $$;

CREATE OR REPLACE FUNCTION delayqueue_delete_letter(_queue text, _key bigint) RETURNS text LANGUAGE plpgsql AS $$
BEGIN
    DELETE FROM delayqueue_dead WHERE queue = _queue AND seq = _key;
    IF NOT FOUND THEN
        RETURN 'not found';
    END IF;
    INSERT INTO delayqueue_counts (queue, letters) VALUES (_queue, -1);
    RETURN 'done';
END $$;

CREATE OR REPLACE FUNCTION delayqueue_requeue(_queue text, _key bigint, _now bigint, _full boolean) RETURNS text
LANGUAGE plpgsql AS $$
DECLARE
    letter delayqueue_dead;
    result text;
BEGIN
    SELECT * INTO letter FROM delayqueue_dead WHERE queue = _queue AND seq = _key FOR UPDATE;
    IF NOT FOUND THEN
        RETURN 'not found';
    END IF;
    result := delayqueue_schedule(
        _queue, letter.id, _now, letter.priority, 1, letter.timeout_ns, letter.topic, letter.value, true, _full);
    IF result = 'added' THEN
        PERFORM delayqueue_delete_letter(_queue, _key);
    END IF;
    RETURN result;
END $$;

-- Waits for the exchanges under way, so that nothing is claimed after a pause.
CREATE OR REPLACE FUNCTION delayqueue_set_paused(_queue text, _paused boolean) RETURNS text
LANGUAGE plpgsql SET lock_timeout = '250ms' AS $$
BEGIN
    PERFORM pg_advisory_xact_lock(delayqueue_gate(_queue));
    INSERT INTO delayqueue_queues (queue, paused) VALUES (_queue, _paused)
    ON CONFLICT (queue) DO UPDATE SET paused = _paused;
    RETURN CASE WHEN _paused THEN 'done' ELSE 'resumed' END;
END $$;

-- Returns how many more ids fit.
CREATE OR REPLACE FUNCTION delayqueue_room(_queue text, _max_pending bigint) RETURNS bigint LANGUAGE plpgsql AS $$
BEGIN
    IF _max_pending = 0 THEN
        RETURN 1 << 30; -- more than any call adds
    END IF;
    RETURN _max_pending - (SELECT coalesce(sum(pending), 0) FROM delayqueue_counts WHERE queue = _queue);
END $$;

-- Counts the results of writes, and announces the earliest time that they set.
CREATE OR REPLACE FUNCTION delayqueue_record(_queue text, _clock bigint, _results text[], _earliest bigint) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    added integer := cardinality(array_positions(_results, 'added'));
    replacements integer := cardinality(array_positions(_results, 'replaced'));
    removed integer := cardinality(array_positions(_results, 'canceled'));
BEGIN
    IF added + replacements + removed > 0 THEN
        INSERT INTO delayqueue_counts (queue, pending, scheduled, replaced, canceled)
        VALUES (_queue, added - removed, added + replacements, replacements, removed);
    END IF;
    IF _results && '{added,replaced,moved,resumed}' AND delayqueue_is_near(_queue, _clock, _earliest) THEN
        PERFORM pg_notify(delayqueue_channel(_queue), _earliest::text);
    END IF;
END $$;

-- Makes a write of any kind. _letter is the key of a dead letter.
CREATE OR REPLACE FUNCTION delayqueue_make(
    _queue text, _kind text, _id bytea, _due_at bigint, _priority smallint, _attempt bigint, _timeout_ns bigint,
    _topic bytea, _value bytea, _if_absent boolean, _full boolean, _letter bigint
) RETURNS text LANGUAGE plpgsql AS $$
BEGIN
    RETURN CASE _kind
        WHEN 'schedule' THEN
            delayqueue_schedule(_queue, _id, _due_at, _priority, _attempt, _timeout_ns, _topic, _value, _if_absent, _full)
        WHEN 'cancel' THEN delayqueue_cancel(_queue, _id)
        WHEN 'reschedule' THEN delayqueue_reschedule(_queue, _id, _due_at)
        WHEN 'requeue' THEN delayqueue_requeue(_queue, _letter, _due_at, _full)
        WHEN 'delete letter' THEN delayqueue_delete_letter(_queue, _letter)
        WHEN 'pause' THEN delayqueue_set_paused(_queue, true)
        WHEN 'resume' THEN delayqueue_set_paused(_queue, false)
    END;
END $$;

-- One write in a caller's transaction. It waits for locks as any statement does.
-- _time is a due time or, with _from_now, a wait.
CREATE OR REPLACE FUNCTION delayqueue_write(
    _format integer, _queue text, _clock bigint, _max_pending bigint,
    _kind text, _id bytea, _time bigint, _from_now boolean, _priority smallint, _attempt bigint, _timeout_ns bigint,
    _topic bytea, _value bytea, _if_absent boolean
) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    due bigint := _time + CASE WHEN _from_now THEN coalesce(_clock, delayqueue_server_time()) ELSE 0 END;
    result text := delayqueue_make(
        _queue, _kind, _id, due, _priority, _attempt, _timeout_ns, _topic, _value, _if_absent,
        _kind = 'schedule' AND _max_pending > 0 AND delayqueue_room(_queue, _max_pending) <= 0, NULL);
BEGIN
    PERFORM delayqueue_require(_format, version), delayqueue_record(_queue, _clock, ARRAY[result], due) FROM delayqueue_format;
    RETURN result;
END $$;

-- Writes outside a caller's transaction. They do not wait for one: the client tries
-- again later. _fence shuts out the sender's earlier calls, which it has given up on.

-- Adds the items of a batch in one statement, if all their ids are new. An id
-- that comes twice, or that another transaction adds first, is an error.
CREATE OR REPLACE FUNCTION delayqueue_add_all(
    _queue text, _now bigint, _ids bytea[], _times bigint[], _from_now boolean[], _priorities smallint[],
    _attempts bigint[], _timeouts_ns bigint[], _topics bytea[], _values bytea[], OUT earliest bigint
) LANGUAGE plpgsql AS $$
BEGIN
    WITH added AS (
        INSERT INTO delayqueue_items (queue, id, due_at, seq, priority, attempt, timeout_ns, lost_leases, topic, value)
        SELECT _queue, unnest(_ids), unnest(_times) + _now * unnest(_from_now)::integer, nextval('delayqueue_seq'),
               unnest(_priorities), unnest(_attempts), unnest(_timeouts_ns), 0, unnest(_topics), unnest(_values)
        WHERE NOT EXISTS (SELECT FROM delayqueue_items WHERE id = ANY (_ids) AND queue = _queue)
        RETURNING due_at
    )
    SELECT min(due_at) INTO earliest FROM added;
END $$;

-- Cancels those of the ids that are only pending, in one statement. The results
-- for the others are null.
CREATE OR REPLACE FUNCTION delayqueue_cancel_all(_queue text, _ids bytea[]) RETURNS text[] LANGUAGE plpgsql AS $$
DECLARE
    results text[] := array_fill(NULL::text, ARRAY[cardinality(_ids)]);
    i integer;
BEGIN
    FOR i IN DELETE FROM delayqueue_items WHERE id = ANY (_ids) AND queue = _queue AND token IS NULL
             RETURNING array_position(_ids, id)
    LOOP
        results[i] := 'canceled';
    END LOOP;
    RETURN results;
END $$;

-- A batch of writes, as one array for each parameter of delayqueue_make. The result
-- is 'blocked' if another transaction holds the id, or if the write _follows one
-- that is blocked.
CREATE OR REPLACE FUNCTION delayqueue_apply(
    _format integer, _queue text, _clock bigint, _max_pending bigint, _sender text, _number bigint, _fence boolean,
    _kinds text[], _ids bytea[], _times bigint[], _from_now boolean[], _priorities smallint[], _attempts bigint[],
    _timeouts_ns bigint[], _topics bytea[], _values bytea[], _if_absent boolean[], _unlimited boolean[],
    _letters bigint[], _follows boolean[], OUT results text[]
) LANGUAGE plpgsql SET lock_timeout = '1ms' AS $$
DECLARE
    receipt delayqueue_receipts := delayqueue_take_turn(_format, _sender, _number);
    now bigint := coalesce(_clock, delayqueue_server_time());
    size integer := cardinality(_kinds);
    one_by_one boolean := _kinds && '{pause,resume}'; -- or those would wait twice
    room bigint;
    due bigint;
    earliest bigint;
BEGIN
    IF _fence THEN
        receipt := delayqueue_sign(receipt, _sender, _number, '');
    END IF;
    LOOP
        BEGIN
            results := '{}';
            earliest := NULL;
            room := delayqueue_room(_queue, _max_pending);
            IF size > 1 AND NOT one_by_one AND 'schedule' = ALL (_kinds) AND room >= size THEN
                earliest := delayqueue_add_all(
                    _queue, now, _ids, _times, _from_now, _priorities, _attempts, _timeouts_ns, _topics, _values);
                IF earliest IS NOT NULL THEN
                    results := array_fill('added'::text, ARRAY[size]);
                END IF;
            ELSIF size > 1 AND NOT one_by_one AND 'cancel' = ALL (_kinds) THEN
                results := delayqueue_cancel_all(_queue, _ids);
            END IF;

            FOR i IN 1..size LOOP
                CONTINUE WHEN results[i] IS NOT NULL;
                due := _times[i] + CASE WHEN _from_now[i] THEN now ELSE 0 END;
                IF NOT one_by_one THEN
                    results[i] := delayqueue_make(
                        _queue, _kinds[i], _ids[i], due, _priorities[i], _attempts[i], _timeouts_ns[i], _topics[i],
                        _values[i], _if_absent[i], room <= 0 AND NOT _unlimited[i], _letters[i]);
                ELSIF _follows[i] AND results[i - 1] = 'blocked' THEN
                    results[i] := 'blocked';
                ELSE
                    BEGIN
                        -- Only an id whose row is not committed yet takes the lock timeout to find.
                        PERFORM FROM delayqueue_items WHERE id = _ids[i] AND queue = _queue FOR UPDATE NOWAIT;
                        results[i] := delayqueue_make(
                            _queue, _kinds[i], _ids[i], due, _priorities[i], _attempts[i], _timeouts_ns[i], _topics[i],
                            _values[i], _if_absent[i], room <= 0 AND NOT _unlimited[i], _letters[i]);
                    EXCEPTION WHEN lock_not_available OR deadlock_detected THEN
                        results[i] := 'blocked';
                    END;
                END IF;
                room := room + CASE results[i] WHEN 'added' THEN -1 WHEN 'canceled' THEN 1 ELSE 0 END;
                IF results[i] IN ('added', 'replaced', 'moved', 'resumed') THEN
                    earliest := least(earliest, due);
                END IF;
            END LOOP;
            EXIT;
        EXCEPTION WHEN lock_not_available OR deadlock_detected OR unique_violation THEN
            IF one_by_one THEN
                RAISE;
            END IF;
            one_by_one := true; -- all is undone; a subtransaction for each write costs too much to start with
        END;
    END LOOP;
    PERFORM delayqueue_record(_queue, _clock, results, earliest);
END $$;

-- Returns one pending id for each transaction that may hold some. A row's xmax is
-- the last to have locked it.
CREATE OR REPLACE FUNCTION delayqueue_last_touched(_queue text) RETURNS bytea[] LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN ARRAY(
        SELECT DISTINCT ON (xmax::text) id FROM delayqueue_items WHERE queue = _queue AND due_at IS NOT NULL AND xmax <> 0);
END $$;

-- Cancels all items in one step, and returns how many were pending. If it cannot, it
-- changes nothing and returns null.
--
-- The first call names the open transactions, as holders, and one id that each has
-- held. The client passes those back until none is left, which takes no wait and no
-- other id. Only the transactions that came since are waited for, briefly, or a busy
-- queue would never be free.
CREATE OR REPLACE FUNCTION delayqueue_clear(
    _format integer, _queue text, _sender text, _number bigint, _fence boolean,
    OUT removed bigint, INOUT held bytea[], INOUT holders text[]
) LANGUAGE plpgsql SET lock_timeout = '100ms' AS $$
DECLARE
    receipt delayqueue_receipts := delayqueue_take_turn(_format, _sender, _number);
    has_waited boolean := held IS NOT NULL;
    ids bytea[] := coalesce(held, delayqueue_last_touched(_queue));
BEGIN
    IF _fence THEN
        receipt := delayqueue_sign(receipt, _sender, _number, '');
    END IF;
    SELECT array_agg(id), array_agg(xmax::text) INTO held, holders FROM delayqueue_items i
    WHERE id = ANY (ids) AND queue = _queue AND seq IS NOT NULL AND (NOT has_waited OR xmax::text = ANY (holders))
      AND NOT EXISTS (SELECT FROM delayqueue_items WHERE id = i.id AND queue = _queue FOR UPDATE SKIP LOCKED);
    IF held IS NOT NULL THEN
        RETURN;
    END IF;

    BEGIN
        IF has_waited THEN -- to fail here saves undoing a large delete
            ids := delayqueue_last_touched(_queue); -- inside the query it would run again for each row that changes
            PERFORM FROM delayqueue_items WHERE id = ANY (ids) AND queue = _queue FOR UPDATE;
        END IF;
        PERFORM pg_advisory_xact_lock(delayqueue_gate(_queue));

        WITH alone AS (
            DELETE FROM delayqueue_items WHERE queue = _queue AND due_at IS NOT NULL AND token IS NULL RETURNING 1
        ), successors AS (
            UPDATE delayqueue_items
            SET due_at = NULL, seq = NULL, priority = NULL, attempt = NULL, timeout_ns = NULL, lost_leases = NULL,
                topic = NULL, value = NULL
            WHERE queue = _queue AND due_at IS NOT NULL AND token IS NOT NULL RETURNING 1
        )
        SELECT (SELECT count(*) FROM alone) + (SELECT count(*) FROM successors) INTO removed;

        -- The mark is on the run, since a handler's transaction may hold the id.
        UPDATE delayqueue_runs r SET cleared = true
        WHERE queue = _queue AND lease_ends_at > 0
          AND (SELECT run_state FROM delayqueue_items WHERE id = r.id AND queue = _queue) = 'live';
        INSERT INTO delayqueue_counts (queue, pending, canceled) VALUES (_queue, -removed, removed);
    EXCEPTION WHEN lock_not_available OR deadlock_detected THEN
        removed := NULL;
    END;
END $$;

-- How a run ends. The verdict on an outcome is one letter:
--   s  it is stored
--   i  it is ignored, as its lease has been taken back
--   c  it came after delayqueue_complete, and only frees the id
--   w  it must wait, as another transaction holds the id

-- Makes a run succeed in a caller's transaction, unless it has ended.
CREATE OR REPLACE FUNCTION delayqueue_complete(_format integer, _queue text, _id bytea, _token text) RETURNS boolean
LANGUAGE plpgsql AS $$
BEGIN
    PERFORM delayqueue_require(_format, version) FROM delayqueue_format;
    UPDATE delayqueue_items SET run_state = 'completed'
    WHERE id = _id AND queue = _queue AND token = _token AND run_state NOT IN ('settled', 'completed');
    IF NOT FOUND THEN
        RETURN false;
    END IF;
    INSERT INTO delayqueue_counts (queue, succeeded) VALUES (_queue, 1);
    RETURN true;
END $$;

-- Stores any outcome, and never waits. The kinds are succeed, retry, snooze, fail,
-- reject, hand back and take back. ready_at is when the id is due, if it is now
-- free and pending.
CREATE OR REPLACE FUNCTION delayqueue_settle(
    _queue text, _now bigint, _id bytea, _token text, _kind text,
    _keep_lease boolean DEFAULT false, _wait bigint DEFAULT 0, _attempt bigint DEFAULT 0, _reason bytea DEFAULT '',
    OUT verdict text, OUT ready_at bigint
) LANGUAGE plpgsql AS $$
DECLARE
    run delayqueue_runs;
    state text;
    comes_back boolean := _kind IN ('retry', 'snooze', 'hand back', 'take back');
    dies boolean := _kind IN ('fail', 'reject');
BEGIN
    SELECT run_state, due_at INTO state, ready_at
    FROM delayqueue_items WHERE id = _id AND queue = _queue AND token = _token FOR UPDATE SKIP LOCKED;
    IF FOUND THEN
        SELECT * INTO run FROM delayqueue_runs WHERE id = _id AND queue = _queue FOR UPDATE SKIP LOCKED;
    END IF;
    IF NOT FOUND THEN
        PERFORM FROM delayqueue_runs WHERE id = _id AND queue = _queue AND token = _token;
        verdict := CASE WHEN FOUND THEN 'w' ELSE 'i' END;
        ready_at := NULL;
        RETURN;
    END IF;

    verdict := CASE state WHEN 'completed' THEN 'c' ELSE 's' END;
    IF state NOT IN ('settled', 'completed') THEN
        state := CASE WHEN run.cleared THEN 'canceled' ELSE state END;
        IF dies THEN
            INSERT INTO delayqueue_dead (queue, seq, died_at, reason, id, due_at, priority, attempt, timeout_ns, topic, value)
            VALUES (_queue, nextval('delayqueue_seq'), _now, _reason,
                    _id, run.due_at, run.priority, run.attempt, run.timeout_ns, run.topic, run.value);
        ELSIF comes_back AND state = 'live' THEN
            IF _kind IN ('retry', 'snooze') THEN
                SELECT _now + _wait, nextval('delayqueue_seq'), _attempt, 0 INTO run.due_at, run.seq, run.attempt, run.lost_leases;
            END IF;
            UPDATE delayqueue_items
            SET due_at = run.due_at, seq = run.seq, priority = run.priority, attempt = run.attempt, timeout_ns = run.timeout_ns,
                lost_leases = run.lost_leases + (_kind = 'take back')::integer, topic = run.topic, value = run.value
            WHERE id = _id AND queue = _queue;
            ready_at := run.due_at;
        END IF;
        INSERT INTO delayqueue_counts (queue, pending, canceled, replaced, succeeded, dead, letters, failed, retried)
        VALUES (_queue, (comes_back AND state = 'live')::integer, (comes_back AND state = 'canceled')::integer,
                (comes_back AND state = 'replaced')::integer, (_kind = 'succeed')::integer, dies::integer, dies::integer,
                (_kind IN ('retry', 'fail'))::integer, (_kind = 'retry' AND state = 'live')::integer);
    END IF;

    IF _keep_lease AND verdict = 's' THEN
        UPDATE delayqueue_items SET run_state = 'settled' WHERE id = _id AND queue = _queue;
        ready_at := NULL;
        RETURN;
    END IF;
    DELETE FROM delayqueue_runs WHERE id = _id AND queue = _queue;
    IF ready_at IS NULL THEN
        DELETE FROM delayqueue_items WHERE id = _id AND queue = _queue;
    ELSE
        UPDATE delayqueue_items SET token = NULL, run_state = NULL WHERE id = _id AND queue = _queue;
    END IF;
END $$;

-- Stores the usual outcome, the success of a live run, for many ids at once. It
-- returns the positions of those outcomes, and leaves the counting to its caller.
CREATE OR REPLACE FUNCTION delayqueue_settle_successes(_queue text, _ids bytea[], _tokens text[], _kinds text[], _keep_leases boolean[])
RETURNS integer[] LANGUAGE plpgsql AS $$
DECLARE
    positions integer[];
    ids bytea[];
BEGIN
    WITH freed AS (
        DELETE FROM delayqueue_items WHERE ctid = ANY (ARRAY(
            SELECT ctid FROM delayqueue_items
            WHERE id = ANY (_ids) AND queue = _queue AND run_state = 'live' AND token = _tokens[array_position(_ids, id)]
              AND _kinds[array_position(_ids, id)] = 'succeed' AND NOT _keep_leases[array_position(_ids, id)]
            FOR UPDATE SKIP LOCKED))
        RETURNING id
    )
    SELECT coalesce(array_agg(array_position(_ids, id)), '{}'), array_agg(id) INTO positions, ids FROM freed;

    -- This may wait for a renewal. Both go in the order of the ids.
    DELETE FROM delayqueue_runs WHERE id = ANY (ids) AND queue = _queue;
    RETURN positions;
END $$;

-- Takes more than one exchange can add, so that a lowered limit is reached in time.
CREATE OR REPLACE FUNCTION delayqueue_trim_letters(_queue text, _max_dead bigint) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    excess bigint;
BEGIN
    IF NOT pg_try_advisory_xact_lock(delayqueue_gate(_queue) # 1) THEN
        RETURN; -- two would each delete the whole excess
    END IF;
    excess := (SELECT sum(letters) FROM delayqueue_counts WHERE queue = _queue) - _max_dead;
    IF excess > 0 THEN
        PERFORM delayqueue_delete_letter(_queue, seq) FROM unnest(ARRAY(
            SELECT seq FROM delayqueue_dead WHERE queue = _queue ORDER BY seq LIMIT least(excess, 256) FOR UPDATE SKIP LOCKED
        )) seq;
    END IF;
END $$;

-- A consumer's calls. An exchange waits for no id: it passes over what is locked.

-- Locks the due items that are next, and returns their rows and their size. saw_all
-- says that it has left none behind for lack of room.
CREATE OR REPLACE FUNCTION delayqueue_pick(
    _queue text, _now bigint, _wanted integer, _max_bytes integer, _suspect_at bigint, _suspects_wanted integer,
    OUT tids tid[], OUT size bigint, OUT passed_over boolean, OUT saw_all boolean
) LANGUAGE plpgsql AS $$
DECLARE
    -- A cursor reads, and so locks, only as far as it is asked to.
    due_items CURSOR FOR
        SELECT due.* FROM generate_series(1, -1, -1) lane, LATERAL (
            SELECT ctid, lost_leases, octet_length(id) + octet_length(topic) + octet_length(value) AS bytes
            FROM delayqueue_items
            WHERE queue = _queue AND priority = lane AND due_at <= _now AND token IS NULL
            ORDER BY due_at, seq FOR UPDATE SKIP LOCKED
        ) due;
BEGIN
    size := 0;
    passed_over := false;
    saw_all := true;
    FOR item IN due_items LOOP
        IF item.lost_leases > 0 AND item.lost_leases = _suspect_at THEN
            _suspects_wanted := _suspects_wanted - 1;
            passed_over := _suspects_wanted < 0;
            CONTINUE WHEN passed_over;
        END IF;
        tids := tids || item.ctid;
        size := size + item.bytes;
        saw_all := cardinality(tids) < _wanted AND size < _max_bytes;
        EXIT WHEN NOT saw_all;
    END LOOP;
END $$;

-- Moves locked items into runs, and returns those.
CREATE OR REPLACE FUNCTION delayqueue_start(_tids tid[], _now bigint, _token text, _lease_ends_at bigint, _default_timeout bigint)
RETURNS delayqueue_runs[] LANGUAGE plpgsql AS $$
DECLARE
    runs delayqueue_runs[];
BEGIN
    WITH started AS (
        INSERT INTO delayqueue_runs AS run (queue, id, token, lease_ends_at, started_at, overruns_at,
                                            due_at, seq, priority, attempt, timeout_ns, lost_leases, topic, value)
        SELECT queue, id, _token, _lease_ends_at, _now,
               _now + coalesce(nullif((timeout_ns + 999) / 1000, 0), nullif(_default_timeout, 0)),
               due_at, seq, priority, attempt, timeout_ns, lost_leases, topic, value
        FROM delayqueue_items WHERE ctid = ANY (_tids)
        RETURNING run
    ), taken AS (
        UPDATE delayqueue_items
        SET due_at = NULL, seq = NULL, priority = NULL, attempt = NULL, timeout_ns = NULL, lost_leases = NULL,
            topic = NULL, value = NULL, token = _token, run_state = 'live'
        WHERE ctid = ANY (_tids)
    )
    SELECT array_agg(run) INTO runs FROM started;
    RETURN runs;
END $$;

-- Returns the first due time after the one given, of an item whose id is free.
CREATE OR REPLACE FUNCTION delayqueue_next_due(_queue text, _after bigint) RETURNS bigint LANGUAGE plpgsql AS $$
BEGIN
    RETURN (
        SELECT min(due_at) FROM generate_series(-1, 1) lane, LATERAL (
            SELECT due_at FROM delayqueue_items
            WHERE queue = _queue AND priority = lane AND due_at > _after AND token IS NULL ORDER BY due_at LIMIT 1
        ) head);
END $$;

-- Stores outcomes, takes back leases that ended by _take_back_up_to, and claims due
-- items. A repeat finds its receipt, and changes nothing.
--
-- The server sends the reply before it commits. One that outgrew the socket's buffers
-- would let a frozen client keep its locks. So large claims, and those of a repeat,
-- are withheld: the client reads them with delayqueue_claims and the token given.
CREATE OR REPLACE FUNCTION delayqueue_exchange(
    _format integer, _queue text, _clock bigint, _sender text, _number bigint, _is_repeat boolean,
    _lease bigint, _default_timeout bigint, _poll bigint, _max_dead bigint, _max_items integer, _max_bytes integer,
    _take_back_up_to bigint, _wanted integer, _suspect_at bigint, _suspects_wanted integer,
    _ids bytea[], _tokens text[], _kinds text[], _keep_leases boolean[], _waits bigint[], _attempts bigint[], _reasons bytea[],
    OUT verdicts text, OUT taken_back integer, OUT passed_over boolean,
    OUT now bigint, OUT next_due bigint, OUT lease_now bigint, OUT next_lapse bigint,
    OUT claims delayqueue_runs[], OUT withheld text
) LANGUAGE plpgsql SET lock_timeout = 0 AS $$
DECLARE
    largest_reply CONSTANT integer := 16384;
    new_token text := _sender || '.' || _number;
    receipt delayqueue_receipts;
    successes integer[] := '{}';
    waiting bytea[] := '{}';
    lapsed record;
    settled record;
    picked record;
    earliest bigint;
    lapses_after bigint := 0;
BEGIN
    receipt := delayqueue_take_turn(_format, _sender, _number);
    PERFORM pg_advisory_xact_lock_shared(delayqueue_gate(_queue));
    lease_now := delayqueue_server_time();
    now := coalesce(_clock, lease_now);
    next_due := now; -- unless it turns out that no more is due
    verdicts := '';
    taken_back := 0;
    passed_over := false;

    IF _number = 1 THEN
        INSERT INTO delayqueue_queues AS known (queue, longest_poll) VALUES (_queue, _poll)
        ON CONFLICT (queue) DO UPDATE SET longest_poll = _poll WHERE known.longest_poll < _poll;
    END IF;

    IF receipt.number = _number THEN
        verdicts := receipt.verdicts;
        withheld := new_token;
    ELSE
        IF 'succeed' = ANY (_kinds) THEN
            successes := delayqueue_settle_successes(_queue, _ids, _tokens, _kinds, _keep_leases);
        END IF;
        FOR i IN 1..cardinality(_ids) LOOP
            IF i = ANY (successes) THEN
                verdicts := verdicts || 's';
            ELSIF _ids[i] = ANY (waiting) THEN -- it must not overtake, should the lock have gone
                verdicts := verdicts || 'w';
            ELSE
                settled := delayqueue_settle(
                    _queue, now, _ids[i], _tokens[i], _kinds[i], _keep_leases[i], _waits[i], _attempts[i], _reasons[i]);
                verdicts := verdicts || settled.verdict;
                earliest := least(earliest, settled.ready_at);
                IF settled.verdict = 'w' THEN
                    waiting := waiting || _ids[i];
                END IF;
            END IF;
        END LOOP;
        IF _kinds && '{fail,reject}' THEN
            PERFORM delayqueue_trim_letters(_queue, _max_dead);
        END IF;

        IF _take_back_up_to > 0 THEN
            _take_back_up_to := least(_take_back_up_to, lease_now);
            FOR lapsed IN
                SELECT id, token FROM delayqueue_runs
                WHERE queue = _queue AND lease_ends_at > 0 AND lease_ends_at <= _take_back_up_to AND id <> ALL (waiting)
                ORDER BY lease_ends_at FOR UPDATE SKIP LOCKED
            LOOP
                settled := delayqueue_settle(_queue, now, lapsed.id, lapsed.token, 'take back');
                earliest := least(earliest, settled.ready_at);
                taken_back := taken_back + (settled.verdict <> 'w')::integer;
                EXIT WHEN taken_back = _max_items;
            END LOOP;
            IF taken_back < _max_items THEN -- any that are left are locked
                lapses_after := _take_back_up_to;
                passed_over := EXISTS (
                    SELECT FROM delayqueue_runs WHERE queue = _queue AND lease_ends_at > 0 AND lease_ends_at <= lapses_after);
            END IF;
        END IF;
        IF earliest IS NOT NULL AND delayqueue_is_near(_queue, _clock, earliest) THEN
            PERFORM pg_notify(delayqueue_channel(_queue), earliest::text);
        END IF;

        IF (SELECT paused FROM delayqueue_queues WHERE queue = _queue) THEN
            next_due := NULL;
        ELSIF _wanted > 0 THEN
            picked := delayqueue_pick(_queue, now, _wanted, _max_bytes, _suspect_at, _suspects_wanted);
            passed_over := passed_over OR picked.passed_over;
            IF picked.tids IS NOT NULL THEN
                claims := delayqueue_start(picked.tids, now, new_token, lease_now + _lease, _default_timeout);
                withheld := CASE WHEN picked.size > largest_reply THEN new_token END;
            END IF;
            IF picked.saw_all THEN
                next_due := delayqueue_next_due(_queue, -9223372036854775807);
                IF next_due <= now THEN
                    passed_over := true;
                    next_due := delayqueue_next_due(_queue, now);
                END IF;
            END IF;
        END IF;
        IF cardinality(successes) > 0 OR claims IS NOT NULL THEN
            INSERT INTO delayqueue_counts (queue, succeeded, pending)
            VALUES (_queue, cardinality(successes), -coalesce(cardinality(claims), 0));
        END IF;
    END IF;

    -- An idle exchange writes nothing. A repeat always does: that shuts out a first
    -- try which is still on its way, and waits until a standby has one that is not.
    IF verdicts <> '' OR claims IS NOT NULL OR _is_repeat THEN
        receipt := delayqueue_sign(receipt, _sender, _number, verdicts);
    END IF;
    IF withheld IS NOT NULL THEN
        claims := NULL;
    END IF;
    SELECT lease_ends_at INTO next_lapse FROM delayqueue_runs
    WHERE queue = _queue AND lease_ends_at > 0 AND lease_ends_at > lapses_after ORDER BY lease_ends_at LIMIT 1;
END $$;

-- Returns those claims of one exchange that still stand.
CREATE OR REPLACE FUNCTION delayqueue_claims(_queue text, _token text) RETURNS SETOF delayqueue_runs LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN QUERY SELECT * FROM delayqueue_runs WHERE queue = _queue AND lease_ends_at > 0 AND token = _token;
END $$;

-- Renews the leases that still stand, in an order that keeps two calls from a deadlock.
CREATE OR REPLACE FUNCTION delayqueue_extend(_queue text, _lease bigint, _ids bytea[], _tokens text[]) RETURNS boolean[]
LANGUAGE plpgsql SET lock_timeout = 0 AS $$
DECLARE
    ends_at bigint := delayqueue_server_time() + _lease;
    renewed boolean[] := array_fill(false, ARRAY[cardinality(_ids)]);
    lease record;
BEGIN
    FOR lease IN SELECT * FROM unnest(_ids, _tokens) WITH ORDINALITY l (id, token, n) ORDER BY id LOOP
        UPDATE delayqueue_runs SET lease_ends_at = greatest(lease_ends_at, ends_at)
        WHERE id = lease.id AND queue = _queue AND token = lease.token;
        renewed[lease.n] := FOUND;
    END LOOP;
    RETURN renewed;
END $$;

-- Reads. They are functions only to get the settings at the end of this file.

CREATE OR REPLACE FUNCTION delayqueue_get(_queue text, _id bytea) RETURNS SETOF delayqueue_items LANGUAGE plpgsql STABLE AS $$
BEGIN
    -- An old snapshot can show a row that has gone, beside the transaction's own.
    RETURN QUERY SELECT * FROM delayqueue_items WHERE id = _id AND queue = _queue AND seq IS NOT NULL ORDER BY seq DESC LIMIT 1;
END $$;

-- Returns the pending items after a position, but none written after _newest.
CREATE OR REPLACE FUNCTION delayqueue_pending(
    _queue text, _after_due bigint, _after_seq bigint, _newest bigint, _size integer, _max_bytes integer
) RETURNS SETOF delayqueue_items LANGUAGE plpgsql STABLE AS $$
DECLARE
    item delayqueue_items;
BEGIN
    FOR item IN
        SELECT head.* FROM generate_series(-1, 1) lane, LATERAL (
            SELECT * FROM delayqueue_items
            WHERE queue = _queue AND priority = lane AND due_at IS NOT NULL AND (due_at, seq) > (_after_due, _after_seq)
              AND seq <= _newest
            ORDER BY due_at, seq LIMIT _size
        ) head ORDER BY due_at, seq LIMIT _size
    LOOP
        RETURN NEXT item;
        _max_bytes := _max_bytes - octet_length(item.topic) - octet_length(item.value);
        EXIT WHEN _max_bytes <= 0;
    END LOOP;
END $$;

-- Returns the dead letters whose keys are from _low to _high.
CREATE OR REPLACE FUNCTION delayqueue_letters(
    _queue text, _low bigint, _high bigint, _newest_first boolean, _size integer, _max_bytes integer
) RETURNS SETOF delayqueue_dead LANGUAGE plpgsql STABLE AS $$
DECLARE
    letter delayqueue_dead;
BEGIN
    FOR letter IN
        (SELECT * FROM delayqueue_dead WHERE NOT _newest_first AND queue = _queue AND seq BETWEEN _low AND _high
         ORDER BY seq LIMIT _size)
        UNION ALL
        (SELECT * FROM delayqueue_dead WHERE _newest_first AND queue = _queue AND seq BETWEEN _low AND _high
         ORDER BY seq DESC LIMIT _size)
    LOOP
        RETURN NEXT letter;
        _max_bytes := _max_bytes - octet_length(letter.topic) - octet_length(letter.value);
        EXIT WHEN _max_bytes <= 0;
    END LOOP;
END $$;

-- Returns the runs that have no outcome yet.
CREATE OR REPLACE FUNCTION delayqueue_running(_queue text) RETURNS SETOF delayqueue_runs LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN QUERY SELECT * FROM delayqueue_runs run WHERE queue = _queue AND lease_ends_at > 0
        AND (SELECT run_state FROM delayqueue_items WHERE id = run.id AND queue = _queue) NOT IN ('settled', 'completed');
END $$;

-- Being stable, it reads everything at one instant.
CREATE OR REPLACE FUNCTION delayqueue_state(
    _queue text, _clock bigint, OUT totals delayqueue_counts, OUT count_rows bigint,
    OUT running bigint, OUT overrun bigint, OUT lag bigint, OUT is_paused boolean
) LANGUAGE plpgsql STABLE AS $$
DECLARE
    now bigint := coalesce(_clock, delayqueue_server_time());
BEGIN
    SELECT count(*), coalesce(sum(pending), 0), coalesce(sum(letters), 0), coalesce(sum(scheduled), 0),
           coalesce(sum(replaced), 0), coalesce(sum(canceled), 0), coalesce(sum(succeeded), 0),
           coalesce(sum(dead), 0), coalesce(sum(failed), 0), coalesce(sum(retried), 0)
    INTO count_rows, totals.pending, totals.letters, totals.scheduled, totals.replaced, totals.canceled,
         totals.succeeded, totals.dead, totals.failed, totals.retried
    FROM delayqueue_counts WHERE queue = _queue;

    SELECT count(*), count(*) FILTER (WHERE overruns_at <= now) INTO running, overrun FROM delayqueue_running(_queue);

    SELECT greatest(now - min(due_at), 0) INTO lag FROM generate_series(-1, 1) lane, LATERAL (
        SELECT due_at FROM delayqueue_items
        WHERE queue = _queue AND priority = lane AND due_at IS NOT NULL ORDER BY due_at LIMIT 1
    ) head;

    is_paused := EXISTS (SELECT FROM delayqueue_queues WHERE queue = _queue AND paused);
END $$;

-- The functions that clients call find their tables whatever the caller's search
-- path is. They also keep to the indexes: a queue can grow a thousandfold between
-- two updates of its statistics, and a plan made for an empty one would scan it.
DO $$
DECLARE
    entry text;
BEGIN
    FOREACH entry IN ARRAY
        '{write,complete,apply,clear,exchange,claims,extend,listen,fold,get,pending,letters,running,state}'::text[]
    LOOP
        EXECUTE format(
            'ALTER FUNCTION %1$I.%2$I SET search_path = %1$I, pg_temp SET plan_cache_mode = force_generic_plan '
            'SET enable_seqscan = off SET enable_bitmapscan = off SET enable_sort = off SET jit = off',
            current_schema(), 'delayqueue_' || entry);
    END LOOP;
END $$;
