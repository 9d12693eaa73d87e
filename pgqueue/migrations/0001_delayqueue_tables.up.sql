-- The tables of pgqueue. They go into the first schema of the search path. Each
-- migration may be run again, also after it was interrupted.
--
-- Times are microseconds since 1970.

CREATE TABLE IF NOT EXISTS delayqueue_format (
    version integer PRIMARY KEY
);
INSERT INTO delayqueue_format SELECT 1 WHERE NOT EXISTS (SELECT FROM delayqueue_format);

-- Orders items that are due at the same time, and dead letters.
CREATE SEQUENCE IF NOT EXISTS delayqueue_seq;

-- A queue has a row once it has been paused or consumed.
CREATE TABLE IF NOT EXISTS delayqueue_queues (
    queue        text COLLATE "C" PRIMARY KEY,
    paused       boolean NOT NULL DEFAULT false,
    longest_poll bigint NOT NULL DEFAULT 0 -- of any consumer so far
);

-- One row for each id that is pending, taken by a run, or both. Whoever changes
-- anything about an id holds the lock on this row.
CREATE TABLE IF NOT EXISTS delayqueue_items (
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
CREATE INDEX IF NOT EXISTS delayqueue_items_due ON delayqueue_items (queue, priority, due_at, seq)
    WHERE due_at IS NOT NULL;

-- The lease and the item of each run. Users' transactions never touch this table,
-- so a renewal neither waits for them nor makes them fail.
CREATE TABLE IF NOT EXISTS delayqueue_runs (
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
CREATE INDEX IF NOT EXISTS delayqueue_runs_lease ON delayqueue_runs (queue, lease_ends_at) WHERE lease_ends_at > 0;

CREATE TABLE IF NOT EXISTS delayqueue_dead (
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
-- waits for another, and now and then a process merges them.
CREATE TABLE IF NOT EXISTS delayqueue_counts (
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
ALTER TABLE delayqueue_counts REPLICA IDENTITY FULL; -- or a publication of all tables would forbid deletes

-- A sender is one Run, or the writes of one Queue. It numbers its calls, and stores
-- the latest here if it may repeat that call, or if earlier ones may still arrive.
CREATE TABLE IF NOT EXISTS delayqueue_receipts (
    sender     text COLLATE "C" NOT NULL,
    number     bigint NOT NULL,
    written_at bigint NOT NULL,
    PRIMARY KEY (sender, number)
) WITH (autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 1000, vacuum_truncate = off);
