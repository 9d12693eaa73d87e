-- Writes outside a caller's transaction. They do not wait for one: the client tries
-- again later. _fence shuts out the sender's earlier calls, which it has given up on.

-- Adds the items of a batch in one statement, if all their ids are new. An id
-- that comes twice, or that another transaction adds first, is an error.
CREATE FUNCTION delayqueue_add_all(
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
CREATE FUNCTION delayqueue_cancel_all(_queue text, _ids bytea[]) RETURNS text[] LANGUAGE plpgsql AS $$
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
CREATE FUNCTION delayqueue_apply(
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
CREATE FUNCTION delayqueue_last_touched(_queue text) RETURNS bytea[] LANGUAGE plpgsql STABLE AS $$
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
CREATE FUNCTION delayqueue_clear(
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
