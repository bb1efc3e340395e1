CREATE FUNCTION perfce_store.read_metrics()
RETURNS TABLE (name text, labels jsonb, value double precision)
LANGUAGE c ROWS 120 AS 'MODULE_PATHNAME', 'perfce_read_metrics';
REVOKE ALL ON FUNCTION perfce_store.read_metrics FROM PUBLIC;
GRANT EXECUTE ON FUNCTION perfce_store.read_metrics TO pg_monitor;

CREATE VIEW perfce_metrics AS SELECT name, labels, value FROM perfce_store.read_metrics();
COMMENT ON VIEW perfce_metrics IS
    'Counters since the server started, and each KPI over the last 15 seconds, for exporters.';
GRANT SELECT ON perfce_metrics TO pg_monitor;
