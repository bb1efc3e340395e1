"""Harmless changes, which a diagnosis must not blame: alone, and beside a real fault."""

from ..scenario import Steps, fault, together
from ..stage import Stage
from ..workloads import payments
from . import host, locks, queries, writes


@fault("base")
def nothing(stage: Stage) -> Steps:
    payments(stage)
    yield
    return None


@fault("decoy")
def harmless_settings(stage: Stage) -> Steps:
    payments(stage)
    yield
    stage.set(work_mem="2MB", jit_above_cost=50_000, max_wal_size="2GB", log_statement="ddl")
    return None


@fault("decoy")
def harmless_idle_transaction(stage: Stage) -> Steps:
    payments(stage)
    table = stage.table(10)
    yield
    stage.session().run("BEGIN", f"UPDATE {table} SET amount = 1")
    return None


@fault("decoy")
def harmless_housekeeping(stage: Stage) -> Steps:
    payments(stage)
    table = stage.table(5000)
    stage.sql(f"CREATE INDEX {table}_unused ON {table} (amount)")
    yield
    stage.session(superuser=True).start(f"DROP INDEX {table}_unused", f"VACUUM ANALYZE {table}")
    return None


@fault("decoy")
def harmless_neighbor(stage: Stage) -> Steps:
    payments(stage)
    yield
    stage.program("python", "-c", "import time\nwhile True: sum(range(100000)); time.sleep(0.02)")
    return None


@fault("decoy")
def harmless_new_application(stage: Stage) -> Steps:
    table = payments(stage).table
    yield
    stage.load(f"\\set id random(1, 1000)\nSELECT id FROM {table} WHERE id = :id;", 4,
               stage.dose("new_rate", 80, 150))
    return None


@fault("decoy")
def quiet_hour(stage: Stage) -> Steps:
    """Throughput halves because fewer requests arrive."""
    usual = payments(stage).load
    leaving = stage.load(usual.script, usual.clients, usual.rate)
    yield
    leaving.stop()
    stage.steady.remove(leaving)
    return None


together("decoy", harmless_idle_transaction, writes.burst_credits_gone)
together("decoy", harmless_settings, host.busy_host)
together("decoy", harmless_neighbor, host.container_limit)
together("decoy", harmless_housekeeping, queries.new_report)
together("decoy", harmless_new_application, writes.slow_standby)
together("decoy", harmless_idle_transaction, locks.long_batch)
together("decoy", harmless_idle_transaction, queries.dropped_index)
