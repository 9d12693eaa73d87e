-- The functions that clients call find their tables whatever the caller's search
-- path is. They also keep to the indexes: a queue can grow a thousandfold between
-- two updates of its statistics, and a plan made for an empty one would scan it.
DO $$
DECLARE
    entry text;
BEGIN
    FOREACH entry IN ARRAY
        '{write,complete,apply,clear,exchange,claims,extend,listen,fold,get,pending,letters,running,state}'::text[]
    LOOP
        EXECUTE format(
            'ALTER FUNCTION %1$I.%2$I SET search_path = %1$I, pg_temp SET plan_cache_mode = force_generic_plan '
            'SET enable_seqscan = off SET enable_bitmapscan = off SET enable_sort = off SET jit = off',
            current_schema(), 'delayqueue_' || entry);
    END LOOP;
END $$;
