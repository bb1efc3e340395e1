-- Fleets: one server pulls the history of others through postgres_fdw.

-- As JSON, so that the two servers need not agree on the columns.
CREATE FUNCTION perfce_store.export_experiments(of_node text) RETURNS jsonb
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN (SELECT coalesce(jsonb_agg(e ORDER BY e.id), '[]') FROM perfce_store.experiments AS e
            WHERE e.node = of_node AND e.state NOT IN ('planned', 'running'));
END $$;

-- The table's trigger passes over those that are there already.
CREATE FUNCTION perfce_store.import_experiments(experiments jsonb) RETURNS bigint
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    added bigint;
BEGIN
    INSERT INTO perfce_store.experiment
    SELECT * FROM jsonb_populate_recordset(NULL::perfce_store.experiment, experiments);
    GET DIAGNOSTICS added = ROW_COUNT;
    RETURN added;
END $$;

CREATE VIEW perfce_store.introduction AS
SELECT *, perfce_store.export_experiments(node) AS experiments FROM perfce_store.this_node();
COMMENT ON VIEW perfce_store.introduction IS 'Who this server is, for perfce_collect() on another.';

-- The start of the span in which a pair of streams breaks off here. That span is fetched again, and
-- importing it adds only what is new, so there is no bookmark that could disagree with the history.
CREATE FUNCTION perfce_store.resume_at(node text, vitals int, span interval, clock timestamptz)
RETURNS timestamptz LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    SELECT date_bin(span, min(last), '2000-01-01 00:00+00')
    FROM generate_series(vitals, vitals + 1) AS stream,
         -- History after the node's clock means that it was set back, perhaps since the last call.
         perfce_store.last_frame(node, stream,
             CASE WHEN perfce_store.last_frame(node, stream, 'infinity') > clock
                  THEN clock - interval '1 hour' ELSE 'infinity' END) AS last
$$;

CREATE FUNCTION perfce_collect(server text,
    OUT node text, OUT new_bytes bigint, OUT new_experiments bigint, OUT until timestamptz)
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    here record;
    there record;
    span record;
    raw_since timestamptz;
    rollups_since timestamptz;
    added bigint;
BEGIN
    SELECT * INTO here FROM perfce_store.this_node();
    IF NOT here.is_stored_here THEN
        RAISE 'history is stored in database "%"', here.database
            USING ERRCODE = 'object_not_in_prerequisite_state', HINT = 'Collect there.';
    END IF;
    IF NOT EXISTS (SELECT FROM pg_foreign_server WHERE srvname = server) THEN
        RAISE 'foreign server "%" does not exist', server
            USING ERRCODE = 'undefined_object',
                  HINT = 'Create a postgres_fdw server, and a user mapping, for the node.';
    END IF;

    EXECUTE format($sql$
        CREATE FOREIGN TABLE pg_temp.perfce_introduction
            (node text, database text, is_stored_here boolean, clock timestamptz, experiments jsonb)
            SERVER %1$I OPTIONS (schema_name 'perfce_store', table_name 'introduction');
        CREATE FOREIGN TABLE pg_temp.perfce_outbox (stream int, since timestamptz, frames bytea)
            SERVER %1$I OPTIONS (schema_name 'perfce_store', table_name 'outbox', fetch_size '4')
    $sql$, server);

    BEGIN
        SELECT * INTO STRICT there FROM pg_temp.perfce_introduction;
    EXCEPTION WHEN undefined_table THEN
        RAISE 'the database of server "%" does not have the perfce extension', server
            USING ERRCODE = 'undefined_object',
                  HINT = 'Set the server''s dbname option to that node''s perfce.database.';
    END;
    IF NOT there.is_stored_here THEN
        RAISE 'server "%" stores its history in database "%"', server, there.database
            USING ERRCODE = 'object_not_in_prerequisite_state',
                  HINT = 'Set the server''s dbname option to that database.';
    END IF;

    node := there.node;
    new_bytes := 0;
    raw_since := perfce_store.resume_at(node, 0, '5 minutes', there.clock);
    rollups_since := perfce_store.resume_at(node, 2, '1 hour', there.clock);
    FOR span IN
        SELECT stream, frames FROM pg_temp.perfce_outbox
        WHERE (stream < 2 AND since >= raw_since) OR (stream >= 2 AND since >= rollups_since)
    LOOP
        added := perfce_store.import(node, span.stream, span.frames);
        EXIT WHEN added IS NULL;
        new_bytes := new_bytes + added;
    END LOOP;
    new_experiments := perfce_store.import_experiments(there.experiments);
    until := (SELECT n.until FROM perfce_store.nodes() AS n WHERE n.node = there.node);
    DROP FOREIGN TABLE pg_temp.perfce_introduction, pg_temp.perfce_outbox;
END $$;
COMMENT ON FUNCTION perfce_collect IS
    'Pulls another node''s new history and finished experiments through a postgres_fdw server.';

REVOKE ALL ON FUNCTION perfce_collect, perfce_store.export_experiments,
    perfce_store.import_experiments, perfce_store.resume_at FROM PUBLIC;
GRANT EXECUTE ON FUNCTION perfce_store.export_experiments, perfce_store.resume_at TO pg_monitor;
GRANT SELECT ON perfce_store.introduction TO pg_monitor;
