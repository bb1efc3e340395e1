"""What each release has promised: its interface only grows, and what it stored always opens."""

import pytest

from harness import main_job
from harness.release import EDGES, HISTORY_DIGEST, NODE, interface, read_packed, releases

pytestmark = pytest.mark.parametrize("release", releases(), ids=lambda release: release.version)


def edges(pg, model):
    return [" ".join(map(str, edge)) for edge in pg.rows(EDGES, [model])]


def test_the_interface_has_only_grown(pg, release):
    promised = set(release.interface.read_text().splitlines())
    assert any(line.startswith("perfce_diagnose(") for line in promised)
    current = set(interface(pg))
    assert f"cause {main_job.CAUSE}" in current
    assert sorted(promised - current) == []


def test_its_history_opens(cluster, release):
    release.plant_history(cluster)
    assert list(cluster.rows(HISTORY_DIGEST, {"node": NODE})[0]) == release.fact("history")
    found = main_job.diagnose(cluster, release.incident(), node=NODE)
    assert found["cause"] == main_job.CAUSE
    assert main_job.CULPRIT in found["culprit"]


def test_its_exported_model_opens(pg, release):
    pg.execute("SELECT perfce_model_import(%s::jsonb, 'imported')", [read_packed(release.model)])
    assert edges(pg, "imported") == release.fact("edges") != []
    assert "forgotten_commit" in pg.column("SELECT cause FROM perfce_labels")


def test_its_dump_restores(cluster, release):
    release.restore_dump(cluster)
    assert edges(cluster, "release") == release.fact("edges")
    assert cluster.column("SELECT cause FROM perfce_labels") == ["forgotten_commit"]
    assert cluster.column("SELECT fault FROM perfce_experiments") == ["cpu"]
    assert main_job.CAUSE in cluster.column("SELECT cause FROM perfce_incidents")
