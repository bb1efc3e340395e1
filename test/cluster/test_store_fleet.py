"""perfce_collect(): a central server pulls from a primary and its standby."""

from datetime import timedelta

import psycopg2
import pytest

from harness import Cluster, staged_install, wait_until
from harness.history import generate, hours_ago, plant
from storing import NAP, contents, flush, mark, marks


def has_extension(name):
    return any(staged_install().root.rglob(f"{name}.control"))


pytestmark = pytest.mark.skipif(not has_extension("postgres_fdw"), reason="needs postgres_fdw")


def add_server(central, name, node, dbname="postgres"):
    central.execute(f"""
        CREATE SERVER "{name}" FOREIGN DATA WRAPPER postgres_fdw
            OPTIONS (host '{node.host}', port '{node.port}', dbname '{dbname}');
        CREATE USER MAPPING FOR PUBLIC SERVER "{name}"
            OPTIONS (user 'watcher', password_required 'false');
        GRANT USAGE ON FOREIGN SERVER "{name}" TO collector""")


@pytest.fixture(scope="module")
def fleet():
    libraries = "perfce,pg_cron" if has_extension("pg_cron") else "perfce"
    settings = {"shared_preload_libraries": libraries, "cron.use_background_workers": "on"}
    with Cluster({"perfce.node": "primary", "perfce.enabled": "off"}) as primary, \
            Cluster(settings) as central:
        plant(primary, "primary", generate(hours_ago(2) + timedelta(minutes=50), 900))
        primary.reload({"perfce.enabled": "on"})
        primary.execute("CREATE ROLE watcher LOGIN IN ROLE pg_monitor")
        standby = primary.standby({"perfce.node": "standby"})
        central.execute("""
            CREATE EXTENSION postgres_fdw;
            CREATE ROLE collector LOGIN IN ROLE pg_monitor;
            GRANT EXECUTE ON FUNCTION perfce_collect, perfce_store.import,
                perfce_store.import_experiments TO collector""")
        for name, node in (("db 1", primary), ("db 2", standby)):
            add_server(central, name, node)
            node.pgbench(script=NAP)
        yield central, primary, standby
        assert central.crashes() + primary.crashes() + standby.crashes() == []


def collect(central, server):
    return central.dicts("SELECT * FROM perfce_collect(%s)", [server], user="collector")[0]


def test_collecting_resumes_without_gaps_or_duplicates(fleet):
    central, primary, standby = fleet
    for label in ("first", "after a restart"):
        for server, name, node in (("db 1", "primary", primary), ("db 2", "standby", standby)):
            until = mark(node, f"{label} on {name}")
            result = collect(central, server)
            assert result["node"] == name and result["new_bytes"] > 0 and result["until"] > until
            assert contents(central, until, name) == contents(node, until)
            assert marks(central, name) == marks(node)
        if label == "first":
            for cluster in fleet:
                cluster.restart()
    assert marks(central) == []
    flush(central)
    assert central.rows("SELECT detail FROM perfce_events() WHERE detail ~ 'FOREIGN TABLE'") == []


def test_nothing_new_stores_nothing(fleet):
    central, primary, _ = fleet
    primary.reload({"perfce.enabled": "off"})
    wait_until(lambda: collect(central, "db 1")["new_bytes"] == 0)
    primary.reload({"perfce.enabled": "on"})


def test_experiments_come_along_once_and_the_node_can_be_analysed(fleet):
    central, primary, _ = fleet
    start = hours_ago(2) + timedelta(minutes=55)
    primary.execute("SELECT perfce_chaos_record('pulled_cable', %s, %s, 0.5)",
                    [start, start + timedelta(minutes=1)])
    assert [collect(central, "db 1")["new_experiments"] for _ in range(2)] == [1, 0]
    assert central.rows("SELECT fault, node, began FROM perfce_experiments") \
        == [("pulled_cable", "primary", start)]

    diagnose = "SELECT cause FROM perfce_diagnose(%s, %s, node => 'primary')"
    window = [start + timedelta(minutes=3), start + timedelta(minutes=4)]
    assert central.column(diagnose, window) == primary.column(diagnose, window) == ["healthy"]
    assert central.rows("SELECT rows > 0, experiments FROM perfce_train('db1', %s, %s,"
                        " node => 'primary')", [start - timedelta(minutes=5), window[1]]) \
        == [(True, 1)]


def test_a_standby_can_be_analysed_from_the_centre(fleet):
    central, _, standby = fleet
    until = flush(standby)
    collect(central, "db 2")
    diagnose = "SELECT cause, share FROM perfce_diagnose(%s, %s, node => 'standby')"
    window = [until - timedelta(seconds=3), until]
    assert central.rows(diagnose, window) == standby.rows(diagnose, window) != []
    assert central.value("SELECT rows FROM perfce_train('db2', until => %s, node => 'standby')",
                         [until]) > 0


def test_mistakes_are_explained(fleet):
    central, primary, _ = fleet
    primary.execute("CREATE DATABASE app")
    add_server(central, "app", primary, "app")
    with pytest.raises(psycopg2.Error, match="does not have the perfce extension"):
        collect(central, "app")
    primary.execute("CREATE EXTENSION perfce", dbname="app")
    with pytest.raises(psycopg2.Error, match='stores its history in database "postgres"'):
        collect(central, "app")
    with pytest.raises(psycopg2.Error, match='history is stored in database "postgres"'):
        primary.execute("SELECT perfce_store.import('other', stream, frames)"
                        " FROM perfce_store.outbox", dbname="app")
    with pytest.raises(psycopg2.Error, match='"nowhere" does not exist'):
        collect(central, "nowhere")

    central.execute("CREATE ROLE watcher LOGIN IN ROLE pg_monitor")
    add_server(central, "itself", central)
    with pytest.raises(psycopg2.Error, match="a perfce.node of its own"):
        collect(central, "itself")


@pytest.mark.skipif(not has_extension("pg_cron"), reason="needs pg_cron")
def test_pg_cron_schedules_it(fleet):
    central, primary, standby = fleet
    central.execute("CREATE EXTENSION pg_cron")

    # A schedule of minutes would only make the test wait.
    for server, node in (("db 1", primary), ("db 2", standby)):
        mark(node, "for pg_cron")
        central.execute("SELECT cron.schedule(%s, %s, %s)",
                        [server, "@reboot", f"SELECT perfce_collect('{server}')"])
    central.restart()
    central.poll("SELECT count(DISTINCT jobid) = 2 FROM cron.job_run_details"
                 " WHERE status = 'succeeded'")
    assert "for pg_cron" in marks(central, "primary") and "for pg_cron" in marks(central, "standby")
