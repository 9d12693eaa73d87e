-- A consumer's calls. An exchange waits for no id: it passes over what is locked.

-- Locks the due items that are next, and returns their rows and their size. saw_all
-- says that it has left none behind for lack of room.
CREATE FUNCTION delayqueue_pick(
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
CREATE FUNCTION delayqueue_start(_tids tid[], _now bigint, _token text, _lease_ends_at bigint, _default_timeout bigint)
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
CREATE FUNCTION delayqueue_next_due(_queue text, _after bigint) RETURNS bigint LANGUAGE plpgsql AS $$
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
CREATE FUNCTION delayqueue_exchange(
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
CREATE FUNCTION delayqueue_claims(_queue text, _token text) RETURNS SETOF delayqueue_runs LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN QUERY SELECT * FROM delayqueue_runs WHERE queue = _queue AND lease_ends_at > 0 AND token = _token;
END $$;

-- Renews the leases that still stand, in an order that keeps two calls from a deadlock.
CREATE FUNCTION delayqueue_extend(_queue text, _lease bigint, _ids bytea[], _tokens text[]) RETURNS boolean[]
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
