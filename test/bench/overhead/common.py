"""What the parts share: their result, and ways to find and measure the server's processes."""

from dataclasses import dataclass
from pathlib import Path
from typing import Callable, Optional

from harness import Background, Cluster, wait_until
from harness.install import staged_install

WORKLOAD_DATABASE = "workload"


@dataclass
class Figure:
    name: str
    value: str
    goal: str
    met: Optional[bool]  # None without a goal


Part = Callable[[bool], list[Figure]]


class Skipped(Exception):
    """This machine lacks something that the part needs."""


def require_library(name: str) -> None:
    if not (staged_install().pkglibdir / f"{name}.so").exists():
        raise Skipped(f"{name} is not installed for this server")


def create_workload(cluster: Cluster, scale: int = 10) -> None:
    cluster.execute(f"CREATE DATABASE {WORKLOAD_DATABASE}")
    cluster.pgbench_init(scale, WORKLOAD_DATABASE)
    cluster.execute("CHECKPOINT")


def check_running(*loads: Background) -> None:
    """A load that has died would make every cost look small."""
    for load in loads:
        if not load.running():
            raise RuntimeError(f"a load ended early:\n{load.output()[-2000:]}")


def processes_titled(cluster: Cluster, word: str) -> dict[int, str]:
    """The postmaster's children whose title holds the word, with those titles."""
    def find() -> dict[int, str]:
        found = {}
        for pid in Path(f"/proc/{cluster.pid}/task/{cluster.pid}/children").read_text().split():
            try:
                title = Path(f"/proc/{pid}/cmdline").read_text().strip("\0 ")
            except OSError:
                continue
            if title.startswith(f"postgres: {word}"):
                found[int(pid)] = title.removeprefix("postgres: ")
        return found

    return wait_until(find, what=f"a process titled {word}")


def cpu_seconds(pid: int) -> float:
    return int(Path(f"/proc/{pid}/schedstat").read_text().split()[0]) / 1e9


def status(cluster: Cluster, item: str) -> str:
    return str(cluster.value("SELECT value FROM perfce_status() WHERE item = %s", [item]))


def now(cluster: Cluster) -> object:
    """The start of the server's next second, once it has come."""
    second = cluster.value("SELECT date_trunc('second', now()) + '1 s'")
    cluster.execute("SELECT pg_sleep_until(%s)", [second])
    return second


def wait_for_history(cluster: Cluster, until: object) -> None:
    cluster.poll("SELECT count(*) > 0 FROM perfce_kpis(%s::timestamptz)", [until], timeout=120)
