"""Measures what history costs to store and to read: `make bench-storage`.

BENCH_SECONDS (600) is the length of each live run, and ONLY picks one of: samples, day, week.
"""

import os
import statistics
import time
from datetime import timedelta
from pathlib import Path

from harness import Cluster
from harness.history import generate, hours_ago, plant, shifted

SECONDS = int(os.environ.get("BENCH_SECONDS", 600))
MEGABYTE = 1024 * 1024
STORED = "SELECT value::bigint FROM perfce_status() WHERE item = 'storage_bytes'"

# Each table makes a query of its own, and the sleep keeps sessions active.
DISTINCT_QUERIES = r"""
\set table random(1, 500)
\set id random(1, 100)
SELECT id, note, pg_sleep(0.002 + random() * 0.004) FROM t:table WHERE id = :id AND note <> 'gone';
"""


def show(what: str, figure: str) -> None:
    print(f"{what:<72} {figure}", flush=True)


def cpu_seconds(pid: int) -> float:
    return int(Path(f"/proc/{pid}/schedstat").read_text().split()[0]) / 1e9


class Meter:
    """What the cluster stores from now on."""

    def __init__(self, cluster: Cluster) -> None:
        cluster.execute("SELECT perfce_flush()")
        self.cluster = cluster
        self.writer = cluster.value(
            "SELECT pid FROM pg_stat_activity WHERE backend_type = 'perfce writer'")
        self.cpu = cpu_seconds(self.writer)
        self.since, self.stored, self.lsn = cluster.rows(
            f"SELECT now(), ({STORED}), pg_current_wal_insert_lsn()")[0]

    def run(self) -> None:
        time.sleep(SECONDS)
        self.cpu = cpu_seconds(self.writer) - self.cpu
        self.cluster.execute("SELECT perfce_flush()")
        self.stored = self.cluster.value(STORED) - self.stored
        self.wal = float(self.cluster.value("SELECT pg_current_wal_insert_lsn() - %s", [self.lsn]))
        self.samples = self.cluster.value("SELECT count(*) FROM perfce_samples(%s)", [self.since])


def samples() -> None:
    with Cluster() as cluster:
        cluster.pgbench_init(scale=2)
        cluster.pgbench("-c", "8")
        meter = Meter(cluster)
        meter.run()
        rest = cluster.value("SELECT sum(length(frames) + 90) FROM perfce_store.raw_0"
                             " WHERE stream = 0 AND first_ts >= %s", [meter.since])
        show("pgbench, 8 clients: disk a sample, with indexes and statements",
             f"{(meter.stored - rest) / meter.samples:.1f} bytes")
        show("  the same with KPIs and events too", f"{meter.stored / meter.samples:.1f} bytes")


def day() -> None:
    with Cluster() as cluster:
        cluster.execute("".join(
            f"CREATE TABLE t{table} (id int PRIMARY KEY, note text);"
            f"INSERT INTO t{table} SELECT n, 'note' FROM generate_series(1, 100) AS n;"
            for table in range(1, 501)))
        cluster.execute("VACUUM ANALYZE")
        cluster.pgbench("-c", "8", script=DISTINCT_QUERIES)
        meter = Meter(cluster)
        meter.run()
        a_day = 86400 / SECONDS / MEGABYTE
        show("8 sessions, 500 queries: disk a day", f"{meter.stored * a_day:.0f} MB")
        show("  WAL a day", f"{meter.wal * a_day:.0f} MB")
        show("  the writer's CPU", f"{100 * meter.cpu / SECONDS:.3f}% of a core")


def milliseconds(cluster: Cluster, query: str, *parameters: object) -> float:
    cursor = cluster.connect().cursor()
    times = []
    for _ in range(5):
        start = time.perf_counter()
        cursor.execute(query, parameters)
        times.append(1000 * (time.perf_counter() - start))
    return statistics.median(times)


def week() -> None:
    start = hours_ago(2)
    hour = generate(start, 3600, sessions=8, queries=500)
    window = (start + timedelta(minutes=22), start + timedelta(minutes=32))

    def read_ten_minutes(stored: str) -> None:
        for function in ("perfce_statements", "perfce_samples", "perfce_kpis"):
            took = milliseconds(cluster, f"SELECT count(*) FROM {function}(%s, %s, node => 'made')",
                                *window)
            show(f"  {function} of 10 minutes, {stored} stored", f"{took:.0f} ms")

    with Cluster({"perfce.max_size": "4GB", "max_wal_size": "256MB"}) as cluster:
        plant(cluster, "made", hour)
        show("Made-up history, 8 sessions, all 500 queries each second: disk a day",
             f"{24 * cluster.value(STORED) / MEGABYTE:.0f} MB")
        read_ten_minutes("an hour")

        # The other hours have as many rows, but smaller ones.
        hour = generate(start, 3600)
        for hours in range(1, 7 * 24):
            plant(cluster, "made", shifted(hour, timedelta(hours=-hours)))
        cluster.execute("CHECKPOINT")
        read_ten_minutes("a week")
        took = milliseconds(cluster, "SELECT count(*) FROM perfce_kpi_details(%s, %s, 'made')",
                            start - timedelta(days=1), start)
        show("  perfce_kpi_details of a day, which decodes every KPI", f"{took:.0f} ms")


if __name__ == "__main__":
    for part in (samples, day, week):
        if os.environ.get("ONLY", part.__name__) == part.__name__:
            part()
