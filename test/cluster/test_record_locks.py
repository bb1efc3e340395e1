"""The blocking graph: every kind of lock and of holder."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import wait_until
from recording import DATABASE, recording

SETTINGS = {"autovacuum": "off", "max_prepared_transactions": 2}


@pytest.fixture
def history(pg):
    with recording(pg) as history:
        yield history


def create(history, *tables):
    for table in tables:
        history.cluster.execute(f"CREATE TABLE {table} (id int PRIMARY KEY, n int); "
                                f"INSERT INTO {table} VALUES (1, 0)", dbname=DATABASE)


def graph(history):
    """By waiter, once all that wait now have been recorded for a whole slice."""
    history.settle()
    history.settle()
    rows = history.cluster.dicts(
        "SELECT * FROM perfce_blockers((SELECT max(ts) FROM perfce_kpis()), width => 1000)")
    return {row["pid"]: row for row in rows}


def test_each_kind_of_lock_names_its_holder_and_object(history):
    create(history, "counter", "other", "uniq", "report", "indexed", "staged", "parent")
    history.session().run("CREATE TABLE child (id int REFERENCES parent)", "CREATE SCHEMA doomed")
    expected = {}

    def expect(sql, blocker, lock_type, lock_object):
        waiter = history.blocked(sql)
        expected[waiter] = (blocker and blocker.pid, lock_type, lock_object)
        return waiter

    idler = history.session().run("BEGIN", "UPDATE counter SET n = 1")
    first = expect("SELECT FROM other, counter FOR UPDATE OF counter",
                   idler, "transactionid", "counter")
    expect("UPDATE counter SET n = 3", first, "tuple", "counter")

    inserter = history.session().run("BEGIN", "INSERT INTO uniq VALUES (2)", "SAVEPOINT s",
                                     "DELETE FROM parent")
    expect("INSERT INTO uniq VALUES (2)", inserter, "transactionid", "uniq")
    expect("INSERT INTO child VALUES (1)", inserter, "transactionid", "parent")

    reader = history.session().run("BEGIN", "TABLE report").start("SELECT pg_sleep(600)")
    ddl = expect("ALTER TABLE report ADD x int", reader, "relation", "report")
    expect("TABLE report", ddl, "relation", "report")

    writer = history.session().run("BEGIN", "UPDATE indexed SET n = 1")
    expect("CREATE INDEX CONCURRENTLY ON indexed (n)", writer, "virtualxid", "indexed")

    advisor = history.session().run("SELECT pg_advisory_lock(42), pg_advisory_lock(1, 2)")
    expect("SELECT pg_advisory_lock(42)", advisor, "advisory", "advisory lock 42")
    expect("SELECT pg_advisory_lock_shared(1, 2)", advisor, "advisory", "advisory lock (1, 2)")

    schema = history.cluster.value("SELECT 'doomed'::regnamespace::oid", dbname=DATABASE)
    dropper = history.session().run("BEGIN", "DROP SCHEMA doomed")
    expect("CREATE TABLE doomed.t ()", dropper, "object", f"object {schema} of class 2615")

    history.session().run("BEGIN", "LOCK staged", "PREPARE TRANSACTION 'batch 7'")
    try:
        expect("TABLE staged", None, "relation", "staged")
        found = graph(history)
    finally:
        history.session().run("ROLLBACK PREPARED 'batch 7'")

    assert found[None]["tree"] == "prepared transaction 'batch 7'"
    for waiter, (blocker, lock_type, lock_object) in expected.items():
        assert found[waiter.pid]["blocked_by"] == blocker
        assert found[waiter.pid]["state"].endswith(f" {lock_object}")
        assert history.sample(waiter, f"wait_event = '{lock_type}'")["wait_type"] == "Lock"
        assert blocker is None or history.sample(waiter, f"blocker_pid = {blocker}")

    # Heads are sampled whatever they do, with what they did last.
    assert history.sample(advisor, "state = 'idle'")["query"].startswith("SELECT pg_advisory_lock")
    assert history.sample(idler, "state = 'idle in transaction'")["query"] \
        == "UPDATE counter SET n = $1"
    assert max(history.kpi("lock_holders")) == pytest.approx(6, abs=0.1)


def test_the_head_of_a_hot_row_is_followed_within_a_second(history):
    create(history, "hot")
    history.pgbench("BEGIN;\nUPDATE hot SET n = n + 1;\n\\sleep 30 ms\nEND;\n",
                    "-c", "4", "-T", "3")
    history.settle()
    heads = history.cluster.column(
        "SELECT count(DISTINCT blocker_pid) FROM perfce_samples(%s) "
        "WHERE wait_event = 'transactionid' AND application = %s GROUP BY date_trunc('second', ts)",
        [history.since, history.application])
    assert max(heads) >= 2


def test_replay_blocks_a_query_on_a_standby(history):
    create(history, "replayed")
    with recording(history.cluster.standby()) as standby:
        history.session().run("BEGIN", "LOCK replayed", "SELECT pg_switch_wal()")
        standby.cluster.poll("SELECT count(*) FROM pg_locks WHERE mode = 'AccessExclusiveLock'")
        victim = standby.blocked("TABLE replayed")
        blocker = standby.sample(victim, "blocker_pid IS NOT NULL")["blocker_pid"]
        assert standby.find("perfce_samples", f"pid = {blocker}")["backend_type"] == "startup"


def test_looking_up_a_name_never_holds_a_statement_behind_a_catalog_lock(cluster):
    cluster.execute("CREATE DATABASE shop")
    cluster.execute("CREATE TABLE orders (); CREATE TABLE unnamed ();"
                    "CREATE VIEW v AS TABLE unnamed", dbname="shop")
    cluster.restart()  # which forgets the names
    bystander, holder, waiter = (cluster.connect(dbname="shop").cursor() for _ in range(3))
    bystander.execute("SET lock_timeout = '100ms'; PREPARE cached AS TABLE orders; EXECUTE cached")
    size = "SELECT pg_relation_size(to_regclass('unnamed'))"
    waiter.execute(size)
    holder.execute("BEGIN; LOCK v, pg_class")
    with ThreadPoolExecutor() as pool:
        pool.submit(waiter.execute, size)

        def waited_for_long():
            bystander.execute("EXECUTE cached")
            return cluster.value("SELECT sum(weight) > 2 FROM perfce_samples() "
                                 "WHERE wait_event = 'relation'")

        try:
            wait_until(waited_for_long)
        finally:
            holder.execute("ROLLBACK")
