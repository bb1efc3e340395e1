-- Questions to a model. They write nothing, and read a source with the caller's rights.

CREATE FUNCTION perfce_edges(model text DEFAULT NULL)
RETURNS TABLE (cause text, effect text, weight float8, std_error float8, method text,
               support float8, origin text)
LANGUAGE c SET search_path = pg_catalog, pg_temp AS 'MODULE_PATHNAME';
REVOKE ALL ON FUNCTION perfce_edges FROM PUBLIC;
GRANT EXECUTE ON FUNCTION perfce_edges TO pg_monitor;
COMMENT ON FUNCTION perfce_edges IS 'The edges of a model''s causal graph.';

CALL perfce_store.create_window_function('perfce_rank',
    after => 'baseline tstzrange DEFAULT NULL, target text DEFAULT NULL, model text DEFAULT NULL, '
             'source regclass DEFAULT NULL, method text DEFAULT NULL, node text DEFAULT NULL',
    result => 'TABLE (rank int, kpi text, blame float8, observed float8, expected float8, '
              'counterfactual float8, path text)',
    comment => 'Ranks every KPI as a root cause of the target''s shift.');

CREATE FUNCTION perfce_effect(
    cause text, effect text, model text DEFAULT NULL, source regclass DEFAULT NULL,
    controls text[] DEFAULT NULL, instruments text[] DEFAULT NULL, method text DEFAULT 'auto',
    since timestamptz DEFAULT NULL, until timestamptz DEFAULT NULL, node text DEFAULT NULL)
RETURNS TABLE (estimate float8, std_error float8, low float8, high float8, method text,
               first_stage_f float8)
LANGUAGE c SET search_path = pg_catalog, pg_temp AS 'MODULE_PATHNAME';
REVOKE ALL ON FUNCTION perfce_effect FROM PUBLIC;
GRANT EXECUTE ON FUNCTION perfce_effect TO pg_monitor;
COMMENT ON FUNCTION perfce_effect IS 'How much one KPI changes for one unit of another.';

CREATE FUNCTION perfce_whatif(
    changes jsonb, since timestamptz DEFAULT NULL, until timestamptz DEFAULT NULL,
    target text DEFAULT NULL, model text DEFAULT NULL, source regclass DEFAULT NULL,
    node text DEFAULT NULL)
RETURNS TABLE (kpi text, observed float8, predicted float8, low float8, high float8,
               extrapolated boolean)
LANGUAGE c SET search_path = pg_catalog, pg_temp AS 'MODULE_PATHNAME';
REVOKE ALL ON FUNCTION perfce_whatif FROM PUBLIC;
GRANT EXECUTE ON FUNCTION perfce_whatif TO pg_monitor;
COMMENT ON FUNCTION perfce_whatif IS
    'What the target and other KPIs would have been, had some KPIs or faults had given values.';

CREATE FUNCTION perfce_solve(
    kpi text, goal float8 DEFAULT NULL, since timestamptz DEFAULT NULL,
    until timestamptz DEFAULT NULL, target text DEFAULT NULL, model text DEFAULT NULL,
    source regclass DEFAULT NULL, baseline tstzrange DEFAULT NULL, node text DEFAULT NULL)
RETURNS float8
LANGUAGE c SET search_path = pg_catalog, pg_temp AS 'MODULE_PATHNAME';
REVOKE ALL ON FUNCTION perfce_solve FROM PUBLIC;
GRANT EXECUTE ON FUNCTION perfce_solve TO pg_monitor;
COMMENT ON FUNCTION perfce_solve IS
    'The value of a KPI at which the target reaches a goal, by default its baseline.';
