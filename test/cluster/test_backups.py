"""Nothing that a user made is lost to pg_dump and restore, or to pg_upgrade."""

import os
from collections import Counter

import pytest

from harness import Cluster, catalog, main_job, run, staged_install
from harness.process import as_server_user
from harness.release import HISTORY_DIGEST, NODE, releases

# Numbers that a restore may change, to make room, are left out.
BELONGINGS = """
    SELECT ('model', model, created_at, card)::text FROM perfce_models
    UNION ALL SELECT ('edge', model, created_at, e)::text
        FROM perfce_models, perfce_edges(model || '@' || version) AS e
    UNION ALL SELECT ('label', l)::text FROM perfce_labels AS l
    UNION ALL SELECT ('incident', i)::text FROM perfce_incidents AS i
    UNION ALL SELECT ('experiment', fault, intensity, state, began, ended, requested_by)::text
        FROM perfce_experiments"""


def belongings(pg, **connection):
    return Counter(pg.column(BELONGINGS, options="-c timezone=UTC", **connection))


def add_belongings(pg, fault):
    """Every server that does this uses the same model name, version and experiment id."""
    pg.execute(catalog.METRICS_TABLE)
    pg.execute("SELECT perfce_train('shop', source => 'metrics')")
    pg.execute("SELECT perfce_label('sale', %s, source => 'metrics', model => 'shop')",
               [catalog.METRICS_SHIFT])
    pg.execute("SELECT perfce_chaos_record(%s, now() - interval '2 min', now() - interval '1 min')",
               [fault])
    pg.execute("DROP TABLE metrics")


@pytest.fixture(scope="module")
def original(module_cluster):
    releases()[-1].restore_dump(module_cluster)
    releases()[-1].plant_history(module_cluster)
    add_belongings(module_cluster, "first fault")
    module_cluster.execute("CREATE ROLE trainer; GRANT EXECUTE ON FUNCTION perfce_train TO trainer")
    kinds = {line[1:].split(",")[0] for line in belongings(module_cluster)}
    assert kinds == {"model", "edge", "label", "incident", "experiment"}
    return module_cluster


def test_a_dump_restores_into_any_database(original, make_cluster, tmp_path):
    original.run("pg_dump", "--format=custom", "--file", tmp_path / "dump")
    copy = make_cluster(extension=False)
    copy.execute("CREATE ROLE trainer")
    copy.execute("CREATE DATABASE elsewhere")
    copy.run("pg_restore", "--exit-on-error", "--jobs=2", "--dbname=elsewhere", tmp_path / "dump")
    assert belongings(copy, dbname="elsewhere") == belongings(original)
    assert copy.value("SELECT has_function_privilege('trainer', %s::regproc, 'EXECUTE')",
                      ["perfce_train"], dbname="elsewhere")


def test_a_dump_restores_twice_into_a_server_that_is_recording(original, cluster):
    cluster.execute("CREATE ROLE trainer")
    add_belongings(cluster, "second fault")
    cluster.execute("SELECT perfce_mark('before'), perfce_flush()")
    together = belongings(cluster) + belongings(original)

    dump = original.run("pg_dump").stdout
    for _ in range(2):
        cluster.psql(dump)
        assert belongings(cluster) == together

    # Raw history stayed behind; this server's own is whole, and so are its counters.
    assert NODE not in cluster.column("SELECT node FROM perfce_nodes")
    assert "before" in cluster.column("SELECT detail FROM perfce_events()")
    add_belongings(cluster, "third fault")
    main_job.record_for(cluster, 1)


@pytest.mark.slow
def test_pg_upgrade_keeps_everything(make_cluster):
    pg_config = os.environ.get("NEWEST_PG_CONFIG", "")
    if not os.path.exists(pg_config):
        pytest.skip("needs the newest PostgreSQL: run `make test-versions`, then `make test-slow`")
    same_node = {"perfce.node": "upgraded"}
    old = make_cluster(same_node)
    releases()[-1].restore_dump(old)
    releases()[-1].plant_history(old)
    add_belongings(old, "first fault")
    old.execute("SELECT perfce_mark('before'), perfce_flush()")
    before = belongings(old)
    checksums = old.value("SHOW data_checksums") == "on"
    newest = staged_install(pg_config)
    if b"pg_attver" not in newest.program("postgres").read_bytes():
        # PostgreSQL 15.20 puts this option on every column of every table, and 18.6 rejects it.
        old.execute("UPDATE pg_attribute SET attoptions = NULL WHERE attoptions[1] ~ 'pg_attver'")
    old.stop()

    upgraded = Cluster(same_node, extension=False, install=newest)
    newest.initdb(upgraded.data, "--data-checksums" if checksums else "--no-data-checksums")
    upgraded.write_settings()
    done = run(as_server_user([newest.program("pg_upgrade"), "--no-sync", "--username=postgres",
                               "-b", old.install.bindir, "-B", newest.bindir, "-d", old.data,
                               "-D", upgraded.data]), cwd=upgraded.directory, check=False)
    for log in upgraded.data.glob("pg_upgrade_output.d/*/log/pg_upgrade_dump_*.log"):
        print(log.read_text()[-6000:])
    assert done.returncode == 0, done.stdout

    with upgraded:
        assert belongings(upgraded) == before
        assert list(upgraded.rows(HISTORY_DIGEST, {"node": NODE})[0]) == \
            releases()[-1].fact("history")
        add_belongings(upgraded, "second fault")
        upgraded.execute("SELECT perfce_mark('after'), perfce_flush()")
        upgraded.restart()
        assert upgraded.column("SELECT detail FROM perfce_events('1 hour')"
                               " WHERE kind = 'mark' ORDER BY ts") == ["before", "after"]
        assert upgraded.crashes() == []
