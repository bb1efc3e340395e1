"""The kernel's side of recording, from eBPF and from /proc: threads, neighbours and cgroups."""

import contextlib
import os
import shutil
import signal
import sys
import threading
from pathlib import Path

import psycopg2
import pytest

from harness import Background, Cgroup, can_be_root, wait_until
from harness.process import as_server_user

SINCE = "now() - interval '1 minute'"
BURN = "SELECT count(*) FROM (SELECT generate_series(1, 1e10::bigint)) AS endless"

needs_root = pytest.mark.skipif(not can_be_root(), reason="needs root or sudo")


def source_of(cluster):
    return cluster.rows("SELECT value, detail FROM perfce_status() WHERE item = 'kernel_source'")[0]


def use_source(cluster, source):
    if source == "ebpf" and not (can_be_root() and cluster.install.loader.exists()):
        pytest.skip("eBPF needs the loader, and root to give it capabilities")
    cluster.reload({"perfce.kernel_source": source, "perfce.loader": None})
    wait_until(lambda: source_of(cluster)[0] == source, what=f"kernel_source to be {source}")


@pytest.fixture(params=["ebpf", "proc"])
def source(request, pg):
    use_source(pg, request.param)
    return request.param


@contextlib.contextmanager
def running(cluster, query):
    """Runs the query in a session of its own until the block ends; gives that session's pid."""
    session = cluster.connect()

    def execute():
        with contextlib.suppress(psycopg2.Error):
            session.cursor().execute(query)

    thread = threading.Thread(target=execute)
    thread.start()
    try:
        yield session.get_backend_pid()
    finally:
        while thread.is_alive():
            session.cancel()
            thread.join(0.1)


def wait_for_sample(cluster, condition, *parameters):
    return wait_until(lambda: cluster.dicts(
        f"SELECT * FROM perfce_samples({SINCE}) WHERE {condition} LIMIT 1", parameters),
        what=condition)[0]


def wait_for_kpi(cluster, kpi, condition):
    """Waits for a second after this call in which the KPI's value meets the condition."""
    since = cluster.value("SELECT date_trunc('second', now()) + interval '1 second'")
    return cluster.poll(
        f"SELECT min(ts) FROM perfce_kpis({SINCE}) WHERE ts >= %s AND kpi = %s AND {condition}",
        [since, kpi])


def program_named(cluster, original, name):
    return shutil.copy(shutil.which(original), cluster.directory / name)


def check_sleeper_is_seen(cluster, source):
    with running(cluster, "SELECT pg_sleep(600)") as pid:
        sample = wait_for_sample(cluster, "pid = %s AND wait_event = 'PgSleep' AND "
                                 "kernel_state = 'sleeping' AND kernel_stack IS NOT NULL", pid)
    assert sample["syscall"].startswith("epoll_")
    assert ("sys_epoll" in sample["kernel_stack"]) == (source == "ebpf")


def test_no_server_process_holds_a_capability(pg):
    use_source(pg, "ebpf")
    children = Path(f"/proc/{pg.pid}/task/{pg.pid}/children").read_text().split()
    held = []
    for pid in [pg.pid, *children]:
        with contextlib.suppress(FileNotFoundError, ProcessLookupError):
            status = dict(line.split(":", 1)
                          for line in Path(f"/proc/{pid}/status").read_text().splitlines())
            held.append({int(status[name], 16) for name in ("CapPrm", "CapEff", "CapAmb")})
    assert len(held) > 5 and all(sets == {0} for sets in held)


def test_fallback_says_why_and_what_to_do(pg):
    pg.reload({"perfce.kernel_source": "ebpf", "perfce.loader": "/nonexistent/loader"})
    wait_until(lambda: "/nonexistent/loader" in (source_of(pg)[1] or ""))
    source, detail = source_of(pg)
    assert source == "proc" and "No such file" in detail and "perfce.loader" in detail


def test_syscall_and_stack_of_a_sleeping_backend(pg, source):
    check_sleeper_is_seen(pg, source)


def test_a_stopped_backend(pg, source):
    with running(pg, "SELECT pg_sleep(600)") as pid:
        pg.poll("SELECT wait_event = 'PgSleep' FROM pg_stat_activity WHERE pid = %s", [pid])
        os.kill(pid, signal.SIGSTOP)
        try:
            wait_for_sample(pg, "pid = %s AND kernel_state = 'stopped'", pid)
        finally:
            os.kill(pid, signal.SIGCONT)


def test_backends_are_visited_singly_on_a_host_with_many_threads(pg):
    use_source(pg, "ebpf")
    idle_threads = ("import threading, time\n"
                    "threading.stack_size(65536)\n"
                    "for _ in range(1500):\n"
                    "    threading.Thread(target=time.sleep, args=[600]).start()\n"
                    "print('ready', flush=True)")
    with Background([sys.executable, "-c", idle_threads]) as crowd:
        wait_until(lambda: "ready" in crowd.output())
        with running(pg, "SELECT pg_sleep(600)") as pid:
            # More in one second than the walks, which are now a second apart, could account for.
            pg.poll(f"SELECT count(*) >= 5 FROM perfce_samples({SINCE}) WHERE pid = %s AND "
                    "syscall ~ 'epoll' GROUP BY date_trunc('second', ts) ORDER BY 1 DESC", [pid])


@pytest.mark.alone
def test_a_busy_program_of_the_same_user_is_a_neighbour(pg, source):
    name = f"hog-{source}"
    with Background(as_server_user([program_named(pg, "sh", name), "-c",
                                    "while :; do :; done"])) as hog:
        sample = wait_for_sample(pg, "application = %s", name)
    assert (sample["pid"], sample["backend_type"]) == (hog.pid, "external")
    assert sample["kernel_state"] in ("running", "runnable")


@pytest.mark.alone
def test_a_timeline_calls_a_program_by_its_last_name(pg):
    use_source(pg, "ebpf")
    spin = "trap 'exec \"$0\" -c \"while :; do :; done\"' USR1; while :; do :; done"
    with Background([program_named(pg, "sh", "starter"), "-c", spin,
                     program_named(pg, "sh", "successor")]) as hog:
        wait_for_sample(pg, "application = %s", "starter")
        os.kill(hog.pid, signal.SIGUSR1)
        wait_for_sample(pg, "application = %s", "successor")
    assert set(pg.column("SELECT process FROM perfce_timeline(filter => %s) WHERE pid = %s",
                         [f'{{"pid": {hog.pid}}}', hog.pid])) == {"successor (external)"}


@pytest.mark.alone
def test_a_program_that_the_server_runs_is_a_neighbour(pg, source):
    name = f"packer-{source}"
    command = f"exec {program_named(pg, 'sh', name)} -c \"trap exit INT; while :; do :; done\""
    with running(pg, f"COPY (SELECT) TO PROGRAM '{command}'"):
        assert wait_for_sample(pg, "application = %s", name)["backend_type"] == "external"
        pg.poll(f"SELECT count(*) > 0 FROM perfce_kpi_details({SINCE}) "
                "WHERE kpi = 'cpu_neighbors' AND subject = %s", [name])


@pytest.mark.alone
def test_a_neighbours_memory_and_disk_writes_are_named(pg, source):
    if os.major(pg.directory.stat().st_dev) == 0:
        pytest.skip("the cluster's directory is on no block device")
    name = f"copier-{source}"
    rewrite = ("import os, sys, time\n"
               "open('/proc/self/comm', 'w').write(sys.argv[1])\n"
               "held = b'x' * 200_000_000\n"
               "fd = os.open(sys.argv[2], os.O_WRONLY | os.O_CREAT | os.O_DSYNC)\n"
               "while os.pwrite(fd, held[:500_000], 0): time.sleep(0.05)")
    with Background(as_server_user([sys.executable, "-c", rewrite, name, pg.directory / name])):
        for kpi, least in (("memory_neighbors", 195e6), ("io_neighbors", 1e6)):
            pg.poll(f"SELECT count(*) FROM perfce_kpi_details({SINCE}) "
                    "WHERE kpi = %s AND subject = %s AND value > %s", [kpi, name, least])


@pytest.mark.alone
def test_short_lived_neighbours_are_sampled(pg):
    use_source(pg, "ebpf")
    brief = program_named(pg, "sh", "brief")
    count = "i=0; while [ $i -lt 3000 ]; do i=$((i + 1)); done"
    with Background(["sh", "-c", 'while :; do "$0" -c "$1"; done', brief, count]):
        pg.poll(f"SELECT count(DISTINCT pid) >= 3 FROM perfce_samples({SINCE}) "
                "WHERE application = 'brief'")


@pytest.mark.alone
def test_a_storm_of_short_connections_is_the_servers_own_cpu(pg, source):
    def family_cpu_seconds():
        """The postmaster's, and its ended children's."""
        fields = Path(f"/proc/{pg.pid}/stat").read_text().rsplit(")", 1)[1].split()
        return sum(map(int, fields[11:15])) / os.sysconf("SC_CLK_TCK")

    since = wait_for_kpi(pg, "cpu_postgres", "true")
    before = family_cpu_seconds()
    with pg.pgbench("-C", script="SELECT 1"):
        wait_until(lambda: family_cpu_seconds() - before > 0.8)
    by_kernel = family_cpu_seconds() - before
    wait_for_kpi(pg, "cpu_postgres", "true")
    recorded = pg.value("SELECT sum(value) FROM perfce_kpis(%s) WHERE kpi = 'cpu_postgres'",
                        [since])

    # The workers and this test's polling are recorded too.
    assert 0.9 * by_kernel < recorded < 1.5 * by_kernel + 0.5


@needs_root
def test_pids_inside_a_pid_namespace(make_cluster):
    cluster = make_cluster(prefix=["unshare", "--pid", "--fork", "--mount-proc", "--kill-child"])
    for source in ("ebpf", "proc"):
        use_source(cluster, source)
        check_sleeper_is_seen(cluster, source)
    assert cluster.value("SELECT pg_backend_pid()") < 5000
    assert cluster.value(f"SELECT count(*) FROM perfce_samples({SINCE}) "
                         "WHERE backend_type = 'external'") == 0


@needs_root
def test_a_proc_of_another_namespace_is_not_believed(make_cluster):
    cluster = make_cluster({"perfce.kernel_source": "proc"},
                           prefix=["unshare", "--pid", "--fork", "--kill-child"])
    wait_until(lambda: "pid namespace" in (source_of(cluster)[1] or ""))
    assert source_of(cluster)[0] == "none"


@pytest.mark.skipif(bool(Cgroup.unavailable()), reason=str(Cgroup.unavailable()))
@pytest.mark.alone
def test_cgroup_limits_set_while_running(make_cluster):
    cluster = make_cluster(cgroup=True)
    use_source(cluster, "ebpf")
    cluster.cgroup.limit_memory(512 * 2**20)
    cluster.cgroup.limit_cpu(0.2)
    with running(cluster, BURN) as pid:
        wait_for_kpi(cluster, "cpu_throttled", "value > 0.5")
        cluster.poll("SELECT sum(weight) FILTER (WHERE kernel_state = 'runnable') > "
                     f"0.6 * sum(weight) FROM perfce_samples({SINCE}) WHERE pid = %s", [pid])
    latest = dict(cluster.rows(f"SELECT kpi, value FROM perfce_kpis({SINCE}) ORDER BY ts"))
    assert latest["cpu_quota"] == pytest.approx(0.2, rel=0.01)
    assert latest["memory_limit"] == pytest.approx(512 * 2**20, rel=0.01)
    cluster.cgroup.limit_cpu(None)

    if os.major(cluster.data.stat().st_dev) == 0:
        pytest.skip("the data directory is on no block device, so its I/O cannot be limited")
    cluster.execute("CREATE TABLE written (n int)")
    cluster.cgroup.limit_io(cluster.data, write_iops=50)
    with cluster.pgbench(script="INSERT INTO written VALUES (1)"):
        wait_for_kpi(cluster, "io_limit_used", "value > 0.5")
        sample = wait_for_sample(cluster, "application = 'pgbench' AND syscall = 'fdatasync' AND "
                                 "kernel_state ~ 'disk'")
    assert sample["file"] == "WAL"
    cluster.cgroup.limit_io(cluster.data)
