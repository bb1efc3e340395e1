"""What a caller's session brings to a model function: its rights, its names and its neighbours."""

import re
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from harness import REPOSITORY, SERVER_WRAPPER

SETTINGS = {"fsync": "off"}
METRICS = """
    SELECT setseed(0.1);
    DROP TABLE IF EXISTS metrics, edges;
    CREATE TABLE metrics AS
    SELECT ts, cpu, 2 * cpu + random() AS latency
    FROM (SELECT ts, random() + 5 * (ts > 250)::int AS cpu FROM generate_series(1, 300) ts) drawn;
    CREATE TABLE edges AS SELECT 'cpu' AS cause, 'latency' AS effect
"""


def test_the_callers_names_shadow_none_of_ours(pg):
    pg.execute(METRICS)
    with pg.connect().cursor() as session:
        session.execute("""
            CREATE TEMP TABLE model (); CREATE TEMP TABLE label ();
            CREATE DOMAIN pg_temp.text AS int; CREATE DOMAIN pg_temp.uuid AS int;
            CREATE DOMAIN pg_temp.float8 AS bool; CREATE DOMAIN pg_temp.timestamptz AS bool;
            CREATE SCHEMA app;
            CREATE FUNCTION app.never(pg_catalog.text, pg_catalog.text) RETURNS bool RETURN false;
            CREATE FUNCTION app.never(int, int) RETURNS bool RETURN false;
            CREATE OPERATOR app.= (FUNCTION = app.never, LEFTARG = pg_catalog.text,
                                   RIGHTARG = pg_catalog.text);
            CREATE OPERATOR app.>= (FUNCTION = app.never, LEFTARG = int, RIGHTARG = int);
            SET search_path = pg_temp, app, public, pg_catalog""")
        session.execute("""
            SELECT perfce_train('names', to_timestamp(1), source => 'metrics', graph => 'edges');
            SELECT perfce_label('batch', to_timestamp(251), source => 'metrics', model => 'names');
            SELECT perfce_model_activate('names');
            SELECT cause, perfce_model_drop('names')
            FROM perfce_diagnose(to_timestamp(251), source => 'metrics', model => 'names')""")
        assert session.fetchone() == ("batch", 1)


def test_a_source_may_be_swapped_while_the_call_waits_for_it(pg):
    """As a loader does: the name then belongs to a table of other types."""
    pg.execute(METRICS + """;
        ALTER TABLE metrics ALTER cpu TYPE text;
        CREATE TABLE fresh AS SELECT ts, cpu::float8, latency FROM metrics LIMIT 100""")
    loader = pg.connect(autocommit=False)
    loader.cursor().execute("ALTER TABLE metrics RENAME TO old;"
                            "ALTER TABLE fresh RENAME TO metrics")
    with ThreadPoolExecutor() as pool:
        rows = pool.submit(pg.value, "SELECT rows FROM perfce_train('swap', source => 'metrics')")
        pg.poll("SELECT count(*) FROM pg_locks WHERE NOT granted")
        loader.commit()
        assert rows.result() == 300


def test_a_column_of_long_texts_takes_no_memory(pg):
    pg.execute(METRICS + """;
        CREATE TEMP TABLE compressed AS SELECT repeat('x', 500000) AS plan;
        ALTER TABLE metrics ADD plan text;
        UPDATE metrics SET plan = (SELECT plan FROM compressed)""")
    session = pg.connect()

    def peak_mb():
        status = Path(f"/proc/{session.get_backend_pid()}/status").read_text()
        return int(re.search(r"VmHWM:\s*(\d+)", status)[1]) / 1024

    before = peak_mb()
    session.cursor().execute("SELECT perfce_train('texts', source => 'metrics')")
    assert peak_mb() - before < 75 or SERVER_WRAPPER


def test_the_manuals_grant_is_enough_to_train(pg):
    pg.execute("CREATE ROLE analyst LOGIN")
    pg.execute(re.search(r"GRANT EXECUTE[^;]*", (REPOSITORY / "docs/models.md").read_text())[0])
    pg.execute(METRICS + "; GRANT SELECT ON metrics, edges TO analyst")
    pg.poll("SELECT count(DISTINCT ts) >= 6 FROM perfce_kpis()")
    for call in ["perfce_train('own')",
                 "perfce_train('theirs', source => 'metrics', graph => 'edges')",
                 "perfce_label('batch', to_timestamp(251), source => 'metrics', model => 'theirs')",
                 "perfce_model_activate('own', 1)",
                 "perfce_unlabel(gen_random_uuid())"]:
        pg.execute(f"SELECT {call}", user="analyst")
    exported = pg.value("SELECT perfce_model_export('theirs')::text")
    assert pg.value("SELECT perfce_model_import(%s)", [exported], user="analyst") == "theirs@2"
    assert pg.value("SELECT perfce_model_drop('theirs')", user="analyst") == 2
