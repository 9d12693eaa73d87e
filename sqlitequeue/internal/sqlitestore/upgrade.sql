-- Brings the tables from format 1 to format 2. Open runs this file and then schema.sql,
-- which explains the columns, in one transaction.

ALTER TABLE delayqueue_format ADD oldest_reader INTEGER NOT NULL DEFAULT 2;
UPDATE delayqueue_format SET version = 2;

ALTER TABLE delayqueue_queues ADD failed_at INTEGER;
ALTER TABLE delayqueue_queues ADD has_heads INTEGER NOT NULL DEFAULT 0;
ALTER TABLE delayqueue_queues ADD surveyed_to BLOB;

DROP INDEX delayqueue_pending_by_turn;
ALTER TABLE delayqueue_pending ADD rule TEXT;
ALTER TABLE delayqueue_pending ADD planned_at INTEGER;
ALTER TABLE delayqueue_pending ADD resumes_at INTEGER;
ALTER TABLE delayqueue_pending ADD last_error BLOB;

ALTER TABLE delayqueue_claims ADD rule TEXT;
ALTER TABLE delayqueue_claims ADD planned_at INTEGER;
ALTER TABLE delayqueue_claims ADD resumes_at INTEGER;
ALTER TABLE delayqueue_claims ADD last_error BLOB;
ALTER TABLE delayqueue_claims ADD next_priority INTEGER;
ALTER TABLE delayqueue_claims ADD next_timeout_ns INTEGER;
ALTER TABLE delayqueue_claims ADD next_topic BLOB;
ALTER TABLE delayqueue_claims ADD next_value BLOB;
UPDATE delayqueue_claims SET state = CASE state WHEN 'running' THEN 'live' WHEN 'hooks' THEN 'settled' ELSE state END;

ALTER TABLE delayqueue_dead ADD rule TEXT;
ALTER TABLE delayqueue_dead ADD planned_at INTEGER;
ALTER TABLE delayqueue_dead ADD resumes_at INTEGER;
ALTER TABLE delayqueue_dead ADD last_error BLOB;
