-- Training and keeping models. Nobody is granted the functions that write: see docs/models.md.
-- Those in C run with the caller's rights, which a source or a graph is read with.

CREATE FUNCTION perfce_train(
    model text DEFAULT NULL, since timestamptz DEFAULT NULL, until timestamptz DEFAULT NULL,
    source regclass DEFAULT NULL, target text DEFAULT NULL, graph regclass DEFAULT NULL,
    instruments text[] DEFAULT NULL, seed bigint DEFAULT NULL, node text DEFAULT NULL)
RETURNS TABLE (model text, version int, active boolean, rows int, kpis int, edges int,
               experiments int, fit float8, summary text)
LANGUAGE c SET search_path = pg_catalog, pg_temp AS 'MODULE_PATHNAME';
REVOKE ALL ON FUNCTION perfce_train FROM PUBLIC;
COMMENT ON FUNCTION perfce_train IS
    'Learns a causal graph and its equations, and activates them unless they are worse.';

CREATE FUNCTION perfce_label(
    cause text, since timestamptz DEFAULT NULL, until timestamptz DEFAULT NULL,
    baseline tstzrange DEFAULT NULL, source regclass DEFAULT NULL, model text DEFAULT NULL,
    target text DEFAULT NULL, node text DEFAULT NULL)
RETURNS text
LANGUAGE c SET search_path = pg_catalog, pg_temp AS 'MODULE_PATHNAME';
REVOKE ALL ON FUNCTION perfce_label FROM PUBLIC;
COMMENT ON FUNCTION perfce_label IS
    'Teaches a model that a window was a given cause, and returns the model''s name.';

CREATE VIEW perfce_models AS
SELECT m.name AS model, m.version, a.id IS NOT NULL AS active, m.created_at,
       m.card ->> 'data' AS data, m.card ->> 'target' AS target,
       (SELECT count(*) FROM perfce_store.label l WHERE l.model = m.name) AS labels, m.card
FROM perfce_store.model m LEFT JOIN perfce_store.active_model a USING (id)
ORDER BY m.name, m.version;
COMMENT ON VIEW perfce_models IS 'The versions of each model, with a card of what each has seen.';
GRANT SELECT ON perfce_models TO pg_monitor;

CREATE VIEW perfce_labels AS
SELECT id, model, signature ->> 'cause' AS cause, since, until, created_at
FROM perfce_store.label
ORDER BY created_at;
COMMENT ON VIEW perfce_labels IS 'The incidents that users have labelled.';
GRANT SELECT ON perfce_labels TO pg_monitor;

CREATE FUNCTION perfce_unlabel(id uuid) RETURNS boolean
LANGUAGE sql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
    WITH gone AS (DELETE FROM perfce_store.label WHERE id = $1 RETURNING 1)
    SELECT EXISTS (SELECT FROM gone)
$$;
REVOKE ALL ON FUNCTION perfce_unlabel FROM PUBLIC;
COMMENT ON FUNCTION perfce_unlabel IS 'Removes a label of perfce_labels; false if there is none.';

CREATE FUNCTION perfce_model_activate(model text, version int DEFAULT NULL) RETURNS text
LANGUAGE sql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
    SELECT perfce_store.find_model($1 || coalesce('@' || $2, ''), false);
    UPDATE perfce_store.model SET activated_at = perfce_store.activation_time()
    WHERE id = (SELECT perfce_store.find_model($1 || coalesce('@' || $2, ''), false))
    RETURNING name || '@' || version
$$;
REVOKE ALL ON FUNCTION perfce_model_activate FROM PUBLIC;
COMMENT ON FUNCTION perfce_model_activate IS
    'Makes a version the active one of its name, and that name the default.';

CREATE FUNCTION perfce_model_drop(model text, version int DEFAULT NULL) RETURNS int
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    reference text := model || coalesce('@' || version, '');
    chosen uuid := perfce_store.find_model(reference, false);
    dropped int;
BEGIN
    DELETE FROM perfce_store.model m WHERE m.id = chosen OR m.name = reference;
    GET DIAGNOSTICS dropped = ROW_COUNT;
    DELETE FROM perfce_store.label l WHERE l.model = reference;
    RETURN dropped;
END
$$;
REVOKE ALL ON FUNCTION perfce_model_drop FROM PUBLIC;
COMMENT ON FUNCTION perfce_model_drop IS
    'Drops one version of a model, or all of them with their labels; returns how many.';

CREATE FUNCTION perfce_model_export(model text DEFAULT NULL) RETURNS jsonb
LANGUAGE c SET search_path = pg_catalog, pg_temp AS 'MODULE_PATHNAME';
REVOKE ALL ON FUNCTION perfce_model_export FROM PUBLIC;
GRANT EXECUTE ON FUNCTION perfce_model_export TO pg_monitor;
COMMENT ON FUNCTION perfce_model_export IS 'A model and its labels as portable JSON.';

CREATE FUNCTION perfce_model_import(
    document jsonb, model text DEFAULT NULL, activate boolean DEFAULT true)
RETURNS text
LANGUAGE c SET search_path = pg_catalog, pg_temp AS 'MODULE_PATHNAME';
REVOKE ALL ON FUNCTION perfce_model_import(jsonb, text, boolean) FROM PUBLIC;
COMMENT ON FUNCTION perfce_model_import(jsonb, text, boolean) IS
    'Stores an exported model as a new version, and returns name@version.';

CREATE FUNCTION perfce_model_import(
    document text, model text DEFAULT NULL, activate boolean DEFAULT true)
RETURNS text
LANGUAGE c SET search_path = pg_catalog, pg_temp AS 'MODULE_PATHNAME';
REVOKE ALL ON FUNCTION perfce_model_import(text, text, boolean) FROM PUBLIC;
COMMENT ON FUNCTION perfce_model_import(text, text, boolean) IS
    'Stores an exported model as a new version, and returns name@version.';

CREATE FUNCTION perfce_schedule_training(
    schedule text DEFAULT '17 3 * * *', model text DEFAULT 'default',
    history interval DEFAULT '7 days', node text DEFAULT NULL)
RETURNS bigint
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    job text := 'perfce_train ' || model;
    home regnamespace := (SELECT extnamespace FROM pg_extension WHERE extname = 'perfce');
BEGIN
    IF model IS NULL OR model !~ '^[^@]+$' OR history IS NULL OR history <= interval '0' THEN
        RAISE invalid_parameter_value USING
            MESSAGE = 'scheduled training needs a model''s name, without "@", and a positive history';
    END IF;
    IF NOT EXISTS (SELECT FROM pg_extension WHERE extname = 'pg_cron') THEN
        RAISE object_not_in_prerequisite_state USING
            MESSAGE = 'pg_cron is not installed in this database',
            HINT = format('Add pg_cron to shared_preload_libraries, set cron.database_name to %L, '
                          'restart, and run CREATE EXTENSION pg_cron.', current_database());
    END IF;
    IF schedule IS NULL THEN
        PERFORM cron.unschedule(j.jobid) FROM cron.job j
        WHERE j.jobname = job AND j.username = current_user;
        RETURN NULL;
    END IF;
    RETURN cron.schedule(job, schedule, format(
        'SELECT * FROM %s.perfce_train(%L, now() - %L::interval, node => %L)',
        home, model, extract(epoch FROM history) || ' seconds', node));
END
$$;
REVOKE ALL ON FUNCTION perfce_schedule_training FROM PUBLIC;
COMMENT ON FUNCTION perfce_schedule_training IS
    'Has pg_cron retrain a model, and returns the job''s id; a null schedule ends that.';
