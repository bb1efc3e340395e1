-- The record of chaos experiments.

-- pg_dump keeps these rows. The library relies on the order of the columns.
CREATE TABLE perfce_store.experiment (
    id bigint PRIMARY KEY,
    fault text NOT NULL,
    intensity double precision NOT NULL,
    state text NOT NULL CHECK (state IN ('planned', 'running', 'done', 'aborted', 'failed')),
    began timestamptz,
    ended timestamptz,
    requested_by text,
    outcome text,
    node text NOT NULL,
    duration interval NOT NULL,
    target text,
    dose text,
    cause text NOT NULL,
    kpi text,
    kpi_before double precision,
    kpi_change double precision,
    kpi_change_low double precision,
    kpi_change_high double precision,
    latency_before double precision,
    latency_change double precision,
    latency_change_low double precision,
    latency_change_high double precision,
    throughput_before double precision,
    throughput_change double precision,
    throughput_change_low double precision,
    throughput_change_high double precision,
    step integer,
    steps integer,
    seed bigint,
    external boolean NOT NULL,
    requested_at timestamptz NOT NULL,
    session_role text,
    uid uuid NOT NULL UNIQUE
);
SELECT pg_catalog.pg_extension_config_dump('perfce_store.experiment', '');
COMMENT ON TABLE perfce_store.experiment IS 'Chaos experiments; read them in perfce_experiments.';

-- Left out of dumps: a restore must not set it back.
CREATE SEQUENCE perfce_store.experiment_id;

-- Lets a dump be restored beside other experiments, and twice: an experiment that is here already
-- is skipped, and one whose id is taken gets another.
CREATE FUNCTION perfce_store.number_experiment() RETURNS trigger
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF EXISTS (SELECT FROM perfce_store.experiment WHERE uid = NEW.uid) THEN
        RETURN NULL;
    END IF;
    WHILE NEW.id IS NULL OR EXISTS (SELECT FROM perfce_store.experiment WHERE id = NEW.id) LOOP
        NEW.id := nextval('perfce_store.experiment_id');
    END LOOP;
    PERFORM setval('perfce_store.experiment_id', NEW.id)
    FROM perfce_store.experiment_id WHERE last_value < NEW.id;
    RETURN NEW;
END $$;
CREATE TRIGGER number_experiment BEFORE INSERT ON perfce_store.experiment
FOR EACH ROW EXECUTE FUNCTION perfce_store.number_experiment();
ALTER TABLE perfce_store.experiment ENABLE ALWAYS TRIGGER number_experiment;

CREATE FUNCTION perfce_store.live_experiments() RETURNS SETOF perfce_store.experiment
LANGUAGE c ROWS 10 SET search_path = pg_catalog, pg_temp
AS 'MODULE_PATHNAME', 'perfce_live_experiments';

CREATE FUNCTION perfce_store.journal_info(OUT node text, OUT home text, OUT started timestamptz)
LANGUAGE c STABLE SET search_path = pg_catalog, pg_temp
AS 'MODULE_PATHNAME', 'perfce_journal_info';

-- Shared memory over the table. An unfinished row that shared memory does not know has lost its
-- runner, if it is this server's; another server's is believed for as long as it could be true.
CREATE VIEW perfce_store.experiments AS
WITH live AS MATERIALIZED (SELECT * FROM perfce_store.live_experiments())
SELECT live.*
FROM live, perfce_store.journal_info() AS here
WHERE live.state IN ('planned', 'running') OR here.home <> current_database()
    OR EXISTS (SELECT FROM perfce_store.experiment AS e WHERE e.uid = live.uid)
UNION ALL
SELECT id, fault, intensity, CASE WHEN lost THEN 'aborted' ELSE state END, began,
    CASE WHEN NOT lost OR began IS NULL THEN ended
        WHEN e.node = here.node AND here.started > began THEN least(began + duration, here.started)
        ELSE began + duration END,
    requested_by,
    CASE WHEN lost THEN 'aborted: the server stopped before its end was recorded' ELSE outcome END,
    e.node, duration, target, dose, cause, kpi,
    kpi_before, kpi_change, kpi_change_low, kpi_change_high,
    latency_before, latency_change, latency_change_low, latency_change_high,
    throughput_before, throughput_change, throughput_change_low, throughput_change_high,
    step, steps, seed, external, requested_at, session_role, uid
FROM perfce_store.experiment AS e, perfce_store.journal_info() AS here,
    LATERAL (SELECT state IN ('planned', 'running') AND (e.node = here.node
        OR coalesce(began + duration, requested_at + '1 day') < statement_timestamp())) AS l (lost)
WHERE uid NOT IN (SELECT uid FROM live);

CREATE VIEW @extschema@.perfce_experiments AS SELECT * FROM perfce_store.experiments;
COMMENT ON VIEW @extschema@.perfce_experiments IS
    'Chaos experiments: who ran what and when, and what it did to latency and throughput.';

REVOKE ALL ON FUNCTION perfce_store.number_experiment, perfce_store.live_experiments,
    perfce_store.journal_info FROM PUBLIC;
GRANT EXECUTE ON FUNCTION perfce_store.live_experiments, perfce_store.journal_info TO pg_monitor;
GRANT SELECT ON perfce_store.experiment, perfce_store.experiments, @extschema@.perfce_experiments
    TO pg_monitor;
