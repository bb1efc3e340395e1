"""Every ```sql block of the manual runs as it stands, page by page, on a server under pgbench."""

import re
import socket

import pytest

from harness import REPOSITORY, catalog

SETTINGS = {"perfce.chaos_host": socket.gethostname(), "statement_timeout": "60s", "fsync": "off"}
EXAMPLE = re.compile(r"^ *```sql\n(.*?)^ *```", re.M | re.S)
MANUAL = [page for pattern in ("README.md", "docs/**/*.md", "contrib/**/*.md")
          for page in sorted(REPOSITORY.glob(pattern))]
PAGES = [page for page in MANUAL if EXAMPLE.search(page.read_text())]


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


def test_the_reference_leads_to_every_public_name(pg):
    names = {found.group() for line in catalog.interface(pg)
             if (found := re.match(r"perfce[._]\w+", line.removeprefix("setting ")))}
    described = set()
    for row in (REPOSITORY / "docs/reference.md").read_text().splitlines():
        if page := re.search(r"\]\((\S+?\.md)\S*\) \|$", row):
            text = (REPOSITORY / "docs" / page.group(1)).read_text()
            described |= {name for name in re.findall(r"`(perfce[._]\w+)`", row) if name in text}
    assert described == names


def test_links_lead_somewhere():
    links = [(page, link) for page in MANUAL
             for link in re.findall(r"\]\(([^):#]+)[^):]*\)", page.read_text())]
    assert links and [pair for pair in links if not (pair[0].parent / pair[1]).exists()] == []
