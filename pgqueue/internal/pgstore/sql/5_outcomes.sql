-- How a run ends. The verdict on an outcome is one letter:
--   s  it is stored
--   i  it is ignored, as its lease has been taken back
--   c  it came after delayqueue_complete, and only frees the id
--   w  it must wait, as another transaction holds the id

-- Makes a run succeed in a caller's transaction, unless it has ended.
CREATE FUNCTION delayqueue_complete(_format integer, _queue text, _id bytea, _token text) RETURNS boolean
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
CREATE FUNCTION delayqueue_settle(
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
CREATE FUNCTION delayqueue_settle_successes(_queue text, _ids bytea[], _tokens text[], _kinds text[], _keep_leases boolean[])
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
CREATE FUNCTION delayqueue_trim_letters(_queue text, _max_dead bigint) RETURNS void LANGUAGE plpgsql AS $$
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
