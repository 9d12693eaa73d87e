-- The tables of sqlitequeue, in format 2. All queues of a database share them.
-- Open runs this file if they are missing; running it again changes nothing. Only
-- Open upgrades tables of format 1.
--
-- Times are microseconds since 1970. Ids, topics, values and error texts may be
-- any bytes. Write to these tables only through the package.

CREATE TABLE IF NOT EXISTS delayqueue_format (
    version       INTEGER NOT NULL,
    -- Releases that know this format, or a later one, may use the tables. The default
    -- keeps that in a dump without rows.
    oldest_reader INTEGER NOT NULL DEFAULT 2
) STRICT;

INSERT INTO delayqueue_format (version) SELECT 2 WHERE NOT EXISTS (SELECT * FROM delayqueue_format);

CREATE TABLE IF NOT EXISTS delayqueue_queues (
    queue     INTEGER PRIMARY KEY,
    name      TEXT    NOT NULL UNIQUE,
    paused    INTEGER NOT NULL DEFAULT 0,
    sequence  INTEGER NOT NULL DEFAULT 0, -- the last number given out
    pending   INTEGER NOT NULL DEFAULT 0, -- rows in delayqueue_pending
    letters   INTEGER NOT NULL DEFAULT 0, -- rows in delayqueue_dead
    -- The totals of Stats.
    scheduled INTEGER NOT NULL DEFAULT 0,
    replaced  INTEGER NOT NULL DEFAULT 0,
    canceled  INTEGER NOT NULL DEFAULT 0,
    succeeded INTEGER NOT NULL DEFAULT 0,
    dead      INTEGER NOT NULL DEFAULT 0,
    failed    INTEGER NOT NULL DEFAULT 0,
    retried   INTEGER NOT NULL DEFAULT 0,
    failed_at INTEGER, -- of the latest failed attempt
    -- Whether delayqueue_heads is kept. While that is being filled, the last topic that it covers.
    has_heads   INTEGER NOT NULL DEFAULT 0,
    surveyed_to BLOB
) STRICT;

CREATE TABLE IF NOT EXISTS delayqueue_pending (
    queue       INTEGER NOT NULL,
    id          BLOB    NOT NULL,
    lane        INTEGER NOT NULL, -- 1 - priority, or 3 while the id has a claim
    sequence    INTEGER NOT NULL, -- orders items that are due together
    due_at      INTEGER NOT NULL,
    priority    INTEGER NOT NULL, -- 1 high, 0 normal, -1 low
    attempt     INTEGER NOT NULL,
    lost_leases INTEGER NOT NULL,
    timeout_ns  INTEGER NOT NULL, -- 0 for none
    topic       BLOB    NOT NULL,
    value       BLOB    NOT NULL,
    -- These are NULL unless the item repeats.
    rule        TEXT,
    planned_at  INTEGER,          -- the rule's time that this run is for
    resumes_at  INTEGER,          -- the planned time to go back to after a requeued letter
    last_error  BLOB              -- NULL until an attempt has failed
) STRICT;

CREATE UNIQUE INDEX IF NOT EXISTS delayqueue_pending_by_id ON delayqueue_pending (queue, id);
CREATE INDEX IF NOT EXISTS delayqueue_pending_by_turn ON delayqueue_pending (queue, lane, topic <> x'', due_at, sequence);
CREATE INDEX IF NOT EXISTS delayqueue_pending_by_topic ON delayqueue_pending (queue, topic, lane, due_at, sequence) WHERE topic <> x'';

-- An id that a consumer holds, with the item that it claimed. Its state is one of:
--   live                it is pending again after a retry, a snooze or a lost lease
--   canceled, replaced  it is running, but will not run again
--   withdrawn           likewise: it was replaced, and then the id was canceled
--   merged              it is dead unless it succeeds, as Update has made a successor
--   settled             its outcome is stored, and OnError or OnDead is running
--   completed           it has succeeded through Complete, and its handler goes on
CREATE TABLE IF NOT EXISTS delayqueue_claims (
    queue       INTEGER NOT NULL,
    id          BLOB    NOT NULL,
    token       TEXT    NOT NULL, -- random; an outcome counts only if it brings this
    state       TEXT    NOT NULL,
    lease_ends  INTEGER NOT NULL, -- on the system's clock, whatever the queue's is
    started_at  INTEGER NOT NULL,
    overrun_at  INTEGER,          -- NULL without a timeout
    sequence    INTEGER NOT NULL,
    due_at      INTEGER NOT NULL,
    priority    INTEGER NOT NULL,
    attempt     INTEGER NOT NULL,
    lost_leases INTEGER NOT NULL,
    timeout_ns  INTEGER NOT NULL,
    topic       BLOB    NOT NULL,
    value       BLOB    NOT NULL,
    rule        TEXT,
    planned_at  INTEGER,
    resumes_at  INTEGER,
    last_error  BLOB,
    -- What the item comes back with, if Repeat has changed that during the run.
    next_priority   INTEGER,
    next_timeout_ns INTEGER,
    next_topic      BLOB,
    next_value      BLOB
) STRICT;

CREATE UNIQUE INDEX IF NOT EXISTS delayqueue_claims_by_id ON delayqueue_claims (queue, id);

CREATE TABLE IF NOT EXISTS delayqueue_dead (
    queue       INTEGER NOT NULL,
    key         BLOB    NOT NULL, -- random
    sequence    INTEGER NOT NULL, -- orders the deaths
    died_at     INTEGER NOT NULL,
    reason      BLOB    NOT NULL,
    id          BLOB    NOT NULL,
    due_at      INTEGER NOT NULL,
    priority    INTEGER NOT NULL,
    attempt     INTEGER NOT NULL,
    lost_leases INTEGER NOT NULL,
    timeout_ns  INTEGER NOT NULL,
    topic       BLOB    NOT NULL,
    value       BLOB    NOT NULL,
    rule        TEXT,
    planned_at  INTEGER,
    resumes_at  INTEGER,
    last_error  BLOB              -- always NULL
) STRICT;

CREATE UNIQUE INDEX IF NOT EXISTS delayqueue_dead_by_key ON delayqueue_dead (queue, key);
CREATE INDEX IF NOT EXISTS delayqueue_dead_by_sequence ON delayqueue_dead (queue, sequence);
CREATE INDEX IF NOT EXISTS delayqueue_dead_by_id ON delayqueue_dead (queue, id, sequence);
CREATE INDEX IF NOT EXISTS delayqueue_dead_by_topic ON delayqueue_dead (queue, topic, sequence) WHERE topic <> x'';

-- While a queue has consumers with limits, this has the first pending item in each lane of each
-- topic. It leaves out the topics that a limit holds back, so a claim never has to pass their items.
CREATE TABLE IF NOT EXISTS delayqueue_heads (
    queue    INTEGER NOT NULL,
    topic    BLOB    NOT NULL,
    lane     INTEGER NOT NULL,
    due_at   INTEGER NOT NULL,
    sequence INTEGER NOT NULL,
    PRIMARY KEY (queue, topic, lane)
) STRICT, WITHOUT ROWID;

CREATE INDEX IF NOT EXISTS delayqueue_heads_by_turn ON delayqueue_heads (queue, lane, due_at, sequence);

-- A topic has a row while it is short of its full allowance under a limit on its rate.
CREATE TABLE IF NOT EXISTS delayqueue_topics (
    queue      INTEGER NOT NULL,
    topic      BLOB    NOT NULL,
    refills_at INTEGER NOT NULL, -- when the allowance is full again
    opens_at   INTEGER,          -- while the allowance is used up: when the topic may start again
    PRIMARY KEY (queue, topic)
) STRICT, WITHOUT ROWID;

CREATE INDEX IF NOT EXISTS delayqueue_topics_by_time ON delayqueue_topics (queue, opens_at, refills_at);
