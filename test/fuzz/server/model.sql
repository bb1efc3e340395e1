-- Imports a model. Whatever is accepted must answer every question, and export to the same file.

CREATE FUNCTION exported(model jsonb, label jsonb, card jsonb) RETURNS jsonb
LANGUAGE c STRICT AS 'perfce';

CREATE TABLE metrics AS
SELECT ts, fault, load, load * load + sin(ts * ts * 3) AS latency
FROM generate_series(1, 120) AS ts,
    LATERAL (SELECT (ts BETWEEN 40 AND 60 OR ts > 100)::int AS fault) AS experiment,
    LATERAL (SELECT 3 + sin(ts * ts) + 5 * fault AS load) AS cause;

SELECT perfce_train('plain', source => 'metrics');
SELECT perfce_train('experimental', source => 'metrics', instruments => '{fault}');
SELECT perfce_label('busy', to_timestamp(101), source => 'metrics', model => name)
FROM unnest('{plain, experimental, untrained}'::text[]) AS name;

CREATE VIEW seeds AS
SELECT perfce_model_export(model)::text FROM perfce_models GROUP BY model;

CREATE FUNCTION attempt(input text) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    file jsonb := input;
    question text;
BEGIN
    BEGIN
        PERFORM perfce_model_import(input, 'as given');
    EXCEPTION WHEN invalid_parameter_value THEN
    END;
    file := exported(file -> 'model', file -> 'labels' -> 0, file -> 'card');
    PERFORM perfce_model_import(file);
    ASSERT perfce_model_export('fuzzed') = file, 'the model changed in storage';
    FOREACH question IN ARRAY ARRAY[
        'perfce_models',
        'perfce_edges(%s)',
        'perfce_effect(''load'', ''latency'', %s)',
        'perfce_rank(to_timestamp(101), %s, source => ''metrics'')',
        'perfce_whatif(''{"load": 2}'', %s, source => ''metrics'')',
        'perfce_whatif(''{"fault": 0.5}'', %s, source => ''metrics'')',
        'perfce_solve(''load'', 9, %s, source => ''metrics'')',
        'perfce_diagnose(to_timestamp(101), %s, source => ''metrics'')',
        'perfce_explain(to_timestamp(101), %s, source => ''metrics'')']
    LOOP
        BEGIN
            EXECUTE 'SELECT * FROM ' || format(question, 'model => ''fuzzed''');
        EXCEPTION WHEN data_exception OR undefined_object OR object_not_in_prerequisite_state THEN
        END;
    END LOOP;
END
$$;
