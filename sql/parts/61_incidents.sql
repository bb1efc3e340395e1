-- Incidents. pg_dump keeps these rows. The library relies on the order of the columns. There is no
-- unique key, so that a dump restores beside incidents that are already here.
CREATE TABLE perfce_store.incident (
    node text NOT NULL,
    id bigint NOT NULL,
    began timestamptz NOT NULL,
    detected timestamptz NOT NULL,
    latest timestamptz NOT NULL,
    open boolean NOT NULL,
    baseline_since timestamptz,
    baseline_until timestamptz,
    cause text,
    culprit text,
    share double precision,
    revision integer NOT NULL
);
CREATE INDEX ON perfce_store.incident (id);
ALTER TABLE perfce_store.incident REPLICA IDENTITY FULL;
SELECT pg_catalog.pg_extension_config_dump('perfce_store.incident', '');
COMMENT ON TABLE perfce_store.incident IS 'Detected incidents; read them in perfce_incidents.';

CREATE FUNCTION perfce_store.live_incidents() RETURNS SETOF perfce_store.incident
LANGUAGE c ROWS 10 SET search_path = pg_catalog, pg_temp
AS 'MODULE_PATHNAME', 'perfce_live_incidents';

CREATE FUNCTION perfce_store.save_incident(incident_id bigint) RETURNS void
LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    WITH live AS (SELECT * FROM perfce_store.live_incidents() WHERE id = incident_id),
        outdated AS (DELETE FROM perfce_store.incident WHERE (node, id) IN (SELECT node, id FROM live))
    INSERT INTO perfce_store.incident SELECT * FROM live
$$;

-- Shared memory over the table. A stored incident that shared memory does not know has lost its
-- detector, and is taken to have ended when it was last seen.
CREATE VIEW @extschema@.perfce_incidents AS
SELECT id, began, CASE WHEN NOT (open AND live) THEN latest END AS ended, cause, culprit, share,
    CASE WHEN baseline_since IS NOT NULL THEN tstzrange(baseline_since, baseline_until) END AS baseline,
    detected, node
FROM (SELECT DISTINCT ON (id, node) *
      FROM (SELECT *, true AS live FROM perfce_store.live_incidents()
            UNION ALL
            SELECT *, false FROM perfce_store.incident) AS every
      ORDER BY id, node, live DESC, revision DESC) AS incident
-- Another tool's fault may be registered after it was detected.
WHERE NOT EXISTS (SELECT FROM perfce_store.experiment AS e
                  WHERE e.node = incident.node AND e.external
                      AND incident.began BETWEEN e.began - interval '1 s' AND e.ended);
COMMENT ON VIEW @extschema@.perfce_incidents IS
    'Slowdowns that perfce detected, each with its top cause; ended is NULL while one lasts.';

REVOKE ALL ON FUNCTION perfce_store.live_incidents, perfce_store.save_incident FROM PUBLIC;
GRANT EXECUTE ON FUNCTION perfce_store.live_incidents TO pg_monitor;
GRANT SELECT ON perfce_store.incident, @extschema@.perfce_incidents TO pg_monitor;
