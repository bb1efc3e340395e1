"""Every ```sql block of the manual runs as it stands, page by page, on a server under pgbench."""

import re
import socket

import pytest

from harness import REPOSITORY

SETTINGS = {"perfce.chaos_host": socket.gethostname(), "statement_timeout": "60s", "fsync": "off"}
EXAMPLE = re.compile(r"^ *```sql\n(.*?)^ *```", re.M | re.S)
PAGES = [page for pattern in ("README.md", "docs/**/*.md", "contrib/**/*.md")
         for page in sorted(REPOSITORY.glob(pattern)) if EXAMPLE.search(page.read_text())]


@pytest.fixture(scope="module", autouse=True)
def workload(module_cluster):
    module_cluster.pgbench_init()
    module_cluster.pgbench("-c", "2", "-R", "100")
    module_cluster.poll("SELECT count(DISTINCT ts) >= 5 FROM perfce_kpis()")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(REPOSITORY)))
def test_examples_run(pg, page, tmp_path):
    try:
        # One session a page, since an example may build on the one before; \o files go to tmp_path.
        pg.run("psql", "-X", "-q", "-v", "ON_ERROR_STOP=1", "--echo-errors", "-o", "/dev/null",
               input="".join(EXAMPLE.findall(page.read_text())), cwd=tmp_path)
    finally:
        pg.execute("SELECT perfce_chaos_stop()")
