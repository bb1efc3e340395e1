"""Times the diagnosis of ten minutes with an hour of history stored, and with a week."""

import contextlib
import statistics
import time
from datetime import datetime, timedelta

from harness import Cluster, history

from .recording import NODE, replay_cluster
from .score import print_table

REPEATS = 9
SETTLE_SECONDS = 3
QUERIES = 30
INCIDENT = timedelta(minutes=10)
HOUR = timedelta(hours=1)
# No raw history is dropped, which is the most that a week can weigh.
KEEP_EVERYTHING = {"perfce.retention": "365d", "perfce.max_size": "20GB",
                   "perfce.flush_interval": "1s"}


def _settle(cluster: Cluster) -> None:
    """Waits while the writer rolls up what was planted, which would compete for the CPU."""
    before, size = None, 0
    while size != before:
        time.sleep(SETTLE_SECONDS)
        before, size = size, cluster.value("SELECT pg_database_size(current_database())")
    cluster.execute("CHECKPOINT")


def _diagnose(cluster: Cluster, until: datetime) -> tuple[float, str]:
    """The median time in ms, and the top cause. The baseline is left for perfce to find."""
    _settle(cluster)
    times = []
    for _ in range(REPEATS):
        with contextlib.closing(cluster.connect()) as session:
            cursor = session.cursor()
            began = time.perf_counter()
            cursor.execute("SELECT cause FROM perfce_diagnose(%s, %s)", [until - INCIDENT, until])
            times.append((time.perf_counter() - began) * 1000)
            (cause,) = cursor.fetchone()
    return statistics.median(times), cause


def time_diagnosis(days: float) -> None:
    since = history.hours_ago(1)
    until = since + HOUR
    stored, rows = 0, []
    with replay_cluster(KEEP_EVERYTHING) as cluster:
        for spans in (history.generate(since, (HOUR - INCIDENT).seconds, sessions=4,
                                       queries=QUERIES),
                      history.generate(until - INCIDENT, INCIDENT.seconds, sessions=32,
                                       queries=QUERIES, blocked=True)):
            stored += history.plant(cluster, NODE, spans)
        rows.append(("1 hour", stored, *_diagnose(cluster, until)))
        usual = history.generate(since - HOUR, HOUR.seconds, sessions=4, queries=QUERIES)
        for hours in range(int(days * 24) - 1):
            stored += history.plant(cluster, NODE, history.shifted(usual, -hours * HOUR))
        rows.append((f"{days:g} days", stored, *_diagnose(cluster, until)))
    print_table([["history", "stored", "diagnosis", "against an hour", "top cause"],
                 *([span, f"{size / 1e6:.1f} MB", f"{ms:.0f} ms", f"{ms / rows[0][2]:.2f}x", cause]
                   for span, size, ms, cause in rows)])
