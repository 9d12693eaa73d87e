-- Reads. They are functions only to get the settings at the end of this file.

CREATE FUNCTION delayqueue_get(_queue text, _id bytea) RETURNS SETOF delayqueue_items LANGUAGE plpgsql STABLE AS $$
BEGIN
    -- An old snapshot can show a row that has gone, beside the transaction's own.
    RETURN QUERY SELECT * FROM delayqueue_items WHERE id = _id AND queue = _queue AND seq IS NOT NULL ORDER BY seq DESC LIMIT 1;
END $$;

-- Returns the pending items after a position, but none written after _newest.
CREATE FUNCTION delayqueue_pending(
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
CREATE FUNCTION delayqueue_letters(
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
CREATE FUNCTION delayqueue_running(_queue text) RETURNS SETOF delayqueue_runs LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN QUERY SELECT * FROM delayqueue_runs run WHERE queue = _queue AND lease_ends_at > 0
        AND (SELECT run_state FROM delayqueue_items WHERE id = run.id AND queue = _queue) NOT IN ('settled', 'completed');
END $$;

-- Being stable, it reads everything at one instant.
CREATE FUNCTION delayqueue_state(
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
