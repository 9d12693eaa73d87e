-- What producers and consumers both need. A parameter _clock is the time on the
-- client's clock, or null if the queue follows the server's.

CREATE FUNCTION delayqueue_server_time() RETURNS bigint LANGUAGE sql AS $$
    SELECT (date_part('epoch', clock_timestamp()) * 1000000)::bigint
$$;

CREATE FUNCTION delayqueue_require(_known integer, _stored integer) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    IF _stored <> _known THEN
        RAISE 'the tables have format %, and this release knows format %', _stored, _known USING ERRCODE = 'DQ001';
    END IF;
END $$;

-- The key of a queue's advisory lock, which each exchange shares. Pause and Clear
-- take it alone. Callers' transactions never take it.
CREATE FUNCTION delayqueue_gate(_queue text) RETURNS bigint LANGUAGE sql STABLE AS $$
    SELECT hashtextextended(current_schema() || '.delayqueue.' || _queue, 0)
$$;

CREATE FUNCTION delayqueue_channel(_queue text) RETURNS text LANGUAGE sql STABLE AS $$
    SELECT 'delayqueue_' || to_hex(delayqueue_gate(_queue))
$$;

CREATE FUNCTION delayqueue_listen(_queue text) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    EXECUTE format('LISTEN %I', delayqueue_channel(_queue));
END $$;

-- Says whether consumers must be told of a due time. Transactions that notify
-- commit one at a time, so this leaves out what every consumer will find by
-- polling. A client's clock may jump, which makes any time near.
CREATE FUNCTION delayqueue_is_near(_queue text, _clock bigint, _due_at bigint) RETURNS boolean LANGUAGE plpgsql AS $$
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
CREATE FUNCTION delayqueue_take_turn(_format integer, _sender text, _number bigint) RETURNS delayqueue_receipts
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
CREATE FUNCTION delayqueue_sign(_previous delayqueue_receipts, _sender text, _number bigint, _verdicts text)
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

CREATE FUNCTION delayqueue_fold(_queue text) RETURNS void LANGUAGE plpgsql AS $$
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
