"""Faults in the machine: other programs, and limits on CPU and memory."""

import os

from ..answers import answer, named
from ..scenario import Steps, fault
from ..stage import MB, Stage
from ..workloads import payments, tallies

DISK = r"disk|i/o|\bio\b|writ"

# Rewrites one file for ever, so that the disk is kept busy but never filled.
WRITER = """
import mmap, os, sys
block = mmap.mmap(-1, 8 << 20)
block.write(os.urandom(len(block)))
file = os.open(f"{sys.argv[1]}/{os.getpid()}.tar", os.O_WRONLY | os.O_CREAT | os.O_DIRECT)
while True:
    for n in range(4):
        os.pwrite(file, block, n * len(block))
    os.fdatasync(file)
"""


def burn_cpu(stage: Stage, processes: int) -> str:
    return stage.program("sh", "-c", "while :; do :; done", copies=processes)


def _cores() -> int:
    return len(os.sched_getaffinity(0))


@fault("base")
def busy_host(stage: Stage) -> Steps:
    payments(stage)
    yield
    program = burn_cpu(stage, stage.dose("burners_per_core", 7, 12) * _cores())
    return answer("noisy_neighbor", program=named(program), resource="cpu")


@fault("hard")
def busy_host_behind_row_locks(stage: Stage) -> Steps:
    """Holders wait for a CPU, and everyone else for the holders."""
    tallies(stage, 2, 5)
    yield
    program = burn_cpu(stage, stage.dose("burners_per_core", 7, 12) * _cores())
    return answer("noisy_neighbor", program=named(program), resource="cpu")


@fault("hard")
def short_lived_neighbors(stage: Stage) -> Steps:
    """As in a build, no process lives for long."""
    payments(stage)
    yield
    program = stage.alias("sh")
    count = "i=0; while [ $i -lt 30000 ]; do i=$((i + 1)); done"
    for _ in range(stage.dose("burners_per_core", 7, 12) * _cores()):
        stage.spawn("sh", "-c", 'while :; do "$0" -c "$1"; done', str(program), count)
    return answer("noisy_neighbor", program=named(program.name), resource="cpu")


@fault("base")
def backup_on_host(stage: Stage) -> Steps:
    payments(stage)
    yield
    program = stage.program("python", "-c", WRITER, str(stage.cluster.directory),
                            copies=stage.dose("writers", 2, 4))
    return answer("noisy_neighbor", program=named(program), resource=DISK)


@fault("base", cgroup=True)
def container_limit(stage: Stage) -> Steps:
    payments(stage)
    yield
    percent = stage.dose("quota_percent", 4, 7)
    stage.limit_cpu(percent / 100)
    return answer("cpu_throttled", cgroup=named(stage.cgroup.directories["cpu"].name),
                  quota=rf"0\.0{percent}|\b{percent} ?%|\b{percent}000\b|\b{percent}0m\b")


@fault("base", cgroup=True, shared_buffers="16MB")
def memory_limit(stage: Stage) -> Steps:
    """The table fits the page cache, until the limit falls."""
    rows = stage.dose("table_mb", 150, 200) * 900
    table = stage.table(rows, "0 AS amount, repeat('x', 1000) AS body")
    stage.cluster.execute("CHECKPOINT")
    stage.load(f"SELECT sum(amount) FROM {table} WHERE id = ANY (ARRAY("
               f"SELECT (random() * {rows})::int FROM generate_series(1, 40)));",
               stage.dose("clients", 6, 10), stage.dose("rate", 150, 220))
    yield
    # Only the page cache is squeezed: any less, and the kernel would kill a backend.
    usage = dict(line.split() for line in stage.cgroup.read("memory.stat").splitlines())
    cache = int(usage["active_file"]) + int(usage["inactive_file"])
    pinned = int(stage.cgroup.read("memory.usage_in_bytes")) - cache
    stage.undo.callback(stage.cgroup.limit_memory, None)
    stage.cgroup.limit_memory(pinned + stage.dose("cache_mb", 45, 60) * MB)
    return answer("memory_pressure", limit=f"limit|{stage.cgroup.directories['memory'].name}")
