-- Ways to look at history. "width" is what psql may take to draw the result; NULL cuts no text.

-- Its window does not come first, so overloads could not give "by" a default. Instead "since" takes
-- any type, and a bare literal arrives as text.
CREATE FUNCTION perfce_top(
    by text DEFAULT 'activity, work', since anycompatible DEFAULT NULL::timestamptz,
    until timestamptz DEFAULT NULL, filter jsonb DEFAULT NULL, node text DEFAULT NULL,
    max_rows integer DEFAULT 30, width integer DEFAULT 120)
RETURNS TABLE (key text, seconds numeric, sessions numeric, percent numeric, bar text, trend text)
LANGUAGE c SET search_path = pg_catalog, pg_temp AS 'MODULE_PATHNAME';
COMMENT ON FUNCTION perfce_top IS
    'Sampled time grouped by any columns of perfce_samples(); by default over the last 5 minutes.';

CREATE FUNCTION perfce_blockers(
    at anycompatible DEFAULT NULL::timestamptz, node text DEFAULT NULL, width integer DEFAULT 120)
RETURNS TABLE (tree text, pid integer, blocked_by integer, seconds numeric, state text, query text)
LANGUAGE c SET search_path = pg_catalog, pg_temp AS 'MODULE_PATHNAME';
COMMENT ON FUNCTION perfce_blockers IS 'The lock tree: now, at a past time, or an interval ago.';

CREATE FUNCTION perfce_compare(
    a tstzrange, b tstzrange, node text DEFAULT NULL, everything boolean DEFAULT false,
    width integer DEFAULT 120)
RETURNS TABLE (kind text, item text, a numeric, b numeric, unit text, change text, effect numeric,
               verdict text)
LANGUAGE c SET search_path = pg_catalog, pg_temp AS 'MODULE_PATHNAME';
COMMENT ON FUNCTION perfce_compare IS
    'What differs between two periods, by KPI, wait, query, plan and setting; largest effect first.';

REVOKE ALL ON FUNCTION perfce_top, perfce_blockers, perfce_compare FROM PUBLIC;
GRANT EXECUTE ON FUNCTION perfce_top, perfce_blockers, perfce_compare TO pg_monitor;

CALL perfce_store.create_window_function('perfce_timeline',
    after => 'filter jsonb DEFAULT NULL, node text DEFAULT NULL, width integer DEFAULT 120',
    result => 'TABLE (began timestamptz, seconds numeric, pid integer, process text, activity text,
                      detail text)',
    comment => 'What each process did, as spans, beside the events; by default in the last minute.');

CALL perfce_store.create_window_function('perfce_spikes',
    after => 'node text DEFAULT NULL, max_rows integer DEFAULT 20, width integer DEFAULT 120',
    result => 'TABLE (began timestamptz, pid integer, ms numeric, usual_ms numeric, query text,
                      spent text, coincided text)',
    comment => 'Outlier statements, where their time went, and what coincided; by default in the '
               'last 15 minutes.');
