-- Writes. Each returns what it did, or one of the refusals 'exists', 'full' and
-- 'not found', and leaves the counting to delayqueue_record.

-- Locks an id's row, and returns whether the id is pending and the state of its
-- run. Both are null if there is no row.
CREATE FUNCTION delayqueue_lock_id(_queue text, _id bytea, OUT is_pending boolean, OUT run_state text)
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

CREATE FUNCTION delayqueue_schedule(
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

CREATE FUNCTION delayqueue_reschedule(_queue text, _id bytea, _due_at bigint) RETURNS text LANGUAGE plpgsql AS $$
BEGIN
    IF (delayqueue_lock_id(_queue, _id)).is_pending IS NOT TRUE THEN
        RETURN 'not found';
    END IF;
    UPDATE delayqueue_items SET due_at = _due_at, seq = nextval('delayqueue_seq') WHERE id = _id AND queue = _queue;
    RETURN 'moved';
END $$;

CREATE FUNCTION delayqueue_cancel(_queue text, _id bytea) RETURNS text LANGUAGE plpgsql AS $$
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

CREATE FUNCTION delayqueue_delete_letter(_queue text, _key bigint) RETURNS text LANGUAGE plpgsql AS $$
BEGIN
    DELETE FROM delayqueue_dead WHERE queue = _queue AND seq = _key;
    IF NOT FOUND THEN
        RETURN 'not found';
    END IF;
    INSERT INTO delayqueue_counts (queue, letters) VALUES (_queue, -1);
    RETURN 'done';
END $$;

CREATE FUNCTION delayqueue_requeue(_queue text, _key bigint, _now bigint, _full boolean) RETURNS text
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
CREATE FUNCTION delayqueue_set_paused(_queue text, _paused boolean) RETURNS text
LANGUAGE plpgsql SET lock_timeout = '250ms' AS $$
BEGIN
    PERFORM pg_advisory_xact_lock(delayqueue_gate(_queue));
    INSERT INTO delayqueue_queues (queue, paused) VALUES (_queue, _paused)
    ON CONFLICT (queue) DO UPDATE SET paused = _paused;
    RETURN CASE WHEN _paused THEN 'done' ELSE 'resumed' END;
END $$;

-- Returns how many more ids fit.
CREATE FUNCTION delayqueue_room(_queue text, _max_pending bigint) RETURNS bigint LANGUAGE plpgsql AS $$
BEGIN
    IF _max_pending = 0 THEN
        RETURN 1 << 30; -- more than any call adds
    END IF;
    RETURN _max_pending - (SELECT coalesce(sum(pending), 0) FROM delayqueue_counts WHERE queue = _queue);
END $$;

-- Counts the results of writes, and announces the earliest time that they set.
CREATE FUNCTION delayqueue_record(_queue text, _clock bigint, _results text[], _earliest bigint) RETURNS void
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
CREATE FUNCTION delayqueue_make(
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
CREATE FUNCTION delayqueue_write(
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
