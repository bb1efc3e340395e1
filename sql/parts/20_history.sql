-- Reading history as it was recorded.

CALL perfce_store.create_window_function('perfce_samples',
    after => 'filter jsonb DEFAULT NULL, node text DEFAULT NULL',
    result => 'TABLE (ts timestamptz, weight float8, pid int, leader_pid int, backend_type text,
                      database text, role text, application text, client text, state text,
                      wait_type text, wait_event text, query_id bigint, query text, blocker_pid int,
                      kernel_state text, syscall text, file text, kernel_stack text)',
    comment => 'What each process was doing at each tick; weight is the seconds that a row stands for.');

CALL perfce_store.create_window_function('perfce_statements',
    after => 'filter jsonb DEFAULT NULL, node text DEFAULT NULL',
    result => 'TABLE (query_id bigint, query text, plan text, calls bigint, total_ms float8,
                      mean_ms float8, rows bigint, buffer_hits bigint, buffer_reads bigint,
                      temp_bytes bigint, wal_bytes bigint, plan_ms float8, jit_ms float8,
                      relations bigint, plan_id bigint, relation text, nested boolean,
                      database text, role text, application text)',
    comment => 'The calls, time and work of each query under each plan, the most time first.');

CALL perfce_store.create_window_function('perfce_kpis',
    after => 'node text DEFAULT NULL',
    result => 'TABLE (ts timestamptz, kpi text, value float8)',
    comment => 'Each KPI of each second; perfce_kpi_catalog gives units and meanings.');

CALL perfce_store.create_window_function('perfce_kpi_details',
    after => 'node text DEFAULT NULL',
    result => 'TABLE (ts timestamptz, kpi text, subject text, pid int, value float8)',
    comment => 'The parts of KPIs: each program''s CPU, each standby''s lag, the xmin horizon''s owner.');

CALL perfce_store.create_window_function('perfce_events',
    after => 'node text DEFAULT NULL',
    result => 'TABLE (ts timestamptz, ended timestamptz, kind text, detail text, subject text, pid int)',
    comment => 'Changed settings, DDL, checkpoints, vacuums, plan changes, restarts, experiments and marks.');

CREATE FUNCTION perfce_store.kpi_catalog()
RETURNS TABLE (kpi text, unit text, meaning text, tier text)
LANGUAGE c STABLE SET search_path = pg_catalog, pg_temp AS 'MODULE_PATHNAME', 'perfce_kpi_catalog';

CREATE VIEW perfce_kpi_catalog AS SELECT * FROM perfce_store.kpi_catalog();
COMMENT ON VIEW perfce_kpi_catalog IS 'The unit, meaning and causal tier of each recorded KPI.';

CREATE FUNCTION perfce_store.nodes()
RETURNS TABLE (node text, is_local boolean, since timestamptz, until timestamptz)
LANGUAGE c SET search_path = pg_catalog, pg_temp AS 'MODULE_PATHNAME', 'perfce_nodes';

CREATE VIEW perfce_nodes AS SELECT * FROM perfce_store.nodes();
COMMENT ON VIEW perfce_nodes IS 'The servers whose history can be read here, and its span.';

REVOKE ALL ON FUNCTION perfce_store.kpi_catalog, perfce_store.nodes FROM PUBLIC;
GRANT EXECUTE ON FUNCTION perfce_store.kpi_catalog, perfce_store.nodes TO pg_monitor;
REVOKE ALL ON perfce_kpi_catalog, perfce_nodes FROM PUBLIC;
GRANT SELECT ON perfce_kpi_catalog, perfce_nodes TO pg_monitor;

CREATE FUNCTION perfce_status() RETURNS TABLE (item text, value text, detail text)
LANGUAGE c SET search_path = pg_catalog, pg_temp AS 'MODULE_PATHNAME';
COMMENT ON FUNCTION perfce_status IS 'Whether perfce is recording and storing, with what, and what it has lost.';
REVOKE ALL ON FUNCTION perfce_status FROM PUBLIC;
GRANT EXECUTE ON FUNCTION perfce_status TO pg_monitor;
