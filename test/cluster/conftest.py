"""Fixtures for the tests against live servers.

A crash in a server's log fails the test that used it, unless it is marked `crashes`.
"""

import contextlib
from typing import Any, Callable, Iterator

import pytest

from harness import Cluster


def _review_log(cluster: Cluster, request: pytest.FixtureRequest, start: int = 0) -> None:
    log = cluster.log()[start:]
    # pytest shows this only when the test has failed.
    print(f"--- end of {cluster.log_file}\n{log[-6000:]}")
    if not request.node.get_closest_marker("crashes"):
        assert [line for line in cluster.crashes() if line in log] == []


@pytest.fixture
def make_cluster(request: pytest.FixtureRequest) -> Iterator[Callable[..., Cluster]]:
    """Starts clusters, from Cluster's arguments, that last for this test."""
    with contextlib.ExitStack() as cleanup:
        def make(*arguments: Any, **options: Any) -> Cluster:
            cluster = Cluster(*arguments, **options)
            cleanup.callback(cluster.destroy)
            cleanup.callback(_review_log, cluster, request)
            return cluster.start()

        yield make


@pytest.fixture
def cluster(make_cluster: Callable[..., Cluster]) -> Cluster:
    """A fresh cluster with the extension created."""
    return make_cluster()


@pytest.fixture(scope="module")
def module_cluster(request: pytest.FixtureRequest) -> Iterator[Cluster]:
    """One cluster for a whole file, with the file's SETTINGS if it has any."""
    with Cluster(getattr(request.module, "SETTINGS", None)) as shared:
        yield shared


@pytest.fixture
def pg(module_cluster: Cluster, request: pytest.FixtureRequest) -> Iterator[Cluster]:
    """The file's cluster; the connections and loads that a test starts end with that test."""
    start = len(module_cluster.log())
    with module_cluster.client_scope():
        yield module_cluster
    _review_log(module_cluster, request, start)
