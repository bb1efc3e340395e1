"""Data and graphs that would mislead a naive analysis: outliers, recoveries and common causes."""

import psycopg2
import pytest

from harness.history import generate, hours_ago, plant

SETTINGS = {"fsync": "off"}

# For a minute, cpu nearly triples latency.
INCIDENT = """
    SELECT setseed(0.1);
    CREATE TABLE IF NOT EXISTS incident AS
    SELECT ts, cpu, io, 5 + 3 * cpu + io + 0.3 * random() AS latency
    FROM (SELECT ts, random() + 4 * (ts BETWEEN 500 AND 560)::int AS cpu, random() AS io
          FROM generate_series(1, 800) ts) drawn;
    DROP VIEW IF EXISTS export;
    CREATE VIEW export AS
"""
OUTLIER = "SELECT ts, cpu, io, CASE ts WHEN 100 THEN 500 ELSE latency END AS latency FROM incident"


def top(pg, export, window=""):
    pg.execute(INCIDENT + export)
    return pg.dicts(f"SELECT * FROM perfce_diagnose({window} source => 'export')")[0]


@pytest.mark.parametrize("window", ["", "to_timestamp(500), to_timestamp(560),"])
def test_an_outlier_hides_no_incident(pg, window):
    assert top(pg, OUTLIER, window)["cause"] == "cpu"


def test_a_spike_is_the_incident_if_nothing_else_happened(pg):
    assert top(pg, OUTLIER + " WHERE ts < 500")["cause"] == "unknown"


def test_an_export_may_start_in_the_incident(pg):
    row = top(pg, "SELECT * FROM incident WHERE ts >= 500")
    assert row["culprit"].startswith("cpu rose")
    assert row["counterfactual"] == pytest.approx(7.15, rel=0.1)


@pytest.mark.parametrize("window", ["", "to_timestamp(500), to_timestamp(560),"])
def test_latency_that_falls_is_healthy(pg, window):
    export = "SELECT ts, cpu, 30 - latency AS latency FROM incident"
    assert top(pg, export, window)["cause"] == "healthy"


def test_a_counter_may_count_only_during_the_incident(pg):
    row = top(pg, "SELECT ts, sum(5 * (cpu > 3)::int) OVER (ORDER BY ts) AS waits, latency "
                  "FROM incident")
    assert row["culprit"].startswith("waits per second rose")


@pytest.mark.parametrize("name", ["a", "z"])
def test_a_common_cause_is_adjusted_for_or_named(pg, name):
    pg.execute(f"""
        SELECT setseed(0.1);
        CREATE TABLE confounded_by_{name} AS
        SELECT ts, {name}, m, m + 2 * {name} + random() AS y
        FROM (SELECT *, {name} + random() AS m
              FROM (SELECT ts, random() AS {name} FROM generate_series(1, 3000) ts) a) b""")
    question = f"SELECT estimate FROM perfce_effect('m', 'y', source => 'confounded_by_{name}')"
    warned = any(f'taking "{name}" for a consequence' in notice for notice in pg.execute(question))
    assert warned != (pg.value(question) == pytest.approx(1, abs=0.1))


def test_a_graph_may_repeat_a_part_of_latency(pg):
    plant(pg, "planted", generate(hours_ago(2), 30))
    pg.execute("CREATE TABLE repeated AS SELECT 'wait_lock' AS cause, 'latency' AS effect;"
               "SELECT perfce_train('repeats', graph => 'repeated', node => 'planted')")
    assert pg.rows("SELECT weight, method FROM perfce_edges('repeats') "
                   "WHERE (cause, effect) = ('wait_lock', 'latency')") == [(1, "identity")]


def test_too_few_rows_are_no_proof_of_no_effect(pg):
    pg.execute(INCIDENT + "SELECT * FROM incident WHERE ts BETWEEN 490 AND 510")
    question = "SELECT predicted FROM perfce_whatif('{\"cpu\": 1}', source => 'export')"
    assert any("from 21 rows" in notice for notice in pg.execute(question))
    assert pg.value(question) is None


def test_a_control_that_is_often_missing_still_removes_confounding(pg):
    pg.execute("""
        SELECT setseed(0.1);
        CREATE TABLE patchy AS
        SELECT ts, CASE WHEN ts % 5 < 2 THEN cpu END AS cpu,
               cpu + random() AS x, cpu + random() AS y
        FROM (SELECT ts, random() AS cpu FROM generate_series(1, 5000) ts) drawn""")
    assert pg.value("SELECT estimate FROM perfce_effect('x', 'y', source => 'patchy', "
                    "controls => '{cpu}')") == pytest.approx(0, abs=0.08)


def test_a_kpi_that_the_model_lacks_is_named(pg):
    pg.execute(INCIDENT + "SELECT ts, io, latency FROM incident")
    pg.execute("SELECT perfce_train('narrow', source => 'export')")
    notices = pg.execute("SELECT perfce_diagnose(source => 'incident', model => 'narrow')")
    assert any('not in the model: 1, such as "cpu"' in notice for notice in notices)


def test_a_null_name_does_not_turn_a_version_into_a_name(pg):
    pg.execute(INCIDENT + OUTLIER)
    pg.execute("SELECT perfce_train('2', source => 'export')")
    for function in ("perfce_model_activate", "perfce_model_drop"):
        with pytest.raises(psycopg2.errors.UndefinedObject):
            pg.execute(f"SELECT {function}(NULL, 2)")
    assert pg.dicts("SELECT perfce_model_drop('2') AS dropped") == [{"dropped": 1}]


def test_a_graph_with_odd_names_is_read_with_the_callers_rights(pg):
    pg.execute(INCIDENT + OUTLIER)
    pg.execute("""
        CREATE SCHEMA "a.b";
        CREATE VIEW "a.b"."x""; y" AS SELECT ts AS "TS", cpu AS "c""; pu", latency FROM incident;
        CREATE VIEW "a.b"."select" AS SELECT 'c"; pu' AS "Cause", 'latency' AS "EFFECT";
        CREATE ROLE trainer IN ROLE pg_monitor;
        GRANT EXECUTE ON FUNCTION perfce_train TO trainer;
        GRANT USAGE ON SCHEMA "a.b" TO trainer;
        GRANT SELECT ON "a.b"."x""; y" TO trainer""")
    train = """SET LOCAL ROLE trainer;
        SELECT perfce_train('odd', source => '"a.b"."x""; y"', graph => '"a.b"."select"')"""
    with pytest.raises(psycopg2.errors.InsufficientPrivilege, match="view select"):
        pg.execute(train)
    pg.execute('GRANT SELECT ON "a.b"."select" TO trainer')
    pg.execute(train)
    assert pg.dicts("SELECT cause, origin FROM perfce_edges('odd')") == [
        {"cause": 'c"; pu', "origin": "given"}]
