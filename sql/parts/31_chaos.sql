-- Running chaos experiments. Only superusers may, until one grants these routines.

-- What faults work on unless the caller names a table. pg_dump keeps none of their rows, and no
-- fault changes a row that a publication would send.
CREATE TABLE perfce_store.scratch_locked (id integer PRIMARY KEY);
CREATE TABLE perfce_store.scratch_counter (id integer PRIMARY KEY);
INSERT INTO perfce_store.scratch_counter VALUES (1);
CREATE UNLOGGED TABLE perfce_store.scratch_bloated (id integer PRIMARY KEY, filler text)
    WITH (autovacuum_enabled = off);

CREATE FUNCTION perfce_store.write_empty_wal(kilobytes integer) RETURNS void
LANGUAGE c STRICT SET search_path = pg_catalog, pg_temp
AS 'MODULE_PATHNAME', 'perfce_write_empty_wal';

CREATE FUNCTION perfce_store.faults(
    OUT fault text, OUT available boolean, OUT why_not text, OUT intensity text, OUT kpi text,
    OUT cause text, OUT options text[], OUT target text, OUT undo text)
RETURNS SETOF record LANGUAGE c ROWS 20 SET search_path = pg_catalog, pg_temp
AS 'MODULE_PATHNAME', 'perfce_list_faults';

CREATE VIEW @extschema@.perfce_faults AS SELECT * FROM perfce_store.faults();
COMMENT ON VIEW @extschema@.perfce_faults IS
    'Each fault: whether you can run it here, what its intensity means, and what it aims at.';

CREATE FUNCTION @extschema@.perfce_chaos_start(
    fault text, intensity double precision DEFAULT NULL, duration interval DEFAULT NULL,
    options jsonb DEFAULT NULL, dry_run boolean DEFAULT false)
RETURNS bigint LANGUAGE c SET search_path = pg_catalog, pg_temp AS 'MODULE_PATHNAME';
COMMENT ON FUNCTION @extschema@.perfce_chaos_start IS
    'Injects a fault that ends by itself, and returns the experiment''s id at once.';

CREATE FUNCTION @extschema@.perfce_chaos_campaign(
    faults text[] DEFAULT NULL, intensities double precision[] DEFAULT NULL,
    duration interval DEFAULT NULL, rest interval DEFAULT NULL, repeats integer DEFAULT NULL,
    seed bigint DEFAULT NULL, dry_run boolean DEFAULT false, options jsonb DEFAULT NULL)
RETURNS TABLE (step integer, id bigint, fault text, intensity double precision,
    starts_after interval, duration interval, target text, dose text, abort_rule text, undo text)
LANGUAGE c ROWS 20 SET search_path = pg_catalog, pg_temp AS 'MODULE_PATHNAME';
COMMENT ON FUNCTION @extschema@.perfce_chaos_campaign IS
    'Runs faults at several intensities in random order in the background; returns the schedule.';

-- A SET clause would forbid its commits. It runs no SQL under the caller's search path.
CREATE PROCEDURE @extschema@.perfce_chaos_wait(id bigint DEFAULT NULL)
LANGUAGE c AS 'MODULE_PATHNAME';
COMMENT ON PROCEDURE @extschema@.perfce_chaos_wait IS
    'Waits for an experiment, or for all of them, reporting progress.';

CREATE FUNCTION @extschema@.perfce_chaos_stop(id bigint DEFAULT NULL)
RETURNS integer LANGUAGE c SET search_path = pg_catalog, pg_temp AS 'MODULE_PATHNAME';
COMMENT ON FUNCTION @extschema@.perfce_chaos_stop IS
    'Ends an experiment now, or all running and planned ones; returns how many.';

CREATE FUNCTION @extschema@.perfce_chaos_record(
    fault text, since timestamptz DEFAULT NULL, until timestamptz DEFAULT NULL,
    intensity double precision DEFAULT NULL, cause text DEFAULT NULL, kpi text DEFAULT NULL,
    node text DEFAULT NULL)
RETURNS bigint LANGUAGE c SET search_path = pg_catalog, pg_temp AS 'MODULE_PATHNAME';
COMMENT ON FUNCTION @extschema@.perfce_chaos_record IS
    'Registers a fault that another tool injected, for training to use; returns its id.';

REVOKE ALL ON ROUTINE perfce_store.write_empty_wal, perfce_store.faults,
    @extschema@.perfce_chaos_start, @extschema@.perfce_chaos_campaign,
    @extschema@.perfce_chaos_wait, @extschema@.perfce_chaos_stop, @extschema@.perfce_chaos_record
    FROM PUBLIC;
GRANT EXECUTE ON FUNCTION perfce_store.faults TO pg_monitor;
GRANT SELECT ON @extschema@.perfce_faults TO pg_monitor;
