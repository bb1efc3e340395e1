-- This server's history as encoded frames, and the way in for another's. Other servers read the
-- view, perhaps with an older perfce, so its columns must stay.

CREATE FUNCTION perfce_store.this_node()
RETURNS TABLE (node text, database text, is_stored_here boolean, clock timestamptz)
LANGUAGE c ROWS 1 SET search_path = pg_catalog, pg_temp AS 'MODULE_PATHNAME', 'perfce_this_node';

CREATE FUNCTION perfce_store.spans() RETURNS TABLE (stream int, since timestamptz)
LANGUAGE c STABLE SET search_path = pg_catalog, pg_temp AS 'MODULE_PATHNAME', 'perfce_spans';

CREATE FUNCTION perfce_store.export(stream int, since timestamptz) RETURNS bytea
LANGUAGE c STABLE STRICT SET search_path = pg_catalog, pg_temp AS 'MODULE_PATHNAME', 'perfce_export';

CREATE VIEW perfce_store.outbox AS
SELECT stream, since, perfce_store.export(stream, since) AS frames FROM perfce_store.spans();
COMMENT ON VIEW perfce_store.outbox IS 'This server''s history, encoded, a span of one stream to a row.';

-- Adds the frames that are not there yet, and returns their size; NULL if there is no room.
CREATE FUNCTION perfce_store.import(node text, stream int, frames bytea) RETURNS bigint
LANGUAGE c STRICT SET search_path = pg_catalog, pg_temp AS 'MODULE_PATHNAME', 'perfce_import';

-- The time of the node's last frame before "until"; -infinity without one.
CREATE FUNCTION perfce_store.last_frame(node text, stream int, until timestamptz) RETURNS timestamptz
LANGUAGE c STRICT SET search_path = pg_catalog, pg_temp AS 'MODULE_PATHNAME', 'perfce_last_frame';

REVOKE ALL ON FUNCTION perfce_store.this_node, perfce_store.spans, perfce_store.export,
    perfce_store.import, perfce_store.last_frame FROM PUBLIC;
GRANT EXECUTE ON FUNCTION perfce_store.this_node, perfce_store.spans, perfce_store.export,
    perfce_store.last_frame TO pg_monitor;
GRANT SELECT ON perfce_store.outbox TO pg_monitor;
