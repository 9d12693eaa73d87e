-- Brings the tables from format 1 to format 2. First stop the processes that know
-- only format 1.

-- Releases that know this format, or a later one, may use the tables. The default
-- keeps that in a dump without rows.
ALTER TABLE delayqueue_format ADD COLUMN IF NOT EXISTS oldest_reader integer NOT NULL DEFAULT 2;

-- Format 1 kept the queue's rules in the database.
DROP FUNCTION IF EXISTS
    delayqueue_server_time, delayqueue_require, delayqueue_gate, delayqueue_channel, delayqueue_listen,
    delayqueue_is_near, delayqueue_take_turn, delayqueue_sign, delayqueue_fold, delayqueue_lock_id,
    delayqueue_schedule, delayqueue_reschedule, delayqueue_cancel, delayqueue_delete_letter, delayqueue_requeue,
    delayqueue_set_paused, delayqueue_room, delayqueue_record, delayqueue_make, delayqueue_write,
    delayqueue_add_all, delayqueue_cancel_all, delayqueue_apply, delayqueue_last_touched, delayqueue_clear,
    delayqueue_complete, delayqueue_settle, delayqueue_settle_successes, delayqueue_trim_letters, delayqueue_pick,
    delayqueue_start, delayqueue_next_due, delayqueue_exchange, delayqueue_claims, delayqueue_extend,
    delayqueue_get, delayqueue_pending, delayqueue_letters, delayqueue_running, delayqueue_state;

-- The first three columns are null unless the item repeats. While a repeating item runs,
-- its row here keeps the rule, value and options that it comes back with, and a null due_at.
-- A run has one more state, withdrawn: it was replaced, and then the id was canceled.
ALTER TABLE delayqueue_items
    ADD COLUMN IF NOT EXISTS rule       text,
    ADD COLUMN IF NOT EXISTS planned_at bigint, -- the rule's time that this run is for
    ADD COLUMN IF NOT EXISTS resumes_at bigint, -- the planned time to go back to after a requeued letter
    ADD COLUMN IF NOT EXISTS last_error bytea;  -- null until an attempt has failed
ALTER TABLE delayqueue_runs
    ADD COLUMN IF NOT EXISTS rule       text,
    ADD COLUMN IF NOT EXISTS planned_at bigint,
    ADD COLUMN IF NOT EXISTS resumes_at bigint,
    ADD COLUMN IF NOT EXISTS last_error bytea;
ALTER TABLE delayqueue_dead
    ADD COLUMN IF NOT EXISTS rule       text,
    ADD COLUMN IF NOT EXISTS planned_at bigint;

-- A topic can be too long for an index, so the indexes have its digest.
CREATE INDEX IF NOT EXISTS delayqueue_items_topic ON delayqueue_items (queue, sha256(topic), priority, due_at, seq)
    WHERE topic <> '';
CREATE INDEX IF NOT EXISTS delayqueue_dead_topic ON delayqueue_dead (queue, sha256(topic), seq) WHERE topic <> '';
-- The condition always holds. It keeps a look-up by key from choosing this index.
CREATE INDEX IF NOT EXISTS delayqueue_dead_id ON delayqueue_dead (queue, id, seq) WHERE id <> '';

-- An item keeps its topic in its row while it runs, so that a filter finds it.
UPDATE delayqueue_items item SET topic = run.topic FROM delayqueue_runs run
WHERE (item.id, item.queue, item.run_state) = (run.id, run.queue, 'live') AND item.topic IS NULL;

-- There are six lanes: each priority has one for the items without a topic, and one for the others.
CREATE INDEX IF NOT EXISTS delayqueue_items_lane ON delayqueue_items (queue, (2 * priority + (topic <> '')::integer), due_at, seq)
    WHERE due_at IS NOT NULL;
DROP INDEX IF EXISTS delayqueue_items_due;

ALTER TABLE delayqueue_queues
    ADD COLUMN IF NOT EXISTS has_heads   boolean NOT NULL DEFAULT false, -- delayqueue_heads is kept
    ADD COLUMN IF NOT EXISTS surveyed_to bytea; -- while that is being filled, the last digest that it covers

-- While a queue has consumers with limits, this has the first item of each priority of each topic.
-- It leaves out the topics that a limit holds back, so a claim never has to pass their items.
-- Users' transactions touch neither this table nor the next.
CREATE TABLE IF NOT EXISTS delayqueue_heads (
    due_at   bigint NOT NULL,
    seq      bigint NOT NULL,
    priority smallint NOT NULL,
    queue    text COLLATE "C" NOT NULL,
    digest   bytea NOT NULL,
    PRIMARY KEY (digest, queue, priority)
) WITH (autovacuum_vacuum_scale_factor = 0.01, autovacuum_vacuum_threshold = 1000, vacuum_index_cleanup = on, vacuum_truncate = off);
-- The condition always holds. It keeps a look-up by digest from choosing this index.
CREATE INDEX IF NOT EXISTS delayqueue_heads_due ON delayqueue_heads (queue, priority, due_at, seq) WHERE seq > 0;

-- A topic has a row while it is short of its full allowance under a limit on its rate.
CREATE TABLE IF NOT EXISTS delayqueue_topics (
    refills_at bigint NOT NULL, -- when the allowance is full again
    opens_at   bigint,          -- while the allowance is used up: when the topic may start again
    queue      text COLLATE "C" NOT NULL,
    digest     bytea NOT NULL,
    PRIMARY KEY (digest, queue)
) WITH (autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 1000, vacuum_truncate = off);
CREATE INDEX IF NOT EXISTS delayqueue_topics_resting ON delayqueue_topics (queue, opens_at) WHERE opens_at IS NOT NULL;
CREATE INDEX IF NOT EXISTS delayqueue_topics_refilling ON delayqueue_topics (queue, refills_at) WHERE opens_at IS NULL;

ALTER TABLE delayqueue_counts
    -- The transaction that added the row.
    ADD COLUMN IF NOT EXISTS xid xid8 NOT NULL DEFAULT pg_current_xact_id(),
    -- The highest number that the write took from delayqueue_seq. A copy of the rows has
    -- these, but may lack the sequence's position.
    ADD COLUMN IF NOT EXISTS seq bigint,
    -- The earliest due time that the write made ready to claim. With xid, it tells a consumer
    -- how far back anything has appeared since its last look, however late that committed.
    ADD COLUMN IF NOT EXISTS soonest bigint,
    -- The digests of the topics whose rows in delayqueue_heads the write may have outdated.
    ADD COLUMN IF NOT EXISTS stirred bytea[],
    -- Set in a row that a fold has made of others: the transaction of the fold before it, or an ancient one.
    ADD COLUMN IF NOT EXISTS last_fold xid8,
    -- When an attempt failed, if the write was the outcome of one.
    ADD COLUMN IF NOT EXISTS failed_at bigint,
    -- Under MaxPending, the sum of pending over the rows of a user's transaction up to this one.
    ADD COLUMN IF NOT EXISTS pending_so_far bigint;
UPDATE delayqueue_counts
SET seq = greatest((SELECT max(seq) FROM delayqueue_items), (SELECT max(seq) FROM delayqueue_runs), (SELECT max(seq) FROM delayqueue_dead))
WHERE (SELECT max(version) FROM delayqueue_format) = 1;
CREATE INDEX IF NOT EXISTS delayqueue_counts_xid ON delayqueue_counts (queue, xid, seq);
CREATE INDEX IF NOT EXISTS delayqueue_counts_seq ON delayqueue_counts (seq) WHERE seq IS NOT NULL;
DROP INDEX IF EXISTS delayqueue_counts_queue;

-- What the sender needs if it repeats its call. Nobody else reads it.
ALTER TABLE delayqueue_receipts
    DROP COLUMN IF EXISTS verdicts,
    ADD COLUMN IF NOT EXISTS reply text NOT NULL DEFAULT '{}',
    ADD COLUMN IF NOT EXISTS letters_deleted integer NOT NULL DEFAULT 0;

-- This comes last, so that an interrupted run leaves the tables marked as unfinished.
UPDATE delayqueue_format SET version = 2 WHERE version = 1;
