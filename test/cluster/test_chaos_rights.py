"""Who may run chaos, on what, and what is kept on record."""

import psycopg2
import pytest

from harness import chaos

SETTINGS = {**chaos.TOLERANT, "perfce.chaos_roles": "app"}


@pytest.fixture(scope="module", autouse=True)
def roles(module_cluster):
    module_cluster.execute("""
        CREATE ROLE app LOGIN;
        CREATE ROLE watcher LOGIN IN ROLE pg_monitor;
        CREATE ROLE tester LOGIN IN ROLE pg_monitor;
        GRANT EXECUTE ON ROUTINE perfce_chaos_start, perfce_chaos_campaign, perfce_chaos_wait,
            perfce_chaos_stop, perfce_chaos_record TO tester;
        CREATE TABLE theirs (n int);
        CREATE SCHEMA "Odd schema" AUTHORIZATION tester;
        CREATE TABLE "Odd schema"."my; table" (n int);
        ALTER TABLE "Odd schema"."my; table" OWNER TO tester""")


@pytest.fixture(autouse=True)
def stop_afterwards(pg):
    yield
    pg.execute("SELECT perfce_chaos_stop()")


@pytest.mark.parametrize("host", [None, "another-machine"])
def test_refused_unless_armed_for_this_host(pg, host):
    pg.reload({"perfce.chaos_host": host})
    try:
        for call in ("perfce_chaos_start('cpu')", "perfce_chaos_campaign()"):
            with pytest.raises(psycopg2.Error, match="not armed"):
                pg.execute(f"SELECT * FROM {call}")
        with pytest.raises(psycopg2.Error, match="cannot be changed now"):
            pg.execute("SET perfce.chaos_host = %s", list(chaos.ARMED.values()))
        assert pg.value("SELECT count(*) FROM perfce_faults WHERE available") == 0
    finally:
        pg.reload(chaos.ARMED)


@pytest.mark.parametrize("call", [
    "SELECT perfce_chaos_start('cpu')", "SELECT perfce_chaos_campaign()",
    "SELECT perfce_chaos_stop()", "SELECT perfce_chaos_record('x', now() - interval '1 s')"])
def test_monitoring_role_may_not(pg, call):
    with pytest.raises(psycopg2.errors.InsufficientPrivilege):
        pg.execute(call, user="watcher")


@pytest.mark.parametrize("fault, role", [("checkpoint", "pg_checkpoint"),
                                         ("disconnect", "pg_signal_backend")])
def test_needs_the_built_in_role(pg, fault, role):
    with pytest.raises(psycopg2.Error, match=role):
        chaos.start(pg, fault, user="tester")
    assert role in pg.value("SELECT why_not FROM perfce_faults WHERE fault = %s", [fault],
                            user="tester")
    pg.execute(f"GRANT {role} TO tester")
    assert chaos.finish(pg, chaos.start(pg, fault, 0.1, 0.3, user="tester"))["state"] == "done"
    pg.execute(f"REVOKE {role} FROM tester")


@pytest.mark.parametrize("fault", ["lock", "hot_row", "vacuum", "heavy_query"])
def test_only_a_table_of_ones_own(pg, fault):
    with pytest.raises(psycopg2.errors.InsufficientPrivilege, match="must be owner"):
        chaos.start(pg, fault, options={"table": "theirs"}, user="tester")


def test_table_is_found_in_the_callers_search_path(pg):
    with pg.connect(user="tester").cursor() as cursor:
        cursor.execute('SET search_path = "Odd schema", public')
        cursor.execute("""SELECT perfce_chaos_start('lock', 1, '1 min',
                                                    jsonb_build_object('table', '"my; table"'))""")
    assert pg.poll("""SELECT usename FROM pg_locks JOIN pg_stat_activity USING (pid)
                      WHERE relation = '"Odd schema"."my; table"'::regclass""") == "tester"


def test_only_a_superuser_reaches_another_database(pg):
    options = {"database": "template1"}
    with pytest.raises(psycopg2.errors.InsufficientPrivilege):
        chaos.start(pg, "old_snapshot", options=options, user="tester")
    with pytest.raises(psycopg2.Error, match='"missing" does not exist'):
        chaos.start(pg, "lock", options={**options, "table": "missing"})
    chaos.start(pg, "old_snapshot", options=options)
    assert pg.poll("""SELECT datname FROM pg_stat_activity
                      WHERE backend_type = 'perfce fault' AND backend_xmin IS NOT NULL
                   """) == "template1"


@pytest.mark.parametrize("prelude", ["", "RESET ROLE; RESET SESSION AUTHORIZATION; "])
def test_load_has_the_callers_rights(pg, prelude):
    with pg.connect().cursor() as cursor:
        cursor.execute("SET ROLE tester")
        cursor.execute(
            "SELECT perfce_chaos_start('load', options => jsonb_build_object('sql', %s))",
            [prelude + "INSERT INTO theirs VALUES (4711)"])
        row = chaos.finish(pg, cursor.fetchone()[0])
    assert (row["state"], row["requested_by"], row["session_role"]) == (
        "failed", "tester", "postgres")
    assert "permission denied for table theirs" in row["outcome"]
    assert "INSERT INTO theirs" in row["target"] and "4711" not in row["target"]
    assert pg.value("SELECT count(*) FROM theirs") == 0


def test_load_keeps_literals_out_of_a_failure(pg):
    row = chaos.finish(pg, chaos.start(pg, "load", options={"sql": "SELECT 'secret'::int"}))
    assert row["state"] == "failed" and "22P02" in row["outcome"]
    assert "secret" not in str(row)


def test_disconnect_spares_roles_that_did_not_opt_in(pg):
    spared = pg.connect(user="watcher")
    pg.connect(user="app")
    chaos.start(pg, "disconnect")
    pg.poll("SELECT count(*) = 0 FROM pg_stat_activity WHERE usename = 'app'")
    spared.cursor().execute("SELECT 1")
    assert "watcher" in pg.column("SELECT usename FROM pg_stat_activity")


def test_bad_plan_reaches_prepared_statements_of_opted_in_roles_only(pg):
    pg.execute("""CREATE TABLE keyed AS SELECT generate_series(1, 10000) AS id;
                  ALTER TABLE keyed ADD PRIMARY KEY (id); ANALYZE keyed;
                  GRANT SELECT ON keyed TO PUBLIC""")
    cursors = [pg.connect(user=user).cursor() for user in ("app", "watcher")]

    def uses_index(cursor):
        cursor.execute("EXPLAIN EXECUTE lookup")
        return "Index" in cursor.fetchone()[0]

    for cursor in cursors:
        cursor.execute("PREPARE lookup AS SELECT * FROM keyed WHERE id = 7")
        assert uses_index(cursor)
    chaos.start(pg, "bad_plan")
    for cursor in cursors:
        cursor.execute("SELECT 1")
    assert [uses_index(cursor) for cursor in cursors] == [False, True]
    pg.execute("SELECT perfce_chaos_stop()")
    assert [uses_index(cursor) for cursor in cursors] == [True, True]


def test_record_survives_a_restore_beside_other_experiments(pg, make_cluster):
    chaos.finish(pg, chaos.start(pg, "old_snapshot", 0.5, 0.1, user="tester"))
    pg.execute("SELECT perfce_chaos_record('dm_delay', now() - interval '5 s')", user="tester")
    everything = "SELECT to_jsonb(e) - 'id' FROM perfce_experiments AS e ORDER BY uid"
    dumped = pg.column(everything)
    assert {row["requested_by"] for row in dumped} >= {"tester"}

    other = make_cluster(chaos.TOLERANT)
    own = chaos.finish(other, chaos.start(other, "old_snapshot", 0.5, 0.1))
    dump = pg.run("pg_dump", "--data-only", "--exclude-schema=public",
                  '--exclude-schema="Odd schema"').stdout
    other.psql(dump)
    other.psql(dump)
    assert [row for row in other.column(everything) if row["node"] != own["node"]] == dumped
    assert chaos.experiment(other, own["id"]) == own
    assert chaos.start(other, "old_snapshot", 0.5, 0.1) == other.value(
        "SELECT max(id) FROM perfce_experiments")


def test_works_from_another_database(pg):
    pg.execute("CREATE DATABASE shop")
    pg.execute("CREATE EXTENSION perfce; CREATE TABLE orders (n int)", dbname="shop")
    number = chaos.start(pg, "lock", 1, 0.2, {"table": "orders"}, dbname="shop")
    pg.execute("CALL perfce_chaos_wait(%s)", [number], dbname="shop")
    for database in ("shop", "postgres"):
        assert pg.rows("SELECT state, target FROM perfce_experiments WHERE id = %s", [number],
                       dbname=database) == [("done", "table public.orders in database shop")]

    # Only the fault's session can look up a name in another database, so it must do the quoting.
    pg.execute('CREATE TABLE "order" (n int)', dbname="shop")
    number = chaos.start(pg, "lock", 1, 0.2, {"database": "shop", "table": "order"})
    assert chaos.finish(pg, number)["state"] == "done"
