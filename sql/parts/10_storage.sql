-- Stored history. pg_dump keeps the rows of none of these tables.
-- src/store/segments.c knows the tables, their indexes and the order of their columns.

CREATE TABLE perfce_store.node (name text NOT NULL) USING heap;
COMMENT ON TABLE perfce_store.node IS 'The servers that have had history here.';
ALTER TABLE perfce_store.node REPLICA IDENTITY FULL;

CREATE TABLE perfce_store.segment (
    name text NOT NULL,
    opened timestamptz,     -- null while it is free
    closed timestamptz      -- null while it is being filled
) USING heap;
COMMENT ON TABLE perfce_store.segment IS 'The state of each table that holds history.';
ALTER TABLE perfce_store.segment REPLICA IDENTITY FULL;

INSERT INTO perfce_store.segment
SELECT format('%s_%s', tier, number), CASE WHEN number = 0 THEN now() END
FROM (VALUES ('raw', 8), ('rollup', 5), ('kept', 3)) AS tiers (tier, size),
     generate_series(0, size - 1) AS number;

-- Rows are only ever added, and then truncated, so there is nothing for autovacuum to do.
DO $$
DECLARE
    segment text;
BEGIN
    FOR segment IN SELECT name FROM perfce_store.segment LOOP
        EXECUTE format($sql$
            CREATE TABLE perfce_store.%1$I (
                node bigint NOT NULL,       -- a hash of its name
                first_ts timestamptz NOT NULL,
                last_ts timestamptz NOT NULL,
                stream smallint NOT NULL,
                frames bytea NOT NULL
            ) USING heap WITH (autovacuum_enabled = off, toast.autovacuum_enabled = off);
            ALTER TABLE perfce_store.%1$I ALTER frames SET STORAGE EXTERNAL, REPLICA IDENTITY FULL;
            CREATE INDEX %2$I ON perfce_store.%1$I (node, stream, first_ts);
            COMMENT ON TABLE perfce_store.%1$I IS 'A segment of encoded history.'
        $sql$, segment, segment || '_time');
    END LOOP;
END
$$;

CALL perfce_store.create_window_function('perfce_keep', after => '', result => 'void',
    comment => 'Keeps a window of raw history past perfce.retention, as is done for incidents.',
    grantee => NULL);

CREATE FUNCTION perfce_flush() RETURNS void
LANGUAGE c SET search_path = pg_catalog, pg_temp AS 'MODULE_PATHNAME';
COMMENT ON FUNCTION perfce_flush IS 'Waits until everything up to the current second is stored.';
REVOKE ALL ON FUNCTION perfce_flush FROM PUBLIC;
