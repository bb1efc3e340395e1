"""Whether recording goes on through the incidents that it is for."""

import time

from harness import Cgroup, Cluster

from .common import (WORKLOAD_DATABASE, Figure, Skipped, check_running, create_workload, now,
                     status, wait_for_history)

PILE_UP_SESSIONS = 200
TICKS_PER_SECOND = 10


def _lost(cluster: Cluster, name: str, since: object, until: object, sessions: int) -> Figure:
    """Counts the stuck sessions' samples, rather than trust the recorder's own count of losses."""
    wait_for_history(cluster, until)
    window = {"since": since, "until": until}
    expected = round(sessions * TICKS_PER_SECOND
                     * cluster.value("SELECT extract(epoch FROM %(until)s - %(since)s)", window))
    found = cluster.value("SELECT count(*) FROM perfce_samples(%(since)s, %(until)s) "
                          "WHERE application = 'pgbench' AND state = 'active'", window)
    counted = int(status(cluster, "samples_lost"))
    return Figure(name, f"{expected - found:,} of {expected:,}; perfce_status() counts {counted}",
                  "none", found == expected and counted == 0)


def pile_up(quick: bool) -> list[Figure]:
    with Cluster({"max_connections": PILE_UP_SESSIONS + 20}) as cluster:
        create_workload(cluster, scale=1)
        holder = cluster.connect(autocommit=False, dbname=WORKLOAD_DATABASE)
        holder.cursor().execute("UPDATE pgbench_branches SET bbalance = 0")
        load = cluster.pgbench("-c", str(PILE_UP_SESSIONS), dbname=WORKLOAD_DATABASE,
                               script="UPDATE pgbench_branches SET bbalance = bbalance + 1;")
        cluster.poll("SELECT count(*) = %s FROM pg_stat_activity WHERE wait_event_type = 'Lock'",
                     [PILE_UP_SESSIONS])
        since = now(cluster)
        time.sleep(5 if quick else 20)
        until = now(cluster)
        check_running(load)
        return [_lost(cluster, f"Samples lost with {PILE_UP_SESSIONS} sessions in a lock pile-up",
                      since, until, PILE_UP_SESSIONS)]


def disk_stall(quick: bool) -> list[Figure]:
    if reason := Cgroup.unavailable():
        raise Skipped(reason)
    seconds = 8 if quick else 30
    with Cluster(cgroup=True) as cluster:
        assert cluster.cgroup is not None
        create_workload(cluster, scale=1)
        load = cluster.pgbench("-N", "-c", "8", "-R", "200", dbname=WORKLOAD_DATABASE)
        time.sleep(2)

        # No connection is made meanwhile, as it might get stuck; this clock is the server's too.
        cluster.cgroup.limit_io(cluster.data, write_bps=2)
        try:
            time.sleep(3)
            first = int(time.time()) + 1
            time.sleep(seconds + 1)
        finally:
            cluster.cgroup.limit_io(cluster.data)
        check_running(load)
        since, until = cluster.rows("SELECT to_timestamp(%s), to_timestamp(%s)",
                                    [first, first + seconds])[0]
        return [_lost(cluster, f"Samples lost with the disk stalled for {seconds} s",
                      since, until, 8)]
