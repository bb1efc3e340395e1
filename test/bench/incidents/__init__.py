"""Incidents injected from outside the extension, and the benchmark that scores their diagnosis.

    from bench.incidents import incident

    with incident("migration_behind_report") as (pg, answers):
        time.sleep(8)
        top = pg.dicts("SELECT * FROM perfce_diagnose()")[0]
        assert answers[0].matches(top["cause"], top["culprit"])
"""

from . import faults
from .answers import Answer
from .scenario import SCENARIOS, Play, Scenario, incident

__all__ = ["SCENARIOS", "Answer", "Play", "Scenario", "faults", "incident"]
