-- The faults, and every way to ask for one wrongly.  Nothing here starts an experiment.
\set VERBOSITY terse
SELECT fault, kpi, cause, options FROM perfce_faults ORDER BY fault;
SELECT count(*) AS available_unarmed FROM perfce_faults WHERE available OR why_not IS NULL;
SELECT perfce_chaos_start('cpu');

-- A dry run needs no arming, and checks all that a real one would.
SELECT perfce_chaos_start('lock', 0.25, '5 s', '{"max_latency_ms": 50}', dry_run => true);
SET client_min_messages = warning;
CREATE FUNCTION try(fault text, intensity float8 DEFAULT 1, duration interval DEFAULT '1 s',
                    options jsonb DEFAULT NULL) RETURNS text LANGUAGE plpgsql AS $$
BEGIN
    PERFORM perfce_chaos_start(fault, intensity, duration, options, dry_run => true);
    RETURN 'accepted';
EXCEPTION WHEN OTHERS THEN
    RETURN SQLERRM;
END $$;
CREATE VIEW a_view AS SELECT 1;
CREATE TEMP TABLE a_temp ();
\pset format unaligned
SELECT try(f) FROM unnest('{cpu, cpuu, "", NULL, load, network_delay}'::text[]) AS f;
SELECT try('cpu', i) FROM unnest('{0, NULL, -0.1, 1.1, NaN, Infinity}'::float8[]) AS i;
SELECT try('cpu', 1, d) FROM unnest('{0 s, -1 s, 11 min, 100000 years}'::interval[]) AS d;
SELECT o, try('lock', 1, '1 s', o) FROM unnest(ARRAY[
    '[]', '7', '{"tabel": "t"}', '{"sessions": 2}', '{"table": 1}', '{"table": ""}',
    '{"table": "missing"}', '{"table": "a_view"}', '{"table": "a_temp"}', '{"table": "pg_class"}',
    '{"table": "a; b"}', '{"mode": "x; DROP TABLE t"}', '{"database": "missing"}',
    '{"max_latency_ms": 0.5}', '{"max_latency_ms": 1e30}', '{"max_latency_ms": {}}']::jsonb[]) AS o;
SELECT try('load', 1, '1 s', jsonb_build_object('sql', s)) FROM unnest(ARRAY[
    'SELECT 1', ';', 'SELEC 1', 'COPY t FROM STDIN', 'BEGIN; PREPARE TRANSACTION ''x''',
    repeat(' ', 5000)]) AS s;

-- A seed fixes the order, and each repeat has every fault at every intensity.
CREATE FUNCTION schedule(seed bigint) RETURNS text[] LANGUAGE sql AS $$
    SELECT array_agg(fault || ' ' || intensity ORDER BY step)
    FROM perfce_chaos_campaign('{lock, io, cpu}', repeats => 2, seed => seed, dry_run => true) $$;
SELECT schedule(1) = schedule(1) AS repeatable, schedule(1) <> schedule(2) AS random,
       (schedule(1))[1:6] @> (schedule(1))[7:12] AS balanced;
SELECT * FROM perfce_chaos_campaign('{wal_flood}', '{0, 0.5}', seed => 1, dry_run => true);
SELECT perfce_chaos_campaign('{}', dry_run => true);
SELECT perfce_chaos_campaign('{cpu}', '{NULL}', dry_run => true);
SELECT perfce_chaos_campaign('{cpu}', rest => '-1 s', dry_run => true);
SELECT perfce_chaos_campaign('{cpu}', repeats => 0, dry_run => true);
SELECT perfce_chaos_campaign('{cpu}', repeats => 2147483647, dry_run => true);
SELECT perfce_chaos_campaign('{cpu}', options => '{"cpu": 1}', dry_run => true);
SELECT perfce_chaos_campaign('{cpu}', options => '{"lock": {}}', dry_run => true);

SELECT perfce_chaos_stop();
SELECT perfce_chaos_stop(7);
CALL perfce_chaos_wait();
CALL perfce_chaos_wait(7);
BEGIN;
CALL perfce_chaos_wait();
ROLLBACK;

-- Faults that other tools injected.
SELECT perfce_chaos_record('cpu', '2020-01-01 00:00Z', '2020-01-01 00:01Z', 0.5);
SELECT perfce_chaos_record('dm_delay', '2020-01-02 00:00Z', '2020-01-02 00:01Z',
                           cause => 'storage_slow', kpi => 'disk_latency');
SELECT perfce_chaos_record(NULL, now() - interval '1 s');
SELECT perfce_chaos_record('x');
SELECT perfce_chaos_record('x', '-infinity');
SELECT perfce_chaos_record('x', now(), 'infinity');
SELECT perfce_chaos_record('x', now(), now() - interval '1 s');
SELECT perfce_chaos_record('x', now() - interval '1 s', intensity => 2);
SELECT perfce_chaos_record('x', now() - interval '1 s', kpi => 'nonsense');
SELECT id, fault, intensity, state, duration, cause, kpi, external, outcome
FROM perfce_experiments ORDER BY id;
