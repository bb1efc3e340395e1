"""Throwaway PostgreSQL clusters running this checkout's perfce, for tests, benchmarks and the demo.

    with Cluster({"shared_buffers": "64MB"}) as pg:
        pg.pgbench_init()
        with pg.pgbench("-R", "100"):
            wait_until(lambda: pg.value("SELECT count(*) FROM perfce_samples()"))

Nothing is installed into the system, and no existing cluster is touched.
"""

from .cgroup import Cgroup
from .cluster import SERVER_WRAPPER, Cluster
from .install import Install, staged_install
from .process import REPOSITORY, Background, as_root, can_be_root, run, wait_until

__all__ = [
    "REPOSITORY", "SERVER_WRAPPER", "Background", "Cgroup", "Cluster", "Install",
    "as_root", "can_be_root", "run", "staged_install", "wait_until",
]
